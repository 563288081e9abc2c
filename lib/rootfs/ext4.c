#include "rootfs/ext4.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/process.h"
#include "base/units.h"
#include "layout/layout.h"
#include "rootfs/confine.h"
#include "rootfs/scan.h"

#define JOURNAL_MIB 64
#define BLOCK_GROUP_SIZE (128 * MIB)
#define BYTES_PER_INODE (16 * KIB)
#define INODE_SIZE 256
#define LAZY_INIT "lazy_itable_init=1,lazy_journal_init=1"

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

/* Growing a disk keeps the ratio of inodes to bytes, and source trees have many small files. */
static uint64_t inodes_for(uint64_t size, uint64_t files)
{
	return (size / BYTES_PER_INODE > 2 * files ? size / BYTES_PER_INODE : 2 * files) + 64;
}

struct new_image {
	int tree, to; /* `tree` may be -1 */
	const char *name;
	uint64_t size, inodes;
	int (*run)(const void *argv, struct error *err);
};

static int create_image(const struct store *store, const struct new_image *image,
			const char *const *options, struct error *err)
{
	autofree char *inodes = format_string("%" PRIu64, image->inodes);
	autoclose int disk = file_open(image->to, image->name, O_RDWR | O_CREAT | O_EXCL, err);
	const struct confinement confinement = {
		.store = store,
		.access = CONFINED_WITH_PROGRAMS,
		.mounts = { { "disk", disk, true },
			    { image->tree < 0 ? NULL : "tree", image->tree, false } },
		.capabilities = CAPABILITY(CAP_DAC_OVERRIDE),
	};
	autolist struct list argv = { 0 };

	if (disk < 0)
		return -1;
	if (ftruncate(disk, (off_t)image->size) < 0)
		return fail_errno(err, "cannot resize the disk image '%s'", image->name);
	list_add_all(&argv, "mke2fs", "-q", "-F", "-t", "ext4", "-b", "4096", "-I", "256", "-m",
		     "0", "-N", inodes);
	list_extend(&argv, options);
	if (image->tree >= 0)
		list_add_all(&argv, "-d", "/tree");
	list_add(&argv, "/disk");
	return confined_run(&confinement, image->run, argv.items, err);
}

int ext4_create(const struct store *store, int tree, int to, const char *name, bool writable,
		struct error *err)
{
	uint64_t bytes = 0, files = 0;

	if (scan_size(tree, &bytes, &files, err) < 0 || require_free_space(store, bytes, err) < 0)
		return -1;

	const uint64_t size = ext4_size(bytes, writable);
	autofree char *journal = format_string("size=%d", JOURNAL_MIB);

	return create_image(
		store,
		&(struct new_image){ tree, to, name, size, inodes_for(size, files), run_mke2fs },
		ARGV(writable ? "-J" : "-O", writable ? journal : "^has_journal", "-E", LAZY_INIT),
		err);
}

static uint64_t volume_journal_size(uint64_t size)
{
	const uint64_t wanted = size / 32;

	return wanted < 4 * MIB ? 4 * MIB : wanted > JOURNAL_MIB * MIB ? JOURNAL_MIB * MIB : wanted;
}

uint64_t ext4_volume_min_size(uint64_t bytes, uint64_t files)
{
	const uint64_t data = bytes + bytes / 10 + 2 * files * INODE_SIZE + 8 * MIB;

	return round_up(data + volume_journal_size(data + data / 16), MIB);
}

/* Programs such as initdb refuse a directory that is not empty. e2fsck creates it when needed. */
static int run_mke2fs_without_lost_and_found(const void *argv, struct error *err)
{
	return run_mke2fs(argv, err) < 0
		       ? -1
		       : process_run(ARGV("debugfs", "-w", "-R", "rmdir /lost+found", "/disk"),
				     NULL, err);
}

int ext4_create_volume(const struct store *store, int tree, int to,
		       const struct ext4_volume *volume, struct error *err)
{
	const uint64_t size = volume->size_bytes;
	/* A volume that is smaller than one block group must still get the inodes of a whole group.
	 */
	const uint64_t inodes = inodes_for(round_up(size, BLOCK_GROUP_SIZE), volume->files);
	autofree char *journal = format_string("size=%" PRIu64, volume_journal_size(size) / MIB);
	autofree char *extended =
		format_string(LAZY_INIT ",root_owner=%u:%u", volume->owner.uid, volume->owner.gid);

	return create_image(store,
			    &(struct new_image){ tree, to, DISK_FILE, size, inodes,
						 run_mke2fs_without_lost_and_found },
			    ARGV("-J", journal, "-E", extended), err);
}
