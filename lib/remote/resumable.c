#include "remote/resumable.h"

#include <sys/socket.h>

#include "base/io.h"

#define ACKNOWLEDGE_EVERY (256 * KIB)

static void discard(struct resumable *stream, size_t size)
{
	buf_consume(&stream->out, size);
	stream->out_offset += size;
	stream->out_sent = stream->out_sent > size ? stream->out_sent - size : 0;
}

static void acknowledge_if_due(struct resumable *stream)
{
	if (stream->received - stream->acknowledged < ACKNOWLEDGE_EVERY &&
	    deadline_left(stream->heartbeat))
		return;
	remote_add_number(&stream->out, REMOTE_ACK, REMOTE_FIELD_COUNT, stream->received);
	stream->acknowledged = stream->received;
	stream->heartbeat = deadline_in(HEARTBEAT_INTERVAL);
}

static bool has_unsent(const struct resumable *stream)
{
	return !stream->cannot_send && stream->out_sent < stream->out.size;
}

void resumable_send(struct resumable *stream)
{
	if (stream->socket < 0)
		return;
	if (stream->can_resume)
		acknowledge_if_due(stream);
	if (!has_unsent(stream))
		return;

	const ssize_t sent = send(stream->socket, stream->out.data + stream->out_sent,
				  stream->out.size - stream->out_sent, MSG_DONTWAIT | MSG_NOSIGNAL);

	/* The socket stays open after a failure, because the peer may have sent the reason. */
	if (sent < 0)
		stream->cannot_send = !errno_is_transient();
	else if (stream->can_resume)
		stream->out_sent += (size_t)sent;
	else
		discard(stream, (size_t)sent);
}

struct pollfd resumable_pollfd(const struct resumable *stream, deadline_t *deadline)
{
	if (stream->can_resume && stream->socket >= 0)
		*deadline = deadline_earlier(*deadline, stream->heartbeat);
	return (struct pollfd){ stream->socket, has_unsent(stream) ? POLLIN | POLLOUT : POLLIN, 0 };
}

static void drop_taken_frame(struct resumable *stream)
{
	buf_consume(&stream->in, stream->in_taken);
	stream->in_taken = 0;
}

void resumable_receive(struct resumable *stream)
{
	drop_taken_frame(stream);

	const ssize_t got = buf_read(&stream->in, stream->socket, 2 * MAX_REMOTE_FRAME);

	if (got > 0) {
		stream->received += (uint64_t)got;
		stream->heard_at = deadline_in(0);
	} else if (got == 0 || !errno_is_transient()) {
		close_fd(&stream->socket);
	}
}

static int handle_acknowledgement(struct resumable *stream, uint64_t count, struct error *err)
{
	if (count > stream->out_offset + stream->out.size)
		return remote_violation(err);
	/* An acknowledgement that was sent again after a reconnection may be out of date. */
	if (count > stream->out_offset)
		discard(stream, count - stream->out_offset);
	return 0;
}

int resumable_next(struct resumable *stream, size_t limit, struct frame *frame, struct error *err)
{
	for (;;) {
		drop_taken_frame(stream);

		const int complete = frame_peek(stream->in.data, stream->in.size, limit, frame);

		if (complete <= 0)
			return complete ? remote_violation(err) : 0;
		stream->in_taken = frame_total_size(frame);
		if (frame->type != REMOTE_ACK)
			return 1;
		if (handle_acknowledgement(stream, field_number(frame, REMOTE_FIELD_COUNT), err) <
		    0)
			return -1;
	}
}

int resumable_continue(struct resumable *stream, int socket, uint64_t peer_received,
		       struct error *err)
{
	close_fd(&stream->socket);
	stream->socket = socket;
	stream->cannot_send = false;
	stream->out_sent = 0;
	stream->heard_at = deadline_in(0);
	return peer_received < stream->out_offset
		       ? remote_violation(err)
		       : handle_acknowledgement(stream, peer_received, err);
}

void resumable_free(struct resumable *stream)
{
	close_fd(&stream->socket);
	buf_free(&stream->in);
	buf_free(&stream->out);
}
