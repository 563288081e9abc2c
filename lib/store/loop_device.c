#include "store/loop_device.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <linux/loop.h>

#include "base/file.h"
#include "base/io.h"
#include "base/text.h"

#define BTRFS_SECTOR 4096
/*
 * Use high loop device numbers. Other programs take the lowest free device, and should not get a
 * device on which we have disabled discards.
 */
#define FIRST_LOOP 1000
#define MAX_LOOPS 1000

int block_device_open(const char *name, int flags, struct error *err)
{
	autofree char *path = format_string("/dev/%s", name);
	autofree char *sysfs_path = format_string("/sys/block/%s/dev", name);
	autofree char *numbers =
		file_exists(AT_FDCWD, path) ? NULL : file_read_value(AT_FDCWD, sysfs_path);
	char *minor_number = numbers ? strchr(numbers, ':') : NULL;

	if (minor_number)
		mknod(path, S_IFBLK | 0600,
		      makedev((unsigned)strtoul(numbers, NULL, 10),
			      (unsigned)strtoul(minor_number + 1, NULL, 10)));
	return file_open(AT_FDCWD, path, flags, err);
}

int loop_device_find(int image)
{
	autolist struct list devices = { 0 };
	struct stat st;

	if (fstat(image, &st) < 0)
		return -1;
	dir_list(AT_FDCWD, "/sys/block", &devices, NULL);
	for (size_t i = 0; i < devices.count; i++) {
		if (!starts_with(devices.items[i], "loop"))
			continue;

		/* Open read-only, as udev probes a device again whenever a writer closes it. */
		autoclose int loop = block_device_open(devices.items[i], O_RDONLY, NULL);
		struct loop_info64 info;

		if (loop >= 0 && ioctl(loop, LOOP_GET_STATUS64, &info) == 0 &&
		    info.lo_device == st.st_dev && info.lo_inode == st.st_ino)
			return block_device_open(devices.items[i], O_RDWR, NULL);
	}
	return -1;
}

int loop_device_attach(int image, struct error *err)
{
	autoclose int control = file_open(AT_FDCWD, "/dev/loop-control", O_RDWR, err);
	/* Reopen the image, or else the loop device would keep our flock(2) lock held. */
	autoclose int backing = file_open(AT_FDCWD, fd_path(image).text, O_RDWR, err);
	/*
	 * Use direct I/O: through the page cache, one guest's flush would wait for everything that
	 * the other guests have written. If the host file system has no direct I/O, the kernel
	 * falls back to the page cache.
	 */
	const struct loop_config config = { .fd = (uint32_t)backing,
					    .block_size = BTRFS_SECTOR,
					    .info.lo_flags =
						    LO_FLAGS_AUTOCLEAR | LO_FLAGS_DIRECT_IO };
	struct error failure;

	if (control < 0 || backing < 0)
		return -1;
	for (unsigned long number = FIRST_LOOP; number < FIRST_LOOP + MAX_LOOPS; number++) {
		if (ioctl(control, LOOP_CTL_ADD, number) < 0 && errno != EEXIST)
			break;

		autofree char *name = format_string("loop%lu", number);
		autoclose int loop = block_device_open(name, O_RDWR, &failure);

		/* Another store may be adding or removing this device. */
		if (loop < 0 && (failure.cause == ENOENT || failure.cause == ENXIO))
			continue;
		if (loop < 0)
			return fail(err, STATUS_FAILED, "%s", failure.text);
		if (ioctl(loop, LOOP_CONFIGURE, &config) == 0)
			return take_fd(&loop);
		if (errno != EBUSY)
			break;
	}
	return fail_errno(err, "cannot attach a loop device");
}

void loop_device_refuse_discards(int loop)
{
	struct stat st = { 0 };

	fstat(loop, &st);

	autofree char *limit = format_string("/sys/dev/block/%u:%u/queue/discard_max_bytes",
					     major(st.st_rdev), minor(st.st_rdev));
	autofree char *current = file_read_value(AT_FDCWD, limit);

	if (!same_or_null(current, "0"))
		file_write_value(AT_FDCWD, limit, "0", NULL);
}

void loop_device_remove(int *loop)
{
	autoclose int control = file_open(AT_FDCWD, "/dev/loop-control", O_RDWR, NULL);
	struct loop_info64 info;
	const bool is_attached = ioctl(*loop, LOOP_GET_STATUS64, &info) == 0;

	close_fd(loop);
	if (is_attached)
		ioctl(control, LOOP_CTL_REMOVE, (unsigned long)info.lo_number);
}
