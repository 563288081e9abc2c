#include "request.h"

#include "base/io.h"
#include "http/upgrade.h"

#define CHUNK (128 << 10)
#define BACKLOG (256 << 10)
#define KEEP_ALIVE SECONDS(15)

enum {
	WATCH_TOOL = CLIENT_WATCHES,
	WATCH_ALARM,
	WATCH_MONITOR,
	WATCHES
};

static void serve_tool(struct request *request, short ready)
{
	if (ready & ~POLLOUT) {
		const ssize_t got = buf_read(&request->tool.in, request->tool.fd, CHUNK);

		request->tool.ended = got == 0 || (got < 0 && !try_again());
	}
	/* If it takes no more, what it says next is why. */
	if (request->tool.out.size && buf_send(&request->tool.out, request->tool.fd) < 0 &&
	    !try_again())
		buf_free(&request->tool.out);
}

enum flow pump(struct request *request, int alarm, deadline_t deadline)
{
	struct client *client = request->client;
	const bool reading =
		client->in.size < WS_MAX_MESSAGE + CHUNK && request->tool.out.size < BACKLOG;
	struct pollfd fds[WATCHES];

	client_push(client);

	const short wanted = (short)((client->out.size < BACKLOG ? POLLIN : 0) |
				     (request->tool.out.size ? POLLOUT : 0));

	client_watch(client, reading, fds);
	fds[WATCH_TOOL] = (struct pollfd){ request->tool.ended || !wanted ? -1 : request->tool.fd,
					   wanted, 0 };
	fds[WATCH_ALARM] = (struct pollfd){ alarm, POLLIN, 0 };
	fds[WATCH_MONITOR] = (struct pollfd){ client->monitor, 0, 0 };

	const int left = deadline_left(deadline);
	const int ready = client->broken ? 0 : poll(fds, COUNT(fds), left);

	client_serve(client, reading, fds);
	if (fds[WATCH_MONITOR].revents)
		return FLOW_SERVER_GONE;
	if (fds[WATCH_TOOL].revents)
		serve_tool(request, fds[WATCH_TOOL].revents);
	return client->broken		  ? FLOW_CLIENT_GONE
	       : fds[WATCH_ALARM].revents ? FLOW_ALARM
	       : !ready || !left	  ? FLOW_QUIET
					  : FLOW_ON;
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

enum flow pump_events(struct request *request, int alarm, deadline_t deadline)
{
	struct client *client = request->client;
	const bool had_ended = client->ended;

	client_push(client);

	const bool stalled = client->out.size > 0;
	const deadline_t next = deadline_in(stalled ? LONGEST_STALL : KEEP_ALIVE);
	const enum flow flow = pump(request, alarm, deadline_first(next, deadline));
	const bool due = flow == FLOW_QUIET && !deadline_left(next);

	client->broken |= due && stalled;
	/* Only a write tells one that has left from one that has just no more to say. */
	if (due || client->ended != had_ended)
		keep_alive(request);
	return client->broken ? FLOW_CLIENT_GONE : due && deadline_left(deadline) ? FLOW_ON : flow;
}

bool events_rest(struct request *request, deadline_t deadline)
{
	const uint64_t before = request->client->sent;
	enum flow flow;

	if (client_flush(request->client, LONGEST_STALL) < 0)
		return false;
	if (request->client->sent > before || !request->silent_until)
		request->silent_until = deadline_in(KEEP_ALIVE);
	if (!deadline_left(request->silent_until))
		keep_alive(request);
	while ((flow = pump_events(request, -1, deadline)) == FLOW_ON)
		;
	if (!deadline_left(request->silent_until))
		request->silent_until = 0;
	return flow == FLOW_QUIET;
}
