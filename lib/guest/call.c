#include "guest/call.h"

#include <errno.h>
#include <limits.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>

#include "base/id.h"
#include "base/io.h"
#include "net/link.h"

#define MEANWHILE_MS 100

void call_close(struct call *call)
{
	close_fd(&call->socket);
	buf_free(&call->in);
	buf_free(&call->out);
}

deadline_t call_deadline(const struct call *call, deadline_t deadline)
{
	return call->timeout_ms
		       ? deadline_first(deadline, call->began + (deadline_t)call->timeout_ms)
		       : deadline;
}

static int unanswered(const struct call *call, struct error *err)
{
	if (errno == ETIMEDOUT && deadline_left(call_deadline(call, NEVER)) == 0)
		return fail(err, STATUS_TIMED_OUT,
			    "timed out, with no answer from the guest agent");
	return fail_errno(err, "the guest agent does not answer");
}

/* *DUE is when call->meanwhile is. It outlasts one wait, or a trickle of bytes would put it off. */
static int await(const struct call *call, short events, deadline_t deadline, deadline_t *due)
{
	while (call->meanwhile && *due < deadline) {
		if (deadline_left(*due) == 0) {
			call->meanwhile(call->context);
			*due = deadline_in(MEANWHILE_MS);
		} else if (wait_fd(call->socket, events, call->cancel, *due) == 0 ||
			   errno != ETIMEDOUT) {
			break;
		}
	}
	return wait_fd(call->socket, events, call->cancel, deadline);
}

static int dial(const struct call *call, deadline_t deadline, struct error *err)
{
	const struct sockaddr_in agent = ipv4_address(control_link.guest_address, AGENT_PORT);
	deadline_t due = deadline_in(MEANWHILE_MS);
	int cause = 0;

	/* A socket that lingered would keep the namespace of a removed sandbox alive. */
	reset_on_close(call->socket);
	send_without_delay(call->socket);
	/* A paused guest acknowledges nothing, for however long. */
	setsockopt(call->socket, IPPROTO_TCP, TCP_USER_TIMEOUT, &(int){ INT_MAX }, sizeof(int));
	if ((connect(call->socket, (const struct sockaddr *)&agent, sizeof agent) < 0 &&
	     errno != EINPROGRESS) ||
	    await(call, POLLOUT, deadline, &due) < 0)
		return unanswered(call, err);
	getsockopt(call->socket, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){ sizeof cause });
	errno = cause;
	return cause ? unanswered(call, err) : 0;
}

static int ask(struct call *call, deadline_t deadline, uint64_t *flags, struct error *err)
{
	deadline_t due = deadline_in(MEANWHILE_MS);
	struct frame reply;
	int whole;

	if (send_all(call->socket, &call->out, call->cancel, deadline) < 0)
		return unanswered(call, err);
	while ((whole = frame_peek(call->in.data, call->in.size, MAX_DATA, &reply)) == 0)
		if (await(call, POLLIN, deadline, &due) < 0 ||
		    receive_more(call->socket, &call->in, call->cancel, deadline) < 0)
			return unanswered(call, err);
	if (whole > 0 && reply.type == FRAME_REFUSED)
		return protocol_read_refusal(&reply, err);
	if (whole < 0 || reply.type != FRAME_ACCEPTED)
		return protocol_broken(err);
	*flags = field_number(&reply, FIELD_FLAGS);
	buf_consume(&call->in, frame_span(&reply));
	return 0;
}

int call_begin(struct call *call, deadline_t deadline, uint64_t *flags, struct error *err)
{
	call->began = deadline_in(0);
	deadline = call_deadline(call, deadline);
	return dial(call, deadline, err) < 0 ? -1 : ask(call, deadline, flags, err);
}

int call_greet(struct call *call, const struct identity *identity, deadline_t deadline,
	       uint64_t *flags, struct error *err)
{
	uint8_t entropy[64];

	/* The time is read only once the guest is known to be running. */
	if (dial(call, deadline, err) < 0)
		return -1;

	const size_t begun = protocol_begin_request(&call->out, FRAME_GREET);

	random_bytes(entropy, sizeof entropy);
	frame_add(&call->out, FIELD_ENTROPY, entropy, sizeof entropy);
	field_add_string(&call->out, FIELD_ID, identity->id);
	field_add_string(&call->out, FIELD_HOSTNAME, identity->hostname);
	field_add_number(&call->out, FIELD_FLAGS, identity->flags);
	field_add_string(&call->out, FIELD_AUTHORITY, identity->authority);
	field_add_number(&call->out, FIELD_TIME, realtime_ns());
	frame_end(&call->out, begun);
	return ask(call, deadline, flags, err);
}

int call_simply(struct call *call, enum frame_type type, deadline_t deadline, uint64_t *flags,
		struct error *err)
{
	if (dial(call, deadline, err) < 0)
		return -1;

	const size_t begun = protocol_begin_request(&call->out, type);

	field_add_number(&call->out, FIELD_TIME, realtime_ns());
	frame_end(&call->out, begun);
	return ask(call, deadline, flags, err);
}
