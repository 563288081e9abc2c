#!/usr/bin/env bats
# Tests that damaged disks, damaged saved memory and failed starts never lose data that can still be saved.
# shellcheck disable=SC2016,SC2154 # `run` sets stderr

load common

setup_file() {
	own_store "$BATS_FILE_TMPDIR"
	space-init --json --size 2G >"$SPACE_ETC/machine"
	space-template set seed --memory 192M --disk 512M
}
teardown_file() { space-destroy "$SPACE_ROOT"; }
setup() {
	take_inventory
	space-create --name s >/dev/null
	inside s 'echo kept >/file'
	HOME_OF_S=$SPACE_ROOT/names/s
}
teardown() { remove_all; }

inside() { space-exec -n "$1" sh -c "$2"; }

# start_program SANDBOX: starts a process that survives only as long as the guest's memory does.
start_program() { space-exec -d "$1" sleep 6000 >/dev/null; }
has_program() { inside "$1" 'pidof sleep' >/dev/null; }

# fails_with REASON COMMAND...: asserts that the command fails with that reason code, and prints nothing on
# stdout.
fails_with() {
	run ! --separate-stderr "$2" --json "${@:3}"
	same "$(jq -r 'select(.code != "warning").reason' <<<"$stderr") $output" "$1 "
}

# warns_with REASON COMMAND...: asserts that the command succeeds, with a warning that has that reason code.
warns_with() {
	run -0 --separate-stderr "$2" --json "${@:3}"
	same "$(jq -r .reason <<<"$stderr")" "$1"
}

# overwrite FILE OFFSET SIZE SOURCE: overwrites part of FILE with data from SOURCE. OFFSET and SIZE are in
# KiB.
overwrite() { dd if="$4" of="$1" bs=1K seek="$2" count="$3" conv=notrunc status=none; }
# damage_page FILE: overwrites the page at 20 MiB in a memory file, which holds code of the guest's kernel.
damage_page() { overwrite "$1" 20480 4 /dev/urandom; }
# on_disk DIR PATH: prints the file at PATH as a guest would find it after booting from DIR/disk.
on_disk() { debugfs -R "cat $2" "$1/disk" 2>/dev/null; }
has_failed_disk() { [[ $(field "$1" disk_error) != null ]]; }

@test "an error in the guest's filesystem is reported, and is repaired at the next boot" {
	inside s 'sync; for disk in /sys/fs/ext4/vd?; do grep -q "^/dev/${disk##*/} / " /proc/mounts && echo test >$disk/trigger_fs_error; done; true'
	eventually has_failed_disk s
	like "$(space-ls -o state,reason 2>/dev/null)" '^running.*file system damaged'
	warns_with disk_failed space-ls
	warns_with disk_failed space-exec -n s true
	space-fork --name child s
	has_failed_disk child
	space-rm child
	space-suspend s
	has_failed_disk s
	space-stop s
	space-export s >"$BATS_TEST_TMPDIR/exported"
	space-rm s
	space-import <"$BATS_TEST_TMPDIR/exported"
	has_failed_disk s
	warns_with disk_repaired space-exec -n s cat /file
	same "$output $(field s disk_error)" 'kept null'
	like "$(space-logs s)" 'Pass 5'
	like "$(dumpe2fs -h "$HOME_OF_S/checkpoints/before-repair/disk")" 'state: +[a-z ]*with errors'
	space-rm s
	nothing_left
}

@test "a block that the host cannot read marks the disk as failed, and the next boot checks the filesystem" {
	local block
	inside s 'mkdir /dir; echo inside >/dir/file; sync'
	space-stop s
	block=$(debugfs -R 'blocks /dir' "$HOME_OF_S/disk" 2>/dev/null)
	corrupt_block "$HOME_OF_S/disk" $((block * 4096))
	run ! inside s 'ls /dir/file'
	eventually has_failed_disk s
	space-stop --now s
	warns_with disk_repaired space-exec -n s sh -c 'cat /file; grep -rhx inside /lost+found'
	same "$output $(field s disk_error)" $'kept\ninside null'
}

@test "a filesystem that has lost its root directory and is set to panic on errors is repaired" {
	space-stop s
	printf '%s\n' 'ssv errors 3' 'clri <2>' | debugfs -w -f - "$HOME_OF_S/disk"
	warns_with disk_repaired space-wake s
	space-cp s:/lost+found "$BATS_TEST_TMPDIR"
	grep -rxq kept "$BATS_TEST_TMPDIR/lost+found"
}

@test "a filesystem that has lost its superblock is repaired" {
	space-stop s
	overwrite "$HOME_OF_S/disk" 1 1 /dev/zero
	warns_with disk_repaired space-exec -n s cat /file
	same "$output" kept
}

@test "a disk that cannot be repaired is left unchanged, and the rescue system still boots" {
	space-stop s
	truncate -s 0 "$HOME_OF_S/disk"
	echo 'all that is left' >"$HOME_OF_S/disk"
	truncate -s 512M "$HOME_OF_S/disk"
	cp --reflink "$HOME_OF_S/disk" "$HOME_OF_S/copy"
	refuses 1 'space-wake --rescue.*cannot repair the root filesystem' space-wake s
	cmp "$HOME_OF_S/disk" "$HOME_OF_S/copy"
	has_failed_disk s
	same "$(field s lost)" false
	space-wake --rescue s
	same "$(inside s 'head -n 1 /dev/root; e2fsck -V 2>&1 | head -c 6')" $'all that is left\ne2fsck'
}

@test "the rescue system can read and repair the files of a sandbox that does not boot" {
	local record
	start_program s
	# With /lib as a regular file, the next boot cannot create the directory for the kernel's modules.
	inside s 'umount /lib/modules/*; rm -r /lib; touch /lib'
	refuses 4 'run space-stop or space-suspend before --rescue' space-wake --rescue s
	space-suspend s
	refuses 1 'cannot boot the sandbox.*--rescue' space-wake --cold s
	has_program s
	space-suspend s
	# This simulates a sandbox whose template sets its own user and working directory.
	record=$(jq '.user = "app" | .workdir = "/app"' "$HOME_OF_S/sandbox.json") && echo "$record" >"$HOME_OF_S/sandbox.json"

	space-wake --rescue s
	same "$(field s rescue) $(space-fs s read /mnt/file) $(inside s 'id -u')" 'true kept 0'
	run ! inside s 'touch /mnt/new'
	refuses 126 "no user 'app'" space-exec -n -u app s true
	refuses 4 'rescue system' space-checkpoint s
	inside s 'mount -o remount,rw /mnt && rm /mnt/lib'
	space-stop s
	same "$(space-exec -n -u 0 -w / s cat /file) $(field s rescue)" 'kept false'
	space-stop --now s
	space-wake --rescue s
	space-rollback s@before-rescue
	space-exec -n -u 0 -w / s pidof sleep
}

@test "a guest that crashes while it is being restored keeps its saved state" {
	start_program s
	space-suspend s
	# This simulates a host that can no longer run the guest: the saved state loads, but the guest fails
	# as soon as it runs.
	mkdir "$HOME_OF_S/good"
	mv "$HOME_OF_S"/memory "$HOME_OF_S/good"
	rm -f "$HOME_OF_S/checksums"
	cp --reflink "$HOME_OF_S/disk" "$HOME_OF_S/good"
	truncate -s 192M "$HOME_OF_S/memory"
	fails_with restore_failed space-exec -n s true
	in_state s suspended
	cmp "$HOME_OF_S/disk" "$HOME_OF_S/good/disk"
	mv "$HOME_OF_S/good/memory" "$HOME_OF_S"
	has_program s
}

@test "saved memory is kept if the store's copy of its VMM is missing or damaged, and space-init repairs the copy" {
	local copy damage
	copy=$SPACE_ROOT/assets/$(jq -r .runtime "$SPACE_ROOT/machine.json")
	start_program s
	space-checkpoint s one
	space-suspend s
	for damage in gone garbled; do
		if [[ $damage == gone ]]; then
			mv "$copy" "$copy.away"
			fails_with restore_failed space-rollback --discard s@one
		else
			mv "$copy.away" "$copy"
			rm "$copy/vmm"
			install -m 555 <(echo garbled) "$copy/vmm"
		fi
		fails_with restore_failed space-exec -n s true
		like "$stderr" 'space-wake --cold'
		fails_with restore_failed space-fork s
		fails_with restore_failed space-fork s@one
		like "$stderr" 'space-rollback --cold'
		in_state s suspended
	done
	run -0 space-init
	like "$output" 'vmm was damaged'
	has_program s
}

@test "a guest crash soon after a wake leaves the state from before the wake in the checkpoint auto-before-crash" {
	start_program s
	space-suspend s
	run -125 inside s 'echo later >/file; sync; echo c >/proc/sysrq-trigger'
	eventually in_state s stopped
	like "$(field s reason)" 'checkpoint auto-before-crash'
	same "$(on_disk "$HOME_OF_S" /file)" later
	space-rollback s@auto-before-crash
	has_program s
	same "$(inside s 'cat /file')" kept
}

@test "a supervisor that is killed soon after a wake also leaves the checkpoint auto-before-crash" {
	start_program s
	space-suspend s
	space-wake s
	kill -KILL "$(field s supervisor_pid)"
	eventually in_state s stopped
	space-gc
	space-rollback --discard s@auto-before-crash
	has_program s
}

@test "a suspend that follows a failed suspend writes the right checksums" {
	start_program s
	mkdir -p "$HOME_OF_S/next/memory"
	run -1 space-suspend s
	space-suspend s
	has_program s
}

@test "a rollback that is killed at any step loses neither the current state nor the checkpoint's state" {
	local step hit checkpoint files
	space-checkpoint s one
	inside s 'echo wanted >/file'
	space-checkpoint s wanted
	space-rollback --no-wake s@one
	for ((step = 1; ; step += ${TEST_STRIDE:-7})); do
		hit=$(killat "$step" tool space-rollback --no-wake s@before-rollback)
		space-gc
		files=$(for checkpoint in "$HOME_OF_S" "$HOME_OF_S"/checkpoints/before-*; do on_disk "$checkpoint" /file; done | sort -u | xargs)
		same "$step: $files" "$step: kept wanted"
		[[ -n $hit ]] || break
		# Return to the starting state, whether or not the killed rollback took effect.
		space-rollback --no-wake --discard s@wanted
		space-rollback --no-wake s@one
		space-checkpoint --list -q s | grep @before-rollback- | xargs -r space-checkpoint --delete
	done
	((step > 1))
}

@test "every tool that would use damaged saved memory reports the damage, and space-wake --cold keeps the files" {
	space-suspend s
	damage_page "$HOME_OF_S/memory"
	fails_with memory_damaged space-exec -n s true
	fails_with memory_damaged space-fork s
	fails_with memory_damaged space-checkpoint s
	fails_with memory_damaged space-template commit --live s warm
	refuses 1 'offset 20971520 does not match.*space-wake --cold' space-wake s
	same "$(space-ls -o name,state)" $'s\tsuspended'
	space-wake --cold s
	same "$(inside s 'cat /file')" kept
}

@test "a rollback to a checkpoint with damaged memory leaves the sandbox unchanged, and --cold restores only the disk" {
	space-checkpoint s one
	inside s 'echo later >/file'
	start_program s
	damage_page "$HOME_OF_S/checkpoints/one/memory"
	fails_with memory_damaged space-fork s@one
	fails_with memory_damaged space-rollback s@one
	has_program s
	space-rollback --cold --no-wake s@one
	same "$(field s state) $(on_disk "$HOME_OF_S" /file)" 'stopped kept'
}

@test "a damaged base snapshot is rebuilt, and a later checkpoint does not hide the damage" {
	# The kernel's version string is damaged because it is in a page that the guest never writes.
	local memory=$HOME_OF_S/memory offset
	offset=$(grep -abom 1 'Linux version [0-9]' "$memory" | head -n 1 | cut -d : -f 1)
	printf l | dd of="$memory" bs=1 seek="$offset" conv=notrunc status=none
	space-checkpoint s one
	fails_with memory_damaged space-fork s@one
	warns_with memory_damaged space-create --name new
	space-checkpoint new one
	space-fork new@one
}

@test "a rollback is undone if the checkpoint's memory does not run" {
	space-checkpoint s one
	start_program s
	rm -f "$HOME_OF_S"/checkpoints/one/{memory,checksums}
	truncate -s 192M "$HOME_OF_S/checkpoints/one/memory"
	refuses 1 'the rollback was undone' space-rollback s@one
	in_state s running
	has_program s
}

@test "the disks of a checkpoint, a fork, a live template and a paused guest contain the guest's latest writes" {
	local digest
	inside s 'echo checkpoint >/file'
	space-checkpoint s one
	same "$(on_disk "$HOME_OF_S/checkpoints/one" /file)" checkpoint
	inside s 'echo fork >/file'
	space-fork --name child s
	space-stop --now child
	same "$(on_disk "$SPACE_ROOT/names/child" /file)" fork
	inside s 'echo live >/file'
	digest=$(space-template commit --live s warm)
	same "$(on_disk "$SPACE_ROOT/releases/${digest#*:}" /file)" live
	space-template rm warm
	inside s 'echo paused >/file'
	space-pause s
	space-suspend s
	space-wake --cold s
	same "$(inside s 'cat /file')" paused
}

@test "a supervisor that gets SIGTERM makes the guest sync, and the next tool warns that the processes were lost" {
	kill -TERM "$(field s supervisor_pid)"
	eventually in_state s stopped
	same "$(field s lost) $(field s rebooted_at)" 'true null'
	warns_with processes_lost space-ps s
	SPACE_WAKE=warm fails_with processes_lost space-fs s read /file
	warns_with processes_lost space-fs s read /file
	same "$output" kept
	like "$(field s lost) $(field s rebooted_at) $(field s reboot_reason)" '^false 2.*Z the supervisor received a termination signal$'
	space-set s --idle 1ms:stop
	eventually in_state s stopped
	space-set s --idle never
	space-export s >"$BATS_TEST_TMPDIR/exported"
	space-rm s
	space-import <"$BATS_TEST_TMPDIR/exported"
	warns_with processes_lost space-wake s
}
