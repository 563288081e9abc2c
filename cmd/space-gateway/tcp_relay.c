#include "tcp_relay.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/io.h"
#include "http/websocket_redact.h"

/* A direction that reads this many bytes at once switches to splice(2), which avoids copying. */
#define SPLICE_THRESHOLD (32 << 10)
#define PIPE_SIZE (1 << 20)

struct direction {
	struct channel *from, *to;
	int pipe[2];
	size_t piped;
	bool tried_pipe;
	struct ws_redactor websocket; /* used only if it has a redactor */
};

static void open_pipe(struct direction *direction)
{
	direction->tried_pipe = true;
	if (pipe2(direction->pipe, O_CLOEXEC | O_NONBLOCK) == 0 &&
	    fcntl(direction->pipe[0], F_SETPIPE_SZ, PIPE_SIZE) < 0) {
		/*
		 * The limit on large pipes has been reached, and a small pipe is slower than
		 * copying.
		 */
		close_fd(&direction->pipe[0]);
		close_fd(&direction->pipe[1]);
	}
}

static bool is_drained(const struct direction *direction)
{
	return !direction->from->in.size && !channel_backlog(direction->to) && !direction->piped;
}

static void splice_some(struct direction *direction, bool readable)
{
	const ssize_t got = readable && !direction->piped
				    ? splice(direction->from->fd, NULL, direction->pipe[1], NULL,
					     PIPE_SIZE, SPLICE_F_NONBLOCK)
				    : -1;

	if (got > 0) {
		direction->piped = (size_t)got;
	} else if (readable && !direction->piped && (got == 0 || !errno_is_transient())) {
		direction->from->read_ended = true;
		direction->from->error = got ? strerrordesc_np(errno) : direction->from->send_error;
	}

	const ssize_t sent = direction->piped ? splice(direction->pipe[0], NULL, direction->to->fd,
						       NULL, direction->piped, SPLICE_F_NONBLOCK)
					      : 0;

	if (sent >= 0) {
		direction->piped -= (size_t)sent;
	} else if (!errno_is_transient()) {
		channel_send_failed(direction->to);
		direction->piped = 0;
	}
}

static void copy_some(struct direction *direction, short events)
{
	struct channel *from = direction->from, *to = direction->to;

	channel_receive(from, events);
	if (!direction->tried_pipe && from->in.size >= SPLICE_THRESHOLD && !from->tls && !to->tls)
		open_pipe(direction);
	if (direction->piped)
		return;
	channel_send(to);
	if (channel_backlog(to) < QUEUE_LIMIT) {
		if (!direction->websocket.redactor) {
			buf_move(&to->out, &from->in, from->in.size);
		} else if (!ws_redactor_process(&direction->websocket, &from->in, &to->out)) {
			from->read_ended = true;
			from->error = "cannot redact secrets from a WebSocket frame";
		}
		channel_send(to);
	}
}

static void transfer(struct direction *direction, short events)
{
	const bool has_error = events & POLLERR;

	if (direction->piped ||
	    (direction->pipe[0] >= 0 && !direction->to->write_closed && !has_error &&
	     is_drained(direction) && !direction->from->read_ended)) {
		splice_some(direction, events & (POLLIN | POLLHUP));
		events &= POLLERR;
	}
	copy_some(direction, events);
	if (direction->from->read_ended && !direction->from->error && !direction->from->in.size &&
	    !direction->piped) {
		channel_finish(direction->to, !direction->from->truncated);
		channel_send(direction->to);
	}
}

static struct pollfd direction_pollfd(const struct direction *outward,
				      const struct direction *inward)
{
	struct channel *channel = outward->from;
	struct pollfd watched = channel_pollfd(channel);

	channel_trim(channel);
	/* To keep the bytes in order, splicing starts only when the queues are empty. */
	if (outward->pipe[0] >= 0 && !is_drained(outward))
		watched.events &= ~POLLIN;
	if (inward->piped)
		watched = (struct pollfd){ channel->fd, (short)(watched.events | POLLOUT), 0 };
	if (!watched.events && channel->write_closed)
		watched.fd = -1;
	return watched;
}

static bool has_failed(const struct direction *direction)
{
	return direction->from->error && is_drained(direction);
}

static bool is_finished(const struct direction *direction)
{
	return direction->from->read_ended && direction->to->write_closed;
}

void tcp_relay(struct flow *flow, const struct grant *grant, struct channel *guest,
	       struct channel *upstream, struct redactor *redactor)
{
	struct direction directions[2] = {
		{ .from = guest, .to = upstream, .pipe = { -1, -1 } },
		{ .from = upstream,
		  .to = guest,
		  .pipe = { -1, -1 },
		  .tried_pipe = redactor != NULL,
		  .websocket.redactor = redactor },
	};
	struct pollfd fds[2] = { { 0 }, { 0 } };
	bool failed = grant->revoked;

	while (!failed) {
		transfer(&directions[0], fds[0].revents);
		transfer(&directions[1], fds[1].revents);
		failed = has_failed(&directions[0]) || has_failed(&directions[1]);
		if (failed || (is_finished(&directions[0]) && is_finished(&directions[1])))
			break;
		fds[0] = direction_pollfd(&directions[0], &directions[1]);
		fds[1] = direction_pollfd(&directions[1], &directions[0]);
		flow_poll(flow, fds, COUNT(fds), NEVER);
		failed = grant->revoked;
	}
	for (size_t i = 0; i < COUNT(directions); i++) {
		close_fd(&directions[i].pipe[0]);
		close_fd(&directions[i].pipe[1]);
		ws_redactor_free(&directions[i].websocket);
		channel_close(directions[i].from, failed);
	}
}
