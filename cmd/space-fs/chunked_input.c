#include "chunked_input.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "base/io.h"
#include "guest/stream.h"
#include "http/body.h"
#include "remote/user.h"

int send_chunked_input(struct agent_call *call, struct error *err)
{
	struct http_body body = { .framing = FRAMING_CHUNKED };
	CLEANUP(headers_free) struct http_headers trailers = { 0 };
	autobuf struct buf in = { 0 };
	autobuf struct buf data = { 0 };
	const int input = user_input();

	for (int complete = 0; !complete;) {
		/*
		 * Stop sending if the guest has replied or the call has timed out. The caller reads
		 * the reply next, and finds the timeout then.
		 */
		if (call->in.size ||
		    wait_fd(call->socket, POLLIN, input, agent_call_deadline(call, NEVER)) == 0 ||
		    errno == ETIMEDOUT)
			return 0;

		const ssize_t got = buf_read(&in, input, CREDIT_WINDOW);

		if (got < 0 && !errno_is_transient())
			return fail_errno(err, "standard input");
		if (!got)
			return fail(err, STATUS_INVALID,
				    "standard input ended before the last chunk");
		if ((complete = http_body_read(&body, &in, &data, &trailers, err)) < 0)
			return -1;
		for (size_t size;
		     (size = data.size < MAX_FRAME_DATA ? data.size : MAX_FRAME_DATA);) {
			frame_add(&call->out, FRAME_DATA, data.data, size);
			buf_consume(&data, size);
		}
		if (complete)
			stream_add_done(&call->out, 0);
		if (stream_send(call, true, err) < 0)
			return -1;
	}
	return 0;
}
