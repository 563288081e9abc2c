#!/usr/bin/env bats
# Tests of memory that a guest frees, of a host that is low on memory, and of the memory and vCPU quotas.
# shellcheck disable=SC2016,SC2154 # `run` sets stderr

load common
load memory

setup() { cd "$BATS_TEST_TMPDIR" || return; }

teardown() {
	limit_host none
	remove_all
	space-pool seed 0
	space-scope ls -q | xargs -rn 1 space-scope rm
}

saved_in() { du -m "$SPACE_ROOT/sandboxes/$(field "$1" id)/${2:+checkpoints/$2/}memory" | cut -f 1; }
store_used() {
	btrfs -q filesystem sync "$SPACE_ROOT"
	btrfs filesystem df -b "$SPACE_ROOT" | awk -F used= '/^Data/ { print int($2 / 2^20) }'
}

# fill SANDBOX: fills 160 MiB of the guest's memory. The bytes are the same every time, so that a save cannot
# detect a reused page by its contents.
fill() { guest "$1" "python3 -ISc 'with open(\"/dev/shm/bulk\", \"wb\") as file: file.writelines([b\"x\" * 2**20] * 160)'"; }
is_filled() {
	guest "$1" "python3 -ISc 'file = open(\"/dev/shm/bulk\", \"rb\"); full = b\"x\" * 2**20
assert all(file.read(2**20) == full for _ in range(160))' && md5sum --quiet -c /kept.md5"
}
# release SANDBOX MEBIBYTES: frees the memory that `fill` took, and waits until the VMM's resident size is at
# most MEBIBYTES.
release() { guest "$1" 'rm /dev/shm/bulk' && eventually at_most "$2" vmm_rss_mib "$1" 2>/dev/null; }

@test "freed memory is released by the VMM and left out of later snapshots, and memory in use stays intact" {
	local small used saved
	space-create --name s
	guest s 'head -c 2M /dev/urandom >/dev/shm/kept && md5sum /dev/shm/kept >/kept.md5 && python3 -ISc ""'
	space-checkpoint s start
	small=$(($(vmm_rss_mib s) + 60)) used=$(store_used) saved=$(($(saved_in s start) + 50))

	fill s
	release s "$small"
	space-checkpoint s freed
	at_most $((used + 50)) store_used

	fill s
	space-checkpoint s full
	release s "$small"
	space-checkpoint s freed-again
	at_most "$saved" saved_in s freed-again

	fill s
	space-fork --name child s
	is_filled child
	space-rm child
	space-suspend s
	is_filled s
	# The memory that is freed next is backed by the file from which the VM was restored.
	release s "$small"
	space-suspend s
	at_most "$saved" saved_in s
	guest s 'md5sum --quiet -c /kept.md5'

	space-rollback --discard s@full
	is_filled s
	space-rollback --discard s@freed-again
	guest s 'md5sum --quiet -c /kept.md5 && test ! -e /dev/shm/bulk'
}

@test "a guest that has booted from its disk gives memory back too" {
	local small
	[[ $(jq -r .vmm "$SPACE_ETC/machine") == firecracker ]] || skip 'QEMU maps a file whether it boots or restores'
	space-create --name s
	space-stop s
	guest s 'head -c 2M /dev/urandom >/dev/shm/kept && md5sum /dev/shm/kept >/kept.md5'
	fill s
	space-checkpoint s full
	release s $(($(vmm_rss_mib s) - 110))
	space-checkpoint s freed
	at_most $(($(saved_in s full) - 100)) saved_in s freed
	space-rollback --discard s@freed
	guest s 'md5sum --quiet -c /kept.md5'
}

GREEDY='import time; held = [b"x" * 2**20 + b"y" for _ in range(370)]; time.sleep(600)'
is_greedy_stopped() { ! in_state "$1" running; }
is_long_idle() { (($(date +%s) - $(date -d "$(field "$1" used_at)" +%s) > 5)); }

@test "when the host is low on memory, the scope that uses the most is suspended and cannot wake, but a quiet scope works" {
	local command greedy prewarmed status=0
	space-create --scope /quiet --name idle
	guest idle 'echo kept >/dev/shm/note'
	space-create --scope /quiet --name busy
	space-create --scope /greedy/one --name hog
	space-pool seed 1
	prewarmed=$(gojq -e .vmm_pid "$SPACE_ROOT"/spares/*/status.json)
	space-exec -n busy bash -c 'mkfifo /go; echo ready; read </go; echo finished' >out 3>&- &
	command=$!
	eventually test -s out
	eventually is_long_idle idle

	limit_host 560M
	space-exec -n hog python3 -ISc "$GREEDY" 2>error 3>&- &
	greedy=$!
	eventually is_greedy_stopped hog
	wait "$greedy" || status=$?
	same "$(field hog state): $(field hog reason)" 'suspended: the host is low on memory, and the scope /greedy/one used the most memory'
	like "$status $(<error)" '^125 .*suspended because the host is low on memory'
	eventually in_state idle suspended
	same "$(field idle state): $(field idle reason)" 'suspended: the host is low on memory, and the sandbox was idle'
	# The pool may be refilled now that there is memory again.
	eventually is_gone "$prewarmed"

	refuses 75 'low on memory.* of its 560M must be available; .* less than /greedy;' space-wake hog
	same "$(space-wake --json hog 2>&1 | jq -r .cause)" EDQUOT
	# Nobody asked for this sandbox to be suspended, so it is woken even for a caller that forbids waking.
	same "$(SPACE_WAKE=no guest idle 'cat /dev/shm/note')" kept
	guest busy 'echo >/go'
	wait "$command"
	same "$(tail -n 1 out)" finished
	same "$(grep -cE 'suspended|suspend failed' "$SPACE_ROOT/sandboxes/$(field busy id)/supervisor.log")" 0

	# Once the other sandboxes are gone, the greedy one can be woken, if only so that its processes can be killed.
	space-rm idle busy
	space-wake hog
	limit_host none
	like "$(guest hog 'cat /proc/[0-9]*/comm')" python3
	same "$(cat "/proc/$(field hog vmm_pid)/oom_score_adj" "/proc/$(field hog supervisor_pid)/oom_score_adj" | xargs)" '1000 0'
}

@test "the sandbox of a space-run is paused when the host is low on memory, and resumes when there is enough" {
	local run
	space-run -- true
	limit_host 400M
	space-run --scope /greedy -n -- python3 -ISc 'held = [b"x" * 2**20 + b"y" for _ in range(360)]; print(len(held))' >out 3>&- &
	run=$!
	is_held() { ! kill -0 "$run" || [[ $(space-ls -o state) == paused ]]; }
	eventually is_held
	same "$(space-ls -o state,reason)" $'paused\tthe host is low on memory'
	refuses 75 'low on memory' space-create --scope /greedy/another
	space-create --scope /quiet --name small
	limit_host none
	wait "$run"
	same "$(<out)" 360
}

@test "a shutdown that needs more memory than the host has loses no file that was written before the stop" {
	[[ -z ${TEST_NEEDS_KVM-} ]] || skip 'in the emulated host, a guest cannot fill its memory within a shutdown'
	space-create --scope /greedy --name s
	space-exec -d s sh -c 'trap "fallocate -l 220M /dev/shm/bulk; echo finished >>/file; exit" TERM
		echo 0 >/proc/sys/vm/dirty_writeback_centisecs; echo kept >/file; sleep 6000 & wait'
	eventually guest s 'test -s /file'
	limit_host 260M
	run --separate-stderr space-stop s
	like "$status $stderr" '^0 .*did not shut down cleanly.*low on memory'
	limit_host none
	same "$(guest s 'head -n 1 /file')" kept
}

@test "the memory and vCPU quotas count only running and paused sandboxes, and apply to every way of starting a VM" {
	local name pid pids=() woken=0 status
	space-scope set /acme --max-memory 512M
	for name in a b c; do
		space-create --scope /acme/$name --name $name
		space-suspend $name
	done
	for name in a b c; do
		space-wake $name 3>&- &
		pids+=($!)
	done
	for pid in "${pids[@]}"; do
		status=0
		wait "$pid" || status=$?
		like "$status" '^(0|75)$'
		woken=$((woken + (status == 0)))
	done
	same "$woken $(space-scope ls -o sandboxes,memory_bytes,cpus | xargs)" '1 3 536870912 1'

	space-suspend a b c
	space-checkpoint b start
	space-export c >c.space
	space-stop --now c
	space-wake a
	space-pause a
	refuses 125 'quota of scope /acme would be exceeded; the limit is 512M of memory' space-exec b true
	space-scope set /acme --max-memory none --max-cpus 1 --max-sandboxes 4
	refuses 75 'quota of scope /acme would be exceeded; the limit is 1 vCPU$' space-wake b
	refuses 75 '1 vCPU$' space-wake c
	refuses 75 '1 vCPU$' space-fork b
	refuses 75 '1 vCPU$' space-create --scope /acme
	run space-rollback b@start
	like "$output" '1 vCPU'
	same "$(space-ls -o name,state | xargs)" 'a paused b suspended c stopped'

	space-scope set /acme --max-sandboxes 2
	space-suspend a
	# An import may exceed the quota: only root can import, and a sandbox that has left another host must not
	# be stranded.
	space-import --new-id --name d <c.space
	space-wake b
}

@test "a sandbox that is woken beyond its quota for a stop does not stay running if space-stop is killed" {
	local stopper
	space-create --scope /acme --name s
	space-suspend s
	space-scope set /acme --max-memory 256M
	eventually no_supervisors
	space-stop s 3>&- &
	stopper=$!
	for _ in {1..2000}; do no_supervisors || break; done
	kill -KILL "$stopper" || true
	eventually in_state s stopped
}

@test "a tenant at its quota stops one suspended sandbox at a time, and the others keep their memory meanwhile" {
	local name
	for name in first second; do space-create --scope /acme --name $name; done
	space-exec -d first sh -c 'trap "" TERM; sleep 6000'
	space-exec -d second sh -c 'trap "echo told >/file; exit" TERM; echo ready >/ready; sleep 6000 & wait'
	eventually guest second 'test -s /ready'
	space-suspend first second
	space-scope set /acme --max-memory 256M
	space-stop first 3>&- &
	eventually in_state first running
	space-stop second
	in_state first stopped
	wait $!
	space-scope set /acme --max-memory none
	same "$(guest second 'cat /file')" told
}
