/* space-rm: deletes sandboxes. */
#include "cli/each.h"
#include "cli/tool.h"
#include "sandbox/remove.h"

static const struct option_spec specs[] = {
	{ 'f', "force", NULL, set_flag, 0, "ignore a sandbox that does not exist" },
	{ 0 },
};

static int remove_one(const struct target *target, void *context, struct error *err)
{
	return sandbox_discard(target->store, target->dir, target->id, err);
}

int main(int argc, char **argv)
{
	bool force = false;
	const struct tool tool = {
		.name = "space-rm",
		.operands = "SANDBOX...",
		.summary =
			"Delete sandboxes, in any state. For -, read them from stdin, one a line.",
		.example = "space-ls -q --state stopped | space-rm -",
		.groups = { { specs, &force } },
		.most = ANY_NUMBER,
	};
	char **operands = tool_start(&tool, argc, argv);
	autostore struct store store = { 0 };
	struct error err;

	if (!*operands && !force)
		tool_usage_error("expected %s", tool.operands);
	if (store_open(&store, NULL, &err) < 0)
		return tool_report(&err);

	const int status = each_sandbox(operands, force, remove_one, NULL);

	sandbox_sweep(&store);
	return tool_finish(status);
}
