#include "rootfs/ext4.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/process.h"
#include "base/units.h"
#include "rootfs/confine.h"
#include "rootfs/scan.h"

#define JOURNAL_MIB 64

static int run_mke2fs(const void *argv, struct error *err)
{
	/*
	 * Otherwise mke2fs starts every error message by complaining that there is no mount table.
	 */
	setenv("EXT2FS_NO_MTAB_OK", "1", 1);
	return process_run(argv, NULL, err);
}

uint64_t ext4_size(uint64_t bytes, bool writable)
{
	const uint64_t needed =
		round_up(bytes + bytes / 10 + (writable ? JOURNAL_MIB + 32 : 8) * MIB, MIB);
	/*
	 * The journal is sized for the disk after it has grown, and may take at most half of it
	 * now.
	 */
	const uint64_t min_size = writable ? JOURNAL_MIB * MIB * 5 / 2 : 0;

	return needed > min_size ? needed : min_size;
}

int ext4_create(const struct store *store, int tree, int to, const char *name, bool writable,
		struct error *err)
{
	uint64_t bytes = 0, files = 0;

	if (scan_size(tree, &bytes, &files, err) < 0 || require_free_space(store, bytes, err) < 0)
		return -1;

	const uint64_t size = ext4_size(bytes, writable);
	/*
	 * Growing the disk keeps the ratio of inodes to bytes, and source trees have many small
	 * files.
	 */
	const uint64_t inodes = size / (16 * KIB) > 2 * files ? size / (16 * KIB) : 2 * files;
	autofree char *inode_count = format_string("%" PRIu64, inodes + 64);
	autofree char *journal = format_string("size=%d", JOURNAL_MIB);
	autoclose int image = file_open(to, name, O_RDWR | O_CREAT | O_EXCL, err);
	const struct confinement confinement = {
		.store = store,
		.access = CONFINED_WITH_PROGRAMS,
		.mounts = { { "tree", tree, false }, { "disk", image, true } },
		.capabilities = CAPABILITY(CAP_DAC_OVERRIDE),
	};

	if (image < 0)
		return -1;
	if (ftruncate(image, (off_t)size) < 0)
		return fail_errno(err, "cannot resize the disk image '%s'", name);
	return confined_run(&confinement, run_mke2fs,
			    ARGV("mke2fs", "-q", "-F", "-t", "ext4", "-b", "4096", "-I", "256",
				 "-m", "0", "-N", inode_count, writable ? "-J" : "-O",
				 writable ? journal : "^has_journal", "-E",
				 "lazy_itable_init=1,lazy_journal_init=1", "-d", "/tree", "/disk"),
			    err);
}
