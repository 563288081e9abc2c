#include "job.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/io.h"

#define CANCELLABLE_TIMEOUT SECONDS(180)
/* The most output of a program that a guest can make as long as it likes. */
#define MAX_GUEST_OUTPUT (32 * MIB)
#define LOCK_TIMEOUT SECONDS(1800)
#define LOCK_RETRY_MS 20

int redirect_stdio_to_null(void)
{
	autoclose int null = file_open(AT_FDCWD, "/dev/null", O_RDWR, NULL);

	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (null < 0 || dup2(null, fd) < 0)
			return -1;
	return 0;
}

bool job_cancelled(const struct job *job)
{
	return poll(&(struct pollfd){ job->cancel, POLLIN, 0 }, 1, 0) > 0;
}

int job_lock(const struct job *job, const char *subject, struct error *err)
{
	autofree char *name = format_string("%s/%s", job->server->name, subject);
	const deadline_t deadline = deadline_in(LOCK_TIMEOUT);

	/* Workers that waited in the kernel could pile up after their calls were cancelled. */
	while (!job_cancelled(job)) {
		const int lock = store_try_lock(&job->server->store, name);

		if (lock >= 0)
			return lock;
		if (!deadline_left(deadline))
			return fail(err, STATUS_TIMED_OUT, "an earlier call has not finished");
		poll(&(struct pollfd){ job->cancel, POLLIN, 0 }, 1, LOCK_RETRY_MS);
	}
	return fail(err, STATUS_FAILED, "the call was cancelled");
}

int job_start_call(const struct job *job, struct json *call, struct tool_process *process,
		   struct error *err)
{
	const struct server *server = job->server;
	autojson struct json *owned_call = call;
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
		return fail_errno(err, "cannot create a socket pair");

	autoclose int ours = pair[0];
	autoclose int theirs = pair[1];

	if (tool_process_start(process, &server->store, &server->caller, owned_call, theirs,
			       server->liveness_lock, err) < 0)
		return -1;
	return take_fd(&ours);
}

int job_wait_error(struct error *err)
{
	if (errno == ETIMEDOUT)
		return fail(err, STATUS_TIMED_OUT, "the sandbox did not answer in time");
	return fail_errno(err, "cannot read the sandbox's reply");
}

static int run_call(const struct job *job, struct json *call, struct buf *input, struct buf *output,
		    bool cancellable, struct error *err)
{
	const deadline_t deadline = cancellable ? deadline_in(CANCELLABLE_TIMEOUT) : NEVER;
	const int cancel = cancellable ? job->cancel : -1;
	const size_t limit = cancellable ? MAX_GUEST_OUTPUT : SIZE_MAX;
	struct tool_process process;
	autoclose int socket = job_start_call(job, call, &process, err);

	if (socket < 0)
		return -1;
	/* If sending fails, the program or the wait below fails too, and with a better message. */
	if (input)
		send_all(socket, input, cancel, deadline);
	shutdown(socket, SHUT_WR);
	while (output->size <= limit && receive_more(socket, output, cancel, deadline) >= 0)
		continue;
	if (output->size > limit)
		error_set(err, STATUS_INVALID, "the sandbox's reply is larger than %s",
			  format_size(limit).text);
	else if (errno == ECONNRESET)
		return tool_process_finish(&process, false, err);
	else
		job_wait_error(err);
	tool_process_finish(&process, true, &(struct error){ 0 });
	return -1;
}

int job_call_cancellable(const struct job *job, struct json *call, struct buf *input,
			 struct buf *output, struct error *err)
{
	return run_call(job, call, input, output, true, err);
}

struct json *job_call_for_rows(const struct job *job, struct json *call, struct error *err)
{
	autobuf struct buf output = { 0 };

	if (run_call(job, call, NULL, &output, false, err) < 0)
		return NULL;

	struct json *rows = json_new(JSON_ARRAY);

	for (struct json *row; (row = json_next_line(&output));)
		json_add(rows, NULL, row);
	return rows;
}

int job_call(const struct job *job, struct json *call, struct error *err)
{
	autojson struct json *rows = job_call_for_rows(job, call, err);

	return rows ? 0 : -1;
}
