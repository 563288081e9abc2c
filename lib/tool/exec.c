#include "tool/exec.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/io.h"
#include "base/stdio_writer.h"
#include "base/warning.h"
#include "cli/key_value.h"
#include "cli/on_server.h"
#include "guest/relay.h"
#include "ipc/supervisor.h"
#include "record/state.h"
#include "remote/user.h"
#include "sandbox/guest_call.h"
#include "tool/exec_request.h"

#define FIELD(member) offsetof(struct exec_options, member)
#define STATUS_FILE_OPTION \
	{ \
		0, "status-file", "FILE", set_text, FIELD(status_path), \
			"write how the command ended to FILE, as JSON" \
	}

const struct option_spec exec_option_specs[] = {
	{ 't', "tty", NULL, set_flag, FIELD(terminal), "give the command a pseudo-terminal" },
	{ 'n', "no-stdin", NULL, set_flag, FIELD(no_input),
	  "give the command no input, and do not read stdin" },
	{ 'i', "interactive", NULL, set_flag, FIELD(input),
	  "pass stdin to the command (the default)" },
	{ 'u', "user", "USER[:GROUP]", set_text, FIELD(user),
	  "guest user (default from the sandbox's spec or template, else root)" },
	{ 'w', "workdir", "DIR", set_text, FIELD(workdir),
	  "working directory (default the template's, else the user's home)" },
	{ 'e', "env", "KEY[=VALUE]", add_env_var, FIELD(env),
	  "set an environment variable for this command" },
	{ 0, "timeout", "DURATION", set_duration, FIELD(timeout_ms),
	  "kill the command and all its processes after DURATION, and exit 124" },
	STATUS_FILE_OPTION,
	{ 0 },
};

const struct option_spec attach_option_specs[] = { STATUS_FILE_OPTION, { 0 } };

void exec_check_options(const struct exec_options *options)
{
	if (options->input && options->no_input)
		cli_usage_error("-i and -n cannot be used together");
	if (options->input && options->detach && !options->terminal)
		cli_usage_error("-i cannot be used with -d, which passes no input; add -t to send "
				"input later with space-attach");
}

const char *require_command_id(const char *operand)
{
	if (!id_valid(operand, COMMAND_ID_PREFIX))
		cli_usage_error("'%s' is not a command ID from space-exec -d or space-ps", operand);
	return operand;
}

/*
 * If PATH is our own stdout or stderr, as /dev/stderr is, returns a duplicate of that descriptor,
 * and otherwise -1. Opening the path again would truncate and overwrite a file that the stream is
 * redirected to.
 */
static int dup_if_own_stream(const char *path)
{
	struct stat wanted, stream;

	for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
		if (stat(path, &wanted) == 0 && fstat(fd, &stream) == 0 &&
		    wanted.st_dev == stream.st_dev && wanted.st_ino == stream.st_ino)
			return fcntl(fd, F_DUPFD_CLOEXEC, 0);
	return -1;
}

int status_file_open(const struct exec_options *options)
{
	struct error err;

	if (!options->status_path || user_is_served())
		return -1;

	int fd = dup_if_own_stream(options->status_path);

	if (fd < 0)
		fd = open(options->status_path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOCTTY,
			  0666);
	if (fd < 0) {
		error_set_errno(&err, "%s", options->status_path);
		cli_die(&err);
	}
	return fd;
}

/* Returns STATUS, or a failure status if the line cannot be written. */
static int write_status_line(int status_file, const struct buf *line, int status)
{
	struct error err;

	if (user_is_served())
		user_notify(REMOTE_STATUS_REPORT, line->data, line->size);
	if (status_file < 0 || write_all(status_file, line->data, line->size) == 0)
		return status;
	error_set_errno(&err, "cannot write the status file");
	return cli_report_error(&err);
}

static int write_report(int status_file, const struct json *report, int status)
{
	autobuf struct buf line = { 0 };

	json_write(&line, report);
	buf_add_string(&line, "\n");
	return write_status_line(status_file, &line, status);
}

int exec_fail(int status_file, const struct error *err)
{
	const int status = cli_report_error(err);
	autojson struct json *report = json_new(JSON_OBJECT);

	json_add_string(report, "reason", status == STATUS_TIMED_OUT ? "timeout" : "error");
	json_add_number(report, "status", (uint64_t)status);
	json_add_string(report, "message", err->text);
	return write_report(status_file, report, status);
}

int exec_on_server(int status_file, const struct file_offers *offers)
{
	autobuf struct buf line = { 0 };
	struct error err;
	const int status = on_server_try(
		&(struct on_server_options){ .offers = offers, .status_report = &line }, &err);

	return status < 0 ? exec_fail(status_file, &err)
			  : write_status_line(status_file, &line, status);
}

static int fail_for_sandbox(const struct sandbox *sandbox, int status_file, struct error *err)
{
	if (err->status < STATUS_TIMED_OUT)
		error_prefix(err, "%s", *sandbox->name ? sandbox->name : sandbox->id);
	return exec_fail(status_file, err);
}

static int report_outcome(int status_file, const char *id, const struct command_result *outcome)
{
	autojson struct json *report = json_new(JSON_OBJECT);

	if (outcome->output_dropped)
		cli_warn("%s: some output is missing, because the sandbox keeps only recent output",
			 id);
	exec_outcome_to_json(report, id, outcome);
	return write_report(status_file, report, outcome->status);
}

struct pause_watch {
	int dir;
	const struct sandbox *sandbox;
	bool warned;
};

/*
 * When the host pauses the sandbox for lack of disk space or memory, the command seems to hang, so
 * tell the user why.
 */
static void warn_if_paused(void *context)
{
	struct pause_watch *watch = context;
	const struct status_report report = state_read(watch->dir);
	const bool paused_by_host = report.paused_for_disk_space ||
				    (report.for_low_memory && report.state == STATE_PAUSED);

	if (paused_by_host && !watch->warned)
		warning_report(report.paused_for_disk_space ? REASON_OUT_OF_DISK
							    : REASON_MEMORY_LOW,
			       "%s: the sandbox is paused: %s",
			       sandbox_display_name(watch->sandbox), report.reason);
	watch->warned = paused_by_host;
}

static int relay_until_exit(struct guest_call *guest, int dir, const struct sandbox *sandbox,
			    const char *id, struct relay_options options, int status_file)
{
	struct pause_watch watch = { dir, sandbox, false };
	struct command_result outcome;
	struct error err;

	options.while_silent = warn_if_paused;
	options.context = &watch;
	if (relay_run(&guest->call, &options, &outcome, &err) == 0)
		return report_outcome(status_file, id, &outcome);
	guest_call_explain_error(guest, &err);
	if (err.reason == REASON_SUSPENDED) {
		const struct status_report report = state_read(dir);

		error_set(&err, err.status,
			  "the sandbox was suspended%s%s; use space-attach to reconnect to %s",
			  report.for_low_memory ? " because " : "",
			  report.for_low_memory ? report.reason : "", id);
		err.reason = REASON_SUSPENDED;
	}
	return fail_for_sandbox(sandbox, status_file, &err);
}

static uint64_t flags_for(const struct exec_options *options, bool terminal)
{
	uint64_t flags = terminal ? COMMAND_TERMINAL : 0;

	if (options->no_input || (options->detach && !terminal))
		flags |= COMMAND_NO_INPUT;
	if (!options->detach && stdio_outputs_are_same_file())
		flags |= COMMAND_MERGE_STDERR;
	return flags;
}

static int build_request(struct buf *out, const struct sandbox *sandbox,
			 const struct exec_options *options, const char *id, bool terminal,
			 char *const *argv, struct error *err)
{
	const size_t frame_start = protocol_begin_request(out, FRAME_EXEC);

	field_add_string(out, FIELD_ID, id);
	field_add_number(out, FIELD_FLAGS, flags_for(options, terminal));
	if (terminal)
		terminal_add_size(out);
	exec_request_add_fields(out, sandbox, options, terminal, argv);
	return exec_request_end(out, frame_start, err);
}

static int print_command_id(const char *id)
{
	autojson struct json *object = json_new(JSON_OBJECT);

	json_add_string(object, "id", id);
	if (cli_wants_json())
		cli_print_json(object);
	else
		puts(id);
	return cli_finish(0);
}

int exec_command(const struct store *store, int dir, const struct sandbox *sandbox,
		 const struct exec_options *options, char *const *argv, int status_file)
{
	const bool interactive = !*argv && !options->no_input && user_has_terminal(STDIN_FILENO);
	const struct relay_options relay = {
		.input = !options->no_input,
		.terminal = options->terminal || interactive,
		.timeout_ms = options->timeout_ms,
	};
	autoguestcall struct guest_call guest = GUEST_CALL_INIT;
	char id[ID_SIZE];
	struct error err;
	uint64_t flags;

	id_generate(id, COMMAND_ID_PREFIX);
	/* This timeout covers only starting the command. The relay has its own. */
	guest.call.timeout_ms = options->timeout_ms ? options->timeout_ms + TIMEOUT_GRACE : 0;
	if (build_request(&guest.call.out, sandbox, options, id, relay.terminal, argv, &err) < 0 ||
	    exec_request_audit(store, sandbox, id, argv, &err) < 0 ||
	    guest_call_begin_waking(&guest, &(struct sandbox_ref){ store, dir, sandbox->id },
				    &flags, &err) < 0)
		return fail_for_sandbox(sandbox, status_file, &err);
	return options->detach ? print_command_id(id)
			       : relay_until_exit(&guest, dir, sandbox, id, relay, status_file);
}

int exec_attach(const struct store *store, int dir, const struct sandbox *sandbox, const char *id,
		int status_file)
{
	const bool can_type = user_has_terminal(STDIN_FILENO);
	autoguestcall struct guest_call guest = GUEST_CALL_INIT;
	struct buf *out = &guest.call.out;
	const size_t frame_start = protocol_begin_request(out, FRAME_ATTACH);
	struct error err;
	uint64_t flags;

	field_add_string(out, FIELD_ID, id);
	field_add_number(out, FIELD_FLAGS, can_type ? COMMAND_TERMINAL : 0);
	terminal_add_size(out);
	frame_end(out, frame_start);
	if (exec_request_audit(store, sandbox, id, NULL, &err) < 0 ||
	    guest_call_begin_waking(&guest, &(struct sandbox_ref){ store, dir, sandbox->id },
				    &flags, &err) < 0)
		return fail_for_sandbox(sandbox, status_file, &err);

	const bool typing = can_type && (flags & COMMAND_TERMINAL);

	return relay_until_exit(&guest, dir, sandbox, id,
				(struct relay_options){ .input = typing,
							.terminal = typing,
							.detach_when_closed = true },
				status_file);
}
