/* space-stop: shuts sandboxes down. */
#include "cli/each.h"
#include "cli/tool.h"

static const struct option_spec specs[] = {
	{ 0, "now", NULL, set_flag, 0, "end the VM at once, as a power cut would" },
	{ 0 },
};

static int stop_one(const struct target *target, void *context, struct error *err)
{
	const bool *now = context;

	return *now ? sandbox_stop_now(target, err) : sandbox_stop(target, err);
}

int main(int argc, char **argv)
{
	bool now = false;
	const struct tool tool = {
		.name = "space-stop",
		.operands = "SANDBOX...",
		.summary = "Shut sandboxes down, keeping their disks. For -, read them from stdin.",
		.example = "space-stop build",
		.groups = { { specs, &now } },
		.least = 1,
		.most = ANY_NUMBER,
	};

	return tool_finish(each_sandbox(tool_start(&tool, argc, argv), false, stop_one, &now));
}
