#include "disk_images.h"

#include <sys/param.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/extent.h"
#include "layout/layout.h"
#include "volume/attachment.h"

const char *disk_image_path(size_t index)
{
	return index ? volume_drive_files[index - 1] : DISK_FILE;
}

int disk_images_open(struct disk_images *images, int dir, struct error *err)
{
	for (size_t i = 0; i < WRITABLE_IMAGES; i++)
		images->fds[i] = file_open(dir, disk_image_path(i), O_PATH, i ? NULL : err);
	return images->fds[0] < 0 ? -1 : 0;
}

void disk_images_close(struct disk_images *images)
{
	for (size_t i = 0; i < WRITABLE_IMAGES; i++)
		close_fd(&images->fds[i]);
}

struct disk_activity disk_images_activity(const struct disk_images *images)
{
	struct disk_activity activity = { 0 };
	struct stat image;

	items_each(fd, &images->fds[0], WRITABLE_IMAGES) {
		if (*fd < 0 || fstat(*fd, &image) < 0)
			continue;
		activity.stamp += timespec_ns(image.st_mtim);
		activity.written_ms =
			MAX(activity.written_ms, timespec_ns(image.st_mtim) / 1000000);
		activity.allocated_bytes += (uint64_t)image.st_blocks * S_BLKSIZE;
	}
	return activity;
}

void disk_images_write_back(int dir)
{
	for (size_t i = 0; i < WRITABLE_IMAGES; i++)
		extent_write_back(dir, disk_image_path(i));
}
