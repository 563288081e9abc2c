#include "rootfs/confine.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <string.h>
#include <sys/capability.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/io.h"
#include "base/mount.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "jail/privilege.h"
#include "jail/seccomp_filter.h"
#include "jail/vmm_seccomp.h"

#define PARENT_SOCKET 3 /* the descriptor on which the child talks to its parent */
#define RESERVATION_STEP (32 * MIB)
#define NO_SUID_NO_DEV (MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV)

/* What the child sends. It has a fixed form, so that the privileged parent needs no parser. */
struct child_message {
	uint64_t bytes_wanted; /* a request for disk space, or 0 for a failure */
	uint64_t status;
	char text[sizeof(((struct error *)NULL)->text)];
};

static const char *const program_paths[] = {
	"/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/ld.so.cache", "/etc/mke2fs.conf",
};

int confined_reserve_space(uint64_t bytes, struct error *err)
{
	static uint64_t granted;

	if (granted < bytes) {
		granted = round_up(bytes, RESERVATION_STEP);

		const struct child_message request = { .bytes_wanted = granted };

		if (send(PARENT_SOCKET, &request, sizeof request, MSG_NOSIGNAL) < 0 ||
		    read(PARENT_SOCKET, &(char){ 0 }, 1) != 1)
			return fail(err, STATUS_NO_CAPACITY, "the store is full");
	}
	granted -= bytes;
	return 0;
}

/* Attaches the detached mount TREE at PATH in the new root, ROOT. */
static int attach_mount(int tree, uint64_t flags, int root, const char *path, struct error *err)
{
	struct mount_attr change = { .attr_set = flags, .propagation = MS_PRIVATE };
	struct stat info;

	if (tree < 0 || fstat(tree, &info) < 0 ||
	    sys_mount_setattr(tree, "", AT_EMPTY_PATH, &change, sizeof change) < 0 ||
	    (S_ISDIR(info.st_mode) ? mkdirat(root, path, 0755) : mknodat(root, path, S_IFREG, 0)) <
		    0 ||
	    sys_move_mount(tree, "", root, path, MOVE_MOUNT_F_EMPTY_PATH) < 0)
		return fail_errno(err, "cannot mount /%s for the import", path);
	return 0;
}

static int mount_host_programs(int root, struct error *err)
{
	if (dir_create(root, "etc", 0755, err) < 0 || dir_create(root, "dev", 0755, err) < 0)
		return -1;
	for (size_t i = 0; i < COUNT(program_paths); i++)
		if (file_exists(AT_FDCWD, program_paths[i]) &&
		    attach_mount(sys_open_tree(AT_FDCWD, program_paths[i], OPEN_TREE_CLONE),
				 NO_SUID_NO_DEV | MOUNT_ATTR_RDONLY, root, program_paths[i] + 1,
				 err) < 0)
			return -1;
	return attach_mount(sys_open_tree(AT_FDCWD, "/dev/null", OPEN_TREE_CLONE),
			    MOUNT_ATTR_RDONLY, root, "dev/null", err);
}

static int unshare_mount_namespace(struct error *err)
{
	if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
		return fail_errno(err, "cannot create a mount namespace");
	return 0;
}

/* The descriptors that this opens are closed later, along with all the others in the child. */
static int enter_root(const struct confinement *confinement, struct error *err)
{
	const struct confined_mount *mounts = confinement->mounts;
	const int context = sys_fsopen("tmpfs", 0);
	int trees[COUNT(confinement->mounts)] = { 0 };

	/* Clone the mounts first: that works only in the namespace in which they were opened. */
	for (size_t i = 0; i < COUNT(trees) && mounts[i].name; i++)
		trees[i] = sys_open_tree(mounts[i].fd, "", OPEN_TREE_CLONE | AT_EMPTY_PATH);
	if (unshare_mount_namespace(err) < 0)
		return -1;

	const int root = sys_fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0
				 ? -1
				 : sys_fsmount(context, 0, NO_SUID_NO_DEV | MOUNT_ATTR_NOEXEC);
	struct mount_attr read_only = { .attr_set = MOUNT_ATTR_RDONLY };

	if (root < 0 || sys_move_mount(root, "", AT_FDCWD, "/", MOVE_MOUNT_F_EMPTY_PATH) < 0)
		return fail_errno(err, "cannot mount an empty root directory for the import");
	for (size_t i = 0; i < COUNT(trees) && mounts[i].name; i++)
		if (attach_mount(trees[i],
				 NO_SUID_NO_DEV | MOUNT_ATTR_NOEXEC |
					 (mounts[i].writable ? 0 : MOUNT_ATTR_RDONLY),
				 root, mounts[i].name, err) < 0)
			return -1;
	if (confinement->access == CONFINED_WITH_PROGRAMS && mount_host_programs(root, err) < 0)
		return -1;
	if (sys_mount_setattr(root, "", AT_EMPTY_PATH, &read_only, sizeof read_only) < 0 ||
	    fchdir(root) < 0 || syscall(SYS_pivot_root, ".", ".") < 0 ||
	    umount2(".", MNT_DETACH) < 0 || chdir("/") < 0)
		return fail_errno(err, "cannot enter the import's root directory");
	return 0;
}

/*
 * Skopeo would write a cache under /var/lib, and no option turns that off. The store may be under
 * /var/lib too, so it first gets a mount of its own, which stays writable.
 */
static int make_var_lib_read_only(const struct store *store, struct error *err)
{
	struct mount_attr read_only = { .attr_set = MOUNT_ATTR_RDONLY };

	if (unshare_mount_namespace(err) < 0)
		return -1;
	if (mount(store->path, store->path, NULL, MS_BIND, NULL) < 0 ||
	    mount("/var/lib", "/var/lib", NULL, MS_BIND | MS_REC, NULL) < 0 ||
	    sys_mount_setattr(AT_FDCWD, "/var/lib", 0, &read_only, sizeof read_only) < 0)
		return fail_errno(err, "cannot make /var/lib read-only for the import");
	return 0;
}

/* Also reduces the bounding set, because root would regain those capabilities from an exec. */
static int drop_capabilities_except(uint64_t kept, struct error *err)
{
	cap_t set = cap_init();
	int result = set ? prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) : -1;

	for (cap_value_t number = 0; number < cap_max_bits() && result == 0; number++)
		result = kept & CAPABILITY(number)
				 ? cap_set_flag(set, CAP_PERMITTED, 1, &number, CAP_SET) |
					   cap_set_flag(set, CAP_EFFECTIVE, 1, &number, CAP_SET)
				 : cap_drop_bound(number);
	if (result < 0 || cap_set_proc(set) < 0)
		result = fail_errno(err, "cannot drop capabilities");
	cap_free(set);
	return result;
}

/* The parent may have died already. It has no PID in this namespace, so check its socket. */
static void die_with_parent(int socket)
{
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || wait_fd(socket, POLLIN, -1, 0) == 0)
		_exit(STATUS_FAILED);
}

static int drop_all_privileges(struct error *err)
{
	if (privilege_drop(UNPACKER_UID, err) < 0)
		return -1;
	/* A change of uid cancels the signal. */
	die_with_parent(PARENT_SOCKET);
	return seccomp_filter_allow_only(NULL, 0, err);
}

static int confine(const struct confinement *confinement, int *socket, struct error *err)
{
	const int dev_null = open("/dev/null", O_RDWR);

	die_with_parent(*socket);
	umask(022);
	if (confinement->netns && setns(*confinement->netns, CLONE_NEWNET) < 0)
		return fail_errno(err, "cannot enter the import's network namespace");
	if ((confinement->access == CONFINED_WITH_NETWORK
		     ? make_var_lib_read_only(confinement->store, err)
		     : enter_root(confinement, err)) < 0)
		return -1;
	if (process_arrange_fds((const int[]){ dev_null, dev_null, dev_null, *socket }, 4) < 0 ||
	    fcntl(PARENT_SOCKET, F_SETFD, FD_CLOEXEC) < 0 ||
	    close_range(PARENT_SOCKET + 1, ~0U, 0) < 0)
		return fail_errno(err, "cannot close file descriptors");
	*socket = PARENT_SOCKET;
	if (confinement->access == CONFINED_MEMORY_ONLY)
		return drop_all_privileges(err);
	if (drop_capabilities_except(confinement->capabilities, err) < 0)
		return -1;
	return confinement->access == CONFINED_MOUNTS_ONLY ? vmm_seccomp_load(NULL, err) : 0;
}

static void send_error(int socket, const struct error *err)
{
	const bool full = err->cause == ENOSPC || err->cause == EDQUOT;
	struct child_message message = { .status = full ? STATUS_NO_CAPACITY : err->status };

	COPY_INTO(message.text, err->text);
	send(socket, &message, sizeof message, MSG_NOSIGNAL);
}

/*
 * The child parses untrusted data, so only a few of the statuses that it can report are accepted.
 */
static enum status sanitize_status(uint64_t claimed)
{
	static const enum status known[] = { STATUS_INVALID, STATUS_NOT_FOUND, STATUS_DENIED,
					     STATUS_NO_CAPACITY };

	for (size_t i = 0; i < COUNT(known); i++)
		if (claimed == known[i])
			return known[i];
	return STATUS_FAILED;
}

static int fail_as_child(struct child_message *message, struct error *err)
{
	autobuf struct buf text = { 0 };

	message->text[sizeof message->text - 1] = '\0';
	if (utf8_valid(message->text))
		buf_add_string(&text, message->text);
	else
		text_escape(&text, message->text, strlen(message->text));
	return fail(err, sanitize_status(message->status), "%s", buf_string(&text));
}

/* Answers the child's requests for disk space, until the child exits or reports an error. */
static int serve_child(const struct store *store, int socket, struct error *err)
{
	for (;;) {
		struct child_message message = { 0 };
		const ssize_t got = recv(socket, &message, sizeof message, 0);

		if (got <= 0)
			return got ? fail_errno(err, "cannot read from the import process") : 0;
		if (!message.bytes_wanted || message.bytes_wanted > INT64_MAX)
			return fail_as_child(&message, err);
		if (require_free_space(store, message.bytes_wanted, err) < 0)
			return -1;
		send(socket, "", 1, MSG_NOSIGNAL);
	}
}

int confined_run(const struct confinement *confinement,
		 int (*body)(const void *context, struct error *err), const void *context,
		 struct error *err)
{
	const uint64_t namespaces =
		CLONE_NEWPID | CLONE_NEWIPC |
		(confinement->access == CONFINED_WITH_NETWORK ? 0 : CLONE_NEWNET);
	autoclose int parent_end = -1, child_end = -1;
	int status;

	const pid_t child = message_socketpair(&parent_end, &child_end) < 0
				    ? -1
				    : process_clone(namespaces, -1, NULL);

	if (child < 0)
		return fail_errno(err, "cannot start the import process");
	if (child == 0) {
		struct error failure;

		close_fd(&parent_end);
		if (confine(confinement, &child_end, &failure) == 0 && body(context, &failure) == 0)
			_exit(0);
		send_error(child_end, &failure);
		_exit(STATUS_FAILED);
	}
	close_fd(&child_end);

	const int result = serve_child(confinement->store, parent_end, err);

	if (result < 0)
		kill(child, SIGKILL);
	if (waitpid(child, &status, 0) < 0)
		return fail_errno(err, "cannot wait for the import process");
	if (result < 0 || status == 0)
		return result;

	autofree char *how = describe_wait_status(status);

	return fail(err, STATUS_FAILED, "the import process %s", how);
}
