#include "store/btrfs.h"

#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <linux/btrfs.h>
#include <linux/btrfs_tree.h>
#include <linux/magic.h>

#include "base/file.h"
#include "base/text.h"
#include "base/units.h"

#define MAX_SPACE_INFOS 32
/* In the worst case, which is writes of 4 KiB, metadata takes about 1/32 of the data's size. */
#define DATA_PER_METADATA_BYTE 32

bool path_is_on_btrfs(const char *path)
{
	struct statfs info;

	return statfs(path, &info) == 0 && info.f_type == BTRFS_SUPER_MAGIC;
}

bool is_mount_point(const char *path)
{
	struct statx info;

	return statx(AT_FDCWD, path, 0, 0, &info) == 0 &&
	       (info.stx_attributes & STATX_ATTR_MOUNT_ROOT);
}

struct btrfs_space_reader btrfs_space_reader_open(const char *path)
{
	/* These count space that btrfs has reserved for pending data but still reports as free. */
	static const char *const counters[] = { "bytes_may_use", "bytes_reserved" };
	struct btrfs_space_reader reader = { file_open(AT_FDCWD, path, O_RDONLY, NULL),
					     { -1, -1 } };
	struct btrfs_ioctl_fs_info_args info = { 0 };
	char id[2 * BTRFS_FSID_SIZE + 1];

	ioctl(reader.file, BTRFS_IOC_FS_INFO, &info);
	hex_encode(id, info.fsid, BTRFS_FSID_SIZE);
	for (size_t i = 0; i < COUNT(counters); i++) {
		autofree char *counter =
			format_string("/sys/fs/btrfs/%.8s-%.4s-%.4s-%.4s-%.12s/allocation/data/%s",
				      id, id + 8, id + 12, id + 16, id + 20, counters[i]);

		reader.pending_counters[i] = file_open(AT_FDCWD, counter, O_RDONLY, NULL);
	}
	return reader;
}

void btrfs_space_reader_close(struct btrfs_space_reader *reader)
{
	close_fd(&reader->file);
	close_fd(&reader->pending_counters[0]);
	close_fd(&reader->pending_counters[1]);
}

static uint64_t read_counter(int fd)
{
	char text[32] = "";

	return pread(fd, text, sizeof text - 1, 0) > 0 ? strtoull(text, NULL, 10) : 0;
}

/* Totals over the block groups that btrfs has allocated to data and to metadata. */
struct allocation {
	uint64_t data_used, data_free, metadata_free;
};

static struct allocation read_allocation(int dir)
{
	union {
		struct btrfs_ioctl_space_args answer;
		char bytes[sizeof(struct btrfs_ioctl_space_args) +
			   MAX_SPACE_INFOS * sizeof(struct btrfs_ioctl_space_info)];
	} request = { .answer = { .space_slots = MAX_SPACE_INFOS } };
	struct allocation sums = { 0 };
	uint64_t reserved = 0;

	ioctl(dir, BTRFS_IOC_SPACE_INFO, &request);
	for (size_t i = 0; i < request.answer.total_spaces; i++) {
		const struct btrfs_ioctl_space_info *kind = &request.answer.spaces[i];
		const uint64_t unused = subtract_or_zero(kind->total_bytes, kind->used_bytes);

		if (kind->flags & BTRFS_BLOCK_GROUP_DATA) {
			sums.data_used += kind->used_bytes;
			sums.data_free += unused;
		}
		if (kind->flags & BTRFS_BLOCK_GROUP_METADATA)
			sums.metadata_free += unused;
		if (kind->flags & BTRFS_SPACE_INFO_GLOBAL_RSV)
			reserved = kind->total_bytes;
	}
	sums.metadata_free = subtract_or_zero(sums.metadata_free, reserved);
	return sums;
}

struct btrfs_space btrfs_space_read(const struct btrfs_space_reader *reader)
{
	const uint64_t pending = read_counter(reader->pending_counters[0]) +
				 read_counter(reader->pending_counters[1]);
	const struct allocation sums = read_allocation(reader->file);
	struct statfs info = { 0 };

	fstatfs(reader->file, &info);

	const uint64_t block = (uint64_t)info.f_bsize, available = info.f_bavail * block,
		       used = (info.f_blocks - info.f_bfree) * block;
	/* Writes also fail when no space is left for their metadata. */
	const uint64_t metadata_limit = subtract_or_zero(available, sums.data_free) +
					sums.metadata_free * DATA_PER_METADATA_BYTE;

	return (struct btrfs_space){
		.free = subtract_or_zero(MIN(available, metadata_limit), pending),
		.used = used + pending,
		.metadata = subtract_or_zero(used, sums.data_used),
	};
}

uint64_t free_bytes(const char *path)
{
	struct statfs info = { 0 };

	statfs(path, &info);
	if (info.f_type != BTRFS_SUPER_MAGIC)
		return info.f_bavail * (uint64_t)info.f_bsize;

	autospacereader struct btrfs_space_reader reader = btrfs_space_reader_open(path);

	return btrfs_space_read(&reader).free;
}

void btrfs_commit(int dir)
{
	uint64_t transaction;

	if (ioctl(dir, BTRFS_IOC_START_SYNC, &transaction) == 0)
		ioctl(dir, BTRFS_IOC_WAIT_SYNC, &transaction);
}

int btrfs_fill_device(const char *path, struct error *err)
{
	struct btrfs_ioctl_vol_args request = { .name = "max" };
	autoclose int dir = dir_open(AT_FDCWD, path, err);

	if (dir < 0)
		return -1;
	return ioctl(dir, BTRFS_IOC_RESIZE, &request) < 0
		       ? fail_errno(err, "cannot resize the filesystem at %s", path)
		       : 0;
}
