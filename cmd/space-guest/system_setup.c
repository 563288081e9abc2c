#include "system_setup.h"

#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "devices.h"
#include "disk.h"
#include "modules.h"
#include "paths.h"
#include "run_directory.h"

#define NOSUID_NODEV (MS_NOSUID | MS_NODEV)
#define AGENT_PATH RUNTIME_DIR "/agent"

static const struct filesystem filesystems[] = {
	{ "/proc", "proc", NOSUID_NODEV | MS_NOEXEC, NULL },
	{ "/sys", "sysfs", NOSUID_NODEV | MS_NOEXEC, NULL },
	{ "/sys/fs/cgroup", "cgroup2", NOSUID_NODEV | MS_NOEXEC, NULL },
	{ "/dev", "devtmpfs", MS_NOSUID, "mode=755,size=8m" },
	{ "/dev/pts", "devpts", MS_NOSUID | MS_NOEXEC, "gid=5,mode=620,ptmxmode=666" },
	{ "/dev/shm", "tmpfs", NOSUID_NODEV, "mode=1777" },
	{ "/dev/mqueue", "mqueue", NOSUID_NODEV | MS_NOEXEC, NULL },
};

/*
 * An administrator's own kernel may lack any of these. The bpf file system is left to the tools
 * that need it, because mounting it makes the kernel parse its own type information into memory.
 */
static const struct filesystem optional_filesystems[] = {
	{ "/dev/hugepages", "hugetlbfs", NOSUID_NODEV, NULL },
	{ "/sys/fs/fuse/connections", "fusectl", NOSUID_NODEV | MS_NOEXEC, NULL },
	{ "/sys/kernel/debug", "debugfs", NOSUID_NODEV | MS_NOEXEC, NULL },
	{ "/sys/kernel/tracing", "tracefs", NOSUID_NODEV | MS_NOEXEC, NULL },
};

static const char *const links[][2] = {
	{ "/proc/self/fd", "/dev/fd" },	      { "/proc/self/fd/0", "/dev/stdin" },
	{ "/proc/self/fd/1", "/dev/stdout" }, { "/proc/self/fd/2", "/dev/stderr" },
	{ "/proc/kcore", "/dev/core" },	      { AGENT_PATH, MODPROBE_PATH },
	{ AGENT_PATH, RUNC_WRAPPER_PATH },
};

static const char *const kernel_settings[][2] = {
	/*
	 * Only a command's own cgroup limits its processes, so the next command can always get a
	 * PID.
	 */
	{ "/proc/sys/kernel/pid_max", "4194304" },
	{ "/proc/sys/kernel/threads-max", "4194304" },
	/* As in a Docker container, any user may ping and may listen on any port. */
	{ "/proc/sys/net/ipv4/ping_group_range", "0 2147483647" },
	{ "/proc/sys/net/ipv4/ip_unprivileged_port_start", "0" },
	/* The kernel derives these from the size of the memory, which is small in a guest. */
	{ "/proc/sys/fs/file-max", "9223372036854775807" },
	{ "/proc/sys/net/ipv4/tcp_max_syn_backlog", "4096" },
	/* Search engines and databases refuse to start with the default. */
	{ "/proc/sys/vm/max_map_count", "1048576" },
};

static const char *const optional_kernel_settings[][2] = {
	{ "/proc/sys/kernel/modprobe", MODPROBE_PATH },
	/* File watchers need one watch for each directory of a source tree. */
	{ "/proc/sys/fs/inotify/max_user_watches", "524288" },
	{ "/proc/sys/fs/inotify/max_user_instances", "1024" },
};

int filesystem_mount(const char *source, const struct filesystem *filesystem, struct error *err)
{
	if (dir_create(AT_FDCWD, filesystem->path, 0755, err) < 0)
		return -1;
	if (mount(source, filesystem->path, filesystem->type, filesystem->flags,
		  filesystem->options) < 0)
		return fail_errno(err, "cannot mount %s on %s", source, filesystem->path);
	return 0;
}

static int mount_modules(struct error *err)
{
	autofree char *path = modules_directory();
	struct disk disk;

	if (disk_find(true, &disk, err) < 0)
		return -1;
	return filesystem_mount(
		disk.device, &(struct filesystem){ path, "ext4", NOSUID_NODEV | MS_RDONLY, NULL },
		err);
}

/* The agent's program is in the initramfs, which no path leads to any longer. */
static int mount_agent(struct error *err)
{
	if (dir_create(AT_FDCWD, RUNTIME_DIR, 0755, err) < 0)
		return -1;
	if (mknod(AGENT_PATH, S_IFREG | 0755, 0) < 0 ||
	    mount("/proc/self/exe", AGENT_PATH, NULL, MS_BIND, NULL) < 0)
		return fail_errno(err, "cannot mount the guest agent on " AGENT_PATH);
	return 0;
}

static int mount_all(struct error *err)
{
	items_each(filesystem, filesystems, COUNT(filesystems))
		if (filesystem_mount(filesystem->type, filesystem, err) < 0)
			return -1;
	items_each(filesystem, optional_filesystems, COUNT(optional_filesystems))
		filesystem_mount(filesystem->type, filesystem, NULL);
	if (run_directory_mount(err) < 0 || mount_modules(err) < 0 || mount_agent(err) < 0)
		return -1;
	/* systemd does the same, and container runtimes rely on it. */
	if (mount(NULL, "/", NULL, MS_REC | MS_SHARED, NULL) < 0)
		return fail_errno(err, "cannot make the mounts shared");
	return 0;
}

static int apply_kernel_settings(struct error *err)
{
	items_each(setting, kernel_settings, COUNT(kernel_settings))
		if (file_write_value(AT_FDCWD, (*setting)[0], (*setting)[1], err) < 0)
			return -1;
	items_each(setting, optional_kernel_settings, COUNT(optional_kernel_settings))
		file_write_value(AT_FDCWD, (*setting)[0], (*setting)[1], NULL);
	return 0;
}

int system_set_up(struct error *err)
{
	if (mount_all(err) < 0)
		return -1;
	items_each(link, links, COUNT(links))
		if (symlink((*link)[0], (*link)[1]) < 0)
			return fail_errno(err, "cannot create the symlink %s", (*link)[1]);
	if (apply_kernel_settings(err) < 0)
		return -1;
	devices_set_up();
	if (mkdir("/tmp", 0) == 0)
		chmod("/tmp", 01777);
	(void)!symlink("../proc/self/mounts", "/etc/mtab");
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 65536, 1048576 });
	setrlimit(RLIMIT_NPROC, &(struct rlimit){ RLIM_INFINITY, RLIM_INFINITY });
	return 0;
}
