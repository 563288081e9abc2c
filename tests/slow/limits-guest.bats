#!/usr/bin/env bats
# Tests the limits on a guest's commands, files and ports, and the limits of its supervisor and its jail.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154

load ../common
load limits

setup_file() { cap_start; }
teardown_file() { cap_stop; }
setup() { cap_watch && start s; }
teardown() {
	local held=0
	no_oom_kills || held=1
	remove_all && return "$held"
}

# stream FIELDS: runs `true` through space-stream, with these JSON fields added to the request.
stream() { json "{argv: [\"true\"], $1}" | space-stream s; }
# streamed SCRIPT: runs the script through space-stream, and prints the command's ID once it has ended.
streamed() { json "{argv: [\"sh\", \"-c\", \"$1\"], output: \"none\"}" | space-stream s | jq -r 'select(.type == "started").id'; }
kept_of() { json "{id: \"$1\"}" | space-stream s | jq -r '.data_base64 // empty' | base64 -d | wc -c; }
# keeps BYTES: runs commands that print more than BYTES in total, and asserts that the guest keeps only the
# newest output, up to BYTES. Somewhat less may be kept, because the buffers count towards the limit too.
keeps() {
	local ids=() i total=0
	for ((i = 0; i <= $1 >> 22; i++)); do ids+=("$(streamed 'head -c 4M /dev/zero')"); done
	for i in "${ids[@]}"; do total=$((total + $(kept_of "$i"))); done
	between "$1-8M+1" "$1" "$total"
	same "$(kept_of "${ids[0]}") $(kept_of "${ids[-1]}")" "0 $((4 << 20))"
}
# detached SCRIPT: runs the script with space-exec -d, and prints the command's ID once it has ended.
detached() {
	local id
	id=$(space-exec -d s sh -c "$1") && space-wait s "$id" && echo "$id"
}
python() { space-exec -n s python3 -IS -c "$@"; }
# depth_of DIRECTORY: prints the depth of the deepest entry below the directory.
depth_of() { find "$1" -printf '%d\n' | sort -n | tail -n 1; }
# arguments BYTES: runs a command in the guest with BYTES bytes of arguments.
arguments() {
	local piece words=() left=$1
	piece=$(chars 64K)
	for (( ; left > 0; left -= 65536)); do words+=("${piece:0:left}"); done
	ulimit -s 65536 && space-exec -n s true "${words[@]}"
}

@test "a command's environment, arguments, start request, tag, terminal size and open files are limited" {
	limits <<-'END'
		1024    | +       | 125 | 1024      | space-exec -n $(each $n '-e K%d=v ') s true
		2M-4K   | 2M+1    | 126 | 2M        | arguments $n
		4M      | +       | 2   | 4M        | { padded $n '{"argv": ["true"]}'; echo; } | space-stream s
		        | 1       | 2   | 4M        | flood | space-stream s
		        | 2M-64 4M-64 | 2 | .       | printf '{"argv": %s}' "$(dense $n)" | space-stream s
		256     | +       | 2   | 256       | stream 'tag: text($n)'
		1024    | +       | 2   | 1024      | stream 'env: (many({"K\(.)": ""}) | add)'
		1 65535 | 0 65536 | 2   | 65535     | stream 'terminal: {cols: $n, rows: 1}'
		1 65535 | 0 65536 | 2   | 65535     | stream 'terminal: {cols: 1, rows: $n}'
		1M      | +       | 1   | open files | guest s "ulimit -n $n"
	END
	same "$(guest s 'ulimit -n')" 65536
}

@test "a command gets at most 256 supplementary groups besides its primary group" {
	groups() { space-exec -n -u many s awk '$1 == "Groups:" { print NF - 1 }' /proc/self/status; }
	guest s 'echo many:x:5000:5000::/:/bin/sh >>/etc/passwd; for i in {5001..5256}; do echo g$i:x:$i:many; done >>/etc/group'
	same "$(groups)" 256
	guest s 'echo more:x:6000:many >>/etc/group'
	same "$(groups)" 256
}

@test "space-stream limits an input line to 2M, and a signal cannot overtake more than 4M of unread input" {
	line() { padded "$2" "{\"type\": \"input\", \"seq\": $1, \"data_base64\": \"$(chars 1M | base64 -w 0)\"}" && echo; }
	replies() { jq -r 'select(.type == "accepted" or .type == "refused").type, (.data_base64 // empty | @base64d), .signal // empty' | xargs; }
	{ json '{argv: ["wc", "-c"], input: true, feed: true}' && line 1 2M && line 2 2M+1 && flood && echo && echo '{"type": "close_stdin"}'; } |
		space-stream s >out
	same "$(replies <out | tr ' ' '\n' | sort | xargs)" '1048576 accepted refused refused'
	# A signal overtakes unread input, unless 4M of input is waiting. Then only the timeout ends the command.
	unread() {
		{ json "{argv: [\"sleep\", \"3000\"], input: true, feed: true, timeout_ms: $(seconds "$2")000}" &&
			yes "{\"type\": \"input\", \"data_base64\": \"$(chars 64K-1 | base64 -w 0)\"}" | head -n "$1" &&
			echo '{"type": "signal", "signal": 15}'; } | space-stream s | jq -r 'select(.type == "ended").reason'
	}
	same "$(unread 30 30)" signal
	same "$(unread 16000 2)" timeout
}

@test "the guest keeps the last 256K of a detached command's output, and the last 4M of a streamed command's" {
	local id
	same "$(space-attach s "$(detached 'head -c 256K /dev/zero')" 2>&1 | wc -c)" $((256 << 10))
	for size in 324K+1 160M; do
		between 256K 324K "$(space-attach s "$(detached "head -c $(number $size) /dev/zero")" 2>warning | wc -c)"
		[[ -s warning ]]
	done
	same "$(kept_of "$(streamed 'head -c 4M /dev/zero')")" $((4 << 20))
	id=$(streamed 'dd if=/dev/zero bs=1M count=5 status=none')
	between 4M 4M+68K "$(kept_of "$id")"
	between 1 32K "$(json "{id: \"$id\"}" | space-stream s | jq -s 'map(.data_base64 // empty | @base64d | length) | max')"
}

@test "the guest limits the total output that it keeps for all commands, and drops the oldest first" {
	local ids=() i total=0
	for i in {1..17}; do ids+=("$(detached 'head -c 256K /dev/zero')"); done
	for i in "${ids[@]}"; do total=$((total + $(space-attach s "$i" 2>/dev/null | wc -c))); done
	between 2M 4M "$total"
	run -0 --separate-stderr space-attach s "${ids[0]}"
	same "$output" ''

	keeps "$(guest s 'awk "/^MemTotal/ { print \$2 * 64 }" /proc/meminfo')"
	space-rm s
	start s --memory 192M
	keeps $((16 << 20))
}

@test "the guest remembers the last 256 commands that have ended" {
	local first
	first=$(detached true)
	seq 255 | xargs -P 4 -n 1 space-exec -n s true
	space-attach s "$first"
	space-exec -n s true
	refuses 125 'no command' space-attach s "$first"
	same "$(space-ps -q s | wc -l)" 256
}

@test "at most 1024 commands run at once, and the guest remembers 1024 commands that space-stream started" {
	local first last
	first=$(streamed true)
	seq 1024 | xargs -P 4 -n 1 sh -c 'echo "{\"argv\": [\"sleep\", \"3000\"]}" | space-stream s 2>/dev/null | head -n 1' >started
	same "$(grep -c '"started"' started)" 1024
	refuses 125 'too many commands are running; the limit is 1024' space-exec -n s true
	last=$(tail -n 1 started | jq -r .id)
	space-kill s "$last"
	run -143 space-wait s "$last"
	streamed 'kill $(pidof sleep)'
	none_runs() { ! space-ps -o state s | grep -q running; }
	eventually none_runs
	same "$(space-ps -q s | wc -l)" 1024
	refuses 3 'no command' space-stream s <<<"{\"id\": \"$first\"}"
}

@test "a command's memory and task limits follow from the guest's memory size, and are enforced" {
	local all own shared tasks total
	read -r all own tasks total shared < <(guest s 'cd /sys/fs/cgroup/$(cut -d : -f 3 /proc/self/cgroup)
		echo $(cat ../memory.max memory.max pids.max; awk "/^(MemTotal|Shmem):/ { print \$2 }" /proc/meminfo)')
	between 24M-64K 24M+64K $((all - own - (shared << 10)))
	between 16M 128M $(((total << 10) - all))
	same "$tasks" $((total / 256))
	run -137 space-exec -n --status-file status s dd if=/dev/zero of=/dev/null count=1 bs=$((own + (1 << 20)))
	same "$(jq -r .reason status)" out_of_memory
	between $((own - (8 << 20))) "$own" "$(jq .peak_memory_bytes status)"
	same "$(python 'import _thread, os
lock = _thread.allocate_lock(); lock.acquire(); _thread.stack_size(32768); count = 1
try:
    while count < 9999: _thread.start_new_thread(lock.acquire, ()); count += 1
except RuntimeError: print(count, flush=True)
os._exit(0)')" "$tasks"
}

@test "space-ps shows at most 8K each of a command's arguments and environment, and 1023 bytes of its working directory" {
	local short
	shown() { n=$1 && stream "$2" >/dev/null && space-ps --json s | tail -n 1 | jq -c "$3"; }
	for n in 8192 8193; do same "$(shown "$n" 'argv: ["true", text($n - 5)]' '.command | length')" 8192; done
	same "$(shown 8000 'env: {A: text($n), B: text(200)}' '.env | keys')" '["A"]'
	short=/tmp$(each 5 "/$(chars 200)")/$(chars 13)
	space-fs s mkdir -p "$short" "${short}x"
	same "$(shown 0 "workdir: \"$short\"" '.workdir | length') $(shown 0 "workdir: \"${short}x\"" .workdir)" '1023 null'
}

@test "space-cp and space-fs ls limit the depth of a tree, and space-fs enforces --limit and --size" {
	tree() { mkdir -p "t$1/$(each $(($1 - 1)) d/)"; }
	limits <<-'END'
		256 | + | 1 | 256 directories deep | tree $n && space-cp t$n s:/tmp/in$n
		255 | + | 2 | 255 directories deep | tree $n && tar -c t$n | space-cp - s:/tmp
		256 | + | 1 | 256 directories deep | guest s "mkdir -p /tmp/out$n/$(each $((n - 1)) d/)" && space-cp s:/tmp/out$n out$n
		256 | + | 1 | 256 directories deep | space-cp s:/tmp/out$n - >out.tar
		3   | 2 | 2 | 2                    | guest s 'mkdir -p /tmp/few/{a,b,c}' && space-fs s ls --limit $n /tmp/few >listed
		5   | 4 1G | 2 | 5                    | chars $n | space-fs s write --size 5 /tmp/five
	END
	same "$(depth_of out256) $(space-fs s read /tmp/five)" '255 xxxxx'
	for depth in 128 129; do same "$(space-fs s ls -q --depth $depth /tmp/in256 | wc -l)" 128; done
}

@test "the change tracker limits its directories and patterns, and reports an overflow past 10000 files or 1M of paths" {
	tracked() { space-fs --json s changes | jq -c '[(.files | length), .overflowed]'; }
	guest s 'mkdir -p /dev/shm/w /tmp/r{1..65} /w && mount -t tmpfs none /w'
	limits <<-'END'
		64   | + | 2 | 64   | space-fs s track $(each $n '/tmp/r%d ')
		256  | + | 2 | 256  | space-fs s track $(each $n '--include g%d ') /w
		256  | + | 2 | 256  | space-fs s track $(each $n '--exclude g%d ') /w
		1024 | + | 2 | 1024 | space-fs s track $(each 256 "--include %03d$(chars $n-3) --exclude %03d$(chars 1021) ") /w
	END
	space-fs s track /w
	# The files are created in batches, so that the kernel's inotify queue does not overflow.
	for i in {0..4}; do guest s "cd /w && for name in $i-{1..2000}; do : >\$name; done" && tracked >/dev/null; done
	same "$(tracked)" '[10000,false]'
	guest s 'mkdir /w/more'
	same "$(tracked)" '[10000,true]'
	guest s "mkdir -p /w/long/$(each 15 "$(chars 255)/")"
	space-fs s track /w/long
	guest s "cd /w/long/$(each 15 "$(chars 255)/") && mkdir {1000..1271}"
	same "$(tracked)" '[272,false]'
	guest s "cd /w/long/$(each 15 "$(chars 255)/") && mkdir 1272"
	same "$(tracked)" '[272,true]'
}

@test "space-fs stat shows at most 16K of a file's extended attributes" {
	# Each attribute counts as NAME=VALUE, plus a few bytes of framing.
	shown() {
		python 'import os, sys
os.mknod(sys.argv[1])
for i in range(16): os.setxattr(sys.argv[1], f"user.{i:x}", b"x" * int(sys.argv[2]))' "/dev/shm/$1" "$1" &&
			space-fs s stat --describe "/dev/shm/$1" | jq '.xattrs | length'
	}
	same "$(shown 1000) $(shown 1018)" '16 15'
}

@test "a guest can have 64 watchers, and each buffers at most 2M of events" {
	local id deep
	deep=/dev/shm/w$(each 15 "/$(chars 255)")
	space-fs s mkdir -p "$deep"
	id=$(space-fs s watch-start "$deep")
	for _ in {2..64}; do space-fs s watch-start /mnt >/dev/null; done
	refuses 4 64 space-fs s watch-start /mnt
	guest s "cd $deep && mkdir {1..500}"
	same "$(space-fs s watch-read "$id" | wc -l)" 500
	guest s "cd $deep && mkdir {1001..1600}"
	between 2M-64K 2M "$(space-fs s watch-read "$id" | wc -c)"
	same "$(space-fs s watch-read "$id" | cut -f 1)" overflow
}

@test "space-port --listen forwards 512 connections at once, and makes the next connection wait" {
	local listener
	cap_at 256M
	space-exec -d s python3 -IS -c 'import socket
server, held = socket.create_server(("", 8000), backlog=600), []
while True: held.append(server.accept()[0]); held[-1].send(b"x")' >/dev/null
	space-wait s --port 8000
	space-port --listen 0 s 8000 >address 3>&- &
	listener=$!
	eventually test -s address
	run /usr/bin/python3 - "$(cut -d : -f 2 address)" <<-'END'
		import select, socket, struct, sys
		held = []
		for _ in range(513):
		    held.append(socket.create_connection(("127.0.0.1", int(sys.argv[1])), 300))
		    assert len(held) == 513 or held[-1].recv(1) == b"x"
		assert not select.select(held[-1:], [], [], 2)[0]
		held[0].setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
		held[0].close()
		assert held[-1].recv(1) == b"x"
	END
	kill "$listener"
	same "$status$output" 0
}

@test "a saved memory file with more than 16384 extents is defragmented, and keeps its contents" {
	# scatter VALUE: writes VALUE to every other page of a file of 40960 pages, and then takes a checkpoint.
	scatter() {
		python 'import mmap, os, sys
pages = mmap.mmap(os.open("/dev/shm/big", os.O_RDWR), 0)
for at in range(0, len(pages), 8192): pages[at] = int(sys.argv[1])' "$1" && space-checkpoint s "c$1"
	}
	guest s 'fallocate -l 160M /dev/shm/big'
	scatter 1
	scatter 2
	between 1 4096 "$(filefrag "$SPACE_ROOT/names/s/checkpoints/c2/memory" | awk '{ print $2 }')"
	same "$(guest "$(space-fork s@c2)" 'md5sum </dev/shm/big')" "$(guest s 'md5sum </dev/shm/big')"
}

@test "the console log is limited to 1M and the supervisor's log to 256K, and both keep their newest lines" {
	local log=$SPACE_ROOT/names/s/supervisor.log
	guest s "yes $(chars 99) | head -c 1100K >/dev/console; echo newest >/dev/console"
	has_newest() { space-logs s | grep -q newest; }
	eventually has_newest
	between 512K 1M "$(size_of "$SPACE_ROOT"/names/s/console.log*)"
	for _ in 1 2; do
		space-suspend s
		fill_log "$log" 128K
		space-wake s
		space-pause s
		between 128K-1 256K "$(size_of "$log"*)"
	done
	like "$(space-logs s | tail -n 1)" '^supervisor: .*pause'
}

@test "a supervisor accepts requests of up to 8K, and makes connections beyond about 2000 wait" {
	ulimit -n 4096
	(cd "$SPACE_ROOT/names/s" && /usr/bin/python3 -) >statuses <<-'END'
		import json, select, socket
		def send(size):
		    peer = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
		    peer.connect("control")
		    peer.send(b'{"version": 1, "verb": "flush"}'.ljust(size))
		    return peer
		def status(peer):
		    return json.loads(peer.recv(8192) or '{"status": "closed"}')["status"]
		print(status(send(8192)), status(send(8193)))
		held = []
		for _ in range(2048):
		    held.append(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
		    held[-1].connect("control")
		last, waiting = send(0), select.poll()
		waiting.register(last, select.POLLIN)
		print("served" if waiting.poll(2000) else "waits")
		held.clear()
		print(status(last))
	END
	like "$(xargs <statuses)" '^0 (2|closed) waits 0$'
	guest s true
}

@test "a VMM reply longer than about 64K stops the sandbox, which keeps its disk" {
	[[ $(field s vmm) == qemu ]] || skip "only QEMU's replies can be padded"
	# pad BYTES: puts BYTES spaces before the VMM's next reply, by writing to the VMM's own end of the socket.
	pad() {
		local fd
		fd=$(tr '\0' '\n' <"/proc/$(field s vmm_pid)/cmdline" | grep -oP '^socket,.*fd=\K\d+')
		/usr/bin/python3 -c 'import ctypes, os, sys
pid, fd, size = map(int, sys.argv[1:])
PIDFD_GETFD = 438
assert os.write(ctypes.CDLL(None).syscall(PIDFD_GETFD, os.pidfd_open(pid), fd, 0), b" " * size) == size' "$(field s vmm_pid)" "$fd" "$(number "$1")"
	}
	guest s 'echo kept >/file; sync'
	pad 64K-1K
	space-pause s
	space-wake s
	pad 68K+1
	refuses 1 'sent a reply that is too large' space-pause s
	eventually in_state s stopped
	space-wake s
	same "$(guest s 'cat /file')" kept
}

@test "the jail gives the VMM its own user ID, and limits its memory, tasks, open files, file size and /run" {
	local vmm group extra=256M
	vmm=/proc/$(field s vmm_pid) group=$(find "${CAP%/*}" -name "$(field s cgroup)")
	[[ $(field s vmm) == qemu ]] || extra=128M
	same "$(cat "$group"/memory.{max,limit_in_bytes} 2>/dev/null)" $(((520 << 20) + $(number $extra)))
	same "$(space-stats -o pids_limit s)" 129
	between 0x70000000 0x70ffffff "$(awk '$1 == "Uid:" { print $2 }' "$vmm/status")"
	like "$(<"$vmm/limits")" "open files +1024 +1024 "
	like "$(<"$vmm/limits")" "file size +$(field s disk_bytes) "
	chars 16K >"$vmm/root/run/fill"
	run ! dd if=/dev/zero of="$vmm/root/run/fill" bs=1 count=1 oflag=append conv=notrunc
	like "$output" 'No space'
}
