#!/usr/bin/env bats
# Tests a store whose host is upgraded from its own QEMU to Debian 13's. Each test builds on the one before.
# shellcheck disable=SC2016,SC2034,SC2154

load ../common
load ../api/api

# upgraded COMMAND...: runs the command with Debian 13's programs and libraries in place of this host's.
upgraded() {
	unshare --mount sh -ec 'mount --bind "$0/etc/ld.so.cache" /etc/ld.so.cache; mount --bind "$0/usr" /usr; exec "$@"' \
		"$BUILD/test/trixie" "$@"
}
there() { SPACE_ROOT=$BATS_FILE_TMPDIR/there/store SPACE_ETC=$BATS_FILE_TMPDIR/there/etc "$@"; }
version_of() { "$@" qemu-system-x86_64 --version | awk 'NR == 1 { print $4 }'; }

# make_store NAME env|upgraded: creates a store that uses this host's QEMU (env) or Debian 13's (upgraded).
make_store() {
	own_store "$BATS_FILE_TMPDIR/$1"
	sed -i -E '/^(vmm|firecracker) /d' "$SPACE_ETC/space.conf"
	echo 'vmm = qemu' >>"$SPACE_ETC/space.conf"
	"$2" space-init --json --size 2G >"$SPACE_ETC/machine"
	space-template set seed --memory 192M --disk 256M
}

# Starts the MCP server. Call this only in a subshell or a single test, because the MCP client's functions
# replace the API client's functions of the same names. The options never vary, because the server finds the
# sandboxes that it has kept only if it has the same options.
serve_mcp() {
	load ../mcp/client
	cd "$BATS_FILE_TMPDIR" || return
	MEMORY=192M serve --keep
}

suspend_from_mcp() {
	serve_mcp
	S=$(call create '' .sandbox)
	call run '$sandbox, command: "echo disk >/file; echo memory >/dev/shm/memory"'
	finish
	space-suspend "$S"
	echo "$S" >by-mcp
}

setup_file() {
	local name
	OLD=$(version_of env) NEW=$(version_of upgraded)
	export OLD NEW
	[[ $OLD != "$NEW" ]] || return 0
	make_store there upgraded
	make_store here env
	export OLD_COPY
	OLD_COPY=$SPACE_ROOT/assets/$(jq -r .runtime "$SPACE_ETC/machine")
	space-create --name s >/dev/null
	space-exec -n s sh -c 'echo disk >/file; echo memory >/dev/shm/memory'
	space-checkpoint s one >/dev/null
	space-template commit --live s warm >/dev/null
	space-suspend s
	for name in damaged gone by-api by-e2b; do
		space-fork --name "$name" s >/dev/null
		space-suspend "$name"
	done
	(suspend_from_mcp)

	upgraded space-init
	space-gc
}

teardown_file() {
	[[ $OLD != "$NEW" ]] || return 0
	space-destroy "$SPACE_ROOT"
	space-destroy "$BATS_FILE_TMPDIR/there/store"
}

setup() {
	[[ $OLD != "$NEW" ]] || skip "this host has Debian 13's QEMU already"
	cd "$BATS_TEST_TMPDIR" || return
}

contents() { space-exec -n "$1" sh -c 'cat /file /dev/shm/memory 2>/dev/null; true' | xargs; }
runs_under() { same "$(space-logs "$1" | grep -oE '(restored|booted) by qemu [^ ]+' | tail -n 1)" "$2 by qemu $3"; }
has_resumed() { same "$(contents "$1") $(field "$1" rebooted_at)" 'disk memory null' && runs_under "$1" restored "$OLD"; }
has_booted() { same "$(contents "$1")" disk && runs_under "$1" booted "$NEW"; }

# e2b PATH BODY: sends a POST request to the E2B API.
e2b() {
	local key=$TOKEN
	TOKEN='' request POST "^$1" "$2" -H "X-API-Key: $key"
}

# fails_for REASON REGEX COMMAND...: asserts that the command fails with this reason code and a message that
# matches REGEX, and prints nothing on stdout.
fails_for() {
	run ! --separate-stderr "$3" --json "${@:4}"
	same "$(jq -r 'select(.code != "warning").reason' <<<"$stderr") $output" "$1 " && like "$stderr" "$2"
}

# warns_of REASON COMMAND...: asserts that the command succeeds, and warns with this reason code only.
warns_of() {
	run -0 --separate-stderr "$2" --json "${@:3}"
	same "$(jq -r .reason <<<"$stderr" | uniq)" "$1"
}

@test "after the upgrade, a sandbox, its checkpoint and a live template still resume under the old QEMU" {
	upgraded space-wake s
	has_resumed s
	space-exec -n s rm /dev/shm/memory
	space-rollback s@one
	has_resumed s
	space-suspend s
	space-fork --name child s@one
	has_resumed child
	space-create --name from-live warm
	has_resumed from-live
	space-create --name new
	runs_under new restored "$NEW"
}

@test "a sandbox switches to the new QEMU at its next boot, and is then saved and restored by the new QEMU" {
	space-stop child
	has_booted child
	space-suspend child
	space-wake child
	runs_under child restored "$NEW"
	space-rm child from-live new
}

@test "a store with only the new QEMU imports an old export only with --cold, and warns that the memory was dropped" {
	space-export s >sandbox
	there fails_for restore_failed "saved by qemu $OLD.*has qemu $NEW.*--cold" space-import <sandbox
	there no_sandboxes
	there warns_of memory_dropped space-import --cold <sandbox
	there warns_of processes_lost space-wake s
	there has_booted s
	there warns_of processes_lost space-rollback s@one
	there has_booted s

	space-export --template warm >template
	there fails_for restore_failed "saved by qemu $OLD.*--cold" space-import <template
	there warns_of memory_dropped space-import --cold <template
	there space-create --name from-template warm
	same "$(there contents from-template)" disk
	there remove_all
}

@test "if the store's copy of the old QEMU is damaged, a wake is refused, and space-wake --cold boots under the new QEMU" {
	truncate -s 4096 "$(find "$OLD_COPY" -name 'libglib-*')"
	fails_for restore_failed 'space-wake --cold' space-exec -n damaged true
	fails_for restore_failed 'space-rollback --cold' space-fork s@one
	fails_for template_unusable warm space-create warm
	in_state damaged suspended
	space-wake --cold damaged
	has_booted damaged
	like "$(field damaged reboot_reason)" 'saved memory was discarded'
	space-rm damaged
}

@test "if the store's copy of the old QEMU is gone, a sandbox, a checkpoint and a live template work only with --cold" {
	rm -r "$OLD_COPY"
	run -1 space-doctor
	like "$output" 'sbx_.* is damaged'
	fails_for restore_failed "qemu $OLD.*space-wake --cold" space-exec -n gone true
	space-wake --cold gone
	has_booted gone
	fails_for restore_failed "qemu $OLD.*space-rollback --cold" space-rollback s@one
	space-rollback --cold s@one
	has_booted s
	fails_for template_unusable "qemu $OLD.*space-import --cold" space-create warm
	space-export --template warm >template
	warns_of memory_dropped space-import --cold --name cold <template
	space-create --name from-template cold
	same "$(contents from-template)" disk
	space-rm gone s from-template
}

@test "both HTTP APIs report a failed restore instead of silently booting, and boot the sandbox on request" {
	local id
	TOKEN=$(space-token create upgrade)
	api_start
	id=$(field by-api id)
	fails_with conflict POST "/sandboxes/$id:start"
	holds '.terminal_error | .reason == "restore_failed" and (.message | contains("{\"cold\": true}"))'
	succeeds POST "/sandboxes/$id:start" '{"cold": true}'
	has_booted by-api

	id=$(field by-e2b id)
	e2b "/sandboxes/${id#sbx_}/connect" '{}'
	same "$code $(value .reason)" '409 restore_failed'
	e2b "/sandboxes/${id#sbx_}/connect" '{"memory": false}'
	like "$code" '^20[01]$'
	has_booted by-e2b
	api_stop
	space-rm by-api by-e2b
}

@test "the MCP server reports a failed restore instead of silently booting, and boots the sandbox on request" {
	serve_mcp
	S=$(<by-mcp)
	like "$(call run '$sandbox, command: "true"')" '^error: .*Call run with reboot'
	same "$(call run '$sandbox, command: "cat /file", reboot: true' '[.stdout, .warnings[].reason]')" '["disk\n","processes_lost"]'
	has_booted "$S"
	finish
}
