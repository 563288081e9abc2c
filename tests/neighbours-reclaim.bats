#!/usr/bin/env bats
# Tests that disk space is reclaimed from blocks that a guest has deleted, from unused base snapshots, and from
# the store image.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154

load common

setup_file() {
	own_store "$BATS_FILE_TMPDIR" 'min_free = 256M'
	space-init --json --size 3G >"$SPACE_ETC/machine"
}

teardown_file() { space-destroy "$SPACE_ROOT"; }
teardown() { remove_all; }

# Prints the store's used disk space in MiB. Checking a file for holes is not enough, because btrfs may still
# hold its extents.
used() { btrfs filesystem sync "$SPACE_ROOT" && df -BM --output=used "$SPACE_ROOT" | tail -n 1 | tr -dc 0-9; }
uses_at_most() { (($(used) <= $1)); }
allocated() { du -m "$1" | cut -f 1; }
bases() { find "$SPACE_ROOT/bases" -mindepth 1 -maxdepth 1 -name "*-$1-*" | wc -l; }
shell() { space-exec -n "$1" sh -c "$2"; }
disk_size() { shell "$1" 'df -m /' | awk 'NR == 2 { print $2 }'; }
image_size() { echo $(($(stat -c %s "$SPACE_ROOT.img") >> 20)); }

# fill SANDBOX FILE MEBIBYTES: writes a file of that size in the guest, and syncs it to disk.
fill() { shell "$1" "dd if=/dev/zero of=$2 bs=1M count=$3 conv=fsync 2>/dev/null"; }

# bats test_tags=kvm
@test "blocks that a guest frees return to the store, even if the guest keeps a small part of the same extent" {
	local before sum
	space-create --name s
	before=$(used)
	sum=$(shell s 'dd if=/dev/urandom of=/big bs=1M count=1 2>/dev/null && md5sum /big &&
		dd if=/dev/zero of=/big bs=1M seek=1 count=63 conv=fsync 2>/dev/null')
	(($(used) >= before + 60))
	shell s 'truncate -s 1048576 /big && sync'
	eventually uses_at_most $((before + 6))
	same "$(shell s 'echo 3 >/proc/sys/vm/drop_caches; md5sum /big')" "$sum"
}

@test "a checkpoint, a template commit, a suspend and a stop all discard the blocks of deleted files" {
	local disk=$SPACE_ROOT/names/s/disk limit command
	space-create --name s
	limit=$(($(allocated "$disk") + 8))
	for command in 'checkpoint s one' 'template commit s kept' 'suspend s' 'stop s'; do
		fill s /big 16
		shell s 'rm /big'
		# shellcheck disable=SC2086 # a list of words
		space $command
		(($(allocated "$disk") <= limit))
	done
	(($(allocated "$SPACE_ROOT/names/s/checkpoints/one/disk") <= limit))
	(($(allocated "$SPACE_ROOT/templates/kept/latest/disk") <= limit))
}

@test "a volume does not keep the blocks of deleted files" {
	space-volume create data --size 200M
	space-create --name s -v data:/v
	fill s /v/big 64
	(($(space-volume ls -o used_bytes) > 60 << 20))
	shell s 'rm /v/big'
	space-rm s
	(($(space-volume ls -o used_bytes) < 8 << 20))
	space-volume rm data
}

@test "a new disk size needs no base snapshot of its own" {
	local before
	before=$(ls "$SPACE_ROOT/bases")
	space-create --name a --disk 9001M
	space-create --name b --disk 20G
	same "$(ls "$SPACE_ROOT/bases")" "$before"
	(($(disk_size a) > 8600 && $(disk_size a) < 9001 && $(disk_size b) > 19500))
	shell b 'fallocate -l 18G /big && echo kept >/file'
	space-suspend b
	same "$(shell b 'cat /file')" kept

	# A thin export still finds the base snapshot, which is then no longer evicted.
	space-suspend a
	space-export --thin a >"$BATS_TEST_TMPDIR/thin"
	(($(stat -c %s "$BATS_TEST_TMPDIR/thin") < 8 << 20))
	remove_all
	touch -d '2 days ago' "$SPACE_ROOT"/bases/*
	space-gc
	space-import <"$BATS_TEST_TMPDIR/thin"
	(($(disk_size a) > 8600))
}

@test "a tenant's unused base snapshots are evicted for its new ones, and space-gc evicts any unused for a day" {
	local real size
	real=$(find "$SPACE_ROOT/bases" -maxdepth 1 -name "$(basename "$(readlink "$SPACE_ROOT/templates/seed/latest")" | cut -c -16)-*" | head -n 1)
	# The copies stand in for base snapshots that were booted by another tenant, and by one tenant in several
	# scopes.
	for size in 200 202 204 206 208 210 212; do
		cp -r --reflink "$real" "${real/-512M-/-${size}M-}"
		rm -f "${real/-512M-/-${size}M-}"/{shared,exported}
		echo "/evil/$size" >"${real/-512M-/-${size}M-}/charged-to"
	done
	echo /good >"${real/-512M-/-202M-}/charged-to"
	touch "${real/-512M-/-200M-}/shared"
	for size in 200 202 204 206 208 210 212; do touch -d "$((300 - size)) minutes ago" "${real/-512M-/-${size}M-}"; done

	SPACE_SCOPE=/evil space-create --name s --scope /evil/new --memory 214M
	same "$(for size in {200..214..2}; do bases "1cpu-${size}M"; done | xargs)" '1 1 0 0 1 1 1 1'
	same "$(cat "$SPACE_ROOT"/bases/*-214M-*/charged-to)" /evil/new
	space-run -n --scope /evil/other --memory 214M -- true
	same "$(find "$SPACE_ROOT"/bases/*-214M-* -name shared | wc -l)" 0
	space-run -n --scope /good --memory 214M -- true
	same "$(find "$SPACE_ROOT"/bases/*-214M-* -name shared | wc -l)" 1

	# The last of these base snapshots is in use, so it must be kept.
	touch -d '25 hours ago' "$SPACE_ROOT"/bases/*-1cpu-2{00,02,08,10,14}M-*
	space-gc
	same "$(for size in {200..214..2}; do bases "1cpu-${size}M"; done | xargs)" '0 0 0 0 0 0 1 1'

	# A tenant cannot protect more than 16 base snapshots from eviction by making thin exports.
	for size in {300..315}; do
		mkdir "${real/-512M-/-${size}M-}"
		echo /evil | tee "${real/-512M-/-${size}M-}"/{charged-to,exported} >/dev/null
	done
	space-suspend s
	space-export --thin s >/dev/null
	same "$(find "$SPACE_ROOT"/bases/*-214M-* -name exported | wc -l)" 0
}

@test "space-init shrinks the store while a sandbox is running, down to the smallest size that its error reports" {
	local smallest sum
	space-init --size 7G
	# The ballast pushes the guest's file to the end of the store image.
	fallocate -l 3G "$SPACE_ROOT/ballast"
	space-create --name s
	sum=$(shell s 'dd if=/dev/urandom bs=1M count=8 2>/dev/null >/file; sync; md5sum /file')
	rm "$SPACE_ROOT/ballast"

	space-init --size 4G
	same "$(image_size)" 4096
	refuses 75 'the smallest --size is [0-9]+M$' space-init --size 512M
	smallest=${stderr##* }
	same "$(image_size)" 4096
	space-init --size "$smallest"
	same "$(image_size)M" "$smallest"
	((${smallest%M} < 2560))

	same "$(shell s 'echo 3 >/proc/sys/vm/drop_caches; md5sum /file')" "$sum"
	space-checkpoint s one
	space-run -n -- true
	same "$(image_size)M" "$smallest"
	btrfs scrub start -B "$SPACE_ROOT"
	# The store image must still grow when free disk space runs low.
	fallocate -l $(($(df -B1 --output=avail "$SPACE_ROOT" | tail -n 1) - (200 << 20))) "$SPACE_ROOT/ballast"
	space-run -n -- true
	(($(image_size) > ${smallest%M}))
	rm "$SPACE_ROOT/ballast"
}
