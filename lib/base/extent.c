#include "base/extent.h"

#include <errno.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/io.h"
#include "base/units.h"

#define CHUNK MIB
#define EXTENT_BATCH 1024
#define LONGEST_COMPRESSED_EXTENT (128 * KIB)

static int share_extents(int source, int target)
{
	return ioctl(target, FICLONE, source);
}

static int copy_chunks(int source, int target)
{
	autofree char *chunk = allocate(CHUNK);
	struct stat st;

	if (fstat(source, &st) < 0)
		return -1;
	for (off_t at = 0; at < st.st_size; at += (off_t)CHUNK) {
		at = lseek(source, at, SEEK_DATA);
		if (at < 0 && errno == ENXIO)
			break;
		if (at < 0)
			return -1;
		at -= at % (off_t)CHUNK;

		const ssize_t got = pread(source, chunk, CHUNK, at);

		if (got < 0)
			return -1;
		if (got < (ssize_t)CHUNK && at + got < st.st_size) {
			errno = EIO;
			return -1;
		}
		if (!all_zero(chunk, (size_t)got) &&
		    pwrite_all(target, chunk, (size_t)got, (uint64_t)at) < 0)
			return -1;
	}
	return ftruncate(target, st.st_size);
}

static int duplicate(int from_dir, const char *from, int to_dir, const char *to,
		     int (*fill)(int, int), struct error *err)
{
	autoclose int source = file_open(from_dir, from, O_RDONLY, err);

	if (source < 0)
		return -1;

	autoclose int target = file_open(to_dir, to, O_WRONLY | O_CREAT | O_EXCL, err);

	if (target < 0)
		return -1;
	if (fill(source, target) == 0)
		return 0;
	error_set_errno(err, "cannot copy %s", from);
	unlinkat(to_dir, to, 0);
	return -1;
}

int extent_clone(int from_dir, const char *from, int to_dir, const char *to, struct error *err)
{
	return duplicate(from_dir, from, to_dir, to, share_extents, err);
}

int extent_compact(int from_dir, const char *from, int to_dir, const char *to, struct error *err)
{
	return duplicate(from_dir, from, to_dir, to, copy_chunks, err);
}

void extent_write_back(int dir, const char *name)
{
	autoclose int file = file_open(dir, name, O_RDONLY, NULL);

	sync_file_range(file, 0, 0,
			SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE |
				SYNC_FILE_RANGE_WAIT_AFTER);
}

int extent_resize(int dir, const char *name, uint64_t size, struct error *err)
{
	autoclose int fd = file_open(dir, name, O_WRONLY | O_CREAT, err);

	if (fd < 0)
		return -1;
	return ftruncate(fd, (off_t)size) < 0 ? fail_errno(err, "cannot resize %s", name) : 0;
}

/* Counting the extents is much faster than listing them. */
static uint64_t count_extents(int fd)
{
	struct fiemap map = { .fm_length = FIEMAP_MAX_OFFSET, .fm_flags = FIEMAP_FLAG_SYNC };

	return ioctl(fd, FS_IOC_FIEMAP, &map) < 0 ? 0 : map.fm_mapped_extents;
}

/* Reads the extents of a file in order, a batch at a time. */
struct extent_cursor {
	int fd;
	uint32_t flags, next;
	uint64_t limit; /* extents from this offset on are not read */
	struct fiemap *map;
};

static struct extent_cursor cursor_open(int fd, uint32_t flags)
{
	struct fiemap *map = allocate(sizeof *map + EXTENT_BATCH * sizeof *map->fm_extents);

	return (struct extent_cursor){
		.fd = fd, .flags = flags, .limit = FIEMAP_MAX_OFFSET, .map = map
	};
}

static void cursor_close(struct extent_cursor *cursor)
{
	free_pointer(&cursor->map);
}

/*
 * Sets *EXTENT to the first extent that ends after OFFSET, or to NULL if there is none. OFFSET must
 * never decrease between calls.
 */
static int cursor_seek(struct extent_cursor *cursor, uint64_t offset,
		       const struct fiemap_extent **extent)
{
	struct fiemap *map = cursor->map;

	for (;; cursor->next++) {
		if (cursor->next == map->fm_mapped_extents) {
			*map = (struct fiemap){ .fm_start = offset,
						.fm_length = cursor->limit - offset,
						.fm_flags = cursor->flags,
						.fm_extent_count = EXTENT_BATCH };
			cursor->next = 0;
			*extent = NULL;
			if (ioctl(cursor->fd, FS_IOC_FIEMAP, map) < 0)
				return -1;
			if (!map->fm_mapped_extents)
				return 0;
		}
		*extent = &map->fm_extents[cursor->next];
		if ((*extent)->fe_logical + (*extent)->fe_length > offset)
			return 0;
	}
}

void extent_measure(int dir, const char *name, struct extent_usage *usage)
{
	autoclose int fd = file_open(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK, NULL);
	CLEANUP(cursor_close) struct extent_cursor cursor = cursor_open(fd, 0);
	const struct fiemap_extent *extent;
	struct stat st;

	if (fstat(fd, &st) < 0 || !S_ISREG(st.st_mode))
		return;
	for (uint64_t offset = 0; cursor_seek(&cursor, offset, &extent) == 0 && extent;
	     offset = extent->fe_logical + extent->fe_length) {
		usage->bytes += extent->fe_length;
		if (st.st_nlink == 1 && !(extent->fe_flags & FIEMAP_EXTENT_SHARED))
			usage->exclusive_bytes += extent->fe_length;
	}
}

bool extent_is_fragmented(int fd, uint64_t max_fragments)
{
	if (count_extents(fd) <= max_fragments)
		return false;

	CLEANUP(cursor_close) struct extent_cursor cursor = cursor_open(fd, 0);
	const struct fiemap_extent *extent;
	uint64_t below_chunk = 0, below_compressed = 0;
	bool is_compressed = false;

	for (uint64_t offset = 0; cursor_seek(&cursor, offset, &extent) == 0 && extent;
	     offset = extent->fe_logical + extent->fe_length) {
		below_chunk += extent->fe_length < CHUNK;
		below_compressed += extent->fe_length < LONGEST_COMPRESSED_EXTENT;
		is_compressed |= (extent->fe_flags & FIEMAP_EXTENT_ENCODED) != 0;
	}
	return (is_compressed ? below_compressed : below_chunk) > max_fragments;
}

bool extent_is_shared(int fd, uint64_t offset)
{
	CLEANUP(cursor_close) struct extent_cursor cursor = cursor_open(fd, 0);
	const struct fiemap_extent *extent;

	cursor.limit = offset + 1;
	return cursor_seek(&cursor, offset, &extent) == 0 && extent &&
	       (extent->fe_flags & FIEMAP_EXTENT_SHARED);
}

int extent_each(int fd, int (*visit)(const struct extent *extent, void *context), void *context)
{
	CLEANUP(cursor_close) struct extent_cursor cursor = cursor_open(fd, FIEMAP_FLAG_SYNC);
	const struct fiemap_extent *found;

	for (uint64_t offset = 0; cursor_seek(&cursor, offset, &found) == 0;
	     offset = found->fe_logical + found->fe_length) {
		if (!found)
			return 0;

		const struct extent extent = { found->fe_logical, found->fe_length,
					       found->fe_physical,
					       found->fe_flags & FIEMAP_EXTENT_SHARED };

		if (visit(&extent, context) < 0)
			break;
	}
	return -1;
}

/*
 * Lowers *END to the end of the extent or hole that contains OFFSET. Returns that extent, or NULL
 * for a hole.
 */
static const struct fiemap_extent *clamp_range(const struct fiemap_extent *next, uint64_t offset,
					       uint64_t *end)
{
	const bool in_hole = !next || next->fe_logical > offset;
	const uint64_t limit = !next	 ? *end
			       : in_hole ? next->fe_logical
					 : next->fe_logical + next->fe_length;

	*end = limit < *end ? limit : *end;
	return in_hole ? NULL : next;
}

/*
 * Returns true if both extents are known to refer to the same data, or both are holes. The address
 * of a compressed extent does not say which of its bytes a file refers to, so compressed extents
 * must match exactly.
 */
static bool is_same_data(const struct fiemap_extent *a, const struct fiemap_extent *b)
{
	if (!a || !b)
		return a == b;

	const uint32_t flags = a->fe_flags | b->fe_flags;

	if (flags & (FIEMAP_EXTENT_UNKNOWN | FIEMAP_EXTENT_NOT_ALIGNED))
		return false;
	if (flags & FIEMAP_EXTENT_ENCODED)
		return a->fe_physical == b->fe_physical && a->fe_logical == b->fe_logical &&
		       a->fe_length == b->fe_length;
	return a->fe_physical - a->fe_logical == b->fe_physical - b->fe_logical;
}

int extent_each_difference(int original, int clone, uint64_t start, uint64_t limit,
			   range_function *visit, void *context)
{
	CLEANUP(cursor_close) struct extent_cursor before = cursor_open(original, 0);
	/* Sync first: until it is flushed, an overwritten page still shows its old extent. */
	CLEANUP(cursor_close) struct extent_cursor after = cursor_open(clone, FIEMAP_FLAG_SYNC);

	before.limit = after.limit = limit;
	for (uint64_t offset = start, end = limit; offset < limit; offset = end, end = limit) {
		const struct fiemap_extent *old, *new;

		if (cursor_seek(&before, offset, &old) < 0 || cursor_seek(&after, offset, &new) < 0)
			return -1;
		old = clamp_range(old, offset, &end);
		new = clamp_range(new, offset, &end);
		if (!is_same_data(old, new) && visit(offset, end, context) < 0)
			return -1;
	}
	return 0;
}

bool all_zero(const char *bytes, uint64_t size)
{
	return size == 0 || (bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0);
}
