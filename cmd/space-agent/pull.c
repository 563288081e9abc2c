#include "pull.h"

#include <string.h>

#include "base/text.h"
#include "cli/cli.h"
#include "guest_work.h"
#include "ignored_files.h"
#include "summary.h"

#define SHORT_ID 12

typedef int repository_function(const struct attempt *attempt, const struct repository *repository,
				const char *base, void *context, struct error *err);

/*
 * Calls FUNCTION for the repository, and for each nested repository that was sent. Their paths come
 * from the host's own snapshot, and never from the guest.
 */
static int for_each_repository(const struct attempt *attempt, const struct repository *repository,
			       repository_function *function, void *context, struct error *err)
{
	autofree char *ref = state_ref(attempt_id(attempt), BASE_REF);
	autofree char *base = git_resolve(repository, ref);
	autolist struct list paths = { 0 };

	if (!base && repository != attempt->repository)
		return 0;
	if ((base && git_list_nested(repository, base, &paths, err) < 0) ||
	    function(attempt, repository, base, context, err) < 0)
		return repository == attempt->repository ? -1
							 : fail_context(err, "%s", repository->top);
	items_each(path, paths.items, paths.count) {
		autorepository struct repository nested;
		const int found = repository_open_nested(repository, *path, &nested, err);

		if (found < 0 ||
		    (found && for_each_repository(attempt, &nested, function, context, err) < 0))
			return -1;
	}
	return 0;
}

static char *suffixed_ref(const struct attempt *attempt, const char *kind, const char *suffix)
{
	autofree char *name = format_string("%s%s", kind, suffix);

	return state_ref(attempt_id(attempt), name);
}

/* A branch is left alone if it is checked out, or if moving it would drop the user's own commits.
 */
static bool can_move(const struct repository *repository, const char *ref, const char *now,
		     const char *last_set, const char *tip)
{
	autofree char *checkout = git_output(
		repository, ARGV("for-each-ref", "--format=%(worktreepath)", ref), NULL, NULL);

	return checkout && !*checkout &&
	       (!now || repository->is_private || same_or_null(now, last_set) ||
		git_is_ancestor(repository, now, tip) || git_is_ancestor(repository, now, "HEAD"));
}

/* Replaces *BRANCH if that branch cannot have TIP. Adds the commands for update-ref to CHANGES. */
static void plan_branch(const struct repository *repository, char **branch, const char *tip,
			const char *last_set, struct buf *changes)
{
	autofree char *ref = format_string("refs/heads/%s", *branch);
	autofree char *now = git_resolve(repository, ref);

	/* The branch has this very work, perhaps with commits of the user's on top. */
	if (same_or_null(now, tip) ||
	    (now && !same_or_null(now, last_set) && git_is_ancestor(repository, tip, now)))
		return;
	if (can_move(repository, ref, now, last_set, tip)) {
		buf_printf(changes, now ? "update %s %s %s\n" : "create %s %s%s\n", ref, tip,
			   now ? now : "");
		return;
	}

	autofree char *taken = *branch;

	*branch = format_string("%s+%.*s", taken, SHORT_ID, tip);
	cli_warn("%s is checked out or has commits of your own, so the work goes to %s", taken,
		 *branch);
	plan_branch(repository, branch, tip, NULL, changes);
}

struct pull {
	FILE *summary;
	bool has_changes;
};

static int update_branch(const struct attempt *attempt, const struct repository *repository,
			 const char *base, const char *suffix, const char *commit,
			 struct pull *pull, struct error *err)
{
	autofree char *branch = format_string(BRANCH_PREFIX "%s%s", attempt->name, suffix);
	autofree char *pulled_ref = suffixed_ref(attempt, PULLED_REF, suffix);
	autofree char *branch_ref = suffixed_ref(attempt, BRANCH_REF, suffix);
	autofree char *last_pulled = git_resolve(repository, pulled_ref);
	autofree char *last_set = git_resolve(repository, branch_ref);
	autobuf struct buf changes = { 0 };

	/* If the agent has undone what was pulled before, the branch must show that. */
	if (same_or_null(commit, base) &&
	    (!last_set || git_is_ancestor(repository, last_set, commit)))
		return 0;

	autofree char *tip = last_set && same_or_null(commit, last_pulled)
				     ? copy_string(last_set)
				     : ignored_files_protect(repository, base, commit, err);

	if (!tip)
		return -1;
	plan_branch(repository, &branch, tip, last_set, &changes);
	buf_printf(&changes, "update %s %s\nupdate %s %s\n", pulled_ref, commit, branch_ref, tip);
	if (git_run(repository,
		    ARGV("update-ref", "--create-reflog", "-m", "space-agent pull", "--stdin"),
		    &(struct child_options){ .input = &changes }, NULL, err) < 0)
		return -1;
	if (same_or_null(commit, base))
		return 0;
	summary_print(pull->summary,
		      &(struct summary){ repository, repository != attempt->repository,
					 attempt->name, branch, base, tip });
	pull->has_changes = true;
	return 0;
}

static int pull_repository(const struct attempt *attempt, const struct repository *repository,
			   const char *base, void *context, struct error *err)
{
	autoguestwork struct guest_work work = { 0 };

	if (guest_work_list(attempt, repository, &work, err) < 0 ||
	    guest_work_fetch(attempt, repository, &work, err) < 0)
		return -1;
	if (work.left_out)
		cli_warn("git cannot bring %.300s into a branch; copy it with space-cp",
			 work.left_out);
	for (size_t i = 0; i < work.commits.count; i++)
		if (update_branch(attempt, repository, base, work.suffixes.items[i],
				  work.commits.items[i], context, err) < 0)
			return -1;
	return 0;
}

int pull_work(const struct attempt *attempt, FILE *summary, struct error *err)
{
	struct pull pull = { .summary = summary };

	if (for_each_repository(attempt, attempt->repository, pull_repository, &pull, err) < 0)
		return fail_context(err,
				    "cannot pull the work of %s, which stays in the sandbox %s",
				    attempt->name, attempt->sandbox_name);
	if (!pull.has_changes)
		cli_warn("%s has made no changes", attempt->name);
	return 0;
}

static int check_repository(const struct attempt *attempt, const struct repository *repository,
			    const char *base, void *context, struct error *err)
{
	autoguestwork struct guest_work work = { 0 };

	if (guest_work_list(attempt, repository, &work, err) < 0)
		return fail_context(err, "cannot tell whether %s has work that was never pulled",
				    attempt->name);
	if (work.left_out)
		return fail(err, STATUS_CONFLICT,
			    "%s has %.300s, which git cannot pull; copy it with space-cp",
			    attempt->name, work.left_out);
	for (size_t i = 0; i < work.commits.count; i++) {
		autofree char *record = suffixed_ref(attempt, PULLED_REF, work.suffixes.items[i]);
		autofree char *pulled = git_resolve(repository, record);

		if (!same_or_null(work.commits.items[i], base) &&
		    !same_or_null(work.commits.items[i], pulled))
			return fail(err, STATUS_CONFLICT,
				    "%s has work that was never pulled; run `space-agent pull %s`",
				    attempt->name, attempt->name);
	}
	return 0;
}

int pull_check_complete(const struct attempt *attempt, struct error *err)
{
	return for_each_repository(attempt, attempt->repository, check_repository, NULL, err);
}

static int forget_repository(const struct attempt *attempt, const struct repository *repository,
			     const char *base, void *context, struct error *err)
{
	autofree char *prefix = state_ref(attempt_id(attempt), "");
	autobuf struct buf changes = { 0 };

	if (git_run(repository, ARGV("for-each-ref", "--format=delete %(refname)", prefix), NULL,
		    &changes, err) < 0)
		return -1;
	return git_run(repository, ARGV("update-ref", "--stdin"),
		       &(struct child_options){ .input = &changes }, NULL, err);
}

void pull_forget(const struct attempt *attempt)
{
	struct error err;

	if (for_each_repository(attempt, attempt->repository, forget_repository, NULL, &err) < 0)
		cli_warn("cannot remove the refs of %s: %s", attempt->name, err.text);
}

int pull_check_branch_free(const struct attempt *attempt, struct error *err)
{
	autofree char *ref = format_string("refs/heads/" BRANCH_PREFIX "%s", attempt->name);
	autofree char *now = git_resolve(attempt->repository, ref);
	autofree char *in_the_way = git_resolve(attempt->repository, "refs/heads/space");

	if (in_the_way)
		return fail(err, STATUS_CONFLICT,
			    "git cannot have both your branch `space` and " BRANCH_PREFIX
			    "%s; rename yours",
			    attempt->name);
	if (!now || attempt->repository->is_private ||
	    git_is_ancestor(attempt->repository, now, "HEAD"))
		return 0;
	return fail(err, STATUS_CONFLICT,
		    "the branch " BRANCH_PREFIX
		    "%s has earlier work that is not merged; delete or rename "
		    "the branch, or give another --name",
		    attempt->name);
}
