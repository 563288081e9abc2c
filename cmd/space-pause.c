/* space-pause: freezes sandboxes. */
#include "cli/each.h"
#include "cli/tool.h"

static int pause_one(const struct target *target, void *context, struct error *err)
{
	return sandbox_pause(target, err);
}

int main(int argc, char **argv)
{
	const struct tool tool = {
		.name = "space-pause",
		.operands = "SANDBOX...",
		.summary =
			"Freeze sandboxes, which keep their memory. For -, read them from stdin.",
		.example = "space-pause build",
		.least = 1,
		.most = ANY_NUMBER,
	};

	return tool_finish(each_sandbox(tool_start(&tool, argc, argv), false, pause_one, NULL));
}
