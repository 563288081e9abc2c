#!/usr/bin/env bats
# The VMM interface: pause, resume, and saves of all pages or only the changed ones.
# shellcheck disable=SC2016

load common

setup() { space-create --name s >/dev/null && cd "$BATS_TEST_TMPDIR" || return; }
teardown() { remove_all; }

cpu_ticks() { awk '{ print $14 + $15 }' "/proc/$1/stat"; }

# scribble SANDBOX NAME: puts random bytes in its memory and on its disk.
scribble() { guest "$1" "head -c 2M /dev/urandom | tee /dev/shm/$2 >/root/$2"; }
contents() { guest "$1" 'sync; echo 1 >/proc/sys/vm/drop_caches; md5sum /dev/shm/* /root/*'; }

@test "a paused guest does nothing, and goes on when it is resumed" {
	space-exec -n s bash -c 'echo ready; until test -e /stop; do :; done; echo finished' >out &
	eventually test -s out
	vm pause s
	in_state s paused
	refuses 125 'is paused' space-exec s true
	local vmm ticks
	vmm=$(field s vmm_pid)
	ticks=$(cpu_ticks "$vmm")
	sleep 1
	(($(cpu_ticks "$vmm") - ticks < 5))
	vm resume s
	guest s 'touch /stop'
	wait $!
	same "$(tail -n 1 out)" finished
}

@test "after a hundred pauses, idle and under load, commands work and the VMM does not spin" {
	local vmm ticks
	vmm=$(field s vmm_pid)
	for _ in $(seq "$(scaled 50)"); do vm pause s && vm resume s; done
	space-exec -n s yes >/dev/null &
	eventually guest s 'pgrep -x yes'
	for _ in $(seq "$(scaled 50)"); do vm pause s && vm resume s; done
	kill $!
	wait $! || same "$?" 143
	rests() { ticks=$(cpu_ticks "$vmm") && sleep 1 && (($(cpu_ticks "$vmm") - ticks < 30)); }
	eventually rests
	same "$(space-exec -n s echo working)" working
}

# bats test_tags=kvm
@test "each save of a chain restores with its memory, disk and programs, without its parent" {
	local -a expected
	local round
	space-exec -d s sleep 6000
	for round in 1 2 3; do
		scribble s "round$round"
		expected[round]=$(contents s)
		vm clone s "child$round"
	done
	space-rm s
	for round in 1 2 3; do
		same "$(contents "child$round")" "${expected[round]}"
		guest "child$round" "pgrep -x sleep && test \$HOSTNAME = child$round"
	done
}

@test "a full save restores too, and so does a save of changes after it, and one of its child" {
	local expected
	scribble s one
	expected=$(contents s)
	vm clone-all s full
	scribble s two
	vm clone s later
	same "$(contents later)" "$(contents s)"
	same "$(contents full)" "$expected"
	scribble full three
	vm clone full grandchild
	same "$(contents grandchild)" "$(contents full)"
}

@test "a save of changes takes room only for the changes" {
	scribble s one
	vm clone s child
	local own
	own=$(btrfs filesystem du --raw "$SPACE_ROOT/names/child/memory" | awk 'END { print $2 }')
	((own > 2 << 20 && own < 30 << 20))
}

@test "a failed save leaves the guest running, and the next save misses nothing" {
	scribble s one
	run -1 vm save s "$BATS_TEST_TMPDIR" # not in the store, so nothing can be cloned into it
	like "$output" 'cross-device'
	scribble s two
	vm clone s child
	same "$(contents child)" "$(contents s)"
}
