/* Has a supervisor save every page or only the changed ones, into any directory. */
#include "base/text.h"
#include "cli/each.h"
#include "cli/tool.h"
#include "sandbox/supervisor.h"

static int save(const struct target *target, void *context, struct error *err)
{
	char *const *operands = context;
	autojson struct json *request = supervisor_request("save");
	autoclose int to = dir_open(AT_FDCWD, operands[2], err);

	json_add_bool(request, "all", same(operands[0], "all"));
	return to < 0 ? -1 : supervisor_ask(target->dir, request, to, err);
}

int main(int argc, char **argv)
{
	const struct tool tool = {
		.name = "save",
		.operands = "all|changes SANDBOX DIR",
		.summary = "Take a snapshot of a sandbox.",
		.example = "save all build /var/lib/space/tmp/saved",
		.least = 3,
		.most = 3,
	};
	char **operands = tool_start(&tool, argc, argv);

	return one_sandbox(operands[1], save, operands);
}
