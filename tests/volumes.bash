# Helpers for tests of volumes. Load this file after common.
# shellcheck shell=bash

remove_volumes() { space-volume ls -q | xargs -r space-volume rm; }

# volume_with NAME TEXT: creates a small volume whose /file contains TEXT.
volume_with() {
	local tree=$BATS_TEST_TMPDIR/volume-$1
	mkdir -p "$tree" && echo "$2" >"$tree/file" && space-volume create "$1" --size 16M --from "$tree" >/dev/null
}

# file_in VOLUME PATH: prints a file of a detached volume, straight from its disk image. That needs no journal replay
# only if the last writer has flushed the volume.
file_in() { debugfs -R "cat $2" "$SPACE_ROOT/volumes/$1/disk" 2>/dev/null; }

# is_clean VOLUME: succeeds if the filesystem has no errors, and no journal to replay. e2fsck counts the missing
# lost+found as an error.
is_clean() {
	local disk=$SPACE_ROOT/volumes/$1/disk
	! dumpe2fs -h "$disk" 2>&1 | grep needs_recovery &&
		! e2fsck -fn "$disk" 2>&1 | grep -vE '^(e2fsck |Pass [1-5]|/lost\+found not found|$)|WARNING: Filesystem still| files \('
}

# uncached SANDBOX PATH...: prints the files as they are on the sandbox's drives.
uncached() { space-exec -n "$1" sh -c 'sync; echo 3 >/proc/sys/vm/drop_caches; cat "$@"' sh "${@:2}"; }

# megabytes SANDBOX PATH: prints the size of the filesystem that PATH is on.
megabytes() { space-exec -n "$1" df -Pm "$2" | awk 'END { print $2 }'; }
