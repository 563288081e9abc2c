/* space-export: writes a sandbox or a template to stdout. */
#include <signal.h>
#include <unistd.h>

#include "cli/each.h"
#include "cli/tool.h"
#include "export/export.h"
#include "store/caller.h"

struct options {
	const char *template;
	bool thin, thin_disk, no_bases;
};

static const struct option_spec specs[] = {
	{ 0, "template", "TEMPLATE", set_text, offsetof(struct options, template),
	  "export this, and no sandbox" },
	{ 0, "no-bases", NULL, set_flag, offsetof(struct options, no_bases),
	  "leave out of it what only --thin needs" },
	{ 0, "thin", NULL, set_flag, offsetof(struct options, thin),
	  "only what differs from the sandbox's release and base" },
	{ 0, "thin-disk", NULL, set_flag, offsetof(struct options, thin_disk),
	  "only what differs from its release, but all of its memory" },
	{ 0 },
};

static int export_one(const struct target *target, void *context, struct error *err)
{
	const struct options *options = context;

	return export_sandbox(target,
			      options->thin	   ? THIN
			      : options->thin_disk ? THIN_DISK
						   : WHOLE,
			      STDOUT_FILENO, err);
}

int main(int argc, char **argv)
{
	struct options options = { 0 };
	const struct tool tool = {
		.name = "space-export",
		.operands = "SANDBOX",
		.summary =
			"Write a suspended or stopped sandbox, or a template, as a stream for space-import.",
		.example = "space-export build | ssh host.example.com space-import",
		.groups = { { specs, &options } },
		.most = 1,
	};
	const char *sandbox = *tool_start(&tool, argc, argv);
	autostore struct store store = { 0 };
	struct error err;

	if (!sandbox == !options.template)
		tool_usage_error("expected SANDBOX or --template");
	if (sandbox ? options.no_bases : options.thin || options.thin_disk)
		tool_usage_error(
			"--thin and --thin-disk are for a sandbox, and --no-bases for a template");
	if (options.thin && options.thin_disk)
		tool_usage_error("--thin and --thin-disk exclude each other");
	if (isatty(STDOUT_FILENO))
		tool_usage_error(
			"standard output is a terminal; send the stream to a file or a pipe");
	/* So that the copy that it reads from is cleared away. */
	signal(SIGPIPE, SIG_IGN);
	if (caller_require_top(&err) < 0)
		return tool_report(&err);
	if (sandbox)
		return one_sandbox(sandbox, export_one, &options);
	if (store_open(&store, NULL, &err) < 0 ||
	    export_template(&store, options.template, !options.no_bases, STDOUT_FILENO, &err) < 0)
		return tool_report(&err);
	return 0;
}
