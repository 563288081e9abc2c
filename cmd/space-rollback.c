/*
 * space-rollback: restores a sandbox to a checkpoint and wakes it. The state that this replaces is
 * kept as the checkpoint BEFORE_ROLLBACK, unless --discard is given.
 */
#include "sandbox/rollback.h"
#include "snapshot/checkpoint.h"
#include "tool/capacity_wait.h"
#include "tool/for_each.h"

struct job {
	struct rollback_params rollback;
	bool no_wake, discard;
	struct wait_options wait;
};

static const struct option_spec specs[] = {
	{ 0, "no-wake", NULL, set_flag, offsetof(struct job, no_wake),
	  "leave the sandbox suspended (stopped for a disk-only checkpoint)" },
	{ 0, "cold", NULL, set_flag, offsetof(struct job, rollback.cold),
	  "restore only the checkpoint's disk, and boot from it" },
	{ 0, "copy-volumes", NULL, set_flag, offsetof(struct job, rollback.copy_volumes),
	  "leave rw volumes as they are, and give the sandbox private copies" },
	{ 0, "discard", NULL, set_flag, offsetof(struct job, discard),
	  "do not keep the replaced state as the checkpoint " BEFORE_ROLLBACK },
	{ 0 },
};

/*
 * Returns the sandbox to UNDO_CHECKPOINT, after the requested checkpoint has failed to run for the
 * reason in ERR. Adds the result of that attempt to ERR, and always returns -1.
 */
static int undo(const struct sandbox_ref *target, const char *undo_checkpoint, bool was_running,
		struct error *err)
{
	struct error undo_error;

	if (sandbox_roll_back(target, &(struct rollback_params){ .checkpoint = undo_checkpoint },
			      &undo_error) < 0)
		return fail_context(
			err,
			"cannot undo the rollback (the previous state is the checkpoint %s), "
			"and the sandbox is not running",
			undo_checkpoint);
	checkpoint_delete(target->store, target->dir, target->id, undo_checkpoint, &undo_error);
	if (was_running)
		sandbox_wake(target, WAKE_WARM, &undo_error);
	return fail_context(err, "the rollback was undone, because the checkpoint does not run");
}

static int wake(const struct sandbox_ref *target, struct job *job, struct error *err)
{
	while (!job->no_wake && sandbox_wake(target, WAKE_ANY, err) < 0)
		if (!wait_for_capacity(&job->wait, err))
			return -1;
	return 0;
}

/*
 * The existing BEFORE_ROLLBACK may be the very checkpoint that is being restored. So the current
 * state is saved under a temporary name, and replaces BEFORE_ROLLBACK only at the end.
 */
static int roll_back(const struct sandbox_ref *target, void *context, struct error *err)
{
	struct job *job = context;
	const bool was_running = state_read(target->dir).state == STATE_RUNNING;
	autofree char *undo_checkpoint =
		job->discard ? NULL : checkpoint_new_name(BEFORE_ROLLBACK "-");
	struct error failure;

	job->rollback.keep_as = undo_checkpoint;
	job->rollback.will_wake = !job->no_wake;
	if (sandbox_roll_back(target, &job->rollback, err) < 0)
		return -1;

	const bool woken = wake(target, job, err) == 0;

	if (!woken && undo_checkpoint &&
	    (err->status == STATUS_FAILED || err->reason == REASON_EMULATION_REFUSED))
		return undo(target, undo_checkpoint, was_running, err);
	if (undo_checkpoint &&
	    checkpoint_replace(target, BEFORE_ROLLBACK, undo_checkpoint, &failure) < 0)
		cli_warn("the previous state is kept as the checkpoint %s, which cannot be "
			 "renamed: %s",
			 undo_checkpoint, failure.text);
	if (woken)
		return 0;
	error_set_reason(err, REASON_NOT_WOKEN);
	return fail_context(err, "the sandbox was rolled back, but is not running");
}

int main(int argc, char **argv)
{
	struct job job = { 0 };
	const struct cli_tool tool = {
		.name = "space-rollback",
		.operands = "SANDBOX@NAME",
		.summary = "Restore a sandbox to a checkpoint, and resume it from there.\n"
			   "The replaced state is kept as the checkpoint " BEFORE_ROLLBACK ".",
		.example = "space-rollback build@latest",
		.groups = { { specs, &job }, { wait_option_specs, &job.wait } },
		.min_operands = 1,
		.max_operands = 1,
	};
	char *operand = *cli_parse(&tool, argc, argv);

	job.rollback.checkpoint = split_checkpoint(operand);
	if (!job.rollback.checkpoint)
		cli_usage_error("expected %s", tool.operands);
	if (job.no_wake && job.wait.wait_ms)
		cli_usage_error("--wait cannot be used with --no-wake");
	return cli_finish(for_one_sandbox(operand, roll_back, &job));
}
