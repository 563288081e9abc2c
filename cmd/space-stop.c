/* space-stop: shuts sandboxes down. */
#include "cli/each.h"
#include "cli/tool.h"

static int stop_one(const struct target *target, void *context, struct error *err)
{
	return sandbox_stop(target, err);
}

int main(int argc, char **argv)
{
	const struct tool tool = {
		.name = "space-stop",
		.operands = "SANDBOX...",
		.summary = "Shut sandboxes down, keeping their disks. For -, read them from stdin.",
		.example = "space-stop build",
		.least = 1,
		.most = ANY_NUMBER,
	};

	return tool_finish(each_sandbox(tool_start(&tool, argc, argv), false, stop_one, NULL));
}
