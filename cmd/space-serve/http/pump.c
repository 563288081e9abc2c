/* The front end's poll loop, which moves bytes to and from the client and the tool. */
#include "request.h"

#include "base/io.h"
#include "http/websocket_server.h"

#define CHUNK (128 << 10)
#define BACKLOG (256 << 10)
#define KEEP_ALIVE SECONDS(15)

enum {
	POLL_TOOL = BUFFERED_SOCKET_POLL_FDS,
	POLL_REVOCATION,
	POLL_MONITOR,
	POLL_FD_COUNT
};

static void handle_tool_poll(struct request *request, short ready)
{
	if (ready & ~POLLOUT) {
		const ssize_t got = buf_read(&request->tool.in, request->tool.fd, CHUNK);

		request->tool.ended = got == 0 || (got < 0 && !errno_is_transient());
	}
	/* If the tool accepts no more input, drop the input. The tool reports the reason itself. */
	if (request->tool.out.size && buf_send(&request->tool.out, request->tool.fd) < 0 &&
	    !errno_is_transient())
		buf_free(&request->tool.out);
}

enum pump_result pump(struct request *request, int revocation_fd, deadline_t deadline)
{
	struct buffered_socket *client = request->client;
	const bool reading =
		client->in.size < WS_MAX_MESSAGE + CHUNK && request->tool.out.size < BACKLOG;
	struct pollfd fds[POLL_FD_COUNT];

	buffered_socket_send_pending(client);

	const short wanted = (short)((client->out.size < BACKLOG ? POLLIN : 0) |
				     (request->tool.out.size ? POLLOUT : 0));

	buffered_socket_prepare_poll(client, reading, fds);
	fds[POLL_TOOL] = (struct pollfd){ request->tool.ended || !wanted ? -1 : request->tool.fd,
					  wanted, 0 };
	fds[POLL_REVOCATION] = (struct pollfd){ revocation_fd, POLLIN, 0 };
	fds[POLL_MONITOR] = (struct pollfd){ client->cancel, 0, 0 };

	const int left = deadline_left(deadline);
	const int ready = client->broken ? 0 : poll(fds, COUNT(fds), left);

	buffered_socket_handle_poll(client, reading, fds);
	if (fds[POLL_MONITOR].revents)
		return PUMP_MONITOR_GONE;
	if (fds[POLL_TOOL].revents)
		handle_tool_poll(request, fds[POLL_TOOL].revents);
	return client->broken		      ? PUMP_CLIENT_GONE
	       : fds[POLL_REVOCATION].revents ? PUMP_REVOKED
	       : !ready || !left	      ? PUMP_TIMED_OUT
					      : PUMP_CONTINUE;
}

static void keep_alive(struct request *request)
{
	autobuf struct buf comment = { 0 };

	if (request->status == 101) {
		ws_write(&request->client->out, WS_PING, "", 0);
		return;
	}
	buf_add_string(&comment, ":\n\n");
	stream_add(request, &comment);
}

enum pump_result pump_events(struct request *request, int revocation_fd, deadline_t deadline)
{
	struct buffered_socket *client = request->client;
	const bool had_ended = client->ended;

	buffered_socket_send_pending(client);

	const bool stalled = client->out.size > 0;
	const deadline_t next = deadline_in(stalled ? MAX_STALL_MS : KEEP_ALIVE);
	const enum pump_result flow =
		pump(request, revocation_fd, deadline_earlier(next, deadline));
	const bool due = flow == PUMP_TIMED_OUT && !deadline_left(next);

	client->broken |= due && stalled;
	/* Only a write shows whether the client has left or has just finished sending. */
	if (due || client->ended != had_ended)
		keep_alive(request);
	return client->broken			? PUMP_CLIENT_GONE
	       : due && deadline_left(deadline) ? PUMP_CONTINUE
						: flow;
}

bool sse_sleep(struct request *request, deadline_t deadline)
{
	const uint64_t before = request->client->sent;
	enum pump_result flow;

	if (buffered_socket_flush(request->client, MAX_STALL_MS) < 0)
		return false;
	if (request->client->sent > before || !request->keepalive_deadline)
		request->keepalive_deadline = deadline_in(KEEP_ALIVE);
	if (!deadline_left(request->keepalive_deadline))
		keep_alive(request);
	while ((flow = pump_events(request, -1, deadline)) == PUMP_CONTINUE)
		;
	if (!deadline_left(request->keepalive_deadline))
		request->keepalive_deadline = 0;
	return flow == PUMP_TIMED_OUT;
}
