#include "disk.h"

#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/statfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/process.h"
#include "base/units.h"

#define EXT4_IOC_RESIZE_FS _IOW('f', 16, uint64_t)
/* The superblock's s_state, and its flag for a file system that has had an error. */
#define STATE_OFFSET (1024 + 0x3a)
#define STATE_ERRORS 2
/* The superblock may request a panic on errors, which would abort every repair and rescue. */
#define NO_PANIC "errors=continue"
/* The exit statuses of e2fsck from this one up mean that errors are left. */
#define FSCK_UNCORRECTED 4
/* A run that starts from a copy of the superblock may only get as far as restoring it. */
#define FSCK_RUNS 3
#define RESIZE_NOTICE_TIME SECONDS(30)

int disk_find(bool read_only, struct disk *disk, struct error *err)
{
	static const char *const devices[] = { "/dev/vda", "/dev/vdb" };

	for (size_t i = 0; i < COUNT(devices); i++) {
		autoclose int fd = file_open(AT_FDCWD, devices[i], O_RDONLY, NULL);
		int flag;

		disk->device = devices[i];
		if (ioctl(fd, BLKROGET, &flag) == 0 && (flag != 0) == read_only &&
		    ioctl(fd, BLKGETSIZE64, &disk->size) == 0)
			return 0;
	}
	return fail(err, STATUS_FAILED, "the guest kernel found no %s disk",
		    read_only ? "modules" : "root");
}

/* Call this after mounting, because an error may have been recorded only in the journal. */
static int check_state(const struct disk *disk, struct error *err)
{
	autoclose int fd = file_open(AT_FDCWD, disk->device, O_RDONLY, err);
	uint16_t state;

	if (fd < 0 || pread(fd, &state, sizeof state, STATE_OFFSET) != sizeof state)
		return fail_errno(err, "cannot read the superblock of %s", disk->device);
	return state & STATE_ERRORS ? fail(err, STATUS_FAILED, "the root filesystem has errors")
				    : 0;
}

/*
 * The guest resizes its own file system. The host only extends the disk image, because it never
 * opens a file system that a guest may have written.
 */
int disk_grow(const struct disk *disk, const char *path, struct error *err)
{
	autoclose int root = dir_open(AT_FDCWD, path, err);
	struct statfs st;

	if (root < 0 || fstatfs(root, &st) < 0 ||
	    ioctl(root, EXT4_IOC_RESIZE_FS, &(uint64_t){ disk->size / (uint64_t)st.f_bsize }) < 0)
		return fail_errno(err, "cannot grow the filesystem on %s to %s", disk->device,
				  format_size(disk->size).text);
	return 0;
}

int disk_mount(const struct disk *disk, const char *path, struct error *err)
{
	/*
	 * A new disk already reads as zeros, and zeroing the inode tables would use space in the
	 * store.
	 */
	static const char options[] = NO_PANIC ",noinit_itable,no_prefetch_block_bitmaps";

	if (dir_create(AT_FDCWD, path, 0755, err) < 0)
		return -1;
	if (mount(disk->device, path, "ext4", MS_NOATIME, options) < 0)
		return fail_errno(err, "cannot mount %s", disk->device);
	if (check_state(disk, err) == 0 && disk_grow(disk, path, err) == 0)
		return 0;
	umount(path);
	return -1;
}

/* The driver learns of a new size from an interrupt, which may still be pending. */
int disk_wait_for_size(const struct disk *disk, struct error *err)
{
	const deadline_t deadline = deadline_in(RESIZE_NOTICE_TIME);
	autoclose int device = file_open(AT_FDCWD, disk->device, O_RDONLY, err);

	for (uint64_t size = 0; deadline_left(deadline); poll(NULL, 0, 1)) {
		if (ioctl(device, BLKGETSIZE64, &size) < 0)
			return fail_errno(err, "cannot read the size of %s", disk->device);
		if (size == disk->size)
			return 0;
	}
	return fail(err, STATUS_FAILED, "the guest kernel did not detect the new disk size of %s",
		    format_size(disk->size).text);
}

int disk_grow_root(uint64_t size, struct error *err)
{
	struct disk disk;

	if (disk_find(false, &disk, err) < 0)
		return -1;
	disk.size = size;
	return disk_wait_for_size(&disk, err) < 0 ? -1 : disk_grow(&disk, "/", err);
}

static int run_fsck(const struct disk *disk, int *status, struct error *err)
{
	const pid_t child = fork();

	if (child == 0) {
		process_reset_signals();
		execl("/sbin/e2fsck", "e2fsck", "-f", "-y", disk->device, NULL);
		perror("e2fsck");
		_exit(STATUS_NO_COMMAND);
	}
	return child < 0 || waitpid(child, status, 0) < 0 ? fail_errno(err, "cannot run e2fsck")
							  : 0;
}

int disk_repair(const struct disk *disk, struct error *err)
{
	int status;

	for (int run = 0; run < FSCK_RUNS; run++) {
		if (run_fsck(disk, &status, err) < 0)
			return -1;
		if (WIFEXITED(status) && WEXITSTATUS(status) < FSCK_UNCORRECTED)
			return 0;
	}

	autofree char *how = describe_wait_status(status);

	return fail(err, STATUS_FAILED, "cannot repair the root filesystem: e2fsck %s", how);
}

int disk_mount_for_rescue(const struct disk *disk, const char *path, struct error *err)
{
	/* Try with the journal, then without it, then from the first backup superblock. */
	static const char *const attempts[] = { NO_PANIC, NO_PANIC ",noload",
						NO_PANIC ",noload,sb=131072" };

	if (dir_create(AT_FDCWD, path, 0755, err) < 0)
		return -1;
	for (size_t i = 0; i < COUNT(attempts); i++)
		if (mount(disk->device, path, "ext4", MS_RDONLY | MS_NOATIME, attempts[i]) == 0)
			return 0;
	return fail_errno(err, "cannot mount %s", disk->device);
}

int disk_open_error_count(const struct disk *disk)
{
	autofree char *path = format_string("/sys/fs/ext4/%s/errors_count", basename(disk->device));

	return file_open(AT_FDCWD, path, O_RDONLY, NULL);
}

bool disk_has_errors(int error_count)
{
	char first_digit;

	return pread(error_count, &first_digit, 1, 0) == 1 && first_digit != '0';
}
