#include "guest/agent_call.h"

#include <errno.h>
#include <limits.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>

#include "base/id.h"
#include "base/io.h"
#include "net/link.h"

#define ON_WAIT_INTERVAL_MS 100

void agent_call_close(struct agent_call *call)
{
	close_fd(&call->socket);
	buf_free(&call->in);
	buf_free(&call->out);
}

deadline_t agent_call_deadline(const struct agent_call *call, deadline_t deadline)
{
	return call->timeout_ms
		       ? deadline_earlier(deadline, call->started_at + (deadline_t)call->timeout_ms)
		       : deadline;
}

static int fail_no_reply(const struct agent_call *call, struct error *err)
{
	if (errno == ETIMEDOUT && deadline_left(agent_call_deadline(call, NEVER)) == 0)
		return fail(err, STATUS_TIMED_OUT, "timed out waiting for the guest agent");
	return fail_errno(err, "the guest agent does not answer");
}

/*
 * Waits for EVENTS on the socket, and runs call->on_wait whenever *CALLBACK_DUE passes. The caller
 * keeps that deadline across waits, so that a trickle of bytes cannot postpone the callback.
 */
static int wait_for_socket(const struct agent_call *call, short events, deadline_t deadline,
			   deadline_t *callback_due)
{
	while (call->on_wait && *callback_due < deadline) {
		if (deadline_left(*callback_due) == 0) {
			call->on_wait(call->context);
			*callback_due = deadline_in(ON_WAIT_INTERVAL_MS);
		} else if (wait_fd(call->socket, events, call->cancel_fd, *callback_due) == 0 ||
			   errno != ETIMEDOUT) {
			break;
		}
	}
	return wait_fd(call->socket, events, call->cancel_fd, deadline);
}

static int connect_to_agent(const struct agent_call *call, deadline_t deadline, struct error *err)
{
	const struct sockaddr_in agent = ipv4_address(control_link.guest_address, AGENT_PORT);
	deadline_t callback_due = deadline_in(ON_WAIT_INTERVAL_MS);
	int cause = 0;

	/* A lingering socket would keep the network namespace of a removed sandbox alive. */
	reset_on_close(call->socket);
	send_without_delay(call->socket);
	/*
	 * A paused guest acknowledges nothing, and TCP must not time out however long that lasts.
	 */
	setsockopt(call->socket, IPPROTO_TCP, TCP_USER_TIMEOUT, &(int){ INT_MAX }, sizeof(int));
	if ((connect(call->socket, (const struct sockaddr *)&agent, sizeof agent) < 0 &&
	     errno != EINPROGRESS) ||
	    wait_for_socket(call, POLLOUT, deadline, &callback_due) < 0)
		return fail_no_reply(call, err);
	getsockopt(call->socket, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){ sizeof cause });
	errno = cause;
	return cause ? fail_no_reply(call, err) : 0;
}

static int send_request(struct agent_call *call, deadline_t deadline, uint64_t *flags,
			struct error *err)
{
	deadline_t callback_due = deadline_in(ON_WAIT_INTERVAL_MS);
	struct frame reply;
	int complete;

	if (send_all(call->socket, &call->out, call->cancel_fd, deadline) < 0)
		return fail_no_reply(call, err);
	while ((complete = frame_peek(call->in.data, call->in.size, MAX_FRAME_DATA, &reply)) == 0)
		if (wait_for_socket(call, POLLIN, deadline, &callback_due) < 0 ||
		    receive_more(call->socket, &call->in, call->cancel_fd, deadline) < 0)
			return fail_no_reply(call, err);
	if (complete > 0 && reply.type == FRAME_REFUSED)
		return protocol_read_refusal(&reply, err);
	if (complete < 0 || reply.type != FRAME_ACCEPTED)
		return protocol_violation(err);
	*flags = field_number(&reply, FIELD_FLAGS);
	buf_consume(&call->in, frame_total_size(&reply));
	return 0;
}

int agent_call_begin(struct agent_call *call, deadline_t deadline, uint64_t *flags,
		     struct error *err)
{
	call->started_at = deadline_in(0);
	deadline = agent_call_deadline(call, deadline);
	return connect_to_agent(call, deadline, err) < 0 ? -1
							 : send_request(call, deadline, flags, err);
}

int agent_call_handshake(struct agent_call *call, const struct handshake_params *params,
			 deadline_t deadline, uint64_t *flags, struct error *err)
{
	uint8_t entropy[64];

	/* Connect first, so that the time is read only once the guest is known to be running. */
	if (connect_to_agent(call, deadline, err) < 0)
		return -1;

	const size_t frame_start = protocol_begin_request(&call->out, FRAME_HANDSHAKE);

	random_bytes(entropy, sizeof entropy);
	frame_add(&call->out, FIELD_ENTROPY, entropy, sizeof entropy);
	field_add_string(&call->out, FIELD_ID, params->id);
	field_add_string(&call->out, FIELD_HOSTNAME, params->hostname);
	field_add_number(&call->out, FIELD_FLAGS, params->flags);
	field_add_string(&call->out, FIELD_CA_CERTIFICATE, params->ca_certificate);
	field_add_number(&call->out, FIELD_TIME, realtime_ns());
	frame_end(&call->out, frame_start);
	return send_request(call, deadline, flags, err);
}

int agent_call_simple(struct agent_call *call, enum frame_type type, deadline_t deadline,
		      uint64_t *flags, struct error *err)
{
	if (connect_to_agent(call, deadline, err) < 0)
		return -1;

	const size_t frame_start = protocol_begin_request(&call->out, type);

	field_add_number(&call->out, FIELD_TIME, realtime_ns());
	frame_end(&call->out, frame_start);
	return send_request(call, deadline, flags, err);
}
