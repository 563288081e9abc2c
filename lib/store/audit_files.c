#include "store/audit_files.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"
#include "layout/layout.h"
#include "store/tenant.h"

/* A token can create any number of scopes, but must not create any number of directories. */
#define MAX_LOGS_IN_BUDGET 64

const struct audit_file_names audit_file_names[AUDIT_KINDS] = {
	[AUDIT_ACTIONS] = { AUDIT_ACTIONS_FILE, AUDIT_ROTATED_ACTIONS_PREFIX,
			    AUDIT_DROPPED_ACTIONS_FILE },
	[AUDIT_USES] = { AUDIT_USES_FILE, AUDIT_ROTATED_USES_PREFIX, AUDIT_DROPPED_USES_FILE },
};

void audit_logs_free(struct audit_logs *logs)
{
	free_pointer(&logs->items);
	logs->count = 0;
}

static void add_log(struct audit_logs *logs, const struct scope *scope, const struct scope *budget)
{
	logs->items = reallocate(logs->items, logs->count + 1, sizeof *logs->items);
	logs->items[logs->count++] = (struct audit_log){ *scope, *budget };
}

char *audit_log_path(const struct audit_log *log, const char *name)
{
	autofree char *outer = scoped_name(SCOPE_DIR_PREFIX, &log->budget);
	autofree char *inner = scoped_name(SCOPE_DIR_PREFIX, &log->scope);

	if (!*log->scope.path)
		return format_string(AUDIT_DIR "/%s", name);
	if (same(outer, inner))
		return format_string(AUDIT_DIR "/%s/%s", outer, name);
	return format_string(AUDIT_DIR "/%s/%s/%s", outer, inner, name);
}

static bool log_exists(const struct store *store, const struct audit_log *log)
{
	autofree char *path = audit_log_path(log, "");

	return file_exists(store->dir, path);
}

static int create_log(const struct store *store, const struct audit_log *log, struct error *err)
{
	autofree char *path = audit_log_path(log, "");

	return mkdirat(store->dir, path, 0700) < 0 && errno != EEXIST
		       ? fail_errno(err, "cannot create %s", path)
		       : 0;
}

int audit_grant_budget(const struct store *store, const struct scope *scope, struct error *err)
{
	return create_log(store, &(struct audit_log){ *scope, *scope }, err);
}

/* Adds the paths of the scopes whose logs are subdirectories of the log of BUDGET. */
static int list_scopes(const struct store *store, const struct scope *budget, struct list *paths,
		       struct error *err)
{
	autofree char *path = audit_log_path(&(struct audit_log){ *budget, *budget }, "");
	autolist struct list names = { 0 };
	struct scope scope;

	if (dir_list(store->dir, path, &names, err) < 0)
		return err->cause == ENOENT ? 0 : -1;
	for (size_t i = 0; i < names.count; i++)
		if (starts_with(names.items[i], SCOPE_DIR_PREFIX "+") &&
		    scoped_name_split(names.items[i], &scope) && *scope.path &&
		    scope_contains(budget, scope.path))
			list_add(paths, scope.path);
	return 0;
}

static struct scope scope_of(const char *path, size_t length)
{
	struct scope scope = { 0 };

	memcpy(scope.path, path, length);
	return scope;
}

int audit_logs_of_budget(const struct store *store, const struct scope *budget,
			 struct audit_logs *logs, struct error *err)
{
	autolist struct list paths = { 0 };

	add_log(logs, budget, budget);
	if (*budget->path && list_scopes(store, budget, &paths, err) < 0)
		return -1;
	for (size_t i = 0; i < paths.count; i++) {
		const struct scope scope = scope_of(paths.items[i], strlen(paths.items[i]));

		add_log(logs, &scope, budget);
	}
	return 0;
}

static bool are_related(const struct scope *one, const struct scope *other)
{
	return scope_contains(one, other->path) || scope_contains(other, one->path);
}

int audit_logs_for_scope(const struct store *store, const struct scope *scope,
			 struct audit_logs *logs, struct error *err)
{
	const struct scope top = { "" };
	autolist struct list paths = { 0 };

	add_log(logs, &top, &top);
	if (list_scopes(store, &top, &paths, err) < 0)
		return -1;
	for (size_t i = 0; i < paths.count; i++) {
		const struct scope budget = scope_of(paths.items[i], strlen(paths.items[i]));
		autoauditlogs struct audit_logs sharing = { 0 };

		if (are_related(&budget, scope) &&
		    audit_logs_of_budget(store, &budget, &sharing, err) < 0)
			return -1;
		items_each(log, sharing.items, sharing.count)
			if (are_related(&log->scope, scope))
				add_log(logs, &log->scope, &log->budget);
	}
	return 0;
}

int audit_log_choose(const struct store *store, const struct scope *scope, struct audit_log *log,
		     struct error *err)
{
	autolist struct list paths = { 0 };
	struct error cause;

	*log = (struct audit_log){ *scope, tenant_find(store, scope) };
	if (!*scope->path || log_exists(store, log))
		return 0;
	log->scope = log->budget;
	if (create_log(store, log, err) < 0)
		return -1;
	if (list_scopes(store, &log->budget, &paths, &cause) < 0)
		return fail_with_cause(err, cause.cause, cause.status, "%s", cause.text);
	/*
	 * Create the logs from the top down, so that a scope that is over the limit on logs writes
	 * to the log of an ancestor in its own branch.
	 */
	for (size_t length = strlen(log->scope.path); scope->path[length];) {
		length += 1 + strcspn(scope->path + length + 1, "/");

		const struct audit_log below = { scope_of(scope->path, length), log->budget };

		if (!list_has(&paths, below.scope.path)) {
			if (paths.count >= MAX_LOGS_IN_BUDGET)
				break;
			if (create_log(store, &below, err) < 0)
				return -1;
			list_add(&paths, below.scope.path);
		}
		*log = below;
	}
	return 0;
}

const char *audit_rotation_time(const char *name)
{
	return name + strcspn(name, DIGITS);
}

static int by_rotation_time(const void *one, const void *other)
{
	return strcmp(audit_rotation_time(*(char *const *)one),
		      audit_rotation_time(*(char *const *)other));
}

int audit_list_rotated(const struct store *store, const struct audit_log *log, enum audit_kind kind,
		       struct list *names, struct error *err)
{
	autofree char *path = audit_log_path(log, "");
	autolist struct list all = { 0 };

	if (dir_list(store->dir, path, &all, err) < 0)
		return err->cause == ENOENT ? 0 : -1;
	for (size_t i = 0; i < all.count; i++) {
		const char *name = all.items[i];

		if (ends_with(name, "Z" AUDIT_SUFFIX) &&
		    (starts_with(name, audit_file_names[kind].rotated_prefix) ||
		     (kind == AUDIT_ACTIONS && audit_rotation_time(name) == name)))
			list_add(names, name);
	}
	if (names->count)
		qsort(names->items, names->count, sizeof *names->items, by_rotation_time);
	return 0;
}
