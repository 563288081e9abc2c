#include "store/loop_image.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include <linux/loop.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/io.h"
#include "base/lock.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "base/warning.h"
#include "layout/layout.h"
#include "store/btrfs.h"
#include "store/btrfs_shrink.h"
#include "store/loop_device.h"
#include "store/luks.h"

#define GROWTH_STEP (2 * GIB)
#define SMALLEST_STEP (128 * MIB)
/*
 * The space that stays free beyond the reserve after a shrink, so that a sandbox can start and
 * btrfs can move its chunks.
 */
#define WORKING_SPACE (512 * MIB)

static char *image_path(const char *root)
{
	return format_string("%s.img", root);
}

bool loop_image_exists(const char *root)
{
	autofree char *path = image_path(root);

	return file_exists(AT_FDCWD, path);
}

bool loop_image_is_mounted(const char *root)
{
	return is_mount_point(root) && path_is_on_btrfs(root);
}

static int lock_image(const char *root, struct error *err)
{
	autofree char *path = image_path(root);

	return file_lock(AT_FDCWD, path, O_RDWR | O_NOFOLLOW, LOCK_EX, err);
}

/* A process that shrinks the image also holds an fcntl(2) lock, which is separate from flock(2). */
static bool is_being_shrunk(int image)
{
	return range_is_locked(image, LOCK_WHOLE_FILE);
}

/*
 * Fails rather than waits if the image is being shrunk. A shrink can take minutes, and a supervisor
 * that waited for it would leave its guest unmonitored.
 */
static int lock_image_to_grow(const char *path, struct error *err)
{
	autoclose int image = file_open(AT_FDCWD, path, O_RDWR | O_NOFOLLOW, err);

	while (image >= 0 && flock(image, LOCK_EX | LOCK_NB) < 0) {
		if (errno != EWOULDBLOCK)
			return fail_errno(err, "cannot lock %s", path);
		if (is_being_shrunk(image))
			return fail_try_later(err, "the store image %s is being shrunk", path);
		poll(NULL, 0, 5);
	}
	return take_fd(&image);
}

/* Allocates the holes that a trim or a sparse copy has left in the image. No data changes. */
static int fill_holes(const char *path, int image, uint64_t reserve, struct error *err)
{
	struct stat st;

	if (fstat(image, &st) < 0)
		return fail_errno(err, "%s", path);

	const uint64_t size = (uint64_t)st.st_size;
	const uint64_t missing = subtract_or_zero(size, (uint64_t)st.st_blocks * S_BLKSIZE);

	if (!missing)
		return 0;
	if (free_bytes(path) < missing + reserve)
		return fail(
			err, STATUS_NO_CAPACITY,
			"%s: %s of the store image is not allocated and its filesystem is too full, so writes to the store may fail; "
			"free up disk space and run space-gc, or shrink the image with space-init --size",
			path, format_size(missing).text);
	/* Allocate in steps, because the store's own writes wait for each call. */
	for (uint64_t at = 0; at < size; at += GROWTH_STEP)
		if (fallocate(image, 0, (off_t)at, (off_t)MIN(GROWTH_STEP, size - at)) < 0)
			return fail_errno(err, "cannot allocate disk space for %s", path);
	return fsync(image) < 0 ? fail_errno(err, "cannot allocate disk space for %s", path) : 0;
}

static void keep_allocated(const char *path, int image, int loop, uint64_t reserve)
{
	struct error err;

	loop_device_refuse_discards(loop);
	if (fill_holes(path, image, reserve, &err) < 0)
		warning_report(REASON_IMAGE_SPARSE, "%s", err.text);
}

void loop_image_keep_allocated(const char *root, uint64_t reserve)
{
	autofree char *path = image_path(root);
	struct error err;
	/* If the image is being shrunk, there is nothing to do: a shrink ends with this step. */
	autoclose int image = lock_image_to_grow(path, &err);
	autoclose int loop = image < 0 ? -1 : loop_device_find(image);

	if (loop >= 0)
		keep_allocated(path, image, loop, reserve);
}

bool loop_image_is_encrypted(const char *root)
{
	autofree char *path = image_path(root);
	autoclose int image = file_open(AT_FDCWD, path, O_RDONLY, NULL);

	return luks_is_encrypted(image);
}

static int format_image(const char *path, int image, bool encrypted, struct error *err)
{
	if (!encrypted)
		return process_run(ARGV("mkfs.btrfs", "-q", "-K", "-L", "space", path), NULL, err);

	CLEANUP(loop_device_remove) int loop = loop_device_attach(image, err);

	return loop < 0 ? -1 : luks_format(loop, err);
}

int loop_image_create(const char *root, uint64_t size, uint64_t reserve, bool encrypted,
		      struct error *err)
{
	autofree char *path = image_path(root);
	autofree char *temp_path = format_string("%s.new", path);
	autofree char *parent = format_string("%s/..", root);

	unlink(temp_path);
	if (free_bytes(root) < size + reserve)
		return fail(
			err, STATUS_NO_CAPACITY,
			"%s: only %s is free, but the store image needs %s plus %s for min_free; try a smaller --size",
			path, format_size(free_bytes(root)).text, format_size(size).text,
			format_size(reserve).text);

	autoclose int image = file_open(AT_FDCWD, temp_path, O_RDWR | O_CREAT | O_EXCL, err);

	if (image < 0)
		return -1;
	/*
	 * The image must never be sparse or trimmed, because btrfs treats a failed write to its
	 * device as a broken disk.
	 */
	if (fallocate(image, 0, 0, (off_t)size) < 0) {
		error_set_errno(err, "cannot allocate disk space for %s", path);
	} else if (format_image(temp_path, image, encrypted, err) == 0) {
		if (fallocate(image, 0, 0, (off_t)size) == 0 && fsync(image) == 0 &&
		    rename(temp_path, path) == 0)
			return file_sync(AT_FDCWD, parent, err);
		error_set_errno(err, "cannot create %s", path);
	}
	unlink(temp_path);
	return -1;
}

int loop_image_mount(const char *root, struct error *err)
{
	autoclose int image = lock_image(root, err);

	if (image < 0)
		return -1;
	if (loop_image_is_mounted(root))
		return 0;

	/*
	 * Reuse an attached loop device. The image may be mounted in another mount namespace, and a
	 * second loop device would corrupt it.
	 */
	autoclose int loop = loop_device_find(image);

	if (loop < 0)
		loop = loop_device_attach(image, err);
	if (loop < 0)
		return -1;

	loop_device_refuse_discards(loop);

	const bool is_encrypted = luks_is_encrypted(image);
	autofree char *name = is_encrypted ? luks_open(root, loop, err) : NULL;
	autoclose int decrypted = name ? block_device_open(name, O_RDONLY, err) : -1;

	if (is_encrypted && decrypted < 0)
		return -1;

	autofree char *device =
		link_target(AT_FDCWD, fd_path(is_encrypted ? decrypted : loop).text);

	/* Our descriptor keeps the device until it is mounted, and an unmount then locks the store.
	 */
	luks_close_when_unused(loop);
	if (mount(device, root, "btrfs", MS_NOATIME | MS_NOSUID | MS_NODEV, "nodiscard") == 0)
		return 0;
	if (errno == ENODEV)
		return fail(
			err, STATUS_FAILED,
			"cannot mount %s.img: this kernel lacks btrfs support; see space-install(7)",
			root);
	return fail_errno(err, "cannot mount %s.img", root);
}

static char *shrunk_path(const char *root)
{
	return format_string("%s/" SHRUNK_FILE, root);
}

bool loop_image_was_shrunk(const char *root)
{
	autofree char *marker = shrunk_path(root);

	return file_exists(AT_FDCWD, marker);
}

static int extend(const char *root, int image, int loop, uint64_t bytes, struct error *err)
{
	autofree char *marker = shrunk_path(root);

	if ((bytes && fallocate(image, 0, lseek(image, 0, SEEK_END), (off_t)bytes) < 0) ||
	    fsync(image) < 0 || ioctl(loop, LOOP_SET_CAPACITY) < 0)
		return fail_errno(err, "cannot grow %s.img", root);
	if (luks_resize(loop, err) < 0 || btrfs_fill_device(root, err) < 0)
		return -1;
	if (bytes)
		unlink(marker);
	return 0;
}

int loop_image_grow(const char *root, uint64_t wanted, uint64_t reserve, struct error *err)
{
	autofree char *path = image_path(root);
	autoclose int image = lock_image_to_grow(path, err);
	autoclose int loop = image < 0 ? -1 : loop_device_find(image);

	if (loop < 0)
		return image < 0 ? -1 : fail(err, STATUS_FAILED, "%s has no loop device", path);

	const uint64_t image_free = free_bytes(root);

	if (image_free >= wanted)
		return 0;
	/* Back the image's current size with real blocks before adding more. */
	if (fill_holes(path, image, reserve, err) < 0)
		return -1;

	const uint64_t host_free = subtract_or_zero(free_bytes(path), reserve) / MIB * MIB;

	if (host_free < SMALLEST_STEP)
		return fail(err, STATUS_NO_CAPACITY, "cannot grow %s: not enough free disk space",
			    path);

	const uint64_t step = round_up(wanted - image_free, GROWTH_STEP);

	return extend(root, image, loop, step < host_free ? step : host_free, err);
}

static uint64_t smallest_size(const char *root, int dir, uint64_t reserve)
{
	/* Recently deleted data counts as used until btrfs has committed the deletion. */
	syncfs(dir);

	const uint64_t size = btrfs_device_size(dir), left = free_bytes(root);

	return round_up((size > left ? size - left : 0) + reserve + WORKING_SPACE, SMALLEST_STEP);
}

static int refuse_size(const char *root, uint64_t size, uint64_t smallest, struct error *err)
{
	return fail(
		err, STATUS_NO_CAPACITY,
		"cannot shrink %s.img to %s: too small for the data plus min_free; the smallest --size is %" PRIu64
		"M",
		root, format_size(size).text, smallest / MIB);
}

/*
 * The image is truncated only once the file system is known to end within the new size. An
 * interruption leaves the image longer than its file system, which the next resize or growth
 * corrects.
 */
static int shrink(const char *root, int image, int loop, uint64_t size, uint64_t reserve,
		  struct error *err)
{
	autoclose int dir = dir_open(AT_FDCWD, root, err);

	if (dir < 0)
		return -1;
	if (range_try_lock(image, LOCK_WHOLE_FILE, F_WRLCK) < 0)
		return fail_errno(err, "cannot lock %s.img", root);

	const uint64_t current = (uint64_t)lseek(image, 0, SEEK_END);
	const uint64_t header = luks_is_encrypted(image) ? LUKS_HEADER_SIZE : 0;
	const uint64_t needed = header + smallest_size(root, dir, reserve);

	if (size < needed)
		return refuse_size(root, size, needed < current ? needed : current, err);
	if (file_replace(dir, SHRUNK_FILE, &(struct buf){ 0 }, DURABLE, err) < 0)
		return -1;
	if (btrfs_shrink(dir, size - header, err) < 0)
		return err->cause != ENOSPC
			       ? fail_context(err, "%s", root)
			       : fail(err, STATUS_NO_CAPACITY,
				      "cannot shrink %s.img to %s: btrfs has too little free space to move the data; try a larger --size",
				      root, format_size(size).text);
	if (btrfs_device_size(dir) != size - header)
		return fail(err, STATUS_FAILED, "%s: btrfs did not shrink to the new size", root);
	if (ftruncate(image, (off_t)size) < 0 || fsync(image) < 0 ||
	    ioctl(loop, LOOP_SET_CAPACITY) < 0)
		return fail_errno(err, "cannot shrink %s.img", root);
	return luks_resize(loop, err);
}

int loop_image_resize(const char *root, uint64_t size, uint64_t reserve, struct error *err)
{
	autofree char *path = image_path(root);
	autoclose int image = lock_image(root, err);
	autoclose int loop = image < 0 ? -1 : loop_device_find(image);

	if (loop < 0)
		return image < 0 ? -1 : fail(err, STATUS_FAILED, "%s has no loop device", path);

	const uint64_t current = (uint64_t)lseek(image, 0, SEEK_END);

	if (size < current) {
		if (shrink(root, image, loop, size, reserve, err) < 0)
			return -1;
		keep_allocated(path, image, loop, reserve);
		return 0;
	}
	if (size > current && fill_holes(path, image, reserve, err) < 0)
		return -1;
	if (size > current && free_bytes(path) < reserve + (size - current))
		return fail(
			err, STATUS_NO_CAPACITY,
			"cannot grow %s to %s: not enough free disk space; try a smaller --size",
			path, format_size(size).text);
	return extend(root, image, loop, size - current, err);
}

int loop_image_destroy(const char *root, struct error *err)
{
	const deadline_t deadline = deadline_in(SECONDS(2));
	autofree char *path = image_path(root);
	autoclose int image = lock_image(root, err);

	if (image < 0)
		return -1;

	autoclose int loop = loop_device_find(image);

	/* Supervisors that have just replied may still be exiting. */
	while (loop_image_is_mounted(root) && umount2(root, UMOUNT_NOFOLLOW) < 0) {
		if (errno != EBUSY || deadline_left(deadline) == 0)
			return fail_errno(err, "cannot unmount %s", root);
		poll(NULL, 0, 20);
	}
	loop_device_remove(&loop);
	return unlink(path) < 0 ? fail_errno(err, "cannot remove %s", path) : 0;
}
