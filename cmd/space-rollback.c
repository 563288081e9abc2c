/* space-rollback: takes a sandbox back to a checkpoint. */
#include "cli/each.h"
#include "cli/wait.h"

struct job {
	const char *name;
	bool no_wake;
	struct wait_options wait;
};

static const struct option_spec specs[] = {
	{ 0, "no-wake", NULL, set_flag, offsetof(struct job, no_wake),
	  "leave it suspended, or stopped for a bare disk" },
	{ 0 },
};

static int roll_back(const struct target *target, void *context, struct error *err)
{
	struct job *job = context;

	if (sandbox_roll_back(target, job->name, err) < 0)
		return -1;
	while (!job->no_wake && sandbox_wake(target, WAKE_ANYHOW, err) < 0)
		if (!wait_for_capacity(&job->wait, err))
			return fail_in(err, "it was rolled back, but is not running");
	return 0;
}

int main(int argc, char **argv)
{
	struct job job = { 0 };
	const struct tool tool = {
		.name = "space-rollback",
		.operands = "SANDBOX@NAME",
		.summary = "Take a sandbox back to a checkpoint, and have it run from there.\n"
			   "Its policy, secrets and other checkpoints stay.",
		.example = "space-rollback build@latest",
		.groups = { { specs, &job }, { wait_option_specs, &job.wait } },
		.least = 1,
		.most = 1,
	};
	char *operand = *tool_start(&tool, argc, argv);

	job.name = split_checkpoint(operand);
	if (!job.name)
		tool_usage_error("expected %s", tool.operands);
	return tool_finish(one_sandbox(operand, roll_back, &job));
}
