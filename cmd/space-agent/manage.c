/* The verbs of space-agent that manage attempts, credentials and profiles. */
#include <stdio.h>

#include "base/text.h"
#include "credentials.h"
#include "pull.h"
#include "send.h"
#include "tools.h"
#include "verbs.h"
#include "json/build.h"

typedef int attempt_function(const struct agent_options *options, struct attempt *attempt,
			     struct error *err);

/* Returns the caller's own sandboxes that are attempts. */
static struct json *list_attempts(const char *scope, struct error *err)
{
	autojson struct json *all = tool_list(ARGV("space-ls", "--label=" NAME_LABEL), err);
	struct json *own = all ? json_new(JSON_ARRAY) : NULL;

	json_each(sandbox, all) {
		const struct json *labels = json_get(sandbox, "labels");
		const char *name = json_string(labels, NAME_LABEL, "");

		if (same(json_string(sandbox, "scope", ""), scope))
			json_add(own, NULL,
				 OBJECT({ "name", json_of_string(name) },
					{ "profile", json_copy_field(labels, PROFILE_LABEL) },
					{ "state", json_copy_field(sandbox, "state") },
					{ "branch", json_of_format(BRANCH_PREFIX "%s", name) },
					{ "directory", json_copy_field(labels, DIRECTORY_LABEL) },
					{ "sandbox", json_copy_field(sandbox, "name") },
					{ "used_at", json_copy_field(sandbox, "used_at") }));
	}
	return own;
}

int agent_ls(struct agent_options *options, char *const *operands, struct error *err)
{
	options->listing.all_fields = "name,profile,state,branch,directory,sandbox,used_at";
	options->listing.default_fields = "name,profile,state,directory,sandbox";
	listing_begin(&options->listing);

	autofree char *scope = current_scope(err);
	autojson struct json *attempts = scope ? list_attempts(scope, err) : NULL;

	json_each(row, attempts)
		listing_add(&options->listing, row);
	listing_end(&options->listing);
	return attempts ? 0 : -1;
}

/* Returns the name of the repository's only attempt, for the caller to free. */
static char *name_only_attempt(const struct repository *repository, const char *scope,
			       struct error *err)
{
	autojson struct json *attempts = list_attempts(scope, err);
	autobuf struct buf names = { 0 };
	size_t count = 0;

	json_each(row, attempts)
		if (same(json_string(row, "directory", ""), repository->top))
			buf_printf(&names, "%s%s", count++ ? ", " : "",
				   json_string(row, "name", ""));
	if (count == 1)
		return copy_string(buf_string(&names));
	if (count)
		error_set(err, STATUS_INVALID, "%s has several attempts; name one of %s",
			  repository->top, buf_string(&names));
	else if (attempts)
		error_set(err, STATUS_NOT_FOUND, "%s has no attempt; see space-agent ls",
			  repository->top);
	return NULL;
}

/* A sandbox that FUNCTION wakes is suspended again, if it still exists. */
static int with_attempt(const struct agent_options *options, char *const *operands,
			attempt_function *function, struct error *err)
{
	autorepository struct repository repository = { 0 };
	autoattempt struct attempt attempt = { .lock = -1 };

	if (repository_open(operands[0] && operands[1] ? operands[1] : ".", &repository, err) < 0)
		return -1;

	autofree char *scope = current_scope(err);
	autofree char *name = !scope	    ? NULL
			      : operands[0] ? copy_string(operands[0])
					    : name_only_attempt(&repository, scope, err);

	if (!name || attempt_open(&attempt, &repository, scope, name, err) < 0)
		return -1;
	if (!attempt.sandbox)
		return fail(err, STATUS_NOT_FOUND,
			    "%s has no attempt called %s; see space-agent ls", repository.top,
			    name);

	const bool was_running = same(json_string(attempt.sandbox, "state", ""), "running");
	const int result = function(options, &attempt, err);
	struct error failure;

	if (attempt.sandbox && attempt.lock >= 0 && !was_running &&
	    tool_run(ARGV("space-suspend", attempt_id(&attempt)), NULL, NULL, &failure) < 0)
		cli_warn("cannot suspend %s: %s", attempt.sandbox_name, failure.text);
	return result;
}

static int pull(const struct agent_options *options, struct attempt *attempt, struct error *err)
{
	return pull_work(attempt, stdout, err);
}

static int push(const struct agent_options *options, struct attempt *attempt, struct error *err)
{
	autofree char *ref = state_ref(attempt_id(attempt), BASE_REF);
	autofree char *base = git_resolve(attempt->repository, ref);

	if (!base)
		return fail(
			err, STATUS_CONFLICT,
			"%s was started from another copy of this repository; pull its work, and start a new attempt",
			attempt->name);

	autosnapshot struct snapshot *snapshots =
		snapshot_take(attempt->repository, options->lfs_pointers, err);

	return snapshots ? send_snapshots(attempt, snapshots, err) : -1;
}

static int check_removable(const struct attempt *attempt, struct error *err)
{
	autofree char *agent = NULL;

	if (attempt_require_lock(attempt, err) < 0 || attempt_find_agent(attempt, &agent, err) < 0)
		return -1;
	if (agent)
		return fail(err, STATUS_CONFLICT, "the agent of %s has not finished; resume it",
			    attempt->name);
	return pull_check_complete(attempt, err);
}

static int remove_attempt(const struct agent_options *options, struct attempt *attempt,
			  struct error *err)
{
	if (!options->force && *attempt_label(attempt, READY_LABEL) &&
	    check_removable(attempt, err) < 0)
		return fail(err, err->status, "%s; to remove it anyway, give --force", err->text);
	if (tool_run(ARGV("space-rm", attempt_id(attempt)), NULL, NULL, err) < 0)
		return -1;
	pull_forget(attempt);
	json_free(&attempt->sandbox);
	return 0;
}

int agent_pull(struct agent_options *options, char *const *operands, struct error *err)
{
	return with_attempt(options, operands, pull, err);
}

int agent_push(struct agent_options *options, char *const *operands, struct error *err)
{
	return with_attempt(options, operands, push, err);
}

int agent_rm(struct agent_options *options, char *const *operands, struct error *err)
{
	return with_attempt(options, operands, remove_attempt, err);
}

int agent_login(struct agent_options *options, char *const *operands, struct error *err)
{
	autoprofile struct profile profile;

	return profile_load(operands[0], &profile, err) < 0
		       ? -1
		       : credentials_log_in(&profile, operands[1], err);
}

int agent_profiles(struct agent_options *options, char *const *operands, struct error *err)
{
	autolist struct list names = { 0 };
	int status = 0;

	options->listing.all_fields = options->listing.default_fields = "name,directory";
	listing_begin(&options->listing);
	profile_list(&names);
	items_each(name, names.items, names.count) {
		autoprofile struct profile profile;

		if (profile_load(*name, &profile, err) < 0) {
			status = cli_report_error(err);
			continue;
		}

		autofree char *dir = path_resolve(profile.dir);
		autojson struct json *row = OBJECT({ "name", json_of_string(*name) },
						   { "directory", json_of_string(dir) });

		listing_add(&options->listing, row);
	}
	listing_end(&options->listing);
	return status;
}
