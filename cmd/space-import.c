/* space-import: creates a sandbox or a template from a space-export stream on stdin. */
#include <stdio.h>
#include <unistd.h>

#include "cli/cli.h"
#include "pool/refill.h"
#include "remote/user.h"
#include "store/template.h"
#include "transfer/cleanup_process.h"
#include "transfer/export.h"
#include "json/build.h"

struct options {
	struct import_params params;
	const char *scope;
};

#define FIELD(member) offsetof(struct options, member)

static const struct option_spec specs[] = {
	{ 0, "name", "NAME", set_text, FIELD(params.name),
	  "give the sandbox or the template this name" },
	{ 0, "new-id", NULL, set_flag, FIELD(params.new_id), "give the sandbox a new ID" },
	{ 0, "scope", "PATH", set_text, FIELD(scope),
	  "put the sandbox in this scope, or share a new template with it" },
	{ 0, "cold", NULL, set_flag, FIELD(params.cold),
	  "import only the disk if the saved memory cannot run on this host" },
	{ 0 },
};

static void print_result(const struct store *store, const struct import_result *imported)
{
	autoclose int dir = *imported->id ? sandbox_open_dir(store, imported->id, NULL) : -1;
	autojson struct json *result =
		*imported->id ? sandbox_describe(dir, imported->id)
			      : OBJECT({ "reference", json_of_string(imported->reference) },
				       { "digest",
					 json_of_format(DIGEST_PREFIX "%s", imported->digest) });

	if (cli_wants_json())
		cli_print_json(result);
	else
		puts(*imported->id ? imported->id : imported->reference);
}

int main(int argc, char **argv)
{
	struct options options = { .params.with_trial = true };
	const struct cli_tool tool = {
		.name = "space-import",
		.operands = "<STREAM",
		.summary =
			"Read a stream written by space-export from standard input, and print the "
			"new sandbox's ID or the template's name.",
		.example = "rclone cat s3:bucket/build.zst | space-import",
		.groups = { { specs, &options } },
	};
	autostore struct store store = { 0 };
	autoreader struct reader reader = { 0 };
	struct import_result imported;
	struct scope scope;
	struct error err;

	cli_parse(&tool, argc, argv);
	if (options.scope && scope_parse(options.scope, &scope, &err) < 0)
		cli_usage_error("--scope: %s", err.text);
	if (user_has_terminal(STDIN_FILENO))
		cli_usage_error("standard input is a terminal; redirect it from a file or from "
				"space-export");
	options.params.scope = options.scope ? &scope : NULL;
	if (transfer_check_caller(&err) < 0 || cleanup_process_start(&err) < 0 ||
	    store_open(&store, NULL, &err) < 0 || reader_open(&reader, user_input(), &err) < 0 ||
	    import_stream(&store, &reader, &options.params, &imported, &err) < 0)
		return cli_report_error(&err);
	pools_request_refill(&store);
	print_result(&store, &imported);
	return cli_finish(0);
}
