/* space-cp: copies files and directory trees into and out of a sandbox or a volume. */
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/cli.h"
#include "cli/on_server.h"
#include "filestream/tree.h"
#include "remote/user.h"
#include "tool/file_copy.h"
#include "tool/for_each.h"

struct job {
	struct file_copy copy;
	const char *host_path, *path;
	bool to_guest;
	int status; /* the exit status for a failure on a host file */
};

static int add_pattern(void *field, const char *text, struct error *err)
{
	autofree char *pattern = copy_string(text);

	/* As in .gitignore, a final slash must not tie a name to the top of the tree. */
	while (ends_with(pattern, "/"))
		*strrchr(pattern, '/') = '\0';
	return *pattern ? add_text(field, pattern, err)
			: fail(err, STATUS_INVALID, "the pattern is empty");
}

static const struct option_spec specs[] = {
	{ 'u', "user", "USER[:GROUP]", set_text, offsetof(struct file_copy, user),
	  "guest user (default from the sandbox's spec or template, else root)" },
	{ 'L', "follow-link", NULL, set_flag, offsetof(struct file_copy, follow),
	  "if SRC is a symbolic link, copy its target" },
	{ 0, "exclude", "PATTERN", add_pattern, offsetof(struct file_copy, excluded),
	  "leave out the files below SRC that match PATTERN" },
	{ 0, "gitignore", NULL, set_flag, offsetof(struct file_copy, gitignore),
	  "leave out .git and the files that git ignores, when copying in" },
	{ 0, "max-size", "SIZE", set_size, offsetof(struct file_copy, max_bytes),
	  "copy out at most SIZE (default the sandbox's disk, memory and volumes)" },
	{ 0, "timeout", "DURATION", set_duration, offsetof(struct file_copy, timeout_ms),
	  "exit 124 if the copy has not finished within DURATION" },
	{ 0 },
};

/*
 * Splits SANDBOX:PATH or volume:NAME:PATH in place, leaving all but PATH in OPERAND, and returns
 * PATH ("." if it is empty). Returns NULL if OPERAND is a path on the host.
 */
static const char *split_path(char *operand)
{
	char *colon = strchr(operand, ':');

	if (!colon || colon == operand || *operand == '.' ||
	    memchr(operand, '/', (size_t)(colon - operand)))
		return NULL;
	if (starts_with(operand, VOLUME_PREFIX) && strchr(colon + 1, ':'))
		colon = strchr(colon + 1, ':');
	*colon = '\0';
	return colon[1] ? colon + 1 : ".";
}

static int copy(const struct sandbox_ref *target, void *context, struct error *err)
{
	struct job *job = context;

	const int result =
		job->to_guest
			? file_copy_to_guest(target, job->host_path, job->path, &job->copy, err)
			: file_copy_from_guest(target, job->path, job->host_path, &job->copy, err);

	if (result == 0 || err->reason != REASON_HOST_FILE)
		return result;
	/*
	 * Report the error here: for_one_sandbox() would put the sandbox's name before a host path.
	 */
	job->status = cli_report_error(err);
	return 0;
}

static int copy_on_server(const struct job *job)
{
	const bool to_stdout = !job->to_guest && same(job->host_path, "-");
	autofileoffers struct file_offers offers = { 0 };
	struct error err;

	if (job->to_guest)
		file_copy_offer_source(&offers, job->host_path, &job->copy);
	else if (!to_stdout)
		file_copy_offer_destination(&offers, job->path, job->host_path, NULL);

	const int status = on_server_run(&(struct on_server_options){ .offers = &offers });

	if (status || !to_stdout || sync_output(STDOUT_FILENO) == 0)
		return status;
	tree_failure("cannot sync the tar archive", &err);
	return cli_report_error(&err);
}

int main(int argc, char **argv)
{
	static struct job job;
	const struct cli_tool tool = {
		.name = "space-cp",
		.operands = "SRC DST",
		.summary =
			"Copy a file or a directory into or out of a sandbox. Either SRC or DST "
			"is SANDBOX:PATH,\n"
			"or volume:NAME:PATH. The other is a path on the host, or - for a tar archive on\n"
			"stdin or stdout.",
		.example = "space-cp src build:/work && space-cp build:/work/src/out.txt .",
		.groups = { { specs, &job.copy } },
		.repeatable = "exclude",
		.min_operands = 2,
		.max_operands = 2,
		.has_client_part = true,
	};
	char **operands = cli_parse(&tool, argc, argv);
	const char *from = split_path(operands[0]), *to = split_path(operands[1]);

	if (!from == !to)
		cli_usage_error(
			"exactly one of SRC and DST must be SANDBOX:PATH or volume:NAME:PATH");
	job.to_guest = to != NULL;
	if (job.to_guest && job.copy.max_bytes)
		cli_usage_error("--max-size applies only to copying out of a sandbox");
	job.path = to ? to : from;
	job.host_path = operands[!job.to_guest];
	if (job.copy.gitignore && (!job.to_guest || same(job.host_path, "-")))
		cli_usage_error(
			"--gitignore applies only to a directory on the host; use --exclude");
	if (same(job.host_path, "-") &&
	    user_has_terminal(job.to_guest ? STDIN_FILENO : STDOUT_FILENO))
		cli_usage_error("cannot use a terminal for a tar archive; use a file or a pipe");
	if (user_needs_server())
		return copy_on_server(&job);

	const char *place = operands[job.to_guest];
	static struct attachment volume;

	job.copy.volume = starts_with(place, VOLUME_PREFIX) ? &volume : NULL;

	const int status = job.copy.volume ? for_one_volume(place + strlen(VOLUME_PREFIX),
							    job.to_guest, &volume, copy, &job)
					   : for_one_sandbox(place, copy, &job);

	if (job.copy.skipped)
		cli_warn("%" PRIu64 " devices, sockets or pipes were skipped", job.copy.skipped);
	return status ? status : job.status;
}
