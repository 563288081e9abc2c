#include "jail/cgroup.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/single_threaded.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "jail/cpu_share.h"

#define CGROUP_ROOT "/sys/fs/cgroup"
#define ENABLE_CONTROLLERS "+memory +cpu +pids"
#define CPU_PERIOD_US 100000
#define EXIT_TIMEOUT_MS SECONDS(10)

static const char *const controllers[CGROUP_CONTROLLERS] = { "memory", "cpu", "pids" };

static bool is_filesystem(const char *path, long magic)
{
	struct statfs st;

	return statfs(path, &st) == 0 && st.f_type == magic;
}

bool cgroup_is_unified(void)
{
	return is_filesystem(CGROUP_ROOT, CGROUP2_SUPER_MAGIC);
}

char *cgroup_group_path(enum cgroup_controller controller, const char *group)
{
	if (cgroup_is_unified())
		return format_string(CGROUP_ROOT "/%s", group);
	return format_string(CGROUP_ROOT "/%s/%s", controllers[controller], group);
}

static bool is_in_share(enum cgroup_controller controller, const struct cgroup_location *location)
{
	return location->scope && (controller == CGROUP_CPU || cgroup_is_unified());
}

static char *path_of(enum cgroup_controller controller, const struct cgroup_location *location)
{
	autofree char *top = cgroup_group_path(controller, location->group);

	return is_in_share(controller, location)
		       ? cpu_share_path(location->group, location->scope, location->name)
		       : format_string("%s/%s", top, location->name);
}

static struct cgroup_location outside_shares(const struct cgroup_location *location)
{
	return (struct cgroup_location){ location->group, NULL, location->name };
}

int cgroup_version(struct error *err)
{
	autofree char *text = file_read_value(AT_FDCWD, CGROUP_ROOT "/cgroup.controllers");
	autolist struct list offered = { 0 };

	list_split(&offered, text ? text : "", " ");
	for (size_t i = 0; i < CGROUP_CONTROLLERS; i++) {
		autofree char *hierarchy = format_string(CGROUP_ROOT "/%s", controllers[i]);

		if (!list_has(&offered, controllers[i]) &&
		    !is_filesystem(hierarchy, CGROUP_SUPER_MAGIC))
			return fail(err, STATUS_FAILED,
				    "the cgroup controller '%s' is not available in " CGROUP_ROOT,
				    controllers[i]);
	}
	return cgroup_is_unified() ? 2 : 1;
}

static PRINTF(4, 5) int write_setting(int dir, const char *name, struct error *err,
				      const char *format, ...)
{
	char value[64];
	va_list args;

	va_start(args, format);
	vsnprintf(value, sizeof value, format, args);
	va_end(args);
	return file_write_value(dir, name, value, err);
}

int cgroup_limit_cpu(const struct cgroup *cgroup, uint64_t percent, struct error *err)
{
	const uint64_t quota = percent * CPU_PERIOD_US / 100;

	if (cgroup->unified >= 0)
		return write_setting(cgroup->dirs[CGROUP_CPU], "cpu.max", err, "%" PRIu64 " %d",
				     quota, CPU_PERIOD_US);
	return write_setting(cgroup->dirs[CGROUP_CPU], "cpu.cfs_quota_us", err, "%" PRIu64, quota);
}

int cgroup_set_background(const struct cgroup *cgroup, bool background, struct error *err)
{
	const int dir = cgroup->dirs[CGROUP_CPU];

	/* cpu.idle exists since Linux 5.15. */
	if (file_exists(dir, "cpu.idle"))
		return write_setting(dir, "cpu.idle", err, "%d", background);
	if (cgroup->unified >= 0)
		return write_setting(dir, "cpu.weight", err, "%d", background ? 1 : 100);
	return write_setting(dir, "cpu.shares", err, "%d", background ? 2 : 1024);
}

int cgroup_multiply_weight(int dir, unsigned factor, struct error *err)
{
	if (cgroup_is_unified())
		return write_setting(dir, "cpu.weight", err, "%u", 100 * factor);
	return write_setting(dir, "cpu.shares", err, "%u", 1024 * factor);
}

int cgroup_add_process(int dir, pid_t pid, struct error *err)
{
	const bool as_thread = pid == 0 && __libc_single_threaded && !cgroup_is_unified();

	return write_setting(dir, as_thread ? "tasks" : "cgroup.procs", err, "%d", pid);
}

static int apply_limits(const struct cgroup *cgroup, const struct cgroup_limits *limits,
			struct error *err)
{
	const int *dirs = cgroup->dirs;
	const bool is_v2 = cgroup->unified >= 0;

	if (write_setting(dirs[CGROUP_PIDS], "pids.max", err, "%" PRIu64, limits->tasks) < 0 ||
	    write_setting(dirs[CGROUP_MEMORY], is_v2 ? "memory.max" : "memory.limit_in_bytes", err,
			  "%" PRIu64, limits->memory_bytes) < 0)
		return -1;
	/* The swap limits exist only where the kernel accounts for swap. */
	if (is_v2)
		write_setting(dirs[CGROUP_MEMORY], "memory.swap.max", NULL, "0");
	else
		write_setting(dirs[CGROUP_MEMORY], "memory.memsw.limit_in_bytes", NULL, "%" PRIu64,
			      limits->memory_bytes);
	return cgroup_limit_cpu(cgroup, limits->cpu_percent, err);
}

int cgroup_enable_controllers(const char *path, struct error *err)
{
	autofree char *own = format_string("%s/cgroup.subtree_control", path);

	if (!cgroup_is_unified() || file_write_value(AT_FDCWD, own, ENABLE_CONTROLLERS, NULL) == 0)
		return 0;
	if (file_write_value(AT_FDCWD, CGROUP_ROOT "/cgroup.subtree_control", ENABLE_CONTROLLERS,
			     err) < 0)
		return -1;
	return file_write_value(AT_FDCWD, own, ENABLE_CONTROLLERS, err);
}

static int create_dir(enum cgroup_controller controller, const struct cgroup_location *location,
		      struct error *err)
{
	if (is_in_share(controller, location))
		return cpu_share_open(location->group, location->scope, location->name, err);

	autofree char *path = path_of(controller, location);

	return dir_create(AT_FDCWD, path, 0755, err) < 0 ? -1 : dir_open(AT_FDCWD, path, err);
}

int cgroup_create(struct cgroup *cgroup, const struct cgroup_location *location,
		  const struct cgroup_limits *limits, struct error *err)
{
	autofree char *top = cgroup_group_path(CGROUP_CPU, location->group);
	const int version = cgroup_version(err);

	*cgroup = (struct cgroup){ -1, { -1, -1, -1 } };
	if (version < 0)
		return -1;
	for (enum cgroup_controller i = 0; i < CGROUP_CONTROLLERS; i++) {
		cgroup->dirs[i] = create_dir(i, location, err);
		if (cgroup->dirs[i] < 0)
			return -1;
	}
	if (version == 2)
		cgroup->unified = cgroup->dirs[CGROUP_MEMORY];
	if (!location->scope && cgroup_enable_controllers(top, err) < 0)
		return -1;
	return apply_limits(cgroup, limits, err);
}

int cgroup_move_to_cpu_share(struct cgroup *cgroup, const struct cgroup_location *location,
			     const struct cgroup_limits *limits, pid_t pid, struct error *err)
{
	const struct cgroup_location old_location = outside_shares(location);
	autofree char *old_path = path_of(CGROUP_CPU, &old_location);
	struct cgroup moved;

	if (cgroup_create(&moved, location, limits, err) < 0 ||
	    cgroup_add_process(moved.dirs[CGROUP_CPU], pid, err) < 0) {
		cgroup_close(&moved);
		return -1;
	}
	cgroup_close(cgroup);
	*cgroup = moved;
	rmdir(old_path);
	return 0;
}

int cgroup_join(const struct cgroup *cgroup, struct error *err)
{
	for (size_t i = 0; i < CGROUP_CONTROLLERS && cgroup->unified < 0; i++)
		if (file_write_value(cgroup->dirs[i], "tasks", "0", err) < 0)
			return fail_context(err, "cannot join the %s cgroup", controllers[i]);
	return 0;
}

bool cgroup_oom_killed(const struct cgroup *cgroup)
{
	const char *events = cgroup->unified >= 0 ? "memory.events" : "memory.oom_control";

	return file_read_number(cgroup->dirs[CGROUP_MEMORY], events, "\noom_kill ") > 0;
}

void cgroup_close(struct cgroup *cgroup)
{
	for (size_t i = 0; i < CGROUP_CONTROLLERS; i++)
		close_fd(&cgroup->dirs[i]);
	cgroup->unified = -1;
}

char *cgroup_find(enum cgroup_controller controller, const struct cgroup_location *location)
{
	const struct cgroup_location outside = outside_shares(location);
	autofree char *path = path_of(controller, location);

	return file_exists(AT_FDCWD, path) ? take(path) : path_of(controller, &outside);
}

uint64_t cgroup_read_pids_number(const struct cgroup_location *location, const char *name)
{
	autofree char *folder = cgroup_find(CGROUP_PIDS, location);
	autofree char *path = format_string("%s/%s", folder, name);

	return file_read_number(AT_FDCWD, path, "");
}

/* Removes the cgroup at PATH and its descendants. Returns -1 with errno set if PATH remains. */
static int remove_tree(const char *path)
{
	autolist struct list names = { 0 };

	if (rmdir(path) == 0 || errno == ENOENT)
		return 0;
	if (errno != EBUSY)
		return -1;
	/* The list includes the kernel's control files, for which rmdir() fails harmlessly. */
	dir_list(AT_FDCWD, path, &names, NULL);
	for (size_t i = 0; i < names.count; i++) {
		autofree char *inner = format_string("%s/%s", path, names.items[i]);

		remove_tree(inner);
	}
	return rmdir(path) == 0 || errno == ENOENT ? 0 : -1;
}

static int remove_when_empty(const char *path, deadline_t deadline, struct error *err)
{
	/* Poll, because cgroup v1 has no event for a cgroup becoming empty. */
	while (remove_tree(path) < 0) {
		if (errno != EBUSY || deadline_left(deadline) == 0)
			return fail_errno(err, "cannot remove the cgroup %s", path);
		poll(NULL, 0, 2);
	}
	return 0;
}

int cgroup_remove_at(const struct cgroup_location *location, struct error *err)
{
	const deadline_t deadline = deadline_in(EXIT_TIMEOUT_MS);
	const struct cgroup_location outside = outside_shares(location);
	autolist struct list paths = { 0 };
	int result = 0;

	list_adopt(&paths, path_of(CGROUP_CPU, location));
	for (enum cgroup_controller i = 0; i < CGROUP_CONTROLLERS; i++)
		list_adopt(&paths, path_of(i, &outside));
	for (size_t i = 0; i < paths.count; i++)
		if (remove_when_empty(paths.items[i], deadline, err) < 0)
			result = -1;
	return result;
}

int cgroup_remove(const char *group, const char *name, struct error *err)
{
	autolist struct list scopes = { 0 };

	cpu_share_list_scopes(group, &scopes);
	for (size_t i = 0; i < scopes.count; i++) {
		autofree char *path = cpu_share_path(group, scopes.items[i], name);

		if (remove_when_empty(path, deadline_in(EXIT_TIMEOUT_MS), err) < 0)
			return -1;
		cpu_share_prune(group, scopes.items[i]);
	}
	return cgroup_remove_at(&(struct cgroup_location){ group, NULL, name }, err);
}

int cgroup_remove_group(const char *group, struct error *err)
{
	const deadline_t deadline = deadline_in(EXIT_TIMEOUT_MS);
	int result = 0;

	for (enum cgroup_controller i = 0; i < CGROUP_CONTROLLERS; i++) {
		autofree char *path = cgroup_group_path(i, group);

		if (remove_when_empty(path, deadline, err) < 0)
			result = -1;
	}
	return result;
}

int cgroup_open_for_detach(const char *group, int *detach_cgroup, struct error *err)
{
	*detach_cgroup = -1;
	if (cgroup_is_unified())
		*detach_cgroup = create_dir(
			CGROUP_CPU, &(struct cgroup_location){ group, NULL, "supervisors" }, err);
	else if (is_filesystem(CGROUP_ROOT "/unified", CGROUP2_SUPER_MAGIC))
		*detach_cgroup = dir_open(AT_FDCWD, CGROUP_ROOT "/unified", err);
	else
		return 0;
	return *detach_cgroup < 0 ? -1 : 0;
}

void cgroup_leave_v1(void)
{
	autolist struct list hierarchies = { 0 };

	if (!cgroup_is_unified())
		dir_list(AT_FDCWD, CGROUP_ROOT, &hierarchies, NULL);
	for (size_t i = 0; i < hierarchies.count; i++) {
		autofree char *tasks = format_string(CGROUP_ROOT "/%s/tasks", hierarchies.items[i]);

		file_write_value(AT_FDCWD, tasks, "0", NULL);
	}
}
