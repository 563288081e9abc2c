/* space-create: starts a sandbox and prints its ID. */
#include "tool/create_options.h"

int main(int argc, char **argv)
{
	struct create_options options = { 0 };
	const struct cli_tool tool = {
		.name = "space-create",
		.operands = "[TEMPLATE]",
		.summary =
			"Create and start a sandbox, and print its ID when it is ready to run commands.",
		.example = "id=$(space-create --memory 1G -l job=ci)",
		.groups = { CREATE_GROUPS(&options) },
		.repeatable = "volume",
		.max_operands = 1,
	};
	const char *template = *cli_parse(&tool, argc, argv);
	autostore struct store store = { 0 };
	autosandbox struct sandbox sandbox = { 0 };
	struct error err;
	autolist struct list ids = { 0 };
	int owner_fd = store_open(&store, NULL, &err) < 0
			       ? -1
			       : create_from_options(&store, &options, template, &sandbox, &err);

	if (owner_fd < 0)
		return cli_report_error(&err);
	close_fd(&owner_fd);
	list_add(&ids, sandbox.id);
	return print_new_sandboxes(&store, &ids);
}
