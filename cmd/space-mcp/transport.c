/* The event loop between the client and the workers. It never blocks on any one of them. */
#include "transport.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

#include "base/io.h"
#include "base/stdio_writer.h"
#include "remote/user.h"

/*
 * While this much output is waiting for the client to read it, nothing is done that would add more.
 */
#define MAX_BACKLOG MIB

enum {
	WATCH_INPUT = MAX_CALLS,
	WATCH_OUTPUT,
	WATCHES
};

struct loop {
	struct transport transport;
	struct message_reader reader;
	struct stdio_writer writer;
	bool input_ended;
};

static void handle_messages(struct loop *loop)
{
	struct client_message received;

	while (loop->transport.out.size < MAX_BACKLOG &&
	       message_reader_next(&loop->reader, &received)) {
		protocol_receive(&loop->transport, &received);
		json_free(&received.json);
	}
}

static void read_input(struct loop *loop)
{
	const ssize_t got = buf_read(&loop->reader.in, STDIN_FILENO, 64 * KIB);

	if (got > 0 || (got < 0 && errno_is_transient()))
		return;
	loop->input_ended = true;
	buf_add_string(&loop->reader.in, "\n");
}

static void service_call(struct transport *transport, size_t at, bool readable)
{
	struct pending_call *call = &transport->calls[at];

	if (readable && buf_read(&call->result, transport->worker_fds[at], MIB) <= 0) {
		close_fd(&transport->worker_fds[at]);
		protocol_finish_call(transport, call);
	} else if (call->progress_token && !deadline_left(call->next_progress)) {
		protocol_send_progress(transport, call);
	}
}

static int poll_once(struct loop *loop)
{
	struct transport *transport = &loop->transport;
	const bool can_queue = transport->out.size < MAX_BACKLOG;
	struct pollfd fds[WATCHES] = {
		[WATCH_INPUT] = { can_queue ? STDIN_FILENO : -1, POLLIN, 0 },
		[WATCH_OUTPUT] = { loop->writer.fd, transport->out.size ? POLLOUT : 0, 0 },
	};
	deadline_t due = NEVER;

	for (size_t i = 0; i < MAX_CALLS; i++) {
		fds[i] = (struct pollfd){ can_queue ? transport->worker_fds[i] : -1, POLLIN, 0 };
		if (can_queue && transport->calls[i].progress_token)
			due = deadline_earlier(due, transport->calls[i].next_progress);
	}
	poll(fds, WATCHES, deadline_left(due));
	errno = EPIPE;
	if ((fds[WATCH_OUTPUT].revents & ~POLLOUT) ||
	    (fds[WATCH_OUTPUT].revents && stdio_writer_write(&loop->writer, &transport->out) < 0 &&
	     !errno_is_transient()))
		return -1;
	if (fds[WATCH_INPUT].revents)
		read_input(loop);
	for (size_t i = 0; i < MAX_CALLS && can_queue; i++)
		service_call(transport, i, fds[i].revents);
	handle_messages(loop);
	return 0;
}

int transport_serve(const struct server *server, struct error *err)
{
	struct loop loop = { .transport.server = server };
	struct transport *transport = &loop.transport;
	int result = 0;

	signal(SIGPIPE, SIG_IGN);
	signal(SIGCHLD, SIG_IGN);
	user_input();
	stdio_writer_open(&loop.writer, STDOUT_FILENO);
	for (size_t i = 0; i < MAX_CALLS; i++)
		transport->worker_fds[i] = -1;
	transport->worker_fds[MAX_CALLS] = loop.writer.fd == STDOUT_FILENO ? -1 : loop.writer.fd;
	while (result == 0 && (!loop.input_ended || loop.reader.in.size))
		result = poll_once(&loop);

	const int cause = errno;

	for (size_t i = 0; i < MAX_CALLS; i++) {
		close_fd(&transport->worker_fds[i]);
		json_free(&transport->calls[i].id);
		protocol_finish_call(transport, &transport->calls[i]);
	}
	stdio_writer_close(&loop.writer);
	errno = cause;
	if (result == 0)
		result = write_all(STDOUT_FILENO, transport->out.data, transport->out.size);
	/* EPIPE is not an error: a client may disconnect without notice. */
	result = result < 0 && errno != EPIPE ? fail_errno(err, "standard output") : 0;
	buf_free(&transport->out);
	message_reader_free(&loop.reader);
	signal(SIGCHLD, SIG_DFL);
	return result;
}
