#include "volumes.h"

#include <errno.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "account.h"
#include "base/file.h"
#include "base/mount.h"
#include "base/process.h"
#include "base/text.h"
#include "disk.h"
#include "shutdown.h"

/* <linux/fs.h> defines this too, but conflicts with <sys/mount.h>. */
#define FREEZE_FILESYSTEM _IOWR('X', 119, int)
/* A new drive reads as zeros, so zeroing the inode tables would only use space in the store. */
#define MOUNT_OPTIONS "errors=remount-ro,noinit_itable,no_prefetch_block_bitmaps"

/* Where the host last asked for each drive to be mounted, or null. */
static char *mount_paths[VOLUME_DRIVES];
static char *attachment_ids[VOLUME_DRIVES];

/* The volume drives follow the root disk and the modules disk. */
static struct disk disk_of(uint64_t drive)
{
	static const char *const devices[VOLUME_DRIVES] = {
		"/dev/vdc", "/dev/vdd", "/dev/vde", "/dev/vdf",
		"/dev/vdg", "/dev/vdh", "/dev/vdi", "/dev/vdj",
	};

	return (struct disk){ .device = devices[drive] };
}

int volume_open(uint64_t drive)
{
	if (drive >= VOLUME_DRIVES || !mount_paths[drive])
		return -1;

	autoclose int root = dir_open(AT_FDCWD, mount_paths[drive], NULL);
	struct stat device, directory;

	return stat(disk_of(drive).device, &device) == 0 && fstat(root, &directory) == 0 &&
			       directory.st_dev == device.st_rdev
		       ? take_fd(&root)
		       : -1;
}

int volume_open_alone(const struct frame *request, struct error *err)
{
	const uint64_t drive = field_number(request, FIELD_DRIVE);
	autofree char *id = field_string(request, FIELD_ATTACHMENT);
	autoclose int root = volume_open(drive);

	if (root < 0 || !same_or_null(id, attachment_ids[drive]))
		return fail(err, STATUS_CONFLICT,
			    "the sandbox that had the volume has not mounted it");

	const int alone =
		sys_open_tree(root, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH);

	return alone < 0 ? fail_errno(err, "cannot open the volume") : alone;
}

bool volume_has_errors(uint64_t drive)
{
	const struct disk disk = disk_of(drive);
	autoclose int error_count = disk_open_error_count(&disk);

	return error_count < 0 || disk_has_errors(error_count);
}

static bool is_mounted(uint64_t drive)
{
	autoclose int root = volume_open(drive);

	return root >= 0;
}

static int mount_drive(uint64_t drive, struct error *err)
{
	const bool read_only = drive >= WRITABLE_VOLUME_DRIVES;
	const char *device = disk_of(drive).device, *path = mount_paths[drive];

	if (dir_create(AT_FDCWD, path, 0755, err) < 0)
		return -1;
	if (mount(device, path, "ext4", MS_NOATIME | (read_only ? MS_RDONLY : 0), MOUNT_OPTIONS) ==
	    0)
		return 0;
	return errno == ENOTDIR ? fail(err, STATUS_CONFLICT, "%s is not a directory", path)
				: fail_errno(err, "its filesystem is damaged");
}

/* Otherwise a sandbox whose commands do not run as root could not write to a new volume. */
static void give_to_user_if_empty(const char *path, const struct frame *request)
{
	autofree char *user = field_string(request, FIELD_USER);
	autolist struct list names = { 0 };
	struct account account;
	struct error err;
	struct stat root;

	if (user && stat(path, &root) == 0 && root.st_uid == 0 &&
	    dir_list(AT_FDCWD, path, &names, NULL) == 0 && !names.count &&
	    account_find(user, &account, &err) == 0)
		(void)!chown(path, account.uid, account.gid);
}

static int mount_volume(uint64_t drive, const struct frame *request, struct error *err)
{
	const char *path = mount_paths[drive];
	struct disk disk = disk_of(drive);
	autoclose int device = file_open(AT_FDCWD, disk.device, O_RDONLY, err);
	const bool is_writable = drive < WRITABLE_VOLUME_DRIVES;

	disk.size = field_number(request, FIELD_SIZE);
	if (device < 0 || (is_writable && disk_wait_for_size(&disk, err) < 0))
		return -1;
	if (!is_mounted(drive)) {
		/* The page cache may still hold what the drive had before. */
		ioctl(device, BLKFLSBUF, 0);
		if (mount_drive(drive, err) < 0)
			return -1;
		if (is_writable)
			give_to_user_if_empty(path, request);
	}
	/* The kernel refuses to grow a damaged filesystem, whose files should still be reachable.
	 */
	return is_writable && disk_grow(&disk, path, err) < 0 && !volume_has_errors(drive) ? -1 : 0;
}

/* An exclusive open also finds mounts in other namespaces, such as those of containers. */
static bool is_in_use(uint64_t drive)
{
	autoclose int device = file_open(AT_FDCWD, disk_of(drive).device, O_RDONLY | O_EXCL, NULL);

	return device < 0 && errno == EBUSY;
}

static int unmount_volume(uint64_t drive, struct error *err)
{
	const bool unmounted = is_mounted(drive) && umount(mount_paths[drive]) == 0;

	if (!is_in_use(drive))
		return 0;
	if (unmounted)
		mount_drive(drive, err);
	return fail_with_cause(err, EBUSY, STATUS_CONFLICT,
			       "a program or a mount in the guest is still using it");
}

void volumes_freeze(void)
{
	for (uint64_t drive = 0; drive < WRITABLE_VOLUME_DRIVES; drive++) {
		autoclose int root = volume_open(drive);

		if (root >= 0)
			ioctl(root, FREEZE_FILESYSTEM, 0);
		else if (mount_paths[drive] && is_in_use(drive))
			sync(); /* the workload has moved the mount */
	}
}

static int run(const struct frame *request, uint64_t drive, struct error *err)
{
	if (request->type == FRAME_MOUNT_VOLUME)
		return mount_volume(drive, request, err);
	if (request->type == FRAME_UNMOUNT_VOLUME)
		return unmount_volume(drive, err);
	volumes_freeze();
	return 0;
}

int volumes_serve(int socket, const struct frame *request, struct error *err)
{
	const uint64_t drive = field_number(request, FIELD_DRIVE) % VOLUME_DRIVES;

	if (request->type == FRAME_MOUNT_VOLUME) {
		free_pointer(&attachment_ids[drive]);
		attachment_ids[drive] = field_string(request, FIELD_ATTACHMENT);
		free_pointer(&mount_paths[drive]);
		mount_paths[drive] = field_string(request, FIELD_PATH);
		if (!mount_paths[drive])
			return fail(err, STATUS_INVALID, "the host sent no mount path");
	}

	const pid_t child = process_clone(0, -1, NULL);

	if (child)
		return child < 0 ? fail_errno(err, "cannot start a process in the sandbox") : 0;

	struct buf reply = { 0 };
	const int connection = dup2(socket, STREAMS);

	close_range(STREAMS + 1, ~0U, 0);
	if (run(request, drive, err) < 0)
		protocol_add_refusal(&reply, err);
	else
		protocol_add_acceptance(&reply, 0);
	reply_and_exit(connection, &reply);
}
