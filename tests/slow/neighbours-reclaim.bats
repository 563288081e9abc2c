#!/usr/bin/env bats
# Tests that freed disk space is safely returned to the store, whatever a guest's agent says and whenever a
# tool is killed.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154

load ../common
load ../malicious-agent

setup_file() { fake_agent_store "$BATS_FILE_TMPDIR" 'min_free = 256M'; }
teardown_file() { space-destroy "$SPACE_ROOT"; }
setup() { cd "$BATS_TEST_TMPDIR" && DISK=$SPACE_ROOT/names/s/disk; }
teardown() {
	! mountpoint -q small || umount -l small
	remove_all
}

shell() { space-exec -n "$1" sh -c "$2"; }
# The free-space bitmap of a 12G disk has 24576 bytes, each of which covers 512K.
BITMAP_HEADER='raw:\x31\x00\x00\x60\x00'
# The guest's filesystem stores nothing at this offset, which is in MiB.
UNUSED=5184
nonzero_bytes() { dd if="$DISK" bs=1M skip="$1" count="$2" status=none | tr -d '\0' | wc -c; }
write_raw() { echo "yes | dd of=/dev/root-disk bs=1M seek=$1 count=$2 iflag=fullblock conv=fsync 2>/dev/null"; }
link_disk() { shell s 'ln -s "$(awk "\$2 == \"/\" && /ext4/ { print \$1 }" /proc/mounts)" /dev/root-disk'; }
has_reflinked() { find "/proc/$1/fd" -lname '*/#* (deleted)' | grep -q .; }

@test "a block that the guest writes after reporting it as free is not punched out of the disk file" {
	local supervisor go
	new_guest s --disk 12G
	link_disk
	supervisor=$(field s supervisor_pid)
	lie find_free "rest=3000 accepted{} $BITMAP_HEADER raw:\x00*$((UNUSED * 2)) raw:\xff*32 raw:\x00*$((24576 - UNUSED * 2 - 32))"
	exec {go}> >(space-exec s sh -c "touch /run/ready; read -r _; $(write_raw $((UNUSED + 4)) 1)" 3>&-)
	eventually shell s 'test -e /run/ready'
	shell s "$(write_raw "$UNUSED" 16)"
	space-pause s &
	eventually has_reflinked "$supervisor"
	echo >&"$go"
	wait $!
	same "$(nonzero_bytes "$UNUSED" 16) $(nonzero_bytes $((UNUSED + 4)) 1)" '1048576 1048576'
}

@test "blocks that a guest reuses while they are being reclaimed keep their data" {
	local writer
	new_guest s --disk 300M
	# The guest uses direct I/O, so that each file is read back from the disk and not from the page cache.
	shell s 'dd if=/dev/urandom bs=1M count=6 2>/dev/null >/dev/shm/data
		until [ -e /run/enough ]; do
			for file in /a /b; do
				dd if=/dev/shm/data of=$file bs=256K oflag=direct 2>/dev/null || exit
			done
			for file in /a /b; do
				dd if=$file bs=1M iflag=direct 2>/dev/null | cmp - /dev/shm/data || exit
			done
			rm /a /b && sync && touch /run/began
		done' &
	writer=$!
	eventually space-exec -n s test -e /run/began
	for _ in $(seq "$(scaled 10)"); do
		space-pause s
		space-wake s
	done
	shell s 'touch /run/enough'
	wait "$writer"
}

@test "an agent that reports every block as free damages only its own disk" {
	local sums
	new_guest s --disk 12G
	new_guest neighbour
	shell s 'dd if=/dev/urandom of=/file bs=1M count=8 2>/dev/null'
	space-checkpoint s before
	sums=$(head -qc 200M "$SPACE_ROOT"/{bases/*,releases/*,names/s/checkpoints/before}/disk | cksum)
	lie find_free "accepted{} $BITMAP_HEADER raw:\xff*24576"
	space-pause s
	same "$(nonzero_bytes 0 1)" 0
	same "$(head -qc 200M "$SPACE_ROOT"/{bases/*,releases/*,names/s/checkpoints/before}/disk | cksum)" "$sums"
	shell neighbour 'echo 3 >/proc/sys/vm/drop_caches; md5sum /bin/sh'
}

@test "a sandbox is still suspended if its agent answers the request for free blocks with a refusal, garbage or silence" {
	local script
	for script in 'refused{ message:too-old }' 'accepted{} data:short' 'accepted{} ever( raw:\xff*65536 )' 'accepted{}' deaf; do
		new_guest
		lie find_free "$script"
		shell s 'dd if=/dev/urandom of=/file bs=1M count=8 2>/dev/null'
		exits_with 0 '' space-suspend s
		grep 'free disk blocks were not returned' "$SPACE_ROOT/names/s/supervisor.log"
		space-rm s
	done
}

@test "a guest that is paused because its deleted files fill the store resumes once their space is reclaimed" {
	mkdir small && mount -t tmpfs -o size=2200M none small
	(
		own_store "$PWD/small" 'min_free = 256M'
		trap 'space-destroy "$SPACE_ROOT"' EXIT
		space-init --size 512M
		new_guest
		btrfs filesystem sync "$SPACE_ROOT" && btrfs subvolume sync "$SPACE_ROOT"
		shell s 'dd if=/dev/zero of=/big bs=1M count=110 conv=fsync 2>/dev/null && rm /big'
		fallocate -l $(($(df -B1 --output=avail "$SPACE_ROOT" | tail -n 1) - (120 << 20))) "$SPACE_ROOT/ballast"
		# This write makes the supervisor pause the guest, unless the guest is already paused.
		shell s 'echo more >/file; sync' || true
		eventually grep 'paused: ' "$SPACE_ROOT/names/s/supervisor.log"
		eventually in_state s running
		shell s 'dd if=/dev/zero of=/more bs=1M count=20 conv=fsync'
	)
}

@test "shrinking the store can be killed at any of its steps without damage, and can then be repeated" {
	local sum call size=2560
	new_guest
	sum=$(shell s 'dd if=/dev/urandom of=/file bs=1M count=8 2>/dev/null; sync; md5sum /file')
	for call in syncfs:when=2 ftruncate fsync; do
		space-init --size 6G
		run -137 strace -o /dev/null -P "$SPACE_ROOT" -P "$SPACE_ROOT.img" -e "inject=$call:signal=KILL" space-init --size "${size}M"
		same "$(shell s 'echo 3 >/proc/sys/vm/drop_caches; md5sum /file')" "$sum"
		space-init --size "${size}M"
		same "$(stat -c %s "$SPACE_ROOT.img")" $((size << 20))
	done
	btrfs scrub start -B "$SPACE_ROOT"
}
