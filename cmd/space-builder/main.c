/*
 * space-builder: builds and manages templates for the clients of E2B's API. space-serve runs it in
 * a client's scope, and trusts it to keep to that scope. It trusts neither its operands nor its
 * input. The steps of a build are carried out by the code of space-template.
 */
#include "builder.h"

#include <unistd.h>

static const struct verb {
	struct verb_spec spec;
	builder_verb *run;
	bool reads_json;
} verbs[] = {
	{ { "find", "NAME", 1, 1, "" }, verb_find, false },
	{ { "ls", "", 0, 0, "" }, verb_ls, false },
	{ { "show", "NAME", 1, 1, "" }, verb_show, false },
	{ { "tag", "NAME", 1, 1, "" }, verb_tag, true },
	{ { "untag", "NAME", 1, 1, "" }, verb_untag, true },
	{ { "rm", "NAME", 1, 1, "" }, verb_rm, false },
	{ { "create", "NAME", 1, 1, "" }, verb_create, true },
	{ { "start", "BUILD", 1, 1, "" }, verb_start, true },
	{ { "log", "BUILD", 1, 1, "" }, verb_log, false },
	{ { "upload", "HASH", 1, 1, "" }, verb_upload, false },
	{ { "uploaded", "HASH", 1, 1, "" }, verb_uploaded, false },
};

static int read_input(struct builder *builder, struct error *err)
{
	CLEANUP(buf_wipe) struct buf text = { 0 };

	if (fd_read(STDIN_FILENO, JSON_MAX_SIZE, &text, err) < 0)
		return -1;
	builder->input = json_parse(buf_string(&text), text.size, err);
	return builder->input ? 0 : -1;
}

int main(int argc, char **argv)
{
	static struct builder builder = { .records = -1 };
	const struct cli_tool tool = {
		.name = "space-builder",
		.operands = "VERB [ARGUMENT]",
		.summary = "Build and manage templates for E2B's API. Only space-serve runs this.",
		.example = "space-builder ls",
		.min_operands = 1,
		.max_operands = 2,
	};
	char **operands = cli_parse(&tool, argc, argv);
	const struct verb *verb = CHOOSE_VERB(verbs, operands);
	struct error err;

	builder.operand = operands[1];
	builder.scope = caller_scope();
	if (store_open(&builder.store, NULL, &err) < 0 ||
	    (verb->reads_json && read_input(&builder, &err) < 0))
		return cli_report_error(&err);
	/* A full store may have no room for the directory, and sandboxes can be created without it.
	 */
	builder.records = build_records_open(&builder.store, &builder.scope, &err);
	if (builder.records < 0 && verb->run == verb_create)
		return cli_report_error(&err);
	return cli_finish(verb->run(&builder, &err) < 0 ? cli_report_error(&err) : 0);
}
