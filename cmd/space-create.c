/* space-create: starts a sandbox and prints its ID. */
#include <signal.h>
#include <stdio.h>

#include "cli/create.h"
#include "sandbox/names.h"
#include "sandbox/remove.h"
#include "sandbox/state.h"

int main(int argc, char **argv)
{
	struct create_options options = { 0 };
	const struct tool tool = {
		.name = "space-create",
		.operands = "[TEMPLATE]",
		.summary = "Start a sandbox, and print its ID once it can run a command.",
		.example = "id=$(space-create --memory 1G -l job=ci)",
		.groups = { { create_option_specs, &options } },
		.most = 1,
	};
	const char *template = *tool_start(&tool, argc, argv);
	autostore struct store store = { 0 };
	autosandbox struct sandbox sandbox = { 0 };
	struct error err;
	char id[ID_SIZE];

	if (store_open(&store, NULL, &err) < 0)
		return tool_report(&err);

	int leash = create_from_options(&store, &options, template, &sandbox, &err);
	autoclose int dir = leash < 0 ? -1 : sandbox_find(&store, sandbox.id, id, &err);

	close_fd(&leash);
	if (dir < 0)
		return tool_report(&err);
	signal(SIGPIPE, SIG_IGN);
	if (tool_wants_json()) {
		autojson struct json *description = sandbox_describe(dir, id);

		print_json_line(description);
	} else {
		puts(id);
	}

	const int status = tool_finish(0);

	/* Nobody got the ID, so nobody would ever remove it. */
	if (status)
		sandbox_remove(&store, dir, id, NULL);
	return status;
}
