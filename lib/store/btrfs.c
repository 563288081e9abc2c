#include "store/btrfs.h"

#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include <linux/btrfs.h>
#include <linux/magic.h>

#include "base/file.h"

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

int btrfs_fill_device(const char *path, struct error *err)
{
	struct btrfs_ioctl_vol_args request = { .name = "max" };
	autoclose int dir = dir_open(AT_FDCWD, path, err);

	if (dir < 0)
		return -1;
	return ioctl(dir, BTRFS_IOC_RESIZE, &request) < 0 ? fail_errno(err, "resize %s", path) : 0;
}
