/* space-run: create, exec, remove. If this is killed, the supervisor does the removing. */
#include "base/text.h"
#include "cli/create.h"
#include "cli/exec.h"
#include "sandbox/names.h"
#include "sandbox/remove.h"

/* Ends ARGV at the first "--", and returns what follows that. */
static char **split_command(int *argc, char **argv)
{
	for (int i = 1; i < *argc; i++) {
		if (same(argv[i], "--")) {
			argv[i] = NULL;
			*argc = i;
			return argv + i + 1;
		}
	}
	return argv + *argc;
}

int main(int argc, char **argv)
{
	struct create_options create = { .wishes.ephemeral = true };
	struct exec_options exec = { 0 };
	const struct tool tool = {
		.name = "space-run",
		.operands = "[TEMPLATE] -- ARGV...",
		.summary = "Run ARGV in a new sandbox, and remove the sandbox afterwards.",
		.example = "space-run --timeout 1m -- python3 - <untrusted.py",
		.groups = { CREATE_GROUPS(&create), { exec_option_specs, &exec } },
		.most = ANY_NUMBER,
		.runs_command = true,
	};
	char **command = split_command(&argc, argv);
	char **operands = tool_start(&tool, argc, argv);
	autostore struct store store = { 0 };
	autosandbox struct sandbox sandbox = { 0 };
	struct error err;
	char id[ID_SIZE];

	if (operands[0] && operands[1])
		tool_usage_error("unexpected argument '%s'; put -- before the command",
				 operands[1]);

	autoclose int status_file = status_file_open(&exec);

	if (store_open(&store, NULL, &err) < 0)
		return exec_fail(status_file, &err);

	autoclose int leash = create_from_options(&store, &create, *operands, &sandbox, &err);
	autoclose int dir = leash < 0 ? -1 : sandbox_find(&store, sandbox.id, id, &err);

	if (dir < 0 && err.status == STATUS_NOT_FOUND && *operands && !*command)
		error_set(&err, err.status, "%s: no such template; put -- before a command",
			  *operands);
	if (dir < 0)
		return exec_fail(status_file, &err);

	const int status = exec_command(&store, dir, &sandbox, &exec, command, status_file);

	if (sandbox_remove(&store, dir, id, &err) < 0)
		tool_warn("%s was not removed: %s", id, err.text);
	return status;
}
