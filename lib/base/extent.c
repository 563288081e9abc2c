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

static int share_extents(int source, int target)
{
	return ioctl(target, FICLONE, source);
}

static int copy_chunks(int source, int target)
{
	autofree char *chunk = allocate(CHUNK);
	struct stat about;

	if (fstat(source, &about) < 0)
		return -1;
	for (off_t at = 0; at < about.st_size; at += (off_t)CHUNK) {
		at = lseek(source, at, SEEK_DATA);
		if (at < 0 && errno == ENXIO)
			break;
		if (at < 0)
			return -1;
		at -= at % (off_t)CHUNK;

		const ssize_t got = pread(source, chunk, CHUNK, at);

		if (got < 0)
			return -1;
		if (got < (ssize_t)CHUNK && at + got < about.st_size) {
			errno = EIO;
			return -1;
		}
		if (!all_zero(chunk, (size_t)got) &&
		    pwrite_all(target, chunk, (size_t)got, (uint64_t)at) < 0)
			return -1;
	}
	return ftruncate(target, about.st_size);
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
	error_set_errno(err, "copy %s", from);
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

int extent_resize(int dir, const char *name, uint64_t size, struct error *err)
{
	autoclose int fd = file_open(dir, name, O_WRONLY | O_CREAT, err);

	if (fd < 0)
		return -1;
	return ftruncate(fd, (off_t)size) < 0 ? fail_errno(err, "resize %s", name) : 0;
}

uint64_t extent_count(int fd)
{
	struct fiemap map = { .fm_length = FIEMAP_MAX_OFFSET, .fm_flags = FIEMAP_FLAG_SYNC };

	return ioctl(fd, FS_IOC_FIEMAP, &map) < 0 ? 0 : map.fm_mapped_extents;
}

void extent_measure(int dir, const char *name, struct extent_usage *usage)
{
	autofree struct fiemap *map =
		allocate(sizeof *map + EXTENT_BATCH * sizeof *map->fm_extents);
	autoclose int fd = file_open(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK, NULL);
	struct stat about;

	if (fstat(fd, &about) < 0 || !S_ISREG(about.st_mode))
		return;
	*map = (struct fiemap){ .fm_length = FIEMAP_MAX_OFFSET, .fm_extent_count = EXTENT_BATCH };
	while (ioctl(fd, FS_IOC_FIEMAP, map) == 0 && map->fm_mapped_extents) {
		for (const struct fiemap_extent *extent = map->fm_extents;
		     extent < map->fm_extents + map->fm_mapped_extents; extent++) {
			usage->bytes += extent->fe_length;
			if (about.st_nlink == 1 && !(extent->fe_flags & FIEMAP_EXTENT_SHARED))
				usage->own_bytes += extent->fe_length;
			map->fm_start = extent->fe_logical + extent->fe_length;
		}
	}
}

bool all_zero(const char *bytes, uint64_t size)
{
	return size == 0 || (bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0);
}
