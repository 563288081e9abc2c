/* space-suspend: saves sandboxes, and frees their memory. */
#include "cli/each.h"
#include "cli/tool.h"

static const struct option_spec specs[] = {
	{ 0, "shutdown", NULL, set_flag, 0, "all that have a VM, for space-wake --boot to wake" },
	{ 0 },
};

static int suspend_one(const struct target *target, void *context, struct error *err)
{
	return sandbox_suspend(target, false, err);
}

static int suspend_until_boot(const struct target *target, void *context, struct error *err)
{
	const enum state state = state_read(target->dir).state;

	if (state != STATE_RUNNING && state != STATE_PAUSED)
		return 0;
	/* A conflict is one that has stopped meanwhile, or belongs to a space-run. */
	return sandbox_suspend(target, true, err) < 0 && err->status != STATUS_CONFLICT ? -1 : 0;
}

int main(int argc, char **argv)
{
	bool shutdown = false;
	const struct tool tool = {
		.name = "space-suspend",
		.operands = "SANDBOX...",
		.summary = "Save sandboxes and free their memory. For -, read them from stdin.",
		.example = "space-ls -q -l job=ci | space-suspend -",
		.groups = { { specs, &shutdown } },
		.most = ANY_NUMBER,
	};
	char **operands = tool_start(&tool, argc, argv);

	if (shutdown == (*operands != NULL))
		tool_usage_error("expected SANDBOX... or --shutdown");
	return tool_finish(shutdown ? every_sandbox(suspend_until_boot, NULL)
				    : each_sandbox(operands, false, suspend_one, NULL));
}
