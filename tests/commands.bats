#!/usr/bin/env bats
# Tests of space-ps, space-kill, space-wait and space-port.
# shellcheck disable=SC2016

load common

setup() { space-create --name s >/dev/null && cd "$BATS_TEST_TMPDIR" || return; }
teardown() { remove_all; }

# serve ADDRESS PORT: starts a server in the guest, and waits until it listens. The server reads each connection to
# its end, and replies with the number of bytes that it read.
serve() {
	space-exec -d s python3 -c 'import contextlib, socket, sys
listener = socket.create_server((sys.argv[1], int(sys.argv[2])), family=socket.AF_INET6 if ":" in sys.argv[1] else socket.AF_INET)
while True:
    with listener.accept()[0] as peer, contextlib.suppress(ConnectionError):
        peer.sendall(b"%d\n" % sum(map(len, iter(lambda: peer.recv(1 << 16), b""))))' "$@" >/dev/null
	space-wait --timeout "$(seconds 60)" s --port "$2"
}

@test "space-ps lists running and ended commands, oldest first" {
	local command
	run -3 guest s 'exit 3'
	command=$(space-exec -d -u user s sleep 600)
	space-exec -n s true $'two\nlines'
	space-ps s -o state,status,reason,user,command >list
	same "$(head -n 2 list | xargs)" 'ended 3 exit root bash -c exit 3 running - - user sleep 600'
	same "$(space-ps -q s | sed -n 2p) $(wc -l <list)" "$command 3"
}

# bats test_tags=slow
@test "a long-running command's exit status is kept even if many other commands ended while it ran" {
	local command
	[[ -z ${TEST_SIZE_DIVISOR-} ]] || skip 'so many commands take too long on a slow host'
	guest s 'mkfifo /go'
	command=$(space-exec -d s sh -c 'read -r _ </go; exit 6')
	for _ in {1..260}; do space-exec -n s true; done
	guest s 'echo >/go; while pgrep -x sh; do :; done'
	run -6 space-wait s "$command"
}

@test "space-kill signals every process that a command started, even after the command itself has ended" {
	local command
	command=$(space-exec -d s bash -c 'setsid sleep 600 & (trap "" TERM; exec -a stubborn sleep 600) & touch /ready; wait')
	eventually guest s 'test -e /ready && pgrep -f ^stubborn && (($(pgrep -cx sleep) == 2))'
	space-kill s "$command"
	run -143 space-wait s "$command"
	eventually guest s '(($(pgrep -cx sleep) == 1))'
	space-kill -s sigkill s "$command"
	eventually guest s '! pgrep -x sleep'
	refuses 2 'not a signal' space-kill -s LOUD s "$command"
	refuses 3 'no command' space-kill s "${command%????????????}000000000000"
}

@test "space-wait exits with the command's status and prints nothing, and its timeout leaves the command running" {
	local command
	command=$(space-exec -d s bash -c 'until test -e /go; do sleep 0.1; done; head -c 3M /dev/zero; exit 9')
	refuses 124 'timed out' space-wait --timeout 200ms s "$command"
	refuses 124 'timed out' space-wait --timeout 200ms s --port 81
	guest s 'touch /go'
	run -9 space-wait s "$command"
	same "$output" ''
	refuses 125 'either a COMMAND or --port' space-wait s
}

@test "space-port connects stdio to a port on IPv4 or IPv6 loopback, forwards a half-close, and wakes the sandbox" {
	serve 127.0.0.1 7000
	serve ::1 7001
	same "$(head -c 3M /dev/zero | space-port s 7000)" $((3 << 20))
	space-suspend s
	same "$(printf four | space-port s 7001)" 4
	refuses 3 'nothing listens on port 7002' space-port s 7002
	refuses 2 'PORT: ' space-port s 70000
}

@test "space-port --listen serves many connections, and exits when the sandbox is removed" {
	local address id
	guest s 'head -c 2M /dev/urandom >/root/file'
	space-exec -d s python3 -m http.server --bind 127.0.0.1 8000
	space-wait --timeout "$(seconds 60)" s --port 8000
	space-port --listen 127.0.0.1:0 s 8000 >address &
	eventually test -s address
	address=$(<address)
	curl -fsS --no-progress-meter --noproxy '*' -Z -o 'got#1' "http://$address/file?[1-6]"
	same "$(md5sum got* | cut -c -32 | sort -u)" "$(guest s 'md5sum <file' | cut -c -32)"
	refuses 1 'already in use' space-port --listen "$address" s 8000
	refuses 2 'not ADDRESS:PORT' space-port --listen 127.0.0.1 s 8000
	# This imitates a removal whose VM has not ended yet: the sandbox's directory has been moved away, but its
	# files still exist.
	id=$(field s id)
	mv "$SPACE_ROOT/sandboxes/$id" "$SPACE_ROOT/aside"
	run ! curl -sS --noproxy '*' "http://$address/"
	mv "$SPACE_ROOT/aside" "$SPACE_ROOT/sandboxes/$id"
	eventually is_gone $!
	wait $! || status=$?
	same "$status" 3
}

@test "a forked child closes the port connections that it inherited, and the parent keeps its connections" {
	local child writer
	serve 127.0.0.1 7000
	mkfifo input
	space-port s 7000 <input >answer &
	exec {writer}>input
	eventually guest s 'ss -Htn state established | grep -q 7000'
	child=$(space-fork s {writer}>&-)
	same "$(printf ab | space-port "$child" 7000)" 2
	printf abc >&"$writer"
	exec {writer}>&-
	wait $!
	same "$(<answer)" 3
}
