/* The services that implement RUN --mount in a template build. */
#include "service.h"

#include <errno.h>
#include <poll.h>
#include <string.h>

#include "base/file.h"
#include "base/mount.h"
#include "base/text.h"
#include "base/units.h"
#include "filestream/tree.h"

/*
 * The source of a bind mount must itself be mounted, and is mounted here for a moment. The step's
 * command has not started yet, so nothing notices.
 */
#define SCRATCH_PATH "/dev/shm"
#define SECRET_PATH SCRATCH_PATH "/secret"
#define TERMINATION_TIMEOUT SECONDS(10)
#define KILL_TIMEOUT SECONDS(2)

/* Creates what is missing of PATH, and sets *CREATED to the number of new components. */
static int create_mount_point(char *path, bool is_dir, uint64_t *created, struct error *err)
{
	for (char *end = path; *end;) {
		end = strchrnul(end + 1, '/');

		const char separator = *end;

		*end = '\0';
		if ((separator || is_dir ? mkdir(path, 0755) : mknod(path, S_IFREG | 0444, 0)) == 0)
			++*created;
		else if (errno != EEXIST)
			return tree_failure(path, err);
		*end = separator;
	}
	return 0;
}

/* Returns a detached mount of PATH, which is below SCRATCH_PATH, and unmounts SCRATCH_PATH. */
static int clone_from_scratch(const char *path, struct error *err)
{
	autoclose int tree = sys_open_tree(AT_FDCWD, path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);

	return tree < 0 || umount2(SCRATCH_PATH, MNT_DETACH) < 0
		       ? fail_errno(err, "cannot bind-mount the source")
		       : take_fd(&tree);
}

static int open_bind(const char *source, struct error *err)
{
	autofree char *path = format_string(SCRATCH_PATH "%s", source);

	return mount("/", SCRATCH_PATH, NULL, MS_BIND, NULL) < 0
		       ? fail_errno(err, "cannot bind-mount the root filesystem")
		       : clone_from_scratch(path, err);
}

static int mount_tmpfs(const char *size, struct error *err)
{
	autofree char *options = format_string("mode=1777%s%s", *size ? ",size=" : "", size);

	return mount("tmpfs", SCRATCH_PATH, "tmpfs", MS_NOSUID | MS_NODEV, options) < 0
		       ? fail_errno(err, "cannot mount a tmpfs")
		       : 0;
}

static int open_secret(struct service_call *service, struct error *err)
{
	struct tree_destination destination = { .path = SECRET_PATH,
						.trusted = true,
						.build_attributes =
							&(struct build_attributes){ 0 } };

	if (mount_tmpfs("", err) < 0 || tree_receive(&service->call, &destination, err) < 0)
		return -1;
	return clone_from_scratch(SECRET_PATH, err);
}

/* Returns a detached mount. */
static int open_source(struct service_call *service, const char *type, const char *argument,
		       struct error *err)
{
	if (same(type, "bind"))
		return open_bind(argument, err);
	if (same(type, "secret"))
		return open_secret(service, err);
	return mount_tmpfs(argument, err) < 0 ? -1 : clone_from_scratch(SCRATCH_PATH, err);
}

int service_mount(struct service_call *service, struct error *err)
{
	char *const *operands = service->operands.items;
	char *target = operands[0];
	struct mount_attr attributes = {
		.attr_set = same(operands[1], "ro") ? MOUNT_ATTR_RDONLY : 0,
		.propagation = MS_PRIVATE,
	};
	autoclose int tree = service_accept(service, err) < 0
				     ? -1
				     : open_source(service, operands[2], operands[3], err);
	uint64_t created = 0;
	struct stat source, point;

	if (tree < 0)
		return -1;
	if (fstat(tree, &source) < 0 ||
	    sys_mount_setattr(tree, "", AT_EMPTY_PATH, &attributes, sizeof attributes) < 0)
		return fail_errno(err, "cannot set the options of the mount");
	if (create_mount_point(target, S_ISDIR(source.st_mode), &created, err) < 0)
		return -1;
	if (stat(target, &point) == 0 && S_ISDIR(point.st_mode) != S_ISDIR(source.st_mode))
		return fail(err, STATUS_CONFLICT, "cannot mount a %s on the %s %.400s",
			    S_ISDIR(source.st_mode) ? "directory" : "file",
			    S_ISDIR(point.st_mode) ? "directory" : "file", target);
	if (sys_move_mount(tree, "", AT_FDCWD, target,
			   MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_SYMLINKS) < 0)
		return tree_failure(target, err);
	return service_finish(service, created, err);
}

/* Signals every process but the agent's own and the kernel's. Returns whether there was any. */
static bool signal_programs(int number)
{
	autolist struct list names = { 0 };
	struct stat agent, program;
	bool found = false;
	uint64_t pid;

	if (stat("/proc/self/exe", &agent) < 0)
		return false;
	dir_list(AT_FDCWD, "/proc", &names, NULL);
	items_each(name, names.items, names.count) {
		autofree char *path = format_string("/proc/%s/exe", *name);

		if (parse_number(*name, 2, INT32_MAX, &pid, NULL) == 0 &&
		    stat(path, &program) == 0 &&
		    (program.st_dev != agent.st_dev || program.st_ino != agent.st_ino))
			found |= kill((pid_t)pid, number) == 0;
	}
	return found;
}

/* A daemon that the command has left behind must not write to a cache while it is being saved. */
static void terminate_programs(void)
{
	const deadline_t patience = deadline_in(TERMINATION_TIMEOUT);
	const deadline_t deadline = deadline_in(TERMINATION_TIMEOUT + KILL_TIMEOUT);

	signal_programs(SIGTERM);
	/* A stopped process cannot act on SIGTERM until it is continued. */
	while (signal_programs(deadline_left(patience) ? SIGCONT : SIGKILL) &&
	       deadline_left(deadline))
		poll(NULL, 0, 10);
}

/* The command may have unmounted or moved the mount, so no failure here is an error. */
int service_unmount(struct service_call *service, struct error *err)
{
	char *path = service->operands.items[0];
	struct stat info;

	if (service_accept(service, err) < 0)
		return -1;
	terminate_programs();
	umount2(path, MNT_DETACH);
	for (uint64_t left = service_request_number(service, FIELD_COUNT, 0);
	     left && strchr(path, '/'); left--) {
		if (lstat(path, &info) < 0 || (!S_ISDIR(info.st_mode) && info.st_size) ||
		    (S_ISDIR(info.st_mode) ? rmdir(path) : unlink(path)) < 0)
			break;
		*strrchr(path, '/') = '\0';
	}
	return service_finish(service, 0, err);
}
