#include "tenant/quota.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/file.h>

#include "layout/layout.h"
#include "record/record_scope.h"
#include "record/state.h"

struct usage_scan {
	const struct scope_limits *limits;
	struct quota_usage *usages;
	size_t count;
	struct scope within; /* the common ancestor of the scopes */
	struct list staged;  /* the IDs that were counted in tmp/ */
};

static int count_one(struct usage_scan *scan, int folder, const char *id, bool staged,
		     struct error *err)
{
	struct error cause = { 0 };
	autoclose int dir = dir_open(folder, id, &cause);

	if (dir >= 0 && *scan->within.path && record_is_outside_scope(dir, &scan->within))
		return 0;

	autojson struct json *record = dir < 0 ? NULL : json_load(dir, SANDBOX_RECORD_FILE, &cause);

	/*
	 * A missing record means that the sandbox has gone, or is being created or removed. A
	 * damaged record counts in the root scope.
	 */
	if (!record && cause.cause)
		return cause.cause == ENOENT ? 0 : fail(err, STATUS_FAILED, "%s", cause.text);
	/*
	 * A staging directory that nobody has locked was abandoned. A record without a creation
	 * time belongs to a VM that is booting for a base snapshot.
	 */
	if (staged && (!json_time(record, "created_at") || flock(dir, LOCK_SH | LOCK_NB) == 0))
		return 0;
	if (staged)
		list_add(&scan->staged, id);

	/* A new sandbox has no status file until its VM has started. */
	const bool resident = (staged && !file_exists(dir, STATUS_FILE)) || state_is_resident(dir);

	for (size_t i = 0; i < scan->count; i++) {
		if (!scope_contains(&scan->limits[i].scope, json_string(record, "scope", "/")))
			continue;
		scan->usages[i].sandboxes++;
		if (!resident)
			continue;
		scan->usages[i].memory_bytes += json_number(record, "memory_bytes", 0);
		scan->usages[i].cpus += json_number(record, "cpus", 0);
	}
	return 0;
}

static int count_folder(struct usage_scan *scan, const struct store *store, bool staged,
			struct error *err)
{
	autoclose int folder = dir_open(store->dir, staged ? TMP_DIR : SANDBOXES_DIR, err);
	autolist struct list ids = { 0 };

	if (folder < 0 || dir_list(folder, ".", &ids, err) < 0)
		return -1;
	for (size_t i = 0; i < ids.count; i++)
		if (id_valid(ids.items[i], SANDBOX_ID_PREFIX) &&
		    !list_has(&scan->staged, ids.items[i]) &&
		    count_one(scan, folder, ids.items[i], staged, err) < 0)
			return -1;
	return 0;
}

static struct scope common_scope(const struct scope_limits *limits, size_t count)
{
	struct scope common = count ? limits->scope : (struct scope){ "" };

	for (size_t i = 1; i < count; i++)
		while (!scope_contains(&common, scope_text(&limits[i].scope)))
			scope_to_parent(&common);
	return common;
}

int quota_measure(const struct store *store, const struct scope_limits *limits, size_t count,
		  struct quota_usage *usages, struct error *err)
{
	struct usage_scan scan = { limits, usages, count, common_scope(limits, count), { 0 } };

	for (size_t i = 0; i < count; i++)
		usages[i] = (struct quota_usage){ 0 };

	/* A new sandbox moves from tmp/ to sandboxes/, so scanning in that order cannot miss it. */
	const int result = count_folder(&scan, store, true, err) < 0
				   ? -1
				   : count_folder(&scan, store, false, err);

	list_free(&scan.staged);
	return result;
}

/*
 * The messages do not reveal the current usage, which the caller must not learn for scopes above
 * its own.
 */
static int check_one(const struct scope_limits *limits, struct quota_usage used,
		     struct quota_usage more, struct error *err)
{
	const struct quota_usage *quota = &limits->quota;

	/* Clients of E2B's API recognize this refusal by its words, and wait for their turn. */
	if (more.sandboxes && used.sandboxes + more.sandboxes > quota->sandboxes)
		return fail_with_cause(
			err, EDQUOT, STATUS_NO_CAPACITY,
			"the quota of scope %s would be exceeded; the maximum number of concurrent "
			"sandboxes is %" PRIu64,
			scope_text(&limits->scope), quota->sandboxes);
	if (more.memory_bytes && used.memory_bytes + more.memory_bytes > quota->memory_bytes)
		return fail_with_cause(
			err, EDQUOT, STATUS_NO_CAPACITY,
			"the quota of scope %s would be exceeded; the limit is %s of memory",
			scope_text(&limits->scope), format_size(quota->memory_bytes).text);
	if (more.cpus && used.cpus + more.cpus > quota->cpus)
		return fail_with_cause(
			err, EDQUOT, STATUS_NO_CAPACITY,
			"the quota of scope %s would be exceeded; the limit is %" PRIu64 " vCPU%s",
			scope_text(&limits->scope), quota->cpus, quota->cpus == 1 ? "" : "s");
	return 0;
}

int quota_check(const struct store *store, const struct limits_chain *chain,
		struct quota_usage more, int *lock, struct error *err)
{
	size_t top = chain->count;

	while (top && !scope_limits_have_quota(&chain->items[top - 1]))
		top--;
	if (!top)
		return 0;

	/*
	 * Lock the outermost scope with a quota: callers that share any of these quotas share that
	 * one.
	 */
	autofree char *name = scoped_name("quota", &chain->items[top - 1].scope);
	autofree struct quota_usage *usages = allocate(top * sizeof *usages);

	*lock = store_lock(store, name, err);
	if (*lock < 0 || quota_measure(store, chain->items, top, usages, err) < 0)
		return -1;
	for (size_t i = 0; i < top; i++)
		if (check_one(&chain->items[i], usages[i], more, err) < 0)
			return -1;
	return 0;
}

int quota_check_scope(const struct store *store, const struct scope *scope, struct quota_usage more,
		      int *lock, struct error *err)
{
	autolimitschain struct limits_chain chain = { 0 };

	return limits_chain_load(store, scope, &chain, err) < 0
		       ? -1
		       : quota_check(store, &chain, more, lock, err);
}
