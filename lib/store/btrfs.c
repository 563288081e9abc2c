#include "store/btrfs.h"

#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include <linux/btrfs.h>
#include <linux/magic.h>

#include "base/file.h"
#include "base/text.h"

bool btrfs_holds(const char *path)
{
	struct statfs about;

	return statfs(path, &about) == 0 && about.f_type == BTRFS_SUPER_MAGIC;
}

bool is_mount_point(const char *path)
{
	struct statx about;

	return statx(AT_FDCWD, path, 0, 0, &about) == 0 &&
	       (about.stx_attributes & STATX_ATTR_MOUNT_ROOT);
}

/* Data that btrfs has promised room and yet reports as free: in the page cache, or being written.
 */
static uint64_t promised_bytes(int fd)
{
	static const char *const counters[] = { "bytes_may_use", "bytes_reserved" };
	struct btrfs_ioctl_fs_info_args about = { 0 };
	char id[2 * BTRFS_FSID_SIZE + 1];
	uint64_t bytes = 0;

	if (ioctl(fd, BTRFS_IOC_FS_INFO, &about) < 0)
		return 0;
	hex_encode(id, about.fsid, BTRFS_FSID_SIZE);
	for (size_t i = 0; i < COUNT(counters); i++) {
		autofree char *path =
			format_string("/sys/fs/btrfs/%.8s-%.4s-%.4s-%.4s-%.12s/allocation/data/%s",
				      id, id + 8, id + 12, id + 16, id + 20, counters[i]);

		bytes += file_figure(AT_FDCWD, path, "");
	}
	return bytes;
}

uint64_t free_bytes(const char *path)
{
	autoclose int fd = file_open(AT_FDCWD, path, O_RDONLY, NULL);
	const uint64_t promised = btrfs_holds(path) ? promised_bytes(fd) : 0;
	struct statfs about;

	if (fstatfs(fd, &about) < 0)
		return 0;

	const uint64_t reported = about.f_bavail * (uint64_t)about.f_bsize;

	return reported > promised ? reported - promised : 0;
}

int btrfs_fill_device(const char *path, struct error *err)
{
	struct btrfs_ioctl_vol_args request = { .name = "max" };
	autoclose int dir = dir_open(AT_FDCWD, path, err);

	if (dir < 0)
		return -1;
	return ioctl(dir, BTRFS_IOC_RESIZE, &request) < 0 ? fail_errno(err, "resize %s", path) : 0;
}
