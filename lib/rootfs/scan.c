#include "rootfs/scan.h"

#include <elf.h>
#include <errno.h>
#include <poll.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/mount.h"
#include "base/units.h"

#define PROGRAMS_SAMPLED 64

struct visit {
	int dir;
	const char *name;
	unsigned depth;
	struct stat info;
};

/* Returns false to end the walk. */
typedef bool visitor(const struct visit *visit, void *context);

/* Returns 1 if the callback ended the walk. */
static int descend(int parent, const char *name, unsigned depth, visitor *callback, void *context,
		   struct error *err)
{
	autoclose int dir = file_open(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW, err);
	autolist struct list names = { 0 };
	int result = 0;

	if (dir < 0 || dir_list(dir, ".", &names, err) < 0)
		return -1;
	if (depth > MAX_IMPORT_DEPTH)
		return fail(err, STATUS_INVALID, "%s: nested more than %d directories deep", name,
			    MAX_IMPORT_DEPTH);
	for (size_t i = 0; i < names.count && result == 0; i++) {
		struct visit visit = { .dir = dir, .name = names.items[i], .depth = depth };

		if (fstatat(dir, visit.name, &visit.info, AT_SYMLINK_NOFOLLOW) < 0)
			return fail_errno(err, "%s", visit.name);
		if (!callback(&visit, context))
			return 1;
		if (S_ISDIR(visit.info.st_mode))
			result = descend(dir, visit.name, depth + 1, callback, context, err);
	}
	return result;
}

static int walk(int tree, visitor *callback, void *context, struct error *err)
{
	autoclose int detached =
		sys_open_tree(tree, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH);
	struct mount_attr attributes = { .attr_set = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV };

	if (detached < 0 ||
	    sys_mount_setattr(detached, "", AT_EMPTY_PATH, &attributes, sizeof attributes) < 0)
		return fail_errno(err, "cannot mount the directory tree read-only");
	return descend(detached, ".", 0, callback, context, err) < 0 ? -1 : 0;
}

static int open_visited(const struct visit *visit)
{
	return file_open(visit->dir, visit->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK, NULL);
}

struct path_walk {
	struct buf path;
	size_t lengths[MAX_IMPORT_DEPTH + 2]; /* of the current directory's path at each depth */
	void (*callback)(const char *path, const struct stat *info, void *context);
	void *context;
};

static bool report_path(const struct visit *visit, void *context)
{
	struct path_walk *walk = context;

	walk->path.size = walk->lengths[visit->depth];
	buf_printf(&walk->path, "/%s", visit->name);
	walk->lengths[visit->depth + 1] = walk->path.size;
	walk->callback(buf_string(&walk->path), &visit->info, walk->context);
	return true;
}

int scan_each(int tree, void (*callback)(const char *path, const struct stat *info, void *context),
	      void *context, struct error *err)
{
	struct path_walk path_walk = { .callback = callback, .context = context };
	const int result = walk(tree, report_path, &path_walk, err);

	buf_free(&path_walk.path);
	return result;
}

struct totals {
	uint64_t bytes, files;
	void *linked; /* a tsearch(3) tree of the hard-linked inodes that have been counted */
};

static int compare_strings(const void *a, const void *b)
{
	return strcmp(a, b);
}

static bool counted_before(struct totals *totals, const struct stat *info)
{
	if (!S_ISREG(info->st_mode) || info->st_nlink == 1)
		return false;

	autofree char *inode =
		format_string("%ju %ju", (uintmax_t)info->st_dev, (uintmax_t)info->st_ino);

	if (tfind(inode, &totals->linked, compare_strings))
		return true;
	if (!tsearch(take(inode), &totals->linked, compare_strings))
		abort();
	return false;
}

/*
 * st_blocks alone is not enough: on a compressing filesystem it is less than the size of the data.
 */
static uint64_t data_bytes(const struct visit *visit)
{
	const uint64_t length = round_up((uint64_t)visit->info.st_size, ROOTFS_BLOCK_SIZE);

	if (!S_ISREG(visit->info.st_mode) || visit->info.st_blocks * 512 >= visit->info.st_size)
		return length;

	autoclose int fd = open_visited(visit);
	uint64_t bytes = 0;

	for (off_t start, end = 0; (start = lseek(fd, end, SEEK_DATA)) >= 0;) {
		end = lseek(fd, start, SEEK_HOLE);
		if (end <= start)
			return length;
		bytes += round_up((uint64_t)(end - start), ROOTFS_BLOCK_SIZE);
	}
	return errno == ENXIO ? bytes : length;
}

static bool add_to_totals(const struct visit *visit, void *context)
{
	struct totals *totals = context;

	/* Allow one more block for the file's extended attributes or extents. */
	totals->bytes +=
		(counted_before(totals, &visit->info) ? 0 : data_bytes(visit)) + ROOTFS_BLOCK_SIZE;
	totals->files++;
	return true;
}

int scan_size(int tree, uint64_t *bytes, uint64_t *files, struct error *err)
{
	struct totals totals = { 0 };
	const int result = walk(tree, add_to_totals, &totals, err);

	tdestroy(totals.linked, free);
	*bytes += totals.bytes;
	*files += totals.files;
	return result;
}

struct fingerprint {
	struct buf text;
	uint64_t now_ms;
	bool recently_changed;
};

static bool add_to_fingerprint(const struct visit *visit, void *context)
{
	const struct stat *info = &visit->info;
	const uint64_t changed_ms =
		(uint64_t)info->st_ctim.tv_sec * 1000 + (uint64_t)info->st_ctim.tv_nsec / 1000000;
	struct fingerprint *fingerprint = context;

	buf_printf(&fingerprint->text, "%u %s/%ju %o %u %u %jd %jd %jd.%ld\n", visit->depth,
		   visit->name, (uintmax_t)info->st_ino, info->st_mode, info->st_uid, info->st_gid,
		   (intmax_t)info->st_size, (intmax_t)info->st_mtime, (intmax_t)info->st_ctime,
		   info->st_ctim.tv_nsec);
	fingerprint->recently_changed |= changed_ms + LONGEST_TICK_MS > fingerprint->now_ms;
	return true;
}

int scan_fingerprint(int tree, char digest[DIGEST_SIZE], struct error *err)
{
	struct fingerprint fingerprint = { .now_ms = realtime_ms() };
	int result = walk(tree, add_to_fingerprint, &fingerprint, err);

	/*
	 * A second change within the same clock tick would leave the same ctime, so wait for the
	 * tick to pass.
	 */
	if (fingerprint.recently_changed)
		poll(NULL, 0, LONGEST_TICK_MS);
	if (result == 0)
		result = digest_of_text(buf_string(&fingerprint.text), digest, err);
	buf_free(&fingerprint.text);
	return result;
}

/*
 * The majority of the programs decides. A tree for another architecture often contains an x86
 * emulator, and an x86 tree may contain firmware for other CPUs.
 */
struct votes {
	unsigned native, foreign;
};

static bool add_vote(const struct visit *visit, void *context)
{
	struct votes *votes = context;
	Elf32_Ehdr header; /* ELF32 and ELF64 have the same layout up to e_machine */

	if (!S_ISREG(visit->info.st_mode) || !(visit->info.st_mode & 0111))
		return true;

	autoclose int fd = open_visited(visit);

	if (read(fd, &header, sizeof header) != sizeof header ||
	    memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
		return true;
	if (header.e_machine == EM_X86_64 || header.e_machine == EM_386)
		votes->native++;
	else
		votes->foreign++;
	return votes->native < PROGRAMS_SAMPLED;
}

int scan_check_architecture(int tree, struct error *err)
{
	struct votes votes = { 0 };

	if (walk(tree, add_vote, &votes, err) < 0)
		return -1;
	return votes.native < PROGRAMS_SAMPLED && votes.foreign > votes.native
		       ? fail(err, STATUS_INVALID,
			      "most programs in the root filesystem are not for the amd64 architecture")
		       : 0;
}
