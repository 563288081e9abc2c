#include "guest/stream.h"

#include <errno.h>
#include <poll.h>

#include "base/io.h"
#include "base/units.h"

#define BATCH_BYTES (256 << 10)

static int fail_connection(struct error *err)
{
	return errno == ETIMEDOUT ? fail(err, STATUS_TIMED_OUT, "timed out")
				  : fail_errno(err, "lost the connection to the guest agent");
}

int stream_send(struct agent_call *call, bool all, struct error *err)
{
	if (!all && call->out.size < BATCH_BYTES)
		return 0;
	return send_all(call->socket, &call->out, call->cancel_fd,
			agent_call_deadline(call, NEVER)) < 0
		       ? fail_connection(err)
		       : 0;
}

static int count_received_bytes(struct agent_call *call, const struct frame *frame,
				struct error *err)
{
	call->received_bytes += frame->type == FRAME_ENTRY  ? BYTES_CHARGED_PER_ENTRY
				: frame->type == FRAME_DATA ? frame->size
							    : 0;
	if (call->max_bytes && call->received_bytes > call->max_bytes)
		return fail(err, STATUS_FAILED, "the copy exceeds the size limit of %s",
			    format_size(call->max_bytes).text);
	return 0;
}

int stream_next(struct agent_call *call, struct frame *frame, deadline_t deadline,
		struct error *err)
{
	int complete;

	if (frame->data)
		buf_consume(&call->in, frame_total_size(frame));
	while ((complete = frame_peek(call->in.data, call->in.size, MAX_FRAME_DATA, frame)) == 0) {
		/* A peer that never stops sending must not outlast the timeout. */
		errno = ETIMEDOUT;
		if (deadline_left(agent_call_deadline(call, NEVER)) == 0)
			break;

		const ssize_t got = wait_fd(call->socket, POLLIN, call->cancel_fd,
					    agent_call_deadline(call, deadline)) < 0
					    ? -1
					    : buf_read(&call->in, call->socket, BATCH_BYTES);

		errno = got ? errno : ECONNRESET;
		if (got == 0 || (got < 0 && !errno_is_transient()))
			break;
	}
	if (complete <= 0) {
		*frame = (struct frame){ 0 };
		return complete ? protocol_violation(err) : fail_connection(err);
	}
	return frame->type == FRAME_REFUSED ? protocol_read_refusal(frame, err)
					    : count_received_bytes(call, frame, err);
}

void stream_add_done(struct buf *out, uint64_t skipped)
{
	const size_t frame_start = frame_begin(out, FRAME_DONE);

	field_add_number(out, FIELD_COUNT, skipped);
	frame_end(out, frame_start);
}
