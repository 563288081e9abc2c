#include "jail/cpu_share.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/process.h"
#include "base/text.h"
#include "jail/cgroup.h"

#define SCOPE_PREFIX "scope-"
#define MEMBERS "members"
#define MAX_ATTEMPTS 100
/*
 * Supervisors get extra CPU weight, so that a supervisor can pause its guest promptly while all
 * guests of its scope are busy.
 */
#define SUPERVISORS_WEIGHT 10

/* Lists the directories from the store's top cgroup down to the `members` cgroup of SCOPE. */
static void list_levels(const char *group, const char *scope, struct list *levels)
{
	autolist struct list parts = { 0 };

	list_split(&parts, scope, "/");
	list_adopt(levels, cgroup_group_path(CGROUP_CPU, group));
	for (size_t i = 0; i < parts.count && i < CPU_SHARE_MAX_DEPTH; i++)
		list_adopt(levels, format_string("%s/" SCOPE_PREFIX "%s", levels->items[i],
						 parts.items[i]));
	list_adopt(levels, format_string("%s/" MEMBERS, levels->items[levels->count - 1]));
}

char *cpu_share_path(const char *group, const char *scope, const char *leaf)
{
	autolist struct list levels = { 0 };

	list_levels(group, scope, &levels);
	return format_string("%s/%s", levels.items[levels.count - 1], leaf);
}

/* Returns true if the call should be retried, because another process has pruned the cgroup. */
static bool was_pruned(const struct error *failure, int *attempts)
{
	return (failure->cause == ENOENT || failure->cause == ENODEV) && ++*attempts < MAX_ATTEMPTS;
}

static int propagate_error(const struct error *failure, struct error *err)
{
	if (err)
		*err = *failure;
	errno = failure->cause;
	return -1;
}

static int create_cgroup(const char *path, struct error *err)
{
	if (mkdir(path, 0755) < 0 && errno != EEXIST)
		return fail_errno(err, "cannot create the cgroup %s", path);
	return 0;
}

/* Creates missing cgroups from the top down, so that an existing leaf has all its controllers. */
static int open_leaf(const char *group, const char *scope, const char *leaf, struct error *err)
{
	autofree char *path = cpu_share_path(group, scope, leaf);
	autoclose int dir = dir_open(AT_FDCWD, path, NULL);
	autolist struct list levels = { 0 };

	if (dir >= 0)
		return take_fd(&dir);
	list_levels(group, scope, &levels);
	for (size_t i = 0; i < levels.count; i++)
		if (create_cgroup(levels.items[i], err) < 0 ||
		    cgroup_enable_controllers(levels.items[i], err) < 0)
			return -1;
	if (create_cgroup(path, err) < 0)
		return -1;
	dir = dir_open(AT_FDCWD, path, err);
	if (dir >= 0 && same(leaf, CPU_SHARE_SUPERVISORS) &&
	    cgroup_multiply_weight(dir, SUPERVISORS_WEIGHT, err) < 0)
		return -1;
	return take_fd(&dir);
}

int cpu_share_open(const char *group, const char *scope, const char *leaf, struct error *err)
{
	struct error failure = { 0 };
	int attempts = 0;

	do {
		const int dir = open_leaf(group, scope, leaf, &failure);

		if (dir >= 0)
			return dir;
	} while (was_pruned(&failure, &attempts));
	return propagate_error(&failure, err);
}

int cpu_share_join(const char *group, const char *scope, const char *leaf, pid_t pid,
		   struct error *err)
{
	struct error failure = { 0 };
	int attempts = 0;

	do {
		autoclose int dir = open_leaf(group, scope, leaf, &failure);

		if (dir >= 0 && cgroup_add_process(dir, pid, &failure) == 0)
			return 0;
	} while (was_pruned(&failure, &attempts));
	return propagate_error(&failure, err);
}

pid_t cpu_share_fork(const char *group, const char *scope, const char *leaf, struct error *err)
{
	struct error failure = { 0 };
	int attempts = 0;

	if (!cgroup_is_unified()) {
		const pid_t pid = fork();

		if (pid == 0 && cpu_share_join(group, scope, leaf, 0, NULL) < 0)
			_exit(STATUS_FAILED);
		return pid < 0 ? fail_errno(err, "cannot start a process") : pid;
	}
	do {
		autoclose int dir = open_leaf(group, scope, leaf, &failure);
		const pid_t pid = dir < 0 ? -1 : process_clone(0, dir, NULL);

		if (pid >= 0)
			return pid;
		if (dir >= 0)
			error_set_errno(&failure, "cannot start a process in the scope's cgroup");
	} while (was_pruned(&failure, &attempts));
	return propagate_error(&failure, err);
}

void cpu_share_prune(const char *group, const char *scope)
{
	autofree char *supervisors = cpu_share_path(group, scope, CPU_SHARE_SUPERVISORS);
	autofree char *tools = cpu_share_path(group, scope, CPU_SHARE_TOOLS);
	autolist struct list levels = { 0 };

	rmdir(supervisors);
	rmdir(tools);
	list_levels(group, scope, &levels);
	for (size_t i = levels.count - 1; i > 0; i--)
		if (rmdir(levels.items[i]) < 0 && errno != ENOENT)
			return;
}

void cpu_share_leave(const char *group, const char *scope)
{
	autofree char *top = cgroup_group_path(CGROUP_CPU, "");
	autoclose int outside = -1;

	if (cgroup_is_unified())
		cgroup_open_for_detach(group, &outside, NULL);
	else
		outside = dir_open(AT_FDCWD, top, NULL);
	cgroup_add_process(outside, 0, NULL);
	cpu_share_prune(group, scope);
}

static void list_scopes_in(const char *path, const char *scope, struct list *scopes)
{
	autolist struct list names = { 0 };

	dir_list(AT_FDCWD, path, &names, NULL);
	for (size_t i = 0; i < names.count; i++) {
		if (!starts_with(names.items[i], SCOPE_PREFIX))
			continue;

		autofree char *inner_path = format_string("%s/%s", path, names.items[i]);
		autofree char *inner =
			format_string("%s/%s", scope, names.items[i] + strlen(SCOPE_PREFIX));

		list_scopes_in(inner_path, inner, scopes);
	}
	list_add(scopes, scope);
}

void cpu_share_list_scopes(const char *group, struct list *scopes)
{
	autofree char *top = cgroup_group_path(CGROUP_CPU, group);

	list_scopes_in(top, "", scopes);
}

void cpu_share_prune_all(const char *group)
{
	autolist struct list scopes = { 0 };

	cpu_share_list_scopes(group, &scopes);
	for (size_t i = 0; i < scopes.count; i++)
		cpu_share_prune(group, scopes.items[i]);
}
