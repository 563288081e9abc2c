/* space-inspect: describes a sandbox. */
#include <stdio.h>

#include "cli/tool.h"
#include "sandbox/names.h"
#include "sandbox/state.h"

int main(int argc, char **argv)
{
	const struct tool tool = {
		.name = "space-inspect",
		.operands = "SANDBOX",
		.summary = "Describe a sandbox as a JSON object; with --json, on one line.",
		.example = "space-inspect build | jq -r .state",
		.least = 1,
		.most = 1,
	};
	const char *reference = *tool_start(&tool, argc, argv);
	autostore struct store store = { 0 };
	autobuf struct buf text = { 0 };
	struct error err;
	char id[ID_SIZE];
	autoclose int dir =
		store_open(&store, NULL, &err) < 0 ? -1 : sandbox_find(&store, reference, id, &err);

	if (dir < 0)
		return tool_report(&err);

	autojson struct json *description = sandbox_describe(dir, id);

	(tool_wants_json() ? json_write : json_write_indented)(&text, description);
	puts(buf_string(&text));
	return tool_finish(0);
}
