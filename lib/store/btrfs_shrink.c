#include "store/btrfs_shrink.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <linux/btrfs.h>

#include "base/cleanup.h"

uint64_t btrfs_device_size(int dir)
{
	struct btrfs_ioctl_dev_info_args device = { .devid = 1 };

	return ioctl(dir, BTRFS_IOC_DEV_INFO, &device) < 0 ? 0 : device.total_bytes;
}

static int resize(int dir, uint64_t size)
{
	struct btrfs_ioctl_vol_args request = { 0 };

	snprintf(request.name, sizeof request.name, "%" PRIu64, size);
	return ioctl(dir, BTRFS_IOC_RESIZE, &request);
}

/*
 * Merges the data chunks that are less than PERCENT full. Failure is ignored, because even a
 * partial balance may be enough.
 */
static void balance_data(int dir, uint64_t percent)
{
	struct btrfs_ioctl_balance_args request = {
		.flags = BTRFS_BALANCE_DATA,
		.data = { .flags = BTRFS_BALANCE_ARGS_USAGE, .usage = percent },
	};

	ioctl(dir, BTRFS_IOC_BALANCE_V2, &request);
}

int btrfs_shrink(int dir, uint64_t size, struct error *err)
{
	static const uint64_t percents[] = { 10, 50, 90 };
	int result = resize(dir, size);

	/* Metadata cannot move into a data chunk, however empty that chunk is. */
	for (size_t i = 0; i < COUNT(percents) && result < 0 && errno == ENOSPC; i++) {
		balance_data(dir, percents[i]);
		result = resize(dir, size);
	}
	return result < 0 || syncfs(dir) < 0 ? fail_errno(err, "cannot shrink the filesystem") : 0;
}
