/* space-exec: runs a command in a sandbox. */
#include "base/text.h"
#include "record/names.h"
#include "remote/user.h"
#include "tool/exec.h"

static const struct option_spec own_specs[] = {
	{ 'd', "detach", NULL, set_flag, offsetof(struct exec_options, detach),
	  "start the command in the background, print its ID and exit" },
	{ 0 },
};

int main(int argc, char **argv)
{
	struct exec_options options = { 0 };
	const struct cli_tool tool = {
		.name = "space-exec",
		.operands = "SANDBOX [--] [ARGV]...",
		.summary =
			"Run the command ARGV in a sandbox, without a shell. If ARGV is omitted, "
			"run a login shell.\n"
			"Input, output, signals and the exit status are passed through.",
		.example = "tar c src | space-exec build tar x",
		.groups = { { exec_option_specs, &options }, { own_specs, &options } },
		.min_operands = 1,
		.max_operands = ANY_NUMBER,
		.options_first = true,
		.runs_command = true,
		.has_client_part = true,
	};
	char **operands = cli_parse(&tool, argc, argv);
	char **command = operands + (operands[1] && same(operands[1], "--") ? 2 : 1);
	autostore struct store store = { 0 };
	autosandbox struct sandbox sandbox = { 0 };
	struct error err;

	exec_check_options(&options);
	if (options.detach && options.status_path)
		cli_usage_error(
			"-d cannot be used with --status-file; pass --status-file to space-attach");

	autoclose int status_file = status_file_open(&options);

	if (user_needs_server())
		return exec_on_server(status_file, NULL);

	autoclose int dir = store_open(&store, NULL, &err) < 0
				    ? -1
				    : sandbox_open(&store, *operands, &sandbox, &err);
	const int status =
		dir < 0 ? exec_fail(status_file, &err)
			: exec_command(&store, dir, &sandbox, &options, command, status_file);

	list_free(&options.env);
	return status;
}
