#include "jail/cgroup.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"

#define ROOT "/sys/fs/cgroup"
#define ENABLE "+memory +cpu +pids"
#define CPU_PERIOD_US 100000
#define DYING_TIME SECONDS(10)

enum {
	MEMORY,
	CPU,
	PIDS
};

static const char *const controllers[CGROUP_CONTROLLERS] = { "memory", "cpu", "pids" };

static bool is_filesystem(const char *path, long magic)
{
	struct statfs about;

	return statfs(path, &about) == 0 && about.f_type == magic;
}

static bool unified(void)
{
	return is_filesystem(ROOT, CGROUP2_SUPER_MAGIC);
}

/* Under version 2 all controllers give the same path. */
static char *path_of(size_t controller, const char *group, const char *id)
{
	return format_string(ROOT "/%s/%s/%s", unified() ? "." : controllers[controller], group,
			     id);
}

int cgroup_version(struct error *err)
{
	autofree char *text = file_value(AT_FDCWD, ROOT "/cgroup.controllers");
	autolist struct list offered = { 0 };

	list_split(&offered, text ? text : "", " ");
	for (size_t i = 0; i < CGROUP_CONTROLLERS; i++) {
		autofree char *hierarchy = format_string(ROOT "/%s", controllers[i]);

		if (!list_has(&offered, controllers[i]) &&
		    !is_filesystem(hierarchy, CGROUP_SUPER_MAGIC))
			return fail(err, STATUS_FAILED,
				    "the cgroup controller '%s' is not under " ROOT,
				    controllers[i]);
	}
	return unified() ? 2 : 1;
}

static PRINTF(4, 5) int set(int dir, const char *name, struct error *err, const char *format, ...)
{
	char value[64];
	va_list args;

	va_start(args, format);
	vsnprintf(value, sizeof value, format, args);
	va_end(args);
	return file_set(dir, name, value, err);
}

int cgroup_limit_cpu(const struct cgroup *cgroup, uint64_t percent, struct error *err)
{
	const uint64_t quota = percent * CPU_PERIOD_US / 100;

	if (cgroup->unified >= 0)
		return set(cgroup->dirs[CPU], "cpu.max", err, "%" PRIu64 " %d", quota,
			   CPU_PERIOD_US);
	return set(cgroup->dirs[CPU], "cpu.cfs_quota_us", err, "%" PRIu64, quota);
}

int cgroup_set_background(const struct cgroup *cgroup, bool background, struct error *err)
{
	const int dir = cgroup->dirs[CPU];

	/* Since Linux 5.15. */
	if (file_exists(dir, "cpu.idle"))
		return set(dir, "cpu.idle", err, "%d", background);
	if (cgroup->unified >= 0)
		return set(dir, "cpu.weight", err, "%d", background ? 1 : 100);
	return set(dir, "cpu.shares", err, "%d", background ? 2 : 1024);
}

static int apply_limits(const struct cgroup *cgroup, const struct cgroup_limits *limits,
			struct error *err)
{
	const int *dirs = cgroup->dirs;
	const bool new = cgroup->unified >= 0;

	if (set(dirs[PIDS], "pids.max", err, "%" PRIu64, limits->tasks) < 0 ||
	    set(dirs[MEMORY], new ? "memory.max" : "memory.limit_in_bytes", err, "%" PRIu64,
		limits->memory_bytes) < 0)
		return -1;
	/* The swap limits exist only where the kernel accounts for swap. */
	if (new)
		set(dirs[MEMORY], "memory.swap.max", NULL, "0");
	else
		set(dirs[MEMORY], "memory.memsw.limit_in_bytes", NULL, "%" PRIu64,
		    limits->memory_bytes);
	return cgroup_limit_cpu(cgroup, limits->cpu_percent, err);
}

static int make_dir(size_t controller, const char *group, const char *id, struct error *err)
{
	autofree char *path = path_of(controller, group, id);

	return dir_make(AT_FDCWD, path, 0755, err) < 0 ? -1 : dir_open(AT_FDCWD, path, err);
}

static int enable_controllers(const char *group, struct error *err)
{
	autofree char *own = path_of(0, group, "cgroup.subtree_control");

	if (file_set(AT_FDCWD, own, ENABLE, NULL) == 0)
		return 0;
	if (file_set(AT_FDCWD, ROOT "/cgroup.subtree_control", ENABLE, err) < 0)
		return -1;
	return file_set(AT_FDCWD, own, ENABLE, err);
}

int cgroup_create(struct cgroup *cgroup, const char *group, const char *id,
		  const struct cgroup_limits *limits, struct error *err)
{
	const int version = cgroup_version(err);

	*cgroup = (struct cgroup){ -1, { -1, -1, -1 } };
	if (version < 0)
		return -1;
	for (size_t i = 0; i < CGROUP_CONTROLLERS; i++) {
		cgroup->dirs[i] = make_dir(i, group, id, err);
		if (cgroup->dirs[i] < 0)
			return -1;
	}
	if (version == 2) {
		cgroup->unified = cgroup->dirs[MEMORY];
		if (enable_controllers(group, err) < 0)
			return -1;
	}
	return apply_limits(cgroup, limits, err);
}

int cgroup_join(const struct cgroup *cgroup, struct error *err)
{
	for (size_t i = 0; i < CGROUP_CONTROLLERS && cgroup->unified < 0; i++)
		if (file_set(cgroup->dirs[i], "tasks", "0", err) < 0)
			return fail_in(err, "join the %s cgroup", controllers[i]);
	return 0;
}

bool cgroup_oom_killed(const struct cgroup *cgroup)
{
	const char *events = cgroup->unified >= 0 ? "memory.events" : "memory.oom_control";

	return file_figure(cgroup->dirs[MEMORY], events, "\noom_kill ") > 0;
}

void cgroup_close(struct cgroup *cgroup)
{
	for (size_t i = 0; i < CGROUP_CONTROLLERS; i++)
		close_fd(&cgroup->dirs[i]);
	cgroup->unified = -1;
}

uint64_t cgroup_tasks_figure(const char *group, const char *id, const char *name)
{
	autofree char *folder = path_of(PIDS, group, id);
	autofree char *path = format_string("%s/%s", folder, name);

	return file_figure(AT_FDCWD, path, "");
}

int cgroup_remove(const char *group, const char *id, struct error *err)
{
	const deadline_t deadline = deadline_in(DYING_TIME);
	int result = 0;

	for (size_t i = 0; i < CGROUP_CONTROLLERS; i++) {
		autofree char *path = path_of(i, group, id);

		/* Version 1 has no event for a cgroup becoming empty. */
		while (rmdir(path) < 0 && errno != ENOENT) {
			if (errno != EBUSY || deadline_left(deadline) == 0) {
				result = fail_errno(err, "remove the cgroup %s", path);
				break;
			}
			poll(NULL, 0, 2);
		}
	}
	return result;
}

int cgroup_remove_group(const char *group, struct error *err)
{
	for (size_t i = 0; i < CGROUP_CONTROLLERS; i++) {
		autofree char *path = path_of(i, group, "");
		autolist struct list names = { 0 };

		/* Removing a name that is one of the kernel's files just fails. */
		dir_list(AT_FDCWD, path, &names, NULL);
		for (size_t at = 0; at < names.count; at++)
			cgroup_remove(group, names.items[at], NULL);
	}
	return cgroup_remove(group, "", err);
}

int cgroup_open_refuge(const char *group, int *refuge, struct error *err)
{
	*refuge = -1;
	if (unified())
		*refuge = make_dir(0, group, "supervisors", err);
	else if (is_filesystem(ROOT "/unified", CGROUP2_SUPER_MAGIC))
		*refuge = dir_open(AT_FDCWD, ROOT "/unified", err);
	else
		return 0;
	return *refuge < 0 ? -1 : 0;
}

void cgroup_leave_version_1(void)
{
	autolist struct list hierarchies = { 0 };

	if (!unified())
		dir_list(AT_FDCWD, ROOT, &hierarchies, NULL);
	for (size_t i = 0; i < hierarchies.count; i++) {
		autofree char *tasks = format_string(ROOT "/%s/tasks", hierarchies.items[i]);

		file_set(AT_FDCWD, tasks, "0", NULL);
	}
}
