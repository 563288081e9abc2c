#include "cli/on_server.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "base/process.h"
#include "cli/report.h"
#include "remote/client.h"

static _Noreturn void die_of_signal(int number)
{
	/* A core dump of the client would say nothing about the served tool. */
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
	process_reset_signals();
	/* The server cannot stop this process by naming a signal such as SIGSTOP. */
	if (number != SIGSTOP && number != SIGTSTP && number != SIGTTIN && number != SIGTTOU)
		raise(number);
	_Exit(128 + number);
}

/* The served tool wrote to a pipe, so it may not know that the client could not pass that on. */
static int check_output(const struct client_result *result, struct error *err)
{
	const bool is_broken_pipe =
		result->output_error == EPIPE || result->output_error == ECONNRESET;

	if (is_broken_pipe &&
	    (result->status || result->signal || report_current_tool()->runs_command))
		return 0;
	if (is_broken_pipe)
		die_of_signal(SIGPIPE);
	errno = result->output_error;
	return errno ? fail_errno(err, "standard output") : 0;
}

int on_server_try(const struct on_server_options *options, struct error *err)
{
	static const struct on_server_options defaults = { 0 };
	struct file_server files = FILE_SERVER_INIT;
	struct client_streams streams = CLIENT_STREAMS_INIT;
	struct client_result result;

	options = options ? options : &defaults;
	if (options->offers && options->offers->count &&
	    file_server_start(&files, options->offers, err) < 0)
		return -1;
	streams.transfer = options->connection ? *options->connection : files.socket;
	streams.output = options->output ? *options->output : streams.output;
	streams.status_report = options->status_report;

	const int outcome = client_run(report_current_tool()->name, &streams, &result, err);

	file_server_stop(&files);
	if (outcome < 0 || check_output(&result, err) < 0)
		return -1;
	if (result.signal)
		die_of_signal(result.signal);
	return result.status;
}

int on_server_run(const struct on_server_options *options)
{
	struct error err;
	const int status = on_server_try(options, &err);

	return status < 0 ? cli_report_error(&err) : status;
}
