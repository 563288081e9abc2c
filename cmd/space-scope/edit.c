/* The verbs that change a scope's limits: set and rm. */
#include <errno.h>
#include <sys/file.h>

#include "base/text.h"
#include "record/names.h"
#include "sandbox/network_policy.h"
#include "store/audit.h"
#include "store/caller.h"
#include "tenant/policy_check.h"
#include "verbs.h"

static int audit(const struct job *job, const char *action, const struct scope_limits *limits,
		 struct error *err)
{
	autojson struct json *record =
		audit_record_new(action, scope_text(&job->scope), NULL, NULL);
	autojson struct json *description = scope_limits_to_json(limits);
	autobuf struct buf detail = { 0 };

	json_remove(description, "scope");
	json_remove(description, "policy");
	json_add_bool(description, "ceiling", limits->has_ceiling);
	json_write(&detail, description);
	json_add_string(record, "detail", buf_string(&detail));
	return audit_write(&job->store, record, err);
}

/*
 * Narrows the network policy of the sandbox ID to CEILING, if the sandbox is within the job's
 * scope. A sandbox that is removed in the meantime is not an error.
 */
static int clip_one(const struct job *job, const char *id, const struct ceiling *ceiling,
		    struct error *err)
{
	autosandbox struct sandbox sandbox = { 0 };
	autoclose int dir = sandbox_open(&job->store, id, &sandbox, err);

	/* A sandbox whose record is damaged is in no scope, so it is skipped like a missing one. */
	if (dir < 0)
		return err->cause && err->cause != ENOENT ? -1 : 0;
	if (!scope_contains(&job->scope, scope_text(&sandbox.scope)) ||
	    network_policy_clip(&job->store, dir, &sandbox, ceiling, err) == 0)
		return 0;

	autofree char *path = sandbox_path(id);

	return file_exists(job->store.dir, path) ? fail_context(err, "%s", id) : 0;
}

static int clip_all(const struct job *job, const struct policy *policy, struct error *err)
{
	autolist struct list ids = { 0 };
	struct open_ranges open_ranges;
	bool failed = false;

	if (policy_load_open_ranges(&open_ranges, err) < 0 ||
	    sandbox_list(&job->store, &ids, err) < 0)
		return -1;
	for (size_t i = 0; i < ids.count; i++)
		if (clip_one(job, ids.items[i], &(struct ceiling){ policy, &open_ranges }, err) < 0)
			failed = cli_report_error(err);
	return failed ? fail(err, STATUS_FAILED,
			     "cannot narrow every network policy to the policy ceiling, so the "
			     "scope limits are unchanged")
		      : 0;
}

static int read_ceiling(const char *path, struct policy *ceiling, struct error *err)
{
	autobuf struct buf text = { 0 };

	if (policy_load_argument(path, ceiling, err) < 0 ||
	    network_policy_serialize(ceiling, &text, err) < 0)
		return -1;
	return ceiling->credentials.count || ceiling->headers.count
		       ? fail(err, STATUS_INVALID, "%s: a policy ceiling cannot have %s", path,
			      ceiling->headers.count ? HEADER_RULES : CREDENTIAL_RULES)
		       : 0;
}

int scope_set(struct job *job, struct error *err)
{
	const bool new_ceiling = job->policy_path && !same(job->policy_path, NONE);
	autopolicy struct policy ceiling = { 0 };
	autoscopelimits struct scope_limits limits = { 0 };

	if (!job->sandboxes.given && !job->memory.given && !job->cpus.given && !job->disk.given &&
	    !job->policy_path)
		cli_usage_error(
			"expected --max-sandboxes, --max-memory, --max-cpus, --max-disk or --policy");
	if (caller_require_unconfined(err) < 0 ||
	    (new_ceiling && read_ceiling(job->policy_path, &ceiling, err) < 0))
		return -1;

	autoclose int lock = scope_limits_lock(&job->store, &job->scope, LOCK_EX, err);

	if (lock < 0 || scope_limits_load(&job->store, &job->scope, &limits, err) < 0)
		return -1;
	if (new_ceiling && policy_check_new_rules(&ceiling, &limits.ceiling, err) < 0)
		return fail_context(err, "%s", job->policy_path);
	if (job->sandboxes.given)
		limits.quota.sandboxes = job->sandboxes.value;
	if (job->memory.given)
		limits.quota.memory_bytes = job->memory.value;
	if (job->cpus.given)
		limits.quota.cpus = job->cpus.value;
	if (job->disk.given)
		limits.max_disk_bytes = job->disk.value;
	if (job->policy_path) {
		policy_free(&limits.ceiling);
		limits.has_ceiling = new_ceiling;
		limits.ceiling = ceiling;
		ceiling = (struct policy){ 0 };
	}
	/*
	 * The limits are saved last, so that even after a crash no network policy exceeds a policy
	 * ceiling that has been stored.
	 */
	if (audit(job, "scope.set", &limits, err) < 0 ||
	    (new_ceiling && clip_all(job, &limits.ceiling, err) < 0))
		return -1;
	return scope_limits_save(&job->store, &limits, err);
}

int scope_rm(struct job *job, struct error *err)
{
	const struct scope_limits none = scope_limits_unlimited(&job->scope);
	autoclose int lock = caller_require_unconfined(err) < 0
				     ? -1
				     : scope_limits_lock(&job->store, &job->scope, LOCK_EX, err);

	if (lock < 0)
		return -1;
	if (!scope_limits_exist(&job->store, &job->scope))
		return fail(err, STATUS_NOT_FOUND, "scope %s has no limits to remove",
			    scope_text(&job->scope));
	return audit(job, "scope.remove", &none, err) < 0
		       ? -1
		       : scope_limits_save(&job->store, &none, err);
}
