/*
 * space-attach: attaches to a command that was started detached, or whose caller has gone away. It
 * prints the command's output and exits with the command's status.
 */
#include "record/names.h"
#include "remote/user.h"
#include "tool/exec.h"

int main(int argc, char **argv)
{
	struct exec_options options = { 0 };
	const struct cli_tool tool = {
		.name = "space-attach",
		.operands = "SANDBOX COMMAND",
		.summary = "Print the output of a running or finished command, and exit with its "
			   "exit status.",
		.example = "space-attach build \"$(space-exec -d build make)\"",
		.groups = { { attach_option_specs, &options } },
		.min_operands = 2,
		.max_operands = 2,
		.runs_command = true,
		.has_client_part = true,
	};
	char **operands = cli_parse(&tool, argc, argv);
	autostore struct store store = { 0 };
	autosandbox struct sandbox sandbox = { 0 };
	struct error err;

	require_command_id(operands[1]);

	autoclose int status_file = status_file_open(&options);

	if (user_needs_server())
		return exec_on_server(status_file, NULL);

	autoclose int dir = store_open(&store, NULL, &err) < 0
				    ? -1
				    : sandbox_open(&store, *operands, &sandbox, &err);

	return dir < 0 ? exec_fail(status_file, &err)
		       : exec_attach(&store, dir, &sandbox, operands[1], status_file);
}
