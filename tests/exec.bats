#!/usr/bin/env bats
# Tests that a command behaves under space-exec as it would in a local pipeline.
# shellcheck disable=SC2016,SC2154

load common

setup_file() { space-create --name s -e FROM_CREATE=1 -e BOTH=create >/dev/null; }
teardown_file() { remove_all; }
setup() { cd "$BATS_TEST_TMPDIR" || return; }

# bats test_tags=kvm
@test "a command runs as root, under the guest's own kernel" {
	same "$(space-exec -n s id -u)" 0
	same "$(space-exec -n s uname -r)" "$(field s kernel)"
	[[ $(space-exec -n s cat /proc/sys/kernel/random/boot_id) != "$(</proc/sys/kernel/random/boot_id)" ]]
	[[ -z ${TEST_NEEDS_KVM-} ]] || same "$(field s accelerator)" kvm
}

# bats test_tags=kvm
@test "an emulated guest's kernel avoids QEMU's faulty cmpxchg16b, and programs can still use x86-64-v2" {
	if [[ $(field s accelerator) == kvm ]]; then
		guest s '! grep -q clearcpuid /proc/cmdline'
	else
		guest s '! grep -qw cx16 /proc/cpuinfo'
		like "$(guest s 'ld.so --help')" 'x86-64-v2 .supported'
	fi
}

@test "the default template has common tools, a user with sudo, and the kernel's modules" {
	guest s 'command -v bash sudo curl git python3 pip ip ps modprobe && test -s /etc/ssl/certs/ca-certificates.crt'
	guest s 'python3 -c "import venv, ensurepip"'
	run -0 space-exec -n -u user s sudo id -u
	same "$output" 0
	guest s 'modprobe tun && grep -q ^tun /proc/modules'
}

@test "a command's arguments arrive unchanged, with no shell in between" {
	space-exec -n s printf '[%s]' '' 'a b' '$HOME' '*' $'\n' $'\xff\xfe' --help -- >got
	printf '[%s]' '' 'a b' '$HOME' '*' $'\n' $'\xff\xfe' --help -- | cmp - got
	same "$(space-exec -n s -- echo one)" one
}

# bats test_tags=kvm
@test "binary data larger than space-exec's memory limit passes through stdin and stdout unchanged" {
	head -c "$(scaled 48)M" /dev/urandom >sent
	(cap_memory -v 16000 && exec space-exec s cat) <sent >got
	cmp sent got
	(($(space-exec -n s awk '/VmHWM/ { print $2 }' /proc/1/status) < 8000))
}

@test "stdout and stderr stay separate, and keep their order when both go to the same file" {
	guest s 'echo out; echo err >&2' >out 2>err
	same "$(<out) $(<err)" 'out err'
	guest s 'for i in {1..200}; do echo $i >&$((1 + i % 2)); done' &>both
	seq 200 | cmp - both
}

@test "space-exec exits with the command's status" {
	run -0 guest s 'exit 0'
	run -42 guest s 'exit 42'
	run -255 guest s 'exit 255'
	run -139 guest s 'kill -SEGV $$'
}

@test "a command that cannot start gives status 126 or 127, and an error that says why" {
	run -127 space-exec -n s no-such-program
	same "$output" 'space-exec: no-such-program: command not found'
	refuses 126 'Permission denied' space-exec -n s /etc/passwd
	refuses 126 "no user 'nobody-here'" space-exec -n -u nobody-here s true
	refuses 126 'directory /nowhere' space-exec -n -w /nowhere s true
}

@test "space-exec exits with 125 for its own failures" {
	refuses 125 'absent: no such sandbox' space-exec absent true
	refuses 125 'not a duration' space-exec --timeout soon s true
	refuses 125 'unknown option' space-exec --time 1s s true
	refuses 125 'No space left' bash -c 'space-exec -n s echo hello >/dev/full'
}

@test "a pipeline ends when the command stops reading" {
	same "$(yes | space-exec s head -1)" y
}

@test "a pipeline ends when the reader of space-exec's output exits, and the command gets SIGPIPE" {
	space-exec -n s yes | head -1 >got
	same "${PIPESTATUS[0]} $(<got)" '141 y'
}

@test "the writer of space-exec's input gets SIGPIPE when the command closes its stdin and keeps running" {
	{ yes || echo "$?" >writer; } | space-exec s sh -c 'exec <&-; sleep 600' &
	eventually test -s writer
	kill $!
	same "$(<writer)" 141
}

@test "a command gets all of its input and then end of file, and gets end of file at once if there is no input" {
	same "$(printf 'no final newline' | space-exec s cat)" 'no final newline'
	same "$(space-exec s cat </dev/null)" ''
	same "$(space-exec s cat <&-)" ''
	same "$(echo kept | { space-exec -n s cat && cat; })" kept
}

@test "a command's background child neither delays the command's exit nor is killed by it" {
	same "$(space-exec -n s sh -c 'sleep 300 & echo hi')" hi
	space-exec -n s pgrep -fx 'sleep 300'
	guest s 'mkfifo /tmp/go; { read -r </tmp/go; seq 100000; touch /tmp/survived; } &'
	guest s 'echo >/tmp/go'
	eventually guest s 'test -e /tmp/survived'
}

@test "a stalled reader of stdout blocks only that stream and loses no output, and signals are still delivered" {
	mkfifo stalled
	space-exec -n s bash -c 'trap "echo signalled >&2" USR1
		(trap "" USR1; exec seq 2000000) & echo $! >/tmp/writer; until wait $!; do :; done' >stalled 2>err &
	exec {reader}<stalled
	eventually guest s 'grep -q pipe_write /proc/$(cat /tmp/writer)/wchan'
	kill -USR1 $!
	eventually grep -q signalled err
	same "$(space-exec -n s echo other)" other
	(($(guest s 'awk "/wchar/ { print \$2 }" /proc/$(cat /tmp/writer)/io') < 1000000 + CLIENT_BUFFERS))
	head -n "$(scaled 2000000)" <&"$reader" | cmp - <(seq "$(scaled 2000000)")
	kill $! 2>/dev/null || true
}

@test "stderr is delivered while stdout's reader is stalled, wherever in a write the flow-control window ends" {
	local odd reader
	for odd in 8000 40000; do
		mkfifo "stalled$odd"
		space-exec -n s bash -c "head -c $odd /dev/zero; sleep 1; dd if=/dev/zero bs=64K status=none &
			sleep $(seconds 2); echo passed >&2" >"stalled$odd" 2>"err$odd" &
		exec {reader}<"stalled$odd"
		eventually grep -q passed "err$odd"
		exec {reader}<&-
		wait $!
	done
}

@test "a command that does not read its stdin blocks the writer of space-exec's input" {
	mkfifo input
	space-exec s sh -c 'echo started; exec sleep 600' <input >out &
	local client=$!
	cat /dev/zero >input &
	eventually test -s out
	eventually grep -q pipe_write "/proc/$!/wchan"
	space-exec -n s true
	(($(awk '/wchar/ { print $2 }' "/proc/$!/io") < 1000000 + CLIENT_BUFFERS))
	kill "$client"
	wait_for_status 143 "$client"
}

@test "signals to space-exec are forwarded to the command, which may handle them" {
	local name
	for name in HUP INT TERM; do
		: >out
		env --default-signal space-exec -n s bash -c \
			"trap 'echo $name; exit 7' $name; echo ready; while :; do sleep 1; done" >out &
		eventually test -s out
		kill "-$name" $!
		wait_for_status 7 $!
		same "$(tail -n 1 out)" "$name"
	done
}

@test "a timeout gives status 124, and kills every process that the command started" {
	run -124 space-exec -n --timeout "$(seconds 2)s" --status-file status.json s \
		bash -c 'trap "" TERM; setsid sleep 601 & echo before; sleep 601'
	same "$output" before
	same "$(jq -r .reason status.json)" timeout
	eventually guest s '! pgrep -fx "sleep 601"'
}

@test "a timeout expires even if the guest never responds again" {
	local id
	id=$(space-create)
	space-exec -n --timeout "$(seconds 2)s" "$id" sh -c 'echo ready; sleep 600' >out &
	eventually test -s out
	kill -STOP "$(field "$id" vmm_pid)"
	wait $! || status=$?
	same "$status" 124
	space-rm "$id"
}

@test "a signal ends space-exec even if the guest does not respond" {
	local id
	id=$(space-create)
	space-exec -n "$id" sh -c 'echo ready; sleep 600' >out 2>err &
	eventually test -s out
	space-pause "$id"
	kill $!
	wait $! || status=$?
	like "$status $(<err)" '^125 .*the signal did not reach'
	space-rm "$id"
}

@test "output that a child process writes just after the command exits is not lost" {
	# The command waits until the child has started, so that only the child's last write races with the exit.
	same "$(guest s 'mkfifo /tmp/up; exec > >(echo >/tmp/up; read -r word; read -r; echo $word); read -r </tmp/up; echo late')" late
}

@test "the status file distinguishes an exit from a signal, and records times and peak memory" {
	run -137 space-exec -n --status-file status.json s sh -c 'exit 137'
	jq -e '.reason == "exit" and .status == 137 and .signal == null' status.json
	run -137 space-exec -n --status-file status.json s sh -c 'kill -9 $$'
	jq -e '.reason == "signal" and .signal == 9' status.json
	space-exec -n --status-file status.json s sh -c 'dd if=/dev/zero of=/dev/null bs=20M count=1; sleep 1'
	jq -e '.wall_seconds >= 1 and .cpu_seconds > 0 and .cpu_seconds < .wall_seconds' status.json
	jq -e '.peak_memory_bytes > 20e6 and .peak_memory_bytes < 60e6' status.json
	run -127 space-exec -n --status-file status.json s no-such-program
	jq -e '.reason == "error" and .status == 127' status.json
}

@test "a command gets the requested user, directory and environment variables, and inherits nothing else" {
	same "$(space-exec -n -u user s sh -c 'echo $(id -un) $HOME $PWD >/dev/stdout')" 'user /home/user /home/user'
	same "$(space-exec -n -u 1234:56 -w /etc s sh -c 'echo $(id -u) $(id -G) $PWD')" '1234 56 /etc'
	same "$(PASSED=yes PRIVATE=no space-exec -n -e BOTH=exec -e PASSED s \
		sh -c 'echo $FROM_CREATE $BOTH $PASSED ${PRIVATE-unset} $SPACE_SANDBOX_ID')" "1 exec yes unset $(field s id)"
	same "$(space-exec -n s ls /proc/self/fd | xargs)" '0 1 2 3'
	same "$(space-exec -n s grep -cE '^Sig(Blk|Ign):.0{16}$' /proc/self/status)" 2
}

@test "with no command, space-exec runs a login shell that reads stdin" {
	same "$(echo 'echo $0' | space-exec s)" -bash
}

@test "a detached command keeps running, and space-attach can fetch its output and status more than once" {
	local command
	command=$(space-exec -d s bash -c 'echo early; mkfifo /tmp/later; cat /tmp/later >&2; exit 9')
	like "$command" '^proc_[0-9a-f-]{36}$'
	eventually guest s 'test -p /tmp/later && echo late >/tmp/later'
	for _ in 1 2; do
		run -9 --separate-stderr space-attach s "$command"
		same "$output $stderr" 'early late'
	done
	refuses 125 'no command' space-attach s proc_00000000-0000-7000-8000-000000000000
}

@test "only the end of a detached command's long output is kept, and space-attach warns that output is missing" {
	local command
	command=$(space-exec -d s sh -c 'seq 200000; touch /tmp/counted')
	eventually guest s 'test -e /tmp/counted'
	space-attach s "$command" >out 2>err
	same "$(tail -n 1 out)" 200000
	like "$(<err)" 'some output is missing'
}

@test "a reader that attaches to a command and then exits does not disturb the command" {
	local command
	command=$(space-exec -d s sh -c 'while echo tick; do sleep 0.1; done')
	for _ in 1 2; do
		space-attach s "$command" | head -1
		same "${PIPESTATUS[0]}" 141
	done
	space-exec -n s pkill -f 'echo tick'
}

@test "a command keeps running after space-exec is killed, and gets end of file on stdin" {
	mkfifo input
	space-exec s sh -c 'echo ready; cat; seq 200000; touch /tmp/outlived' <input >out &
	exec {writer}>input
	eventually test -s out
	kill -9 $!
	eventually guest s 'test -e /tmp/outlived'
	exec {writer}>&-
}

@test "the input and output of concurrent commands are not mixed up" {
	seq "$(scaled 24)" | xargs -P 8 -I {} sh -c 'seq {} 3000 | space-exec s cat >out.{}'
	for i in $(seq "$(scaled 24)"); do seq "$i" 3000 | cmp - "out.$i"; done
}
