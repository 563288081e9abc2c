#include "boot.h"

#include <errno.h>
#include <stdint.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/file.h"
#include "base/units.h"
#include "drivers.h"

#define EXT4_IOC_RESIZE_FS _IOW('f', 16, uint64_t)
#define PLAIN (MS_NOSUID | MS_NODEV)

static const struct filesystem {
	const char *path, *type;
	unsigned long flags;
	const char *options;
} filesystems[] = {
	{ "/proc", "proc", PLAIN | MS_NOEXEC, NULL },
	{ "/sys", "sysfs", PLAIN | MS_NOEXEC, NULL },
	{ "/sys/fs/cgroup", "cgroup2", PLAIN | MS_NOEXEC, NULL },
	{ "/dev", "devtmpfs", MS_NOSUID, "mode=755,size=8m" },
	{ "/dev/pts", "devpts", MS_NOSUID | MS_NOEXEC, "gid=5,mode=620,ptmxmode=666" },
	{ "/dev/shm", "tmpfs", PLAIN, "mode=1777" },
	{ "/dev/mqueue", "mqueue", PLAIN | MS_NOEXEC, NULL },
	{ "/run", "tmpfs", PLAIN, "mode=755,size=20%" },
};

static const char *const links[][2] = {
	{ "/proc/self/fd", "/dev/fd" },
	{ "/proc/self/fd/0", "/dev/stdin" },
	{ "/proc/self/fd/1", "/dev/stdout" },
	{ "/proc/self/fd/2", "/dev/stderr" },
};

static const char *const kernel_settings[][2] = {
	/* Only a command's own cgroup limits its processes, so there is always one for the next. */
	{ "/proc/sys/kernel/pid_max", "4194304" },
	{ "/proc/sys/kernel/threads-max", "4194304" },
	{ "/proc/sys/net/ipv4/ping_group_range", "0 2147483647" },
};

static int mount_on(const char *source, const struct filesystem *fs, struct error *err)
{
	if (dir_make(AT_FDCWD, fs->path, 0755, err) < 0)
		return -1;
	if (mount(source, fs->path, fs->type, fs->flags, fs->options) < 0)
		return fail_errno(err, "mount %s on %s", source, fs->path);
	return 0;
}

/* VMMs number the disks differently, but only the modules' is read-only. */
static int find_disk(bool read_only, const char **path, uint64_t *size, struct error *err)
{
	static const char *const disks[] = { "/dev/vda", "/dev/vdb" };

	for (size_t i = 0; i < COUNT(disks); i++) {
		autoclose int disk = file_open(AT_FDCWD, disks[i], O_RDONLY, NULL);
		int flag;

		*path = disks[i];
		if (ioctl(disk, BLKROGET, &flag) == 0 && (flag != 0) == read_only &&
		    ioctl(disk, BLKGETSIZE64, size) == 0)
			return 0;
	}
	return fail(err, STATUS_FAILED, "the kernel found no %s disk",
		    read_only ? "modules" : "root");
}

/* The host only lengthens the disk: it never opens a filesystem that a guest may have written. */
static int grow_root(uint64_t size, struct error *err)
{
	autoclose int root = dir_open(AT_FDCWD, "/", err);
	struct statfs about;

	if (root < 0 || fstatfs(root, &about) < 0 ||
	    ioctl(root, EXT4_IOC_RESIZE_FS, &(uint64_t){ size / (uint64_t)about.f_bsize }) < 0)
		return fail_errno(err, "grow the root filesystem to %s", format_size(size).text);
	return 0;
}

static int switch_root(struct error *err)
{
	/* A new disk reads as zeros already; writing them would take room in the store. */
	static const struct filesystem root = { "/root", "ext4", MS_NOATIME,
						"noinit_itable,no_prefetch_block_bitmaps" };
	static const struct filesystem devices = { "/dev", "devtmpfs", MS_NOSUID, NULL };
	const char *disk;
	uint64_t size;

	if (mount_on("devtmpfs", &devices, err) < 0 || find_disk(false, &disk, &size, err) < 0 ||
	    mount_on(disk, &root, err) < 0)
		return -1;
	if (chdir(root.path) < 0 || mount(".", "/", NULL, MS_MOVE, NULL) < 0 || chroot(".") < 0 ||
	    chdir("/") < 0)
		return fail_errno(err, "switch to the root disk");
	return grow_root(size, err);
}

static int mount_modules(struct error *err)
{
	struct utsname kernel;
	const char *disk;
	uint64_t size;

	uname(&kernel);

	autofree char *path = format_string("/lib/modules/%s", kernel.release);

	if (find_disk(true, &disk, &size, err) < 0)
		return -1;
	return mount_on(disk, &(struct filesystem){ path, "ext4", PLAIN | MS_RDONLY, NULL }, err);
}

static int furnish(struct error *err)
{
	for (size_t i = 0; i < COUNT(filesystems); i++)
		if (mount_on(filesystems[i].type, &filesystems[i], err) < 0)
			return -1;
	for (size_t i = 0; i < COUNT(links); i++)
		if (symlink(links[i][0], links[i][1]) < 0)
			return fail_errno(err, "link %s", links[i][1]);
	for (size_t i = 0; i < COUNT(kernel_settings); i++)
		if (file_set(AT_FDCWD, kernel_settings[i][0], kernel_settings[i][1], err) < 0)
			return -1;
	if (mkdir("/tmp", 0) == 0)
		chmod("/tmp", 01777);
	if (mkdir("/run/lock", 0) == 0)
		chmod("/run/lock", 01777);
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 65536, 1048576 });
	setrlimit(RLIMIT_NPROC, &(struct rlimit){ RLIM_INFINITY, RLIM_INFINITY });
	return mount_modules(err);
}

int boot(struct anchors *anchors, struct error *err)
{
	umask(022);
	if (drivers_load(err) < 0 || switch_root(err) < 0 || furnish(err) < 0)
		return -1;
	drivers_forbid_unbinding();
	anchors->pts = dir_open(AT_FDCWD, "/dev/pts", err);
	anchors->cgroups = dir_open(AT_FDCWD, "/sys/fs/cgroup", err);
	return anchors->pts < 0 || anchors->cgroups < 0 ? -1 : 0;
}
