#!/usr/bin/env bats
# Tests of what outlives a space-mcp process: its sandboxes, and the warning that a sandbox has rebooted.
# shellcheck disable=SC2016,SC2030,SC2031,SC2034,SC2154

load common
load mcp/client

# once TOOL FIELDS [FILTER [OPTION...]]: starts a server with these options, calls one tool, and stops the
# server. Some clients start a new server for every call in this way.
once() {
	serve "${@:4}"
	call "$1" "$2" "${3-}"
	finish
}
names() { once list '' '[.sandboxes[].sandbox] | join(" ")' "$@"; }
warned() { call "$1" "$2" '[.warnings[]? | .reason] | join(" ")'; }
crash() { kill -9 "$(field "$S" vmm_pid)" && eventually in_state "$S" stopped; }

@test "a new server for every call finds the same sandbox, with its files and its background commands" {
	local V
	S=$(once create '' .sandbox)
	once run '$sandbox, command: "mkfifo /go; echo -n kept >/file"'
	V=$(once run '$sandbox, command: "cat /go /file; exit 3", background: true' .command_id)
	same "$(space-inspect "$S" | jq -c '[.labels, .idle_ms, .idle_action, .stages[].action]')" '[{"mcp":"kept"},300000,"suspend","suspend"]'
	space-suspend "$S"
	same "$(once run '$sandbox, command: "echo -n go, >/go"' '[.exit_code, .warnings]' --keep)" '[0,null]'
	same "$(once wait '$sandbox, command_id: $V, wait_seconds: 100' '[.exit_code, .stdout]')" '[3,"go,kept"]'
	serve
	call list ''
	kill -9 -- "-$SERVER"
	finish || true
	same "$(names)" "$S"
	space-ls -q -l mcp=kept | space-rm -
	same "$(names)" ''
}

@test "an idle sandbox is suspended even while no server is running" {
	S=$(once create '' .sandbox --idle 1s)
	eventually in_state "$S" suspended
	same "$(once run '$sandbox, command: "true"' '[.exit_code, .warnings]' --idle 1000ms)" '[0,null]'
}

@test "every setting of a server, and the user who ran sudo, determines which sandboxes the server sees" {
	skip_as_client 'there is no user who ran sudo'
	local option value seen=' keep json help version '
	local -a options=(--allow a.test --allow b.test -e A=1 -e B=2)
	echo value | space-secret set MCP_KEY --host a.test
	echo '{"egress": {"default_action": "deny"}}' >policy
	echo C=3 >vars
	space-template tag seed other
	space-volume create data --size 16M
	S=$(once create '' .sandbox "${options[@]}")
	same "$(names -e B=2 --allow b.test --env A=1 --allow a.test --max-sandboxes 8 --keep --json seed)" "$S"
	while read -r option value; do
		same "$option: $(names "${options[@]}" "--$option${value:+=$value}")" "$option: "
		seen+="$option "
	done <<-'END'
		scope /team
		max-sandboxes 7
		max-output 1K
		timeout 1s
		max-timeout 1m
		ephemeral
		cpus 2
		disk 20G
		allow c.test
		deny c.test
		ask 1m
		no-intercept c.test
		policy policy
		env A=2
		env-file vars
		label client=other
		secret MCP_KEY
		idle 1h
		ttl 1h
		cpu-quota 1
		disk-rate 100M
		disk-iops 5000
		net-rate 10M
		volume data:/data:ro
	END
	same "$(MEMORY=320M names "${options[@]}")$(names "${options[@]}" other)$(SUDO_UID=1234 names "${options[@]}")" ''
	for option in $(space-mcp --help | grep -oP '^ +(-., )?--\K[a-z-]+'); do like "$seen memory " " $option "; done
	like "$(once run '$sandbox, command: "true"')" '^error: you have no sandbox'
	space-template rm other
	space-secret rm MCP_KEY
	space-volume rm data
}

@test "a volume is mounted in the model's sandboxes and named in the tools, and a missing one stops the server" {
	refuses 3 'data: no such volume' space-mcp -v data:/data </dev/null
	space-volume create data --size 16M
	serve --ephemeral -v data:/data
	request 1 tools/list >&"$TO"
	like "$(read_reply)" '/data is a volume whose files outlive the sandbox'
	create
	call run '$sandbox, command: "echo kept >/data/file"'
	like "$(call create '')" 'only one writer'
	finish
	same "$(space-fs volume:data read /file)" kept
	space-volume rm data
}

@test "the limit on sandboxes holds across servers, even concurrent ones, and a sandbox name is not reused" {
	local i first pids=()
	first=$(once create '' .sandbox --max-sandboxes 2)
	for i in 1 2 3; do
		(mkdir "$i" && cd "$i" && once create '' .sandbox --max-sandboxes 2 >made) 3>&- &
		pids+=($!)
	done
	wait "${pids[@]}"
	same "$(cat ./?/made | grep -c '^error: you have 2 of at most 2') $(space-ls -q | wc -l)" '2 2'
	remove_all
	[[ $(once create '' .sandbox --max-sandboxes 2) != "$first" ]]
}

@test "the next tool call warns the model of a reboot, only once, no matter who booted the VM" {
	local V
	serve
	create
	V=$(call run '$sandbox, command: "sleep 600", background: true' .command_id)
	crash
	same "$(warned list '')" processes_lost
	like "$(call wait '$sandbox, command_id: $V')" "^error: .*Warning: $S was rebooted at .*background commands"
	same "$(warned run '$sandbox, command: "true"')" ''

	# The sandbox is booted from the command line while no server is running.
	finish
	crash
	space-wake "$S"
	serve
	same "$(warned list '')" processes_lost
	same "$(warned read_file '$sandbox, path: "/etc/passwd"')" processes_lost
	finish
	serve
	same "$(warned list '')$(warned write_file '$sandbox, path: "/a", content: ""')" ''

	# The sandbox is stopped on request. A second server that is running at the same time gets the warning too.
	space-stop --now "$S"
	same "$(warned checkpoint '$sandbox, checkpoint: "bare"')" processes_lost
	same "$(mkdir second && cd second && once run '$sandbox, command: "true"' '.warnings[].reason')" processes_lost
	same "$(warned run '$sandbox, command: "true"')" processes_lost
	same "$(warned fork '$sandbox')" ''
	same "$(warned fork '$sandbox, checkpoint: "bare"')" processes_lost
	same "$(warned rollback '$sandbox, checkpoint: "bare"')" processes_lost
	same "$(warned rollback '$sandbox, checkpoint: "before-rollback"')" ''
}

@test "a model can recover by rebooting when saved memory cannot be restored or the disk has failed" {
	serve
	create
	call write_file '$sandbox, path: "/file", content: "kept"'
	space-suspend "$S"
	echo damaged >damaged
	mv damaged "$SPACE_ROOT/sandboxes/$(field "$S" id)/vmstate"
	begin 1 run '$sandbox, command: "true"'
	read_reply >reply
	like "$(jq -r '.result._meta["space/error"].reason' reply)" '^(restore_failed|memory_damaged)$'
	like "$(jq -r '.result.content[0].text' reply)" 'Call run with reboot'
	same "$(call run '$sandbox, command: "cat /file", reboot: true' '[.stdout, .warnings[].reason]')" '["kept","processes_lost"]'
	call run '$sandbox, command: "echo test >/sys/fs/ext4/vda/trigger_fs_error"'
	disk_has_failed() { [[ $(warned read_file '$sandbox, path: "/file"') == disk_failed ]]; }
	eventually disk_has_failed
	same "$(call run '$sandbox, command: "touch /new && cat /file", reboot: true' .stdout)" kept
	same "$(warned run '$sandbox, command: "true"')" ''
	space-stop --now "$S"
	space-wake --rescue "$S"
	like "$(call run '$sandbox, command: "true"' '.warnings[].message')" 'not at their usual paths'
	same "$(call run '$sandbox, command: "cat /file", reboot: true' .stdout)" kept
}
