#!/usr/bin/env bats
# Tests of which scope is charged for disk space, and which sandboxes are paused when free disk space runs low.
# The store is on a tmpfs of a fixed size, so it cannot grow.
# shellcheck disable=SC2016,SC2154

load common

setup_file() {
	export DISK=$BATS_FILE_TMPDIR/disk
	mkdir "$DISK"
	mount -t tmpfs -o size=2200M none "$DISK"
	own_store "$DISK" 'min_free = 256M' 'max_memory = 1T'
	space-init --size 512M
}

teardown_file() {
	space-destroy "$SPACE_ROOT" || true
	umount -l "$DISK"
}

setup() { cd "$BATS_TEST_TMPDIR" || return; }

teardown() {
	local fifo
	# A failed test may leave a FIFO on which a supervisor waits. Opening the FIFO ends that wait.
	for fifo in "$SPACE_ROOT"/{scopes/*,filler-fifo}; do
		[[ ! -p $fifo ]] || rm "$fifo" 5<>"$fifo"
	done
	rm -f "$SPACE_ROOT"/filler*
	remove_all
	# A test that fails after `space-suspend --shutdown` leaves the store closed.
	space-wake --boot
	space-scope ls -q | xargs -r -n 1 space-scope rm
}

settle() { btrfs filesystem sync "$SPACE_ROOT" && btrfs subvolume sync "$SPACE_ROOT" >/dev/null && btrfs filesystem sync "$SPACE_ROOT"; }
from_df() { df -B1 --output="$1" "$SPACE_ROOT" | tail -n 1; }
mebibytes_of() { space-df --by-scope --json | jq --arg scope "$1" 'select(.scope == $scope) | .charged_bytes / 1048576 | floor'; }
between() { (($1 <= $2 && $2 <= $3)) || { echo "$2 is not from $1 to $3" >&2 && return 1; }; }
# fill SANDBOX FILE MEBIBYTES [OPTION...]: writes a file of that size in the guest, syncs it to disk, and
# prints "written". The options are for space-exec.
fill() { space-exec -n "${@:4}" "$1" sh -c "dd if=/dev/zero of=$2 bs=1M count=$3 conv=fsync 2>/dev/null && echo written"; }
# leave_free FILE MEBIBYTES: allocates FILE so that only MEBIBYTES of the store stay free. A slow guest would
# take too long to fill the store by itself.
leave_free() { settle && fallocate -l $(($(from_df avail) - ($2 << 20))) "$1"; }
use_up() { settle && run ! cp /dev/zero "$SPACE_ROOT/filler$1" && between 0 "$(from_df avail)" 1100000; }
undamaged() { same "$(field "$1" disk_error)" null; }

@test "when disk space runs low, the scope that uses the most is paused first and told why, and other scopes continue" {
	space-create --scope /evil --name hog
	space-create --scope /quiet --name neighbour
	leave_free "$SPACE_ROOT/names/hog+evil/filler" 480

	fill hog /big 400 >out 2>err &
	eventually in_state hog paused
	same "$(fill neighbour /data 60 --timeout "$(seconds 40)s")" written
	space-checkpoint neighbour one
	space-fork neighbour@one
	like "$(field hog reason)" '^the store is full for scope /evil, which has used up its share of the disk'
	eventually grep -q 'the sandbox is paused: the store is full for scope /evil' err

	for command in 'create --scope /evil' 'checkpoint hog' 'fork hog' 'suspend hog' 'template commit hog new'; do
		# shellcheck disable=SC2086 # a list of words
		refuses 75 'the store is full for scope /evil.* \([0-9.]+M is kept for scopes that use less' space $command
	done
	# The tenant cannot get around the refusal by using a new sub-scope.
	refuses 75 'the store is full for scope /evil/new' space-create --scope /evil/new
	run -125 space-exec --json hog true
	jq -e '.code == "no_capacity" and .cause == "EDQUOT"' <<<"$output"

	# The sandbox resumes by itself once there is free disk space.
	rm "$SPACE_ROOT/names/hog+evil/filler"
	wait $!
	same "$(<out)" written
	undamaged hog && undamaged neighbour
}

@test "repeated checkpoints are refused at the scope's share of the disk, and another scope can still take a checkpoint" {
	space-create --scope /evil --name hog
	space-create --scope /quiet --name neighbour
	leave_free "$SPACE_ROOT/names/hog+evil/filler" 520
	local taken=0
	while ((taken < 40)) && space-exec -n hog dd if=/dev/zero of=/file bs=1M count=12 conv=notrunc,fsync &>/dev/null &&
		space-checkpoint hog &>/dev/null; do
		taken=$((taken + 1))
	done
	between 1 $taken 39
	space-checkpoint neighbour one
	refuses 75 'the store is full for scope /evil' space-checkpoint hog
}

@test "a disk quota pauses a guest that keeps writing, and the sandbox can still be stopped and its files deleted" {
	space-scope set /acme --max-disk 60M
	space-create --scope /acme/web --name s
	space-exec -n s sh -c 'echo kept >/unsynced'
	# Disk space that is freed at the same time must not hide what the guest writes.
	fallocate -l 300M "$SPACE_ROOT/filler"
	space-exec -n s sh -c 'sync; sleep 0.3'
	rm "$SPACE_ROOT/filler"
	fill s /big 300 &>/dev/null &
	settle
	eventually in_state s paused
	like "$(field s reason)" '^the disk quota of scope /acme \(60M\) is used up'
	between 55 "$(mebibytes_of /acme/web)" 120
	space-scope show /acme | jq -e '.disk_bytes > 55e6 and .max_disk_bytes == 62914560'
	for command in 'create --scope /acme/other' 'checkpoint s' 'fork s' 'template commit s new'; do
		# shellcheck disable=SC2086 # a list of words
		refuses 75 'the disk quota of scope /acme \(60M\)' space $command
	done
	space-run --scope /other -n -- true

	run --separate-stderr space-stop s
	same "$status $stderr" '0 '
	same "$(space-exec -n s sh -c 'rm /big && sync && cat /unsynced')" kept
	undamaged s
}

@test "a disk quota pauses a guest that keeps writing to a volume, which then counts against the quota" {
	space-scope set /acme --max-disk 60M
	space-volume create /acme/data
	space-create --scope /acme --name s -v data:/v
	fill s /v/big 300 &>/dev/null &
	eventually in_state s paused
	space-rm s
	between 55 "$(mebibytes_of /acme)" 120
	space-volume rm /acme/data
}

@test "the watchdog stops a guest that exceeds its disk quota while the supervisor is blocked" {
	space-scope set /acme --max-disk 40M
	space-create --scope /acme --name s
	local supervisor vmm
	supervisor=$(field s supervisor_pid) vmm=$(field s vmm_pid)
	mkfifo go
	space-exec s sh -c 'dd if=/dev/zero of=/small bs=1M count=1 conv=fsync; sleep 0.5; echo ready; read -r word
		dd if=/dev/zero of=/big bs=1M count=150 conv=fsync' <>go >out 2>/dev/null &
	eventually grep -q ready out
	# With a FIFO in place of the file, the supervisor blocks the next time that it reads the scope limits.
	mv "$SPACE_ROOT/scopes/limits+acme.json" limits
	mkfifo "$SPACE_ROOT/scopes/limits+acme.json"
	echo >go
	eventually grep -q '^State:.T' "/proc/$vmm/status"
	eventually grep -qE 'partner|pipe|fifo' "/proc/$supervisor/wchan"
	# The watchdog counts all growth of the store, so it may act somewhat before the quota is reached.
	between 10 "$(mebibytes_of /acme)" 100
	mv "$SPACE_ROOT/scopes/limits+acme.json" "$SPACE_ROOT/filler-fifo"
	cp limits "$SPACE_ROOT/scopes/limits+acme.json"
	cat limits >"$SPACE_ROOT/filler-fifo"
	eventually in_state s paused
	space-scope set /acme --max-disk none
	wait $!
}

@test "the rows of space-df add up to the used disk space, and each scope is charged for the space that it causes" {
	space-create --scope /acme --name s
	fill s /one 20
	space-checkpoint s one
	SPACE_SCOPE=/acme space-template commit s private
	space-create --scope /acme/web --name child private
	space-create --scope /other --name o
	space-rm "$(space-fork o)"
	# One remaining block keeps its whole btrfs extent allocated.
	dd if=/dev/zero of="$SPACE_ROOT/names/o+other/filler" bs=64M count=1 conv=fsync status=none
	fallocate --punch-hole --offset 4K --length 64M "$SPACE_ROOT/names/o+other/filler"
	space-pause s child o
	eventually removals_done
	settle

	space-df --json >rows
	between -1000000 $(($(jq -s 'map(.charged_bytes) | add' rows) - $(from_df used))) 1000000
	same "$(space-df --by-scope --json | jq -s 'map(.charged_bytes) | add / 1e6 | round')" "$(jq -s 'map(.charged_bytes) | add / 1e6 | round' rows)"
	jq -se 'map(select(.scope == "/acme")) | (map(.kind) | contains(["sandbox", "checkpoint", "release"])) and
		(map(select(.kind == "release"))[0].charged_bytes | . > 20e6 and . < 40e6)' rows
	jq -se '.[] | select(.name == "/other/o") | .charged_bytes > 64e6' rows
	jq -se '.[] | select(.name == "/acme/web/child") | .size_bytes > 20e6 and .charged_bytes < 10e6' rows
	same "$(SPACE_SCOPE=/acme space-df --by-scope -q | xargs)" '/acme /acme/web'
	space-template rm private
}

@test "a full store evicts unused base snapshots before it refuses a create" {
	space-run -n --memory 256M -- true
	eventually removals_done
	local base=("$SPACE_ROOT"/bases/*-256M-*)
	touch -d '11 minutes ago' "${base[0]}"
	SPACE_SCOPE=/acme refuses 5 'whole store' space-gc --caches
	rm -rf "$SPACE_ROOT/usage"
	leave_free "$SPACE_ROOT/filler" 240
	space-create
	test ! -e "${base[0]}"
}

@test "with no free disk space, sandboxes can still be listed, stopped and removed" {
	for name in unsynced asleep spare; do space-create --name $name; done
	space-exec -n unsynced sh -c 'echo kept >/file'
	space-suspend asleep

	use_up 1
	space-stop unsynced
	use_up 2
	like "$(space-ls -o state | xargs)" '^stopped suspended (running|paused)$'
	space-df -q | grep -qx spare
	run --separate-stderr space-stop asleep
	like "$status $stderr" '^0 .*stopped without a clean shutdown'
	use_up 3
	space-rm -f spare
	same "$(space-ls -o name,state | xargs)" 'unsynced stopped asleep stopped'
	rm "$SPACE_ROOT"/filler*
	same "$(space-exec -n unsynced cat /file)" kept
}

@test "a program that keeps filling the store cannot take the space that a clean shutdown needs" {
	space-create --name s
	space-exec -n s sh -c 'echo kept >/file'
	use_up 1
	refuses 75 'the store is full' space-create
	use_up 2
	run --separate-stderr space-stop s
	same "$status $stderr" '0 '
	rm "$SPACE_ROOT"/filler*
	same "$(space-exec -n s cat /file)" kept
}

@test "a guest shuts down cleanly when the store is not quite full but has less free space than a shutdown needs" {
	space-create --name s
	space-exec -n s sh -c 'echo kept >/file'
	leave_free "$SPACE_ROOT/filler" 24
	run --separate-stderr space-stop s
	same "$status $stderr" '0 '
	rm "$SPACE_ROOT/filler"
	same "$(space-exec -n s cat /file)" kept
}

@test "a host shutdown suspends a guest paused by its disk quota, and a stop on a full store keeps the saved memory" {
	space-scope set /acme --max-disk 20M
	space-create --scope /acme --name s
	space-exec -n -d s sh -c 'dd if=/dev/zero of=/big bs=1M count=60 conv=fsync'
	eventually in_state s paused
	space-suspend --shutdown
	in_state s suspended
	use_up 1
	rm -r "$SPACE_ROOT/reserve"
	use_up 2
	refuses 75 'cannot wake the sandbox to sync its disk' space-stop s
	rm "$SPACE_ROOT"/filler*
	space-wake --boot
	space-stop s
}

@test "a stop that would take the other scopes' disk space is refused, and loses nothing" {
	space-create --scope /quiet --name neighbour
	space-create --scope /evil --name hog
	space-exec -n hog sh -c 'echo 0 >/proc/sys/vm/dirty_writeback_centisecs; echo kept >/file'
	leave_free "$SPACE_ROOT/names/hog+evil/filler" 145
	for _ in 1 2; do
		refuses 75 "cannot sync the guest's latest writes now.*the store is full for scope /evil" space-stop hog
	done
	in_state hog paused
	rm "$SPACE_ROOT/names/hog+evil/filler"
	settle
	run --separate-stderr space-stop hog
	same "$status $stderr" '0 '
	same "$(space-exec -n hog cat /file)" kept
}

@test "a suspended sandbox stays suspended if its unsynced files do not fit during the stop" {
	space-scope set /acme --max-disk 20M
	space-create --scope /acme --name s
	space-exec -n -d s sh -c 'cd /proc/sys/vm; echo 60 >dirty_background_ratio; echo 80 >dirty_ratio; echo 0 >dirty_writeback_centisecs
		dd if=/dev/zero of=/big bs=1M count=120; dd if=/dev/zero of=/beyond-quota bs=1M count=30 oflag=direct'
	eventually in_state s paused
	space-suspend --shutdown
	rm -r "$SPACE_ROOT/reserve"
	leave_free "$SPACE_ROOT/filler" 45
	refuses 75 'the sandbox stays suspended.*the store is full' space-stop s
	in_state s suspended
	rm "$SPACE_ROOT"/filler*
	space-scope set /acme --max-disk none
	space-wake --boot
	space-stop s
	same "$(space-exec -n s stat -c %s /big)" $((120 << 20))
	undamaged s
}

@test "the saves of two tenants cannot count on the same free disk space" {
	local first
	leave_free "$SPACE_ROOT/filler" 900
	mkfifo hold
	claim /one 450M <hold >one 3>&- &
	first=$!
	exec 5>hold
	eventually test -s one
	claim /two 450M </dev/null >two 3>&- 5>&- &
	eventually grep -q -- '-> OFDLCK.* READ .* 4611686018427387904 ' /proc/locks
	test ! -s two
	exec 5>&-
	wait "$first"
	wait $!
	same "$(<two)" claimed
}

@test "a guest's write is retried, and does not fail, when another program has filled the store" {
	space-create --name s
	[[ $(field s vmm) == qemu ]] || skip 'Firecracker cannot hold a write back'
	mkfifo go
	space-exec s sh -c 'sync; echo ready; read -r word; dd if=/dev/zero of=/big bs=1M count=20 oflag=direct 2>/dev/null &&
		echo written' <>go >out &
	eventually grep -q ready out
	use_up 1
	echo >go
	eventually in_state s paused
	rm "$SPACE_ROOT"/filler*
	wait $!
	same "$(xargs <out)" 'ready written'
	undamaged s
}
