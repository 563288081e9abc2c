/*
 * space-export: writes a sandbox or a template to stdout or to a file, as a stream that
 * space-import reads.
 */
#include <libgen.h>
#include <signal.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/cli.h"
#include "cli/on_server.h"
#include "filestream/tree.h"
#include "remote/user.h"
#include "tool/for_each.h"
#include "transfer/cleanup_process.h"
#include "transfer/export.h"

struct options {
	const char *template, *output;
	bool thin, thin_disk, no_bases;
	struct export_options export;
	int fd;
};

static const struct option_spec specs[] = {
	{ 0, "template", "TEMPLATE", set_text, offsetof(struct options, template),
	  "export this template instead of a sandbox" },
	{ 0, "no-bases", NULL, set_flag, offsetof(struct options, no_bases),
	  "omit a template's base snapshot memory, which only --thin exports need" },
	{ 0, "thin", NULL, set_flag, offsetof(struct options, thin),
	  "write only differences from the template release and base snapshot" },
	{ 0, "thin-disk", NULL, set_flag, offsetof(struct options, thin_disk),
	  "write only the disk's differences, but all of the memory" },
	{ 0, "skip-unreadable", NULL, set_flag, offsetof(struct options, export.skips_unreadable),
	  "skip data that cannot be read, and list what was skipped" },
	{ 'o', "output", "FILE", set_text, offsetof(struct options, output),
	  "write to FILE, replacing it only when the export is complete" },
	{ 0 },
};

static int export_one(const struct sandbox_ref *target, void *context, struct error *err)
{
	const struct options *options = context;

	return export_sandbox(target, &options->export, options->fd, err);
}

/* Exports SANDBOX, or the template in OPTIONS if SANDBOX is null. Returns an exit status. */
static int export_to(int fd, const char *sandbox, struct options *options)
{
	autostore struct store store = { 0 };
	struct error err;

	options->fd = fd;
	if (user_needs_server())
		return on_server_run(&(struct on_server_options){ .output = &fd });
	if (sandbox)
		return for_one_sandbox(sandbox, export_one, options);
	if (store_open(&store, NULL, &err) < 0 ||
	    export_template(&store, options->template, &options->export, fd, &err) < 0)
		return cli_report_error(&err);
	return 0;
}

static int report_file_error(const char *path)
{
	struct error err;

	tree_failure_to_create(path, &err);
	return cli_report_error(&err);
}

static int export_in_place(int fd, const char *path, const char *sandbox, struct options *options)
{
	const int status = export_to(fd, sandbox, options);

	return !status && sync_output(fd) < 0 ? report_file_error(path) : status;
}

/* A regular file is written as a temporary file, which replaces PATH only once it is complete. */
static int export_to_file(const char *path, const char *sandbox, struct options *options)
{
	autofree char *real = path_resolve(path);
	autofree char *copy = copy_string(real);
	struct stat old;
	const bool exists = stat(path, &old) == 0;

	/* A device or a pipe must not be replaced. */
	if ((exists && !S_ISREG(old.st_mode)) || ends_with(path, "/")) {
		autoclose int fd = file_open(AT_FDCWD, path, O_WRONLY, NULL);

		return fd < 0 ? report_file_error(path)
			      : export_in_place(fd, path, sandbox, options);
	}

	autoclose int dir = dir_open(AT_FDCWD, dirname(copy), NULL);
	autotempfile struct temp_file temp_file = TEMP_FILE_INIT;

	if (dir < 0 || temp_file_open(&temp_file, dir, exists, 0600) < 0)
		return report_file_error(path);

	const int status = export_to(temp_file.fd, sandbox, options);

	return !status && temp_file_publish(&temp_file, AT_FDCWD, real, DURABLE) < 0
		       ? report_file_error(path)
		       : status;
}

int main(int argc, char **argv)
{
	struct options options = { 0 };
	const struct cli_tool tool = {
		.name = "space-export",
		.operands = "SANDBOX",
		.summary = "Export a suspended or stopped sandbox, or a template, as a stream for "
			   "space-import.",
		.example = "space-export build | ssh host.example.com space-import",
		.groups = { { specs, &options } },
		.max_operands = 1,
		.has_client_part = true,
	};
	const char *sandbox = *cli_parse(&tool, argc, argv);
	const bool to_file = options.output && !same(options.output, "-");
	struct error err;

	if (!sandbox == !options.template)
		cli_usage_error("expected SANDBOX or --template");
	if (sandbox ? options.no_bases : options.thin || options.thin_disk)
		cli_usage_error(
			"--thin and --thin-disk are for a sandbox, and --no-bases for a template");
	if (options.thin && options.thin_disk)
		cli_usage_error("--thin and --thin-disk cannot be used together");
	if (!to_file && user_has_terminal(STDOUT_FILENO))
		cli_usage_error(
			"standard output is a terminal; send the stream to a file or a pipe");
	/*
	 * A closed pipe must not kill this process before it removes the copy that it exports from.
	 */
	signal(SIGPIPE, SIG_IGN);
	if (!user_needs_server() &&
	    (transfer_check_caller(&err) < 0 || cleanup_process_start(&err) < 0))
		return cli_report_error(&err);
	options.export.mode = options.thin	  ? EXPORT_THIN
			      : options.thin_disk ? EXPORT_THIN_DISK
						  : EXPORT_FULL;
	options.export.with_bases = !options.no_bases;
	return to_file && !user_is_served()
		       ? export_to_file(options.output, sandbox, &options)
		       : export_in_place(STDOUT_FILENO, "standard output", sandbox, &options);
}
