#!/usr/bin/env bats
# Tests of the members of the group `space`, who use the tools through the server's Unix socket, and who must get
# neither root's rights nor each other's.
# shellcheck disable=SC2016,SC2154

load common
load users
load terminal

setup_file() {
	users_start
	cp "$BATS_TEST_DIRNAME"/tools/{remote_peer,restream}.py "$USERS_DIR"
	(umask 077 && echo 'ROOTS_OWN=hunter2' >"$USERS_DIR/private")
	as member1 space-create --name s >/dev/null
}

teardown_file() {
	remove_all
	space-template ls -o reference | grep ^/users | xargs -r space-template rm
	users_stop
}

setup() { cd "$USERS_DIR/home/member1" || return; }

one() { as member1 "$@"; }
two() { as member2 "$@"; }
# hostile MISCHIEF TOOL [ARGUMENT...]: has member1 send a command line without any help from the real client.
hostile() { one /usr/bin/python3 "$USERS_DIR/remote_peer.py" client "$USERS_SOCKET" "$@"; }
# forge STATEMENT: prints the export in the file $EXPORT, or `whole`, as the Python statement has edited it.
forge() { /usr/bin/python3 "$USERS_DIR/restream.py" "$1" <"${EXPORT:-whole}"; }
no_tool_runs() { ! pgrep -x "$1" >/dev/null; }

@test "the README's pipeline works for a member, at the default socket and with no setting" {
	local example
	example=$(readme_block 'more stage in a pipeline:')
	sed -n 's/^[$>] //p' <<<"$example" >script
	export -f as exec_as
	export USERS_DIR USERS_SOCKET
	run -0 unshare --mount bash -c 'mount -t tmpfs tmpfs /run && ln -s "$USERS_SOCKET" /run/space.sock &&
		as member1 env -u SPACE_HOST bash -e -o pipefail script' </dev/null
	same "$output" "$(grep -v '^[$>] ' <<<"$example")"
}

@test "a member's sandboxes are in the member's scope, and the logs name the member" {
	same "$(field s scope)" /users/member1
	one SPACE_ACTOR=root space-exec -n s true
	same "$(space-audit --scope /users -o actor | sort -u)" member1
	eventually jq -se 'any(.actor == "member1" and .tool == "space-exec" and .exit_status == 0)' "$SPACE_ROOT/api/access.log"
	same "$(one SPACE_SCOPE=/users/member1/below space-ls)" ''
	same "$(SPACE_HOST=unix:$USERS_SOCKET space-ls -o name)" s
}

@test "a user who cannot use the server gets one line that says what to do" {
	refuses 5 'run `sudo usermod -aG space outsider`' as outsider space-ls
	refuses 125 'not in the group space' as outsider space-run -- true
	refuses 5 'log in again, or run `newgrp space`' setpriv --reuid member1 --regid member1 --clear-groups \
		env SPACE_HOST="unix:$USERS_SOCKET" "$USERS_DIR/build/bin/space-ls"
	refuses 1 'no server listens on /mnt/none; .*space-serve --listen unix:/mnt/none' one SPACE_HOST=unix:/mnt/none space-ls
	refuses 2 'SPACE_HOST must be unix:PATH, https://' one SPACE_HOST=host.example.com space-ls
	refuses 5 'only root can choose a store' one env -u SPACE_HOST SPACE_ROOT=/mnt/other space-ls
	like "$(one SPACE_HOST=unix:/mnt/none space-ls --help)" '^usage: space-ls'
}

@test "the server checks the group itself, whatever the socket's mode is" {
	same "$(stat -c '%a %U %G' "$USERS_SOCKET")" '660 root space'
	chmod 666 "$USERS_SOCKET"
	run as outsider space-ls
	chmod 660 "$USERS_SOCKET"
	like "$status $output" '^5 space-ls: you are not in the group space'
}

@test "the server starts without a store, and replaces a stale socket but no other file" {
	local ready
	refuses 1 'Address already in use' space-serve --listen "unix:$USERS_SOCKET"
	refuses 1 'Address already in use' space-serve --listen "unix:$USERS_DIR/private"
	for _ in first second; do
		exec {ready}< <(SPACE_ROOT=$USERS_DIR/absent exec space-serve --listen "unix:$USERS_DIR/other.sock" 3>&-)
		read -r -u "$ready"
		refuses 1 'no such store; run space-init' one SPACE_HOST="unix:$USERS_DIR/other.sock" space-ls
		kill -KILL $!
		eventually is_gone $!
	done
}

@test "administration needs root, on the host itself" {
	local command
	for command in init gc doctor 'destroy /mnt/none' 'pool seed 1' 'token ls' 'template prune' 'wake --boot' \
		'suspend --shutdown' 'scope set /users/member1 --max-sandboxes 9' 'serve --listen 0'; do
		# shellcheck disable=SC2086 # the words of a command
		refuses 5 'needs root' one space $command
		# shellcheck disable=SC2086
		SPACE_HOST=unix:$USERS_SOCKET refuses 5 'needs root on the host itself' space $command
	done
	for command in space-token space-init space-serve ../libexec/space/space-supervise /bin/sh; do
		same "$(hostile none "$command")" "failed: the server does not run '$command' for clients"
	done
}

@test "members cannot see or touch each other's sandboxes, templates, volumes or secrets" {
	local id name
	id=$(field s id)
	one space-volume create --size 64M data
	echo hunter2-of-member1 | one space-secret set KEY --host api.test
	one space-template tag seed mine
	same "$(two sh -c 'space-ls; space-volume ls; space-secret ls; space-audit; space-template ls -o name')" seed
	[[ $(two space-df) != *member1* ]]
	for name in s "$id" /users/member1/s; do
		refuses 3 'no such sandbox' two space-rm "$name"
		refuses 3 'no such sandbox' two space-export "$name"
		refuses 125 'no such sandbox' two space-exec -n "$name" true
	done
	for name in mine /users/member1/mine; do
		refuses 3 'no such template' two space-create "$name"
		refuses 3 'no such template' two space-export --template "$name"
		refuses 3 'no such template' two space-template rm "$name"
	done
	run ! two space-create -v /users/member1/data:/data
	run ! two space-volume rm /users/member1/data
	run ! two space-secret rm KEY
	refuses 5 'outside' two space-template tag seed /users/member1/planted
	refuses 2 'outside' two space-template tag --scope /users/member2 seed /users/member1/planted
	refuses 5 'outside' two space-create --scope /users/member1
	refuses 5 'outside' two SPACE_SCOPE=/ space-ls
	refuses 5 "not in the caller's scope" two space-template rm seed
	one space-volume rm data
	one space-secret rm KEY
}

@test "each member has template names of their own, which root reaches with a prefix" {
	one space-template tag seed app
	two space-template tag seed app
	two space-template set app --memory 256M
	same "$(one space-template show --json app | jq -c .)" '{"scope":"/users/member1"}'
	same "$(space-template ls -o name | grep /app | xargs)" '/users/member1/app /users/member2/app'
	space-gc
	space-template rm /users/member1/app
	refuses 3 'no such template' one space-template show app
	same "$(two space-template show --json app | jq .memory_bytes)" $((256 << 20))
}

@test "the client opens files with the member's rights" {
	local private=$USERS_DIR/private
	refuses 5 'Permission denied' one space-cp "$private" s:/tmp
	refuses 5 'Permission denied' one space-cp s:/etc/hostname "$USERS_DIR/planted"
	refuses 2 'Permission denied' one space-create --env-file "$private"
	refuses 2 'Permission denied' one space-create --spec "$private"
	refuses 1 'Permission denied' one space-net set s "$private"
	refuses 125 'Permission denied' one space-exec --status-file "$USERS_DIR/planted" s true
	refuses 2 'Permission denied' one space-template import stolen "$private"
	refuses 5 'Permission denied' one space-volume create stolen --from "$USERS_DIR/home/member2"
	refuses 5 'Permission denied' one space-template build stolen "$USERS_DIR/home/member2"
	refuses 1 'Permission denied' one space-port --listen 80 s 80
	one space-cp s:/etc/hostname copied
	same "$(stat -c %U copied)" member1
	[[ ! -e $USERS_DIR/planted ]]
}

@test "the server opens no path and reads no variable that a hostile client names" {
	local private=$USERS_DIR/private planted=$USERS_DIR/planted command
	while read -r command; do
		# shellcheck disable=SC2086 # the words of a command
		run -0 hostile none $command
		like "$command: $output" '(has not sent this file|lost the connection|is not set in the environment).*exit [1-9][0-9]*$'
	done <<-END
		space-create --env-file $private
		space-create --spec $private
		space-create --policy $private
		space-create -e SPACE_ROOT
		space-mcp --policy $private
		space-net set s $private
		space-cp $private s:/tmp/stolen
		space-cp s:/etc/hostname $planted
		space-template import stolen $private
		space-template import stolen docker://localhost/image
		space-template build stolen $USERS_DIR
		space-volume create stolen --from $USERS_DIR
	END
	same "$(hostile none space-exec -n --status-file "$planted" s test -e /tmp/stolen)" 'exit 1'
	same "$(hostile none space-port --listen 80 s 80)" "$(field s id)"$'\nexit 0'
	same "$(hostile none space-export --template absent -o "$planted" | tail -n 1)" 'exit 3'
	[[ ! -e $planted ]]
}

@test "a client that breaks the protocol loses its tool, and cannot stop it" {
	local mischief
	for mischief in stop flood credit channel length restart; do
		same "$mischief $(hostile "$mischief" space-audit --follow --secret NONE)" \
			"$mischief failed: invalid message between the client and the server"
		eventually no_tool_runs space-audit
	done
}

@test "a hostile server gets no file that the command line does not name" {
	local answer
	echo hunter2 | one tee named unnamed >/dev/null
	exec {answer}< <(exec_as member1 /usr/bin/python3 "$USERS_DIR/remote_peer.py" server evil.sock 'send unnamed' 3>&-)
	read -r -u "$answer"
	refuses 1 'lost the connection' one SPACE_HOST=unix:evil.sock space-cp named s:/tmp
	like "$(cat <&"$answer")" "asked for 'send unnamed', which the command line does not name"
}

@test "a member's export has no CA key, and a member's import accepts no edited memory, scope or policy" {
	one space-create --name small --memory 192M --allow a.test >/dev/null
	one space-exec -n small sh -c 'echo kept >/dev/shm/memory; getent hosts refused.test || true'
	one space-suspend small
	one space-export small -o whole
	same "$(space-export small | zstd -dq | grep -ca '"key":"-----BEGIN')" 1
	run -1 grep -qa '"key":"-----BEGIN' <(zstd -dq <whole)
	refuses 4 'has no signature' two space-import --new-id < <(forge 'snapshots[0]["saved"]["state_digest"] = "0" * 64')
	refuses 4 'has no signature' two space-import --new-id < <(forge 'record["cpus"] = 2')
	refuses 2 'does not match its signature' two space-import --new-id < <(forge 'images["vmstate"]["size"] += 1')
	echo 'open_addresses = 10.9.0.0/16' >>"$SPACE_ETC/space.conf"
	run two space-import --new-id < <(forge 'about["policy"] = {"egress": {"default_action": "deny", "allow": [{"cidr": "10.9.0.0/16"}]}}')
	sed -i '$ d' "$SPACE_ETC/space.conf"
	like "$status $output" '^5 .*public addresses only'
	refuses 5 'outside' two space-import --new-id --scope / <whole
	space-scope set /users/member2 --max-memory 128M
	run two space-import --new-id <whole
	space-scope rm /users/member2
	like "$status $output" '^75 .*the quota of scope /users/member2'
	two space-import --new-id <whole
	same "$(field /users/member2/small scope)" /users/member2
	same "$(two space-exec -n small cat /dev/shm/memory)" kept
	two space-rm small
}

@test "a cold import of edited memory drops the gateway's saved DNS history too" {
	local id
	id=$(one space-import --cold --new-id --name cold < <(forge 'record["cpus"] = 2'))
	[[ -e $SPACE_ROOT/sandboxes/$(field small id)/resolved && ! -e $SPACE_ROOT/sandboxes/$id/resolved ]]
}

@test "a sandbox keeps its ID only if the member who exported it imports it" {
	local id
	id=$(field small id)
	one space-rm small
	run -0 --separate-stderr two space-import < <(forge 'record["scope"] = "/users/member2"')
	like "$stderr" 'gets a new ID'
	[[ $output == sbx_* && $output != "$id" ]]
	refuses 2 "only root can choose" two space-create --spec - <<<"{\"id\": \"$id\"}"
	same "$(one space-import <whole)" "$id"
}

@test "an imported record leads to neither the disk, the memory nor the policy of a hidden template" {
	local digest
	two space-template commit small hidden
	two space-template set hidden --allow hidden.test
	digest=$(space-template ls -o name,digest | awk '$1 ~ /hidden/ { print $2 }')
	refuses 3 'lacks the template release' one space-import --new-id --name thief < <(forge "
record.update(template='/users/member2/hidden:latest', template_digest='$digest'); about['needs_release'] = True")
	one space-import --new-id --name thief < <(forge "record.update(template='/users/member2/hidden:latest', template_digest='$digest')")
	one space-set --spec - thief <<<'{"policy": null}'
	[[ $(one space-net show thief) != *hidden.test* ]]
	one space-export --thin small >thin
	refuses 3 'lacks the base snapshot' one space-import --new-id --name again < <(EXPORT=thin forge "
record['template_digest'] = record['template_digest'][:-48] + '1' * 48; about['needs_release'] = False")
}

@test "the trial boot of an imported template counts against the member's quota" {
	one space-template tag seed replaced
	two space-export --template hidden >template
	space-scope set /users/member1 --max-memory 128M
	run one space-import --name replaced <template
	space-scope rm /users/member1
	like "$status $output" '^75 .*the quota of scope /users/member1'
}

@test "a tool that does not read its input leaves it to the next command" {
	same "$(printf 'a\nb\n' | one sh -c 'space-ls -q >/dev/null; space-exec -n s true; cat')" $'a\nb'
}

@test "input, output, the exit status and the status file pass through" {
	head -c 5M /dev/urandom >data
	run -7 --separate-stderr one sh -c 'space-exec --status-file status s sh -c "cat; echo error >&2; exit 7" <data >back'
	cmp data back
	same "$stderr $(jq .status status)" 'error 7'
	same "$(one GREETING=hello space-exec -n -e GREETING s printenv GREETING)" hello
}

@test "a sandbox whose ID the client cannot print is removed" {
	refuses 1 'standard output: No space left' one sh -c 'space-create --name unseen >/dev/full'
	refuses 3 'no such sandbox' space-inspect unseen
}

@test "a signal reaches the command, and a killed client leaves no tool behind" {
	local output
	exec {output}< <(exec_as member1 space-exec -n s sh -c 'trap "exit 9" TERM; echo ready; sleep 60 & wait' 3>&-)
	read -r -u "$output"
	kill -TERM $!
	wait_for_status 9 $!
	exec {output}< <(exec_as member1 space-audit --follow 3>&-)
	read -r -u "$output"
	kill -KILL $!
	eventually no_tool_runs space-audit
}

@test "a session that is killed reports no success, and its half of a file is not stored" {
	local input session
	mkfifo -m 644 input
	(exec_as member1 space-fs s write /tmp/half <input 2>errors 3>&-) &
	exec {input}>input
	head -c 2M /dev/zero >&"$input"
	session=$(ps -o ppid= -p "$(pgrep -u root -x space-fs)")
	kill -KILL "$session"
	wait_for_status 1 $!
	like "$(<errors)" '^space-fs: lost the connection to unix:'
	guest s 'test ! -e /tmp/half'
}

@test "a member's terminal becomes the command's, follows its size, and is restored" {
	term new-session -d -x 100 -y 30 "setpriv --reuid member1 --regid member1 --init-groups env -i TERM=xterm PS1='host> ' \
		PATH=$USERS_DIR/build/bin:/usr/bin SPACE_HOST=unix:$USERS_SOCKET bash --norc"
	enter 'before=$(stty -g); space-ls; space-exec s'
	shows '^ID +NAME'
	shows 'root@'
	term resize-window -x 90 -y 25
	enter 'until [ "$(stty size)" = "25 90" ]; do sleep 0.1; done; echo resized to $(stty size); exit 4'
	shows '^resized to 25 90'
	shows '^host> $|^host>$'
	enter 'echo "status $? $([ "$before" = "$(stty -g)" ] && echo restored)"; space-secret set TYPED --host api.test; echo "set $?"'
	shows '^status 4 restored'
	shows 'Value of TYPED'
	enter typed-and-hidden
	shows '^set 0'
	run ! on_screen typed-and-hidden
	term kill-server
	one space-secret rm TYPED
}

@test "a copy that the guest refuses half way ends with the guest's error" {
	guest s 'mkdir /small && mount -t tmpfs -o size=64k tmpfs /small'
	head -c 400K /dev/zero >data
	for _ in {1..10}; do
		refuses 1 'No space left' one timeout "$(seconds 20)" space-cp data s:/small
	done
}
