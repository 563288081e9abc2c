#include "jail/jail_root.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/cleanup.h"
#include "base/mount.h"

#define NO_SUID_DEV_EXEC (MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC)

static const struct device {
	const char *name;
	unsigned major, minor;
} devices[] = {
	{ "null", 1, 3 },
	{ "urandom", 1, 9 },
	{ "net/tun", 10, 200 },
	{ "kvm", 10, 232 }, /* must be last: it is omitted under emulation */
};

static int restrict_mount(int mount, uint64_t flags)
{
	struct mount_attr change = {
		.attr_set = flags,
		.attr_clr = NO_SUID_DEV_EXEC & ~flags,
		.propagation = MS_PRIVATE,
	};

	return sys_mount_setattr(mount, "", AT_EMPTY_PATH, &change, sizeof change);
}

static int bind_detached(int dir, const char *name, uint64_t flags, struct error *err)
{
	autoclose int mount =
		sys_open_tree(dir, name, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_SYMLINK_NOFOLLOW);

	if (mount < 0 || restrict_mount(mount, flags) < 0)
		return fail_errno(err, "cannot bind-mount %s into the jail", name);
	return take_fd(&mount);
}

int jail_small_tmpfs(struct error *err)
{
	autoclose int context = sys_fsopen("tmpfs", FSOPEN_CLOEXEC);
	int mount = -1;

	if (context >= 0 && sys_fsconfig(context, FSCONFIG_SET_STRING, "size", "16k", 0) == 0 &&
	    sys_fsconfig(context, FSCONFIG_SET_STRING, "nr_inodes", "24", 0) == 0 &&
	    sys_fsconfig(context, FSCONFIG_SET_STRING, "mode", "755", 0) == 0 &&
	    sys_fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0)
		mount = sys_fsmount(context, FSMOUNT_CLOEXEC, NO_SUID_DEV_EXEC);
	return mount < 0 ? fail_errno(err, "cannot create a tmpfs for the jail") : mount;
}

static int fill_dev(int dev, const struct jail *jail, struct error *err)
{
	if (mkdirat(dev, "net", 0) < 0 || fchmodat(dev, "net", 0755, 0) < 0)
		return fail_errno(err, "cannot create the jail's /dev/net");
	for (size_t i = 0; i < COUNT(devices) - !jail->kvm; i++) {
		const struct device *device = &devices[i];

		if (mknodat(dev, device->name, S_IFCHR | 0600,
			    makedev(device->major, device->minor)) < 0 ||
		    fchownat(dev, device->name, jail->uid, jail->uid, 0) < 0)
			return fail_errno(err, "cannot create the jail's /dev/%s", device->name);
	}
	if (restrict_mount(dev, MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC) < 0)
		return fail_errno(err, "cannot make the jail's /dev read-only");
	return 0;
}

static int fill_vm(struct jail_root *root, const struct jail *jail, struct error *err)
{
	for (size_t i = 0; i < jail->file_count; i++) {
		const struct jail_file *file = &jail->files[i];
		struct stat st;

		root->files[i] = bind_detached(
			file->dir, file->source,
			NO_SUID_DEV_EXEC | (file->writable ? 0 : MOUNT_ATTR_RDONLY), err);
		if (root->files[i] < 0)
			return -1;
		if (fstat(root->files[i], &st) < 0 ||
		    (S_ISDIR(st.st_mode) ? mkdirat(root->vm, file->name, 0)
					 : mknodat(root->vm, file->name, S_IFREG, 0)) < 0)
			return fail_errno(err, "cannot create a mount point for %s in the jail",
					  file->name);
	}
	if (restrict_mount(root->vm, NO_SUID_DEV_EXEC | MOUNT_ATTR_RDONLY) < 0)
		return fail_errno(err, "cannot make the jail's /vm read-only");
	return 0;
}

int jail_root_prepare(struct jail_root *root, const struct jail *jail, struct error *err)
{
	for (size_t i = 0; i < JAIL_MAX_FILES; i++)
		root->files[i] = -1;
	root->top = bind_detached(jail->root_dir, ".",
				  MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV, err);
	root->dev = jail_small_tmpfs(err);
	root->vm = jail_small_tmpfs(err);
	root->run = jail_small_tmpfs(err);
	if (root->top < 0 || root->dev < 0 || root->vm < 0 || root->run < 0)
		return -1;
	if (fchownat(root->run, "", jail->uid, jail->uid, AT_EMPTY_PATH) < 0)
		return fail_errno(err, "cannot change the owner of the jail's /run");
	return fill_dev(root->dev, jail, err) < 0 ? -1 : fill_vm(root, jail, err);
}

static int attach(int mount, int dir, const char *name)
{
	return sys_move_mount(mount, "", dir, name, MOVE_MOUNT_F_EMPTY_PATH);
}

/* Makes TOP, which is mounted over the old root, the root, and detaches the old root. */
static int pivot_to(int top, struct error *err)
{
	if (fchdir(top) < 0 || syscall(SYS_pivot_root, ".", ".") < 0 ||
	    umount2(".", MNT_DETACH) < 0 || chdir("/") < 0)
		return fail_errno(err, "cannot enter the jail's root directory");
	return 0;
}

int jail_root_enter(const struct jail_root *root, const struct jail *jail, struct error *err)
{
	if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
	    attach(root->top, AT_FDCWD, "/") < 0 || attach(root->dev, root->top, "dev") < 0 ||
	    attach(root->vm, root->top, "vm") < 0 || attach(root->run, root->top, "run") < 0)
		return fail_errno(err, "cannot mount the jail's root directory");
	for (size_t i = 0; i < jail->file_count; i++)
		if (attach(root->files[i], root->vm, jail->files[i].name) < 0)
			return fail_errno(err, "cannot mount %s in the jail", jail->files[i].name);
	return pivot_to(root->top, err);
}

int jail_enter_empty_root(struct error *err)
{
	autoclose int empty = jail_small_tmpfs(err);

	if (empty < 0)
		return -1;
	if (restrict_mount(empty, NO_SUID_DEV_EXEC | MOUNT_ATTR_RDONLY) < 0 ||
	    mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
	    attach(empty, AT_FDCWD, "/") < 0)
		return fail_errno(err, "cannot mount an empty root directory");
	return pivot_to(empty, err);
}

void jail_root_close(struct jail_root *root)
{
	close_fd(&root->top);
	close_fd(&root->dev);
	close_fd(&root->vm);
	close_fd(&root->run);
	for (size_t i = 0; i < JAIL_MAX_FILES; i++)
		close_fd(&root->files[i]);
}
