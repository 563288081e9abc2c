#!/usr/bin/env bats
# Tests of space-init, space-doctor and space-destroy, on stores that the tests create.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154

load common

setup() {
	MAIN_STORE=$SPACE_ROOT
	DISK=$BATS_TEST_TMPDIR/disk
	mkdir "$DISK" && cd "$BATS_TEST_TMPDIR" || return
}

teardown() {
	[[ $SPACE_ROOT == "$MAIN_STORE" ]] || space-destroy "$SPACE_ROOT" || true
	! mountpoint -q "$DISK" || umount -l "$DISK"
}

finding() { space-doctor --json | jq -r --arg check "$1" 'select(.check == $check) | "\(.level): \(.finding)"'; }
loops() { losetup -j "$SPACE_ROOT.img" | wc -l; }

@test "a store can be created, initialised again, remounted and destroyed, and is refused if its format is newer" {
	own_store "$DISK"
	refuses 1 'no such store; run space-init' space-ls
	run -1 space-doctor
	like "$output" 'failure.store.*run space-init'

	run -0 --separate-stderr space-init --verbose --size 1G
	like "$stderr" 'unpacking the kernel.*is ready'
	same "$output" ''
	(($(stat -c '%b * %B >= %s' "$SPACE_ROOT.img")))
	same "$(space-template ls -q)" seed:latest
	same "$(btrfs property get "$SPACE_ROOT/templates/seed/latest/" ro)" ro=true
	space-doctor

	local files id group
	files=$(find "$SPACE_ROOT" | sort)
	run -0 space-init
	same "$output" ''
	same "$(find "$SPACE_ROOT" | sort)" "$files"

	# The unmount simulates a reboot. The running VM keeps the filesystem mounted elsewhere, so the tools
	# must mount it again from the same loop device.
	id=$(space-create)
	space-exec -n "$id" true
	group=$(grep -om 1 'space-[0-9a-f]*' "/proc/$(field "$id" vmm_pid)/cgroup")
	umount -l "$SPACE_ROOT"
	seq 4 | xargs -P 4 -I {} space-ls -q >listed
	same "$(sort -u listed) $(grep -c " $SPACE_ROOT " /proc/self/mountinfo) $(loops)" "$id 1 1"
	same "$(SPACE_ROOT=$MAIN_STORE space-ls -q)" ''

	echo 99 >"$SPACE_ROOT/format"
	refuses 1 'format 99' space-ls
	refuses 1 'format 99' space-init
	echo 1 >"$SPACE_ROOT/format"

	space-destroy "$SPACE_ROOT"
	same "$(ls "$DISK")" etc
	same "$(find /sys/fs/cgroup -maxdepth 2 -name "$group")" ''
	eventually bash -c '! pgrep "^(space|vmm)"'
}

@test "a store on btrfs has no store image, and space-destroy leaves files that are not part of the store" {
	own_store "$DISK"
	SPACE_ROOT=$MAIN_STORE/nested
	space-init
	test ! -e "$SPACE_ROOT.img"
	space-create
	touch "$SPACE_ROOT/foreign"
	space-destroy "$SPACE_ROOT"
	same "$(ls "$SPACE_ROOT")" foreign
	rm -r "$SPACE_ROOT"
}

@test "space-init and space-destroy do not touch a directory that is not a store" {
	own_store "$DISK"
	mkdir "$SPACE_ROOT" && echo 1 | tee "$SPACE_ROOT/precious" >"$DISK/format"
	refuses 4 'is not empty and is not a store' space-init
	refuses 3 'no such store' space-destroy "$SPACE_ROOT"
	same "$(cd "$DISK" && echo store* store/*)" 'store store/precious'
	refuses 3 'no such store' space-destroy "$DISK"
	SPACE_ROOT=$DISK/new refuses 75 'try a smaller --size' space-init --size 900T
	test ! -e "$DISK/new"
}

@test "a mistake in space.conf is reported with its line number" {
	export SPACE_ETC=$DISK
	printf '\xef\xbb\xbf# comment\r\n\r\nmin_free = 1G # too\r\ncolour = blue' >"$DISK/space.conf"
	refuses 2 "space.conf, line 4: unknown key 'colour'" space-create
	like "$(finding settings)" '^failure: .*line 4'
	space-ls
	echo 'vmm = xen' >"$DISK/space.conf"
	refuses 2 "line 1: vmm: 'xen' is not" space-init
}

@test "the store image grows as a guest writes, and the guest is paused before a full store can harm another sandbox" {
	mount -t tmpfs -o size=2200M none "$DISK"
	own_store "$DISK" 'min_free = 256M'
	space-init --size 512M
	space-create --name hog
	space-create --name neighbour
	# The neighbour syncs now, because it would be paused too if it still had data to write back.
	space-exec -n neighbour sh -c 'sleep 0; echo well'
	space-exec -n neighbour sync
	sleep 0.3
	(($(stat -c %s "$SPACE_ROOT.img") > 1900 << 20))
	btrfs filesystem sync "$SPACE_ROOT" && btrfs subvolume sync "$SPACE_ROOT"
	# Use up most of the free disk space, because a slow guest would take a long time to fill it.
	fallocate -l $(($(df -B1 --output=avail "$SPACE_ROOT" | tail -n 1) - (200 << 20))) "$SPACE_ROOT/ballast"
	refuses 75 'the store is full' space-create

	space-exec -n hog sh -c 'dd if=/dev/zero of=/big bs=1M count=160 conv=fsync 2>/dev/null && echo written' >out &
	eventually in_state hog paused
	like "$(field hog reason)" 'the store is full'
	same "$(space-exec -n --timeout "$(seconds 30)s" neighbour sh -c 'sleep 0.5; echo well')" well
	like "$(finding room)" ^failure

	local size
	size=$(stat -c %s "$SPACE_ROOT.img")
	mount -o remount,size=3G "$DISK"
	wait $!
	same "$(<out)" written
	(($(stat -c %s "$SPACE_ROOT.img") > size))
}

@test "a full store on a full filesystem refuses to save, loses nothing, and works again after a sandbox is removed" {
	mount -t tmpfs -o size=2200M none "$DISK"
	own_store "$DISK" 'min_free = 256M'
	space-init --size 512M
	space-create --name s
	space-exec -n s sh -c 'echo kept >/dev/shm/memory'
	space-checkpoint s one
	space-create --name asleep
	space-suspend asleep
	btrfs filesystem sync "$SPACE_ROOT" && btrfs subvolume sync "$SPACE_ROOT"
	run ! cp /dev/zero "$DISK/ballast"
	# The filler goes in that sandbox's directory, as if the sandbox had written it.
	fallocate -l $(($(df -B1 --output=avail "$SPACE_ROOT" | tail -n 1) - (70 << 20))) "$SPACE_ROOT/names/asleep/ballast"
	for command in 'suspend s' 'checkpoint s' 'fork s' 'fork s@one' 'wake asleep' 'checkpoint asleep' 'template commit s new'; do
		# shellcheck disable=SC2086 # a list of words
		refuses 75 'the store is full' space $command
	done
	same "$(space-ls -o state | xargs)" 'running suspended'
	space-fork --wait 5m --name child s &
	space-rm asleep
	wait $!
	space-suspend s
	same "$(space-exec -n s cat /dev/shm/memory) $(space-exec -n child cat /dev/shm/memory)" 'kept kept'
}

# bats test_tags=slow
@test "space-gc removes old temporary files that killed writers left behind, but not those that may still be in use" {
	touch -d '61 minutes ago' "$SPACE_ROOT"/{.,scopes,secrets,tokens,templates/seed}/.new-left
	touch "$SPACE_ROOT/.new-busy"
	space-gc
	same "$(find "$SPACE_ROOT" -name '.new-*' -print -delete)" "$SPACE_ROOT/.new-busy"
}

# bats test_tags=slow
@test "space-gc keeps the old kernel that a checkpoint needs, and a boot uses the current kernel" {
	own_store "$DISK"
	space-init --size 1G
	space-create --name s
	space-exec -n s sh -c 'echo kept >/dev/shm/memory'
	space-checkpoint s one
	space-stop s
	cp -a "$BUILD/test/small/kernel" kernel
	echo >>kernel/boot/vmlinuz
	sed -i "/^kernel /c kernel = $PWD/kernel/boot/vmlinuz" "$SPACE_ETC/space.conf"
	space-init
	space-wake s
	same "$(jq .machine.kernel "$SPACE_ROOT/names/s/sandbox.json")" "$(jq .kernel "$SPACE_ROOT/machine.json")"
	same "$(space-gc -v | cut -f 2 | cut -d / -f 1)" bases
	space-rollback s@one
	same "$(space-exec -n s cat /dev/shm/memory)" kept
	space-rm s
	like "$(space-gc -v)" 'pruned.assets/kernel-'
	space-run -n -- true
}

@test "space-doctor reports SMT, kernel same-page merging, swap and CPU vulnerabilities" {
	# The test must not change the host's real settings, so it mounts fake files over them for
	# space-doctor.
	with_host() {
		mkdir -p "$DISK"/{cpu/smt,cpu/vulnerabilities,mm/ksm}
		echo "$1" | tee "$DISK/cpu/smt/active" >"$DISK/mm/ksm/run"
		printf 'Filename Type\n%s' "$2" >"$DISK/swaps"
		echo "$3" >"$DISK/cpu/vulnerabilities/flaw"
		unshare --mount sh -c 'mount --bind "$1/cpu" /sys/devices/system/cpu && mount --bind "$1/mm" /sys/kernel/mm &&
			mount --bind "$1/swaps" /proc/swaps && exec space-doctor -o check,level' sh "$DISK" |
			grep -E '^(smt|ksm|swap|processor)' | xargs
	}
	same "$(with_host 1 '/dev/sda2 partition' Vulnerable)" 'smt warning ksm warning swap warning processor warning'
	same "$(with_host 0 '' 'Not affected')" 'smt ok ksm ok swap ok processor ok'
	like "$(finding cgroups)" '^ok: cgroup v[12]'
}
