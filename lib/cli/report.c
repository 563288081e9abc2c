/* Prints errors, warnings and progress for cli/cli.h, as text or as JSON lines. */
#include "cli/report.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "base/warning.h"
#include "remote/user.h"

static const struct cli_tool *current_tool;
static bool as_json, progress_forced;

bool cli_wants_json(void)
{
	return as_json;
}

static void print_line(FILE *stream, const struct json *value)
{
	autobuf struct buf line = { 0 };

	json_write(&line, value);
	fprintf(stream, "%s\n", buf_string(&line));
}

void cli_print_json(const struct json *value)
{
	print_line(stdout, value);
}

static void print_message(const char *kind, const char *text, int cause, enum reason reason)
{
	if (as_json) {
		autojson struct json *line = json_new(JSON_OBJECT);

		json_add_string(line, "tool", current_tool->name);
		json_add_string(line, "code", kind);
		json_add_string(line, "message", text);
		if (cause && strerrorname_np(cause))
			json_add_string(line, "cause", strerrorname_np(cause));
		if (reason)
			json_add_string(line, "reason", reason_name(reason));
		print_line(stderr, line);
	} else {
		autobuf struct buf line = { 0 };

		text_escape(&line, text, strlen(text));
		fprintf(stderr, "%s: %s\n", current_tool->name, buf_string(&line));
	}
}

static void print_warning(enum reason reason, const char *text)
{
	print_message("warning", text, 0, reason);
}

void report_init(const struct cli_tool *tool, bool json)
{
	current_tool = tool;
	as_json = json;
	warning_set_handler(print_warning);
}

const struct cli_tool *report_current_tool(void)
{
	return current_tool;
}

int cli_report_error(const struct error *err)
{
	print_message(status_name(err->status), err->text, err->cause, err->reason);
	if (current_tool->runs_command && err->status < STATUS_TIMED_OUT)
		return STATUS_EXEC_FAILED;
	return (int)err->status;
}

void cli_die(const struct error *err)
{
	exit(cli_report_error(err));
}

#define FORMAT_ARGUMENTS(text, format) \
	do { \
		va_list args; \
		va_start(args, format); \
		vsnprintf(text, sizeof(text), format, args); \
		va_end(args); \
	} while (0)

void cli_usage_error(const char *format, ...)
{
	struct error err;
	char text[800];

	FORMAT_ARGUMENTS(text, format);
	error_set(&err, STATUS_INVALID, "%s; see %s --help", text, current_tool->name);
	cli_die(&err);
}

void cli_warn(const char *format, ...)
{
	char text[2048];

	FORMAT_ARGUMENTS(text, format);
	print_warning(REASON_NONE, text);
}

void cli_force_progress(void)
{
	progress_forced = true;
}

void cli_progress(const char *format, ...)
{
	char text[1024];

	FORMAT_ARGUMENTS(text, format);
	if (progress_forced || user_has_terminal(STDERR_FILENO))
		print_message("progress", text, 0, REASON_NONE);
}

int cli_finish(int status)
{
	struct error err;

	if (fflush(stdout) == 0 && !ferror(stdout))
		return status;
	error_set_errno(&err, "standard output");

	const int failure = cli_report_error(&err);

	return status ? status : failure;
}
