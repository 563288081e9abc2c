#!/usr/bin/env bats
# Tests that this release can use everything in a store that the programs of an earlier release have just
# created, including saved memory and running supervisors. tests/releases.bats tests stored fixtures instead.
# shellcheck disable=SC2016,SC2030,SC2031

load common
load clock
load mock-internet/internet

# shellcheck disable=SC2034 # bats reads it
BATS_TEST_TIMEOUT=$(seconds 400)

setup() { internet_start && cd "$BATS_TEST_TMPDIR" || return; }
teardown() {
	[[ -z ${SERVER-} ]] || kill "$SERVER"
	[[ $SPACE_ROOT != "$BATS_TEST_TMPDIR"/* ]] || space-destroy "$SPACE_ROOT"
	SPACE_ETC=$SHARED_ETC internet_stop
}
SHARED_ETC=$SPACE_ETC

# start_adder SANDBOX: starts a program that keeps a running sum only in its memory. `add SANDBOX N` adds N
# and prints the new sum.
start_adder() {
	space-exec -n "$1" mkfifo /run/ask /run/answer
	space-exec -d "$1" sh -c 'while read -r n </run/ask; do sum=$((sum + n)); echo $sum >/run/answer; done' >/dev/null
}
add() { space-exec -n "$1" sh -c "echo $2 >/run/ask; cat /run/answer"; }

# Creates the store and its contents. Call it with the old release's programs first in PATH.
fill_store() {
	space-init --size 3G
	space-token create --scope /acme ci >token
	space-secret set --scope /acme KEY --host echo.test <<<a-value-of-no-worth
	space-create --name asleep --scope /acme --secret KEY --allow echo.test
	start_adder asleep
	add asleep 40
	space-exec -n asleep sh -c 'echo old >/file'
	space-checkpoint asleep before-rollback
	add asleep 2
	space-exec -n asleep sh -c 'echo new >/file'
	space-template commit --live asleep warm
	space-fork --name awake asleep
	space-suspend asleep
	space-export asleep >exported
}

uses_secret() {
	internet_clear_logs
	space-exec -n "$1" sh -c 'curl -fsS -H "Authorization: Bearer $KEY" https://echo.test/' >/dev/null
	internet_saw echo '^Authorization: Bearer a-value-of-no-worth$'
}

serve() {
	local output
	exec {output}< <(exec space-serve --listen 0 3>&-)
	SERVER=$!
	read -r -u "$output" ADDRESS
}

stop_serving() {
	kill "$SERVER"
	SERVER=
}

# call PATH [CURL_OPTION...]: sends an API request, always with the same idempotency key.
call() { curl -fsS --noproxy '*' -H "Authorization: Bearer ${TOKEN:-$(<token)}" -H 'Idempotency-Key: k' "${@:2}" "http://$ADDRESS/v1$1"; }

# Sends API requests that the server keeps records of. Each request has the same idempotency key every time,
# so a later call must print the same output.
make_records() {
	local sandbox
	sandbox=/sandboxes/$(field awake id)
	call "$sandbox:wake" -X POST | jq -r .operation_id
	call "$sandbox/commands" --json '{"command": ["echo", "recorded"]}' | tee session | jq -r .session_id
	call "$sandbox/ports/80/open" -X POST
	call "$sandbox/sessions" | jq -c '.data | map(.id)'
}

refer() {
	call /credential-references --json "{\"provider\": \"aws_secrets_manager\", \"request_id\": \"r\", \"secret_arn\": \"$1\"}"
}

fill_records() {
	serve
	make_records >records
	refer KEY >reference
	stop_serving
}

records_stand() {
	serve
	like "$(call /sandboxes)" '"name":"asleep"'
	same "$(make_records)" "$(<records)"
	like "$(call "/operations/$(head -n 1 records)")" '"state":"succeeded"'
	like "$(TOKEN=$(jq -r .attach.token session) call "/sessions/$(jq -r .session_id session)/events")" "$(base64 <<<recorded)"
	space-token create --scope /other other >other.token
	TOKEN=$(<other.token) run -22 call "/operations/$(head -n 1 records)"
	like "$output" 404
	call "/credential-references/$(jq -r .credential_reference_id reference)" -X DELETE
	stop_serving
}

upgrade_from() {
	local old=$BUILD/test/releases/$1/bin kept
	[[ -z ${TEST_NEEDS_KVM-} ]] || skip 'the emulated host has no kernel package to make a store from'
	[[ -d $old ]] || skip "release $1 is built from the git history, which this source tree lacks"
	mkdir "$1" && cd "$1" && mkdir etc
	cp "$SHARED_ETC/space.conf" etc
	# A KVM that has failed once need not be waited for again.
	grep -q ^kvm_timeout etc/space.conf || jq -e .kvm "$SHARED_ETC/machine" >/dev/null ||
		echo 'kvm_timeout = 100ms' >>etc/space.conf
	export SPACE_ROOT=$PWD/store SPACE_ETC=$PWD/etc
	PATH=$old:$PATH fill_store
	PATH=$old:$PATH fill_records
	same "$("$old/space" --version)" "space $1"

	# Before space-init has run, the new tools must work with the old supervisor, and then with the old
	# guest agent.
	same "$(add awake 1)" 43
	space-checkpoint awake one
	add awake 1
	space-rollback awake@one
	same "$(add awake 0)" 43
	same "$(space-fs awake read /file)" new
	run -2 space-fs --json -u nobody-at-all awake read /file
	jq -e '.reason == "no_such_user"' <<<"$output"

	sed -i '/^emulation/d' etc/space.conf
	space-init
	space-gc
	records_stand
	in_state asleep suspended
	same "$(add asleep 0) $(space-fs asleep read /file)" '42 new'
	uses_secret asleep
	space-exec -n asleep date -s '1 hour ago'
	eventually clock_gets_corrected asleep
	same "$(add "$(space-create --scope /acme warm)" 3)" 45

	# This checkpoint has a name that space now uses for its own checkpoints, but it must not be replaced.
	space-rollback asleep@before-rollback
	same "$(add asleep 0) $(space-fs asleep read /file)" '40 old'
	kept=$(space-checkpoint --list -q asleep | grep @before-rollback-)
	same "$(add "$(space-fork "$kept")" 0)" 40
	space-rollback asleep@before-rollback

	# An old VM has no drives for volumes, and an old guest agent cannot grow the disk, until the next boot.
	space-volume create /acme/data --size 16M
	refuses 4 'reboot it' space-set asleep -v data:/data
	refuses 4 'earlier release' space-create --scope /acme -v data:/data warm
	run -0 space-set asleep --disk 20G
	like "$output" 'next boot'
	same "$(add "$(space-fork asleep)" 0)" 42
	space-stop asleep
	space-set asleep -v data:/data
	same "$(space-fs asleep read /file)" new
	same "$(space-exec -n asleep df -BG --output=size,target / /data | tail -n 2 | xargs)" '20G / 1G /data'

	remove_all
	space-import <exported
	same "$(add asleep 0) $(space-fs asleep read /file)" '42 new'
	same "$(add "$(space-fork asleep@before-rollback)" 0)" 40
}

@test "a store that release 0.1.0 created keeps working after an upgrade" { upgrade_from 0.1.0; }
