/* space-set: changes a sandbox's labels, secrets and terms. */
#include "cli/changes.h"
#include "cli/each.h"
#include "sandbox/amend.h"

static int set_one(const struct target *target, void *context, struct error *err)
{
	return sandbox_set(target->store, target->dir, target->id, context, err);
}

int main(int argc, char **argv)
{
	struct change_options options = { 0 };
	const struct tool tool = {
		.name = "space-set",
		.operands = "SANDBOX...",
		.summary =
			"Change the labels, secrets, idle policy, lifetime, rolling checkpoints or\n"
			"processor quota of sandboxes, in any state. For -, read them from stdin.",
		.example = "space-set build --ttl 2h -l stage=test",
		.groups = { { change_option_specs, &options }, { removal_option_specs, &options } },
		.least = 1,
		.most = ANY_NUMBER,
	};
	char **operands = tool_start(&tool, argc, argv);
	autojson struct json *changes = changes_from_options(&options);

	if (!changes->first)
		tool_usage_error("expected an option that says what to change");
	return tool_finish(each_sandbox(operands, false, set_one, changes));
}
