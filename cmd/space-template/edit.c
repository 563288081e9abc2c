/* The verbs commit, tag, rm and prune. */
#include "verbs.h"

#include "base/lock.h"
#include "layout/layout.h"
#include "sandbox/commit.h"
#include "store/build_cache.h"
#include "store/caller.h"
#include "tool/for_each.h"

static int commit_one(const struct sandbox_ref *target, void *context, struct error *err)
{
	struct job *job = context;
	const struct commit_options options = { .reference = job->operands[1],
						.scope = job->scope,
						.live = job->live,
						.keep_policy = job->keep_policy,
						.private = job->private };
	char digest[DIGEST_SIZE];

	if (sandbox_commit(target, &options, digest, err) < 0)
		return -1;
	return print_new_release(job, job->operands[1], digest, err);
}

int template_commit(struct job *job, struct error *err)
{
	return for_one_sandbox(job->operands[0], commit_one, job);
}

int template_add_tag(struct job *job, struct error *err)
{
	struct template_target target;

	if (template_target_init(&target, job->operands[1], job->scope, job->private, err) < 0)
		return -1;
	return template_tag(&job->store, job->operands[0], &target, err);
}

int template_rm(struct job *job, struct error *err)
{
	int status = 0;

	for (char **reference = job->operands; *reference; reference++) {
		const int failure = template_untag(&job->store, *reference, err) < 0
					    ? cli_report_error(err)
					    : 0;

		status = status ? status : failure;
	}
	return status;
}

int template_prune(struct job *job, struct error *err)
{
	autoclose int exclusive_lock =
		caller_require_unconfined(err) < 0
			? -1
			: dir_lock(job->store.dir, RELEASES_DIR, LOCK_EX, err);
	autolist struct list removed = { 0 };

	return exclusive_lock < 0 ? -1 : build_cache_prune(&job->store, 0, &removed, err);
}
