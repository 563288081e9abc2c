#include "boot.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "balloon.h"
#include "base/file.h"
#include "base/process.h"
#include "disk.h"
#include "drivers.h"
#include "network.h"
#include "system_setup.h"
#include "timekeeping.h"

#define NEW_ROOT "/root"

static const struct filesystem early_filesystems[] = {
	{ "/dev", "devtmpfs", MS_NOSUID, NULL },
	{ "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL },
};

static bool is_rescue;

static int mount_root(int reports, const struct disk *disk, struct error *err)
{
	if (getenv(CHECK_DISK_VARIABLE))
		error_set(err, STATUS_FAILED, "the root disk had an error before this boot");
	else if (disk_mount(disk, NEW_ROOT, err) == 0)
		return 0;
	printf("%s; checking the root filesystem with e2fsck\n", err->text);
	fflush(stdout);
	if (network_send_boot_report(reports, BOOT_REPAIRING, err) < 0 ||
	    disk_repair(disk, err) < 0)
		return -1;
	return disk_mount(disk, NEW_ROOT, err);
}

static int switch_root(int reports, const struct disk *disk, struct error *err)
{
	/* These hold e2fsck and its libraries, which would occupy the guest's memory forever. */
	static const char *const programs[] = { "/lib", "/lib64", "/sbin", "/usr" };

	if (mount_root(reports, disk, err) < 0)
		return -1;
	for (size_t i = 0; i < COUNT(programs); i++)
		tree_remove(AT_FDCWD, programs[i], NULL);
	if (chdir(NEW_ROOT) < 0 || mount(".", "/", NULL, MS_MOVE, NULL) < 0 || chroot(".") < 0 ||
	    chdir("/") < 0)
		return fail_errno(err, "cannot switch to the root disk");
	return 0;
}

/* The rescue system comes up even if nothing of the disk can be mounted. */
static int prepare_rescue(const struct disk *disk, struct error *err)
{
	if (disk_mount_for_rescue(disk, "/mnt", err) < 0)
		fprintf(stderr, "%s; try e2fsck or debugfs on /dev/root\n", err->text);
	if (symlink(disk->device, "/dev/root") < 0)
		return fail_errno(err, "cannot create the symlink /dev/root");
	if (process_run(ARGV("/bin/busybox", "--install", "-s", "/bin"), NULL, err) < 0)
		return -1;
	/* system_set_up() mounts these again, with the other file systems. */
	for (size_t i = 0; i < COUNT(early_filesystems); i++)
		umount2(early_filesystems[i].path, MNT_DETACH);
	return 0;
}

int boot_early(struct error *err)
{
	umask(022);
	is_rescue = file_exists(AT_FDCWD, "/" RESCUE_MARKER);
	if (drivers_load(err) < 0)
		return -1;
	for (size_t i = 0; i < COUNT(early_filesystems); i++)
		if (filesystem_mount(early_filesystems[i].type, &early_filesystems[i], err) < 0)
			return -1;
	return 0;
}

bool boot_is_rescue(void)
{
	return is_rescue;
}

int boot(int reports, struct pinned_fds *pinned, struct error *err)
{
	struct disk root;

	if (disk_find(false, &root, err) < 0 ||
	    (is_rescue ? prepare_rescue(&root, err) : switch_root(reports, &root, err)) < 0 ||
	    system_set_up(err) < 0)
		return -1;
	pinned->error_count = disk_open_error_count(&root);
	balloon_load_driver();
	timekeeping_start();
	drivers_forbid_unbinding();
	pinned->pts = dir_open(AT_FDCWD, "/dev/pts", err);
	pinned->cgroups = dir_open(AT_FDCWD, "/sys/fs/cgroup", err);
	return pinned->pts < 0 || pinned->cgroups < 0 ? -1 : 0;
}
