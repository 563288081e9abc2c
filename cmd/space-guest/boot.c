#include "boot.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "balloon.h"
#include "base/file.h"
#include "base/process.h"
#include "disk.h"
#include "drivers.h"
#include "network.h"
#include "timekeeping.h"

#define NEW_ROOT "/root"
#define NOSUID_NODEV (MS_NOSUID | MS_NODEV)

static const struct filesystem {
	const char *path, *type;
	unsigned long flags;
	const char *options;
} filesystems[] = {
	{ "/proc", "proc", NOSUID_NODEV | MS_NOEXEC, NULL },
	{ "/sys", "sysfs", NOSUID_NODEV | MS_NOEXEC, NULL },
	{ "/sys/fs/cgroup", "cgroup2", NOSUID_NODEV | MS_NOEXEC, NULL },
	{ "/dev", "devtmpfs", MS_NOSUID, "mode=755,size=8m" },
	{ "/dev/pts", "devpts", MS_NOSUID | MS_NOEXEC, "gid=5,mode=620,ptmxmode=666" },
	{ "/dev/shm", "tmpfs", NOSUID_NODEV, "mode=1777" },
	{ "/dev/mqueue", "mqueue", NOSUID_NODEV | MS_NOEXEC, NULL },
	{ "/run", "tmpfs", NOSUID_NODEV, "mode=755,size=20%" },
};

static const struct filesystem early_filesystems[] = {
	{ "/dev", "devtmpfs", MS_NOSUID, NULL },
	{ "/proc", "proc", NOSUID_NODEV | MS_NOEXEC, NULL },
};

static bool is_rescue;

static const char *const links[][2] = {
	{ "/proc/self/fd", "/dev/fd" },
	{ "/proc/self/fd/0", "/dev/stdin" },
	{ "/proc/self/fd/1", "/dev/stdout" },
	{ "/proc/self/fd/2", "/dev/stderr" },
};

static const char *const kernel_settings[][2] = {
	/*
	 * Only a command's own cgroup limits its processes, so the next command can always get a
	 * PID.
	 */
	{ "/proc/sys/kernel/pid_max", "4194304" },
	{ "/proc/sys/kernel/threads-max", "4194304" },
	{ "/proc/sys/net/ipv4/ping_group_range", "0 2147483647" },
};

static int mount_on(const char *source, const struct filesystem *fs, struct error *err)
{
	if (dir_create(AT_FDCWD, fs->path, 0755, err) < 0)
		return -1;
	if (mount(source, fs->path, fs->type, fs->flags, fs->options) < 0)
		return fail_errno(err, "cannot mount %s on %s", source, fs->path);
	return 0;
}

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
	/* set_up_system() mounts these again, with the other file systems. */
	for (size_t i = 0; i < COUNT(early_filesystems); i++)
		umount2(early_filesystems[i].path, MNT_DETACH);
	return 0;
}

static int mount_modules(struct error *err)
{
	struct utsname kernel;
	struct disk disk;

	uname(&kernel);

	autofree char *path = format_string("/lib/modules/%s", kernel.release);

	if (disk_find(true, &disk, err) < 0)
		return -1;
	return mount_on(disk.device,
			&(struct filesystem){ path, "ext4", NOSUID_NODEV | MS_RDONLY, NULL }, err);
}

static int set_up_system(struct error *err)
{
	for (size_t i = 0; i < COUNT(filesystems); i++)
		if (mount_on(filesystems[i].type, &filesystems[i], err) < 0)
			return -1;
	for (size_t i = 0; i < COUNT(links); i++)
		if (symlink(links[i][0], links[i][1]) < 0)
			return fail_errno(err, "cannot create the symlink %s", links[i][1]);
	for (size_t i = 0; i < COUNT(kernel_settings); i++)
		if (file_write_value(AT_FDCWD, kernel_settings[i][0], kernel_settings[i][1], err) <
		    0)
			return -1;
	if (mkdir("/tmp", 0) == 0)
		chmod("/tmp", 01777);
	if (mkdir("/run/lock", 0) == 0)
		chmod("/run/lock", 01777);
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 65536, 1048576 });
	setrlimit(RLIMIT_NPROC, &(struct rlimit){ RLIM_INFINITY, RLIM_INFINITY });
	return mount_modules(err);
}

int boot_early(struct error *err)
{
	umask(022);
	is_rescue = file_exists(AT_FDCWD, "/" RESCUE_MARKER);
	if (drivers_load(err) < 0)
		return -1;
	for (size_t i = 0; i < COUNT(early_filesystems); i++)
		if (mount_on(early_filesystems[i].type, &early_filesystems[i], err) < 0)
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
	    set_up_system(err) < 0)
		return -1;
	pinned->error_count = disk_open_error_count(&root);
	balloon_load_driver();
	timekeeping_start();
	drivers_forbid_unbinding();
	pinned->pts = dir_open(AT_FDCWD, "/dev/pts", err);
	pinned->cgroups = dir_open(AT_FDCWD, "/sys/fs/cgroup", err);
	return pinned->pts < 0 || pinned->cgroups < 0 ? -1 : 0;
}
