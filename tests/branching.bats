#!/usr/bin/env bats
# Tests of checkpoints, rollbacks, forks and commits.
# shellcheck disable=SC2016

load common

setup() { take_inventory && space-create --name s -l job=test -e COLOUR=blue >/dev/null && cd "$BATS_TEST_TMPDIR" || return; }
teardown() { remove_all; }

# scribble SANDBOX NAME: writes 2 MiB of random bytes to a file NAME in the guest's memory, and to another on its
# disk.
scribble() { guest "$1" "head -c 2M /dev/urandom | tee /dev/shm/$2 >/root/$2"; }
contents() { guest "$1" 'sync; echo 1 >/proc/sys/vm/drop_caches; md5sum /dev/shm/* /root/*'; }

# start_adder SANDBOX: starts a program that keeps a running sum only in its memory.
start_adder() {
	guest "$1" 'mkfifo /run/{ask,answer}'
	space-exec -d "$1" bash -c 'while read -r n </run/ask; do echo $((sum += n)) >/run/answer; done' >/dev/null
}
# add SANDBOX N: adds N to that program's sum, and prints the new sum.
add() { guest "$1" "echo $2 >/run/ask; cat /run/answer"; }
rolling() { space-checkpoint --list s -o name | grep ^auto-; }

# bats test_tags=kvm
@test "after a fork, a running program continues in the parent and in each child, and the copies are independent" {
	local children
	start_adder s
	same "$(add s 100)" 100
	children=$(space-fork -c 2 --name k -l extra=1 -e SHAPE=round --idle 1h s)
	same "$children" "$(field k-0 id)"$'\n'"$(field k-1 id)"
	same "$(add s 1) $(add k-0 2) $(add k-1 3) $(add s 1)" '101 102 103 102'
	guest k-0 'echo mine >/root/file; sync'
	run -1 guest k-1 'cat /root/file'
	run -1 guest s 'cat /root/file'
	same "$(guest k-1 'echo $SPACE_FORK_INDEX $COLOUR $SHAPE $HOSTNAME')" '1 blue round k-1'
	same "$(space-inspect k-1 | jq -c '[.labels, .idle_ms, .parent]')" "[{\"job\":\"test\",\"extra\":\"1\"},3600000,\"$(field s id)\"]"
	[[ $(guest k-0 'head -c 16 /dev/urandom | md5sum') != "$(guest k-1 'head -c 16 /dev/urandom | md5sum')" ]]
	space-fork --name g k-0
	same "$(space-ls --tree -o name)" $'s\n|-k-0\n| `-g\n`-k-1'
	space-rm s k-0
	same "$(add g 10) $(space-ls --tree -o name | xargs)" '112 k-1 g'
	remove_all
	nothing_left
}

# bats test_tags=slow
@test "any checkpoint in a series can be restored after the other checkpoints, or the sandbox, are deleted" {
	local -a expected
	local round
	start_adder s
	for round in 1 2 3 4; do
		scribble s "round$round"
		add s 1
		expected[round]=$(contents s)
		same "$(space-checkpoint s "c$round")" "s@c$round"
	done
	space-checkpoint --delete s@c1 s@c3
	same "$(space-checkpoint --list -q s | xargs)" 's@c2 s@c4'
	space-fork --name four s@latest
	space-checkpoint --delete s@c4
	space-fork --name two s@c2
	space-rm s
	space-suspend two
	same "$(contents two) $(add two 0)" "${expected[2]} 2"
	same "$(contents four) $(add four 0)" "${expected[4]} 4"
}

@test "a rollback restores memory and disk from any state, and keeps the network policy and later checkpoints" {
	local expected state
	start_adder s
	scribble s first
	expected=$(contents s)
	space-checkpoint s one
	space-net allow s a.test
	for state in wake pause suspend; do
		add s 5
		scribble s later
		space-checkpoint s "before-$state"
		space $state s
		space-rollback s@one
		in_state s running
		same "$(contents s) $(add s 0)" "$expected 0"
	done
	space-net check s https://a.test/
	space-rollback s@before-pause
	same "$(add s 0)" 5
}

@test "a rollback saves the state that it replaces as the checkpoint before-rollback, which @latest never selects" {
	start_adder s
	add s 1
	space-checkpoint s one
	add s 1
	guest s 'echo precious >/root/file'
	space-rollback s@latest
	same "$(add s 10)" 11
	space-rollback s@before-rollback
	same "$(add s 0) $(guest s 'cat /root/file')" '2 precious'
	space-rollback s@before-rollback
	same "$(add s 0)" 11
	space-rollback --discard s@latest
	same "$(add s 0) $(add "$(space-fork s@before-rollback)" 0)" '1 2'
	same "$(space-checkpoint --list s -o name,automatic | xargs)" 'one false before-rollback true'
	refuses 2 'cannot be used with' space-rollback --no-wake --wait 1s s@one
}

@test "a paused, suspended or stopped sandbox can be forked and checkpointed without changing its state" {
	local event
	start_adder s
	add s 7
	guest s 'echo written >/root/file'
	for event in pause:paused suspend:suspended; do
		space "${event%:*}" s
		same "$(add "$(space-fork s)" 1) $(add "$(space-fork "$(space-checkpoint s)")" 2) $(field s state)" "8 9 ${event#*:}"
	done
	space-stop s
	space-checkpoint s cold
	same "$(space-checkpoint --list s -o memory | xargs)" 'true true false'
	run -0 space-fork --name child s@cold
	like "$output" 'booted from its disk'
	same "$(guest child 'cat /root/file') $(field s state)" 'written stopped'
}

@test "checkpoint, rollback and fork refuse bad input, and a fork that partly fails leaves no child behind" {
	space-checkpoint s one
	space-create --name k-1
	refuses 4 'checkpoint one already' space-checkpoint s one
	refuses 2 reserved space-checkpoint s latest
	refuses 2 'not a checkpoint name' space-checkpoint s ../one
	refuses 2 'not a checkpoint name' space-checkpoint --delete s@..
	refuses 2 'not SANDBOX@NAME' space-checkpoint --delete s@one s
	refuses 3 'checkpoint two does not exist' space-rollback s@two
	refuses 3 'checkpoint latest does not exist' space-fork k-1@latest
	refuses 2 'expected SANDBOX@NAME' space-rollback s
	refuses 2 'from 1 to 256' space-fork -c 0 s
	refuses 4 'k-1: the name is taken' space-fork -c 3 --name k s
	run ! bash -c 'space-fork -c 2 s >/dev/full'
	same "$(space-ls -o name,state | xargs) $(space-checkpoint --list -q s)" 's running k-1 running s@one'
	remove_all
	nothing_left
}

@test "a rollback to a damaged checkpoint fails, and leaves the sandbox running unchanged" {
	start_adder s
	add s 3
	space-checkpoint s one
	rm "$SPACE_ROOT/names/s/checkpoints/one/memory"
	refuses 1 memory space-rollback s@one
	same "$(add s 0)" 3
}

@test "only the newest periodic checkpoints are kept, and a rollback to them recovers the work after a crash" {
	local first
	start_adder s
	add s 42
	space-checkpoint s mine
	space-set s --checkpoints "$(seconds 1)s:2"
	eventually rolling
	first=$(rolling | head -n 1)
	eventually test ! -e "$SPACE_ROOT/names/s/checkpoints/$first"
	space-pause s
	same "$(rolling | wc -l) $(space-checkpoint --list s -o name | head -n 1)" '2 mine'
	kill -KILL "$(field s supervisor_pid)"
	eventually in_state s stopped
	space-rollback s@latest
	same "$(add s 0)" 42
	# If the sandbox is booted before the rollback, new periodic checkpoints must not push out the last
	# checkpoint from before the crash.
	kill -KILL "$(field s vmm_pid)"
	eventually in_state s stopped
	space-wake s
	has_rotated() { [[ $(rolling | xargs) == auto-before-crash\ auto-2*\ auto-2* ]]; }
	eventually has_rotated
	space-rollback s@auto-before-crash
	same "$(add s 0)" 42
}

@test "a checkpoint uses disk space only for changes since the previous one, and a fork only for what it writes" {
	own() { space-df -o name,own_bytes | awk -v name="$1" '$1 == name { print $2 }'; }
	guest s 'head -c 24M /dev/urandom >/dev/shm/early'
	space-checkpoint s one
	scribble s later
	space-checkpoint s two
	(($(own s@two) > 2 << 20 && $(own s@two) < 20 << 20))
	space-fork -c 2 --name k s@two
	(($(own k-0) < 1 << 20))
	[[ $SPACE_ROOT/names/k-0/memory -ef $SPACE_ROOT/names/k-1/memory ]]
}

@test "a failed save of memory leaves the guest running, and later saves miss no changes" {
	scribble s one
	run -1 save changes s "$BATS_TEST_TMPDIR" # Files cannot be cloned to a directory outside the store.
	like "$output" 'cross-device'
	scribble s two
	space-fork --name full s
	same "$(contents full)" "$(contents s)"
	scribble s three
	space-fork --name later s
	same "$(contents later)" "$(contents s)"
}

@test "a saved memory file that has too many extents is defragmented" {
	local scatter='import mmap, os, sys
pages = mmap.mmap(os.open("/dev/shm/big", os.O_RDWR), 0)
for at in range(0, len(pages), 8192): pages[at] = int(sys.argv[1])' round
	[[ -z ${TEST_SIZE_DIVISOR-} ]] || skip 'scattering so many pages takes too long on a slow host'
	extents() { filefrag "$SPACE_ROOT/names/s/checkpoints/$1/memory" | awk '{ print $2 }'; }
	guest s 'fallocate -l 160M /dev/shm/big'
	for round in 1 2; do
		space-exec -n s python3 -c "$scatter" $round
		space-checkpoint s "c$round"
	done
	# The second round changed every other page of the 40960 pages, which would leave far more extents than
	# this.
	(($(extents c2) < 4096))
	same "$(guest "$(space-fork s@c2)" 'md5sum </dev/shm/big')" "$(guest s 'md5sum </dev/shm/big')"
}

@test "a commit makes a template from the disk, or with --live from memory too, and gc removes it once it is unused" {
	local before
	space-gc
	before=$(ls "$SPACE_ROOT"/{releases,assets})
	start_adder s
	add s 9
	guest s 'echo unsynced >/root/file'
	like "$(space-template commit s plain)" '^sha256:[0-9a-f]{64}$'
	space-template commit --live s warm:v1
	space-template tag warm:v1 other
	space-rm s
	same "$(space-run -n plain -- sh -c 'cat /root/file; echo $COLOUR; ls /run/ask 2>/dev/null' | xargs)" 'unsynced blue'
	refuses 2 'is live, so' space-create --memory 1G warm:v1
	space-template rm plain warm:v1
	space-gc
	space-create --name child other
	refuses 3 'no such template' space-template rm plain
	space-template rm other
	space-suspend child
	space-gc
	same "$(add child 1)" 10
	space-rm child
	space-gc
	same "$(ls "$SPACE_ROOT"/{releases,assets})" "$before"
}

@test "the best-of-N example in space-tour(7) picks the child with the best result" {
	run -0 bash -e -o pipefail -c "$(manual_block space-tour.7 Forks)" </dev/null
	same "$output" 'try 2 won'
	same "$(space-ls -q | wc -l)" 2
}
