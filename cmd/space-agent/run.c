/* space-agent PROFILE, which takes an attempt from its start to its branch. */
#include <string.h>

#include "base/text.h"
#include "base/warning.h"
#include "pull.h"
#include "session.h"
#include "tool/blocked_traffic.h"
#include "tools.h"
#include "verbs.h"

static void plan_free(struct plan *plan)
{
	items_each(attempt, plan->attempts, plan->count)
		attempt_free(attempt);
	free_pointer(&plan->attempts);
	access_free(&plan->access);
}

static int open_attempts(struct plan *plan, struct error *err)
{
	const struct agent_options *options = plan->options;
	const char *name = options->name ? options->name : plan->profile->name;
	const size_t count = options->count ? options->count : 1;

	plan->attempts = allocate(count * sizeof *plan->attempts);
	while (plan->count < count) {
		struct attempt *attempt = &plan->attempts[plan->count++];
		autofree char *numbered = format_string("%s-%zu", name, plan->count);

		if (attempt_open(attempt, plan->repository, plan->scope,
				 options->count ? numbered : name, err) < 0)
			return -1;
		if (attempt_require_lock(attempt, err) < 0)
			return fail(err, err->status, "%s; for a second agent, give another --name",
				    err->text);
	}
	return 0;
}

static void report_blocked_hosts(const struct attempt *attempt)
{
	autobuf struct buf rows = { 0 };
	autolist struct list messages = { 0 };

	tool_run(ARGV("space-net", "blocked", attempt_id(attempt)), NULL, &rows,
		 &(struct error){ 0 });
	blocked_traffic_summarize(&rows, &messages);
	items_each(message, messages.items, messages.count)
		warning_report(REASON_TRAFFIC_BLOCKED, "%s: %s", attempt->name, *message);
}

/* Pulls the work and suspends the sandbox. Returns 0, or the status of the error that it reports.
 */
static int finish(const struct attempt *attempt)
{
	struct error err;
	int status = 0;

	report_blocked_hosts(attempt);
	if (pull_work(attempt, stderr, &err) < 0)
		status = cli_report_error(&err);
	if (tool_run(ARGV("space-suspend", attempt_id(attempt)), NULL, NULL, &err) < 0) {
		error_prefix(&err, "cannot suspend %s", attempt->sandbox_name);
		status = cli_report_error(&err);
	}
	return status;
}

int agent_run(struct agent_options *options, char *const *operands, struct error *err)
{
	const char *dir = operands[1] ? operands[1] : ".";
	autoprofile struct profile profile = { 0 };
	autorepository struct repository repository = { 0 };

	if (profile_load(operands[0], &profile, err) < 0 ||
	    repository_open(dir, &repository, err) < 0)
		return -1;

	autofree char *scope = current_scope(err);
	autofree char *real_dir = path_resolve(dir);
	autofree char *workdir = format_string(
		"%s%s", repository.guest_dir,
		starts_with(real_dir, repository.top) ? real_dir + strlen(repository.top) : "");
	CLEANUP(plan_free)
	struct plan plan = {
		.options = options, .profile = &profile, .repository = &repository, .scope = scope
	};

	if (!scope || open_attempts(&plan, err) < 0 || prepare_attempts(&plan, err) < 0)
		return -1;
	/* Git does not record an empty directory, and a resumed attempt may predate this one. */
	for (size_t i = 0; i < plan.count && !same(workdir, repository.guest_dir); i++)
		if (tool_run(ARGV("space-fs", "--user=root", "--parents",
				  attempt_id(&plan.attempts[i]), "mkdir", workdir),
			     NULL, NULL, err) < 0)
			return -1;
	if (options->ask)
		cli_warn("connections to other hosts wait for your decision; to see them, run "
			 "`space-net pending --follow` in another terminal");

	int status = session_run(&plan, workdir, err);

	if (status < 0)
		status = cli_report_error(err);
	items_each(attempt, plan.attempts, plan.count) {
		const int failure = finish(attempt);

		status = status ? status : failure;
	}
	return status;
}
