#include "http_proxy.h"

#include <stdlib.h>

#include "egress_log.h"
#include "redact_response.h"
#include "sign_request.h"
#include "tcp_relay.h"
#include "upstream_pool.h"

struct exchange *proxy_add_exchange(struct proxy *proxy)
{
	struct exchange **link = &proxy->exchanges;

	while (*link)
		link = &(*link)->next;
	*link = allocate(sizeof **link);
	return *link;
}

void proxy_log_refusal(const struct proxy *proxy, const char *cause)
{
	const struct connection *connection = proxy->connection;
	const struct policy_query query = {
		.protocol = connection->intercepted_name ? PROTOCOL_HTTPS : PROTOCOL_HTTP,
		.name = connection->intercepted_name,
		.address_source = ADDRESS_FROM_GUEST,
		.address = connection->address,
		.port = connection->port,
	};

	egress_log_refusal(&query, cause);
}

void proxy_detach(struct exchange *exchange)
{
	struct upstream *upstream = take(exchange->upstream);

	if (!upstream)
		return;
	upstream->active_requests--;
	upstream->maybe_stale &= !exchange_raw_response(exchange)->head_complete &&
				 !exchange->response.head_complete;
	upstream->exchange = NULL;
	upstream->proxy->progressed = true;
	if (upstream->h2)
		http2_drop_stream(upstream->h2, &exchange->upstream_stream,
				  exchange->error_code ? exchange->error_code : NGHTTP2_CANCEL);
	else if (!exchange->request.end_sent || !exchange_raw_response(exchange)->ended)
		upstream->draining = true;
}

bool proxy_replay(struct exchange *exchange)
{
	if (!exchange->replay_head.method || exchange_raw_response(exchange)->head_complete)
		return false;
	if (exchange->upstream)
		exchange->upstream->draining = true;
	proxy_detach(exchange);
	exchange_rewind(exchange);
	return true;
}

void upstream_free(struct upstream *upstream)
{
	if (!upstream)
		return;
	nghttp2_session_del(upstream->h2);
	/*
	 * The side that closes first keeps its port in TIME-WAIT for a minute. A reset avoids that.
	 */
	channel_close(&upstream->channel, !upstream->channel.read_ended);
	free(upstream);
}

static bool is_reusable(const struct upstream *upstream)
{
	const struct channel *channel = &upstream->channel;

	return !upstream->draining && !upstream->authenticated &&
	       deadline_left(upstream->reuse_deadline) && !upstream->grant.revoked &&
	       upstream->grant.query.name && !channel->read_ended && !channel->closing &&
	       !channel->write_closed && !channel->in.size && !channel_backlog(channel) &&
	       !(upstream->h2 && nghttp2_session_want_write(upstream->h2));
}

static void retire_upstream(struct flow *flow, struct upstream *upstream)
{
	const bool reusable = is_reusable(upstream);
	autofree char *name = reusable ? copy_string(upstream->grant.query.name) : NULL;
	struct policy_query earlier = upstream->grant.query;

	earlier.name = name;
	grant_release(flow, &upstream->grant);
	if (reusable)
		upstream_pool_put(upstream, &earlier);
	else
		upstream_free(upstream);
}

static bool is_due_for_dispatch(const struct proxy *proxy, const struct exchange *exchange)
{
	return exchange->request.head_complete && !exchange->dispatched &&
	       (deadline_left(exchange->waits_until) == 0 ||
		exchange->policy_number != flow_policy_number(proxy->connection->flow));
}

static void step_signing(struct proxy *proxy, struct exchange *exchange)
{
	const int progressed = sign_request_step(exchange);

	proxy->progressed |= progressed != 0;
	if (progressed < 0)
		proxy_detach(exchange);
}

static void step_exchanges(struct proxy *proxy)
{
	for (struct exchange **link = &proxy->exchanges, *exchange; (exchange = *link);) {
		if (exchange->grant.revoked && !proxy->h2) {
			channel_close(&proxy->connection->guest, true);
			proxy->done = true;
		}
		/* What a client has given up on must not be sent after all. */
		proxy->done |= exchange->waits_until && proxy->connection->guest.read_ended;
		if (exchange->guest_done || exchange->grant.revoked || proxy->done) {
			proxy_detach(exchange);
			if (proxy->h2)
				http2_drop_stream(proxy->h2, &exchange->guest_stream,
						  NGHTTP2_CANCEL);
			*link = exchange->next;
			exchange_free(proxy->connection->flow, exchange);
			proxy->progressed = true;
			continue;
		}
		if (is_due_for_dispatch(proxy, exchange)) {
			http_dispatch(proxy, exchange);
			proxy->progressed = true;
			/*
			 * The dispatch may have waited, and the policy may have changed, so start
			 * again.
			 */
			link = &proxy->exchanges;
			continue;
		}
		if (exchange->signing_key || exchange->held_bytes)
			step_signing(proxy, exchange);
		link = &exchange->next;
	}
	free_pointer(&proxy->unreachable_name);
}

static void step_upstreams(struct proxy *proxy)
{
	for (struct upstream **link = &proxy->upstreams, *upstream; (upstream = *link);) {
		if (!proxy->done) {
			(upstream->h2 ? http2_step_upstream : http1_step_upstream)(upstream);
			proxy->progressed |= channel_send(&upstream->channel);
		}
		if (upstream->active_requests ||
		    !(upstream->draining || upstream->grant.revoked || proxy->done)) {
			link = &upstream->next;
			continue;
		}
		/*
		 * Close the guest's idle connection too, as the server would have if directly
		 * connected.
		 */
		if (!proxy->h2 && !proxy->exchanges && !proxy->connection->guest.in.size)
			proxy->done = true;
		*link = upstream->next;
		retire_upstream(proxy->connection->flow, upstream);
	}
}

/* Returns the time at which to call it again if nothing else happens. */
static deadline_t step_redactions(struct proxy *proxy, bool paused)
{
	deadline_t due = NEVER;
	struct error err;

	for (struct exchange *exchange = proxy->exchanges; exchange; exchange = exchange->next) {
		const int progressed =
			exchange->redaction ? redaction_step(exchange, paused, &err) : 0;

		proxy->progressed |= progressed != 0;
		if (progressed < 0) {
			proxy_detach(exchange);
			redaction_remove(exchange);
			exchange_fail(exchange, err.text);
		} else if (exchange->redaction) {
			due = deadline_earlier(due, exchange->redaction->pause_deadline);
		}
	}
	return due;
}

/* Waits for I/O on every channel. Returns true if no upstream had any input. */
static bool wait_for_more(struct proxy *proxy, deadline_t deadline)
{
	struct channel *guest = &proxy->connection->guest;
	size_t count = 1;
	bool silent = true;

	for (const struct exchange *exchange = proxy->exchanges; exchange;
	     exchange = exchange->next)
		if (exchange->waits_until && !exchange->dispatched)
			deadline = deadline_earlier(deadline, exchange->waits_until);
	for (const struct upstream *upstream = proxy->upstreams; upstream;
	     upstream = upstream->next)
		count++;

	autofree struct pollfd *fds = reallocate(NULL, count, sizeof *fds);
	struct pollfd *next = fds;

	channel_trim(guest);
	*next++ = channel_pollfd(guest);
	for (struct upstream *upstream = proxy->upstreams; upstream; upstream = upstream->next) {
		channel_trim(&upstream->channel);
		*next++ = channel_pollfd(&upstream->channel);
	}
	flow_poll(proxy->connection->flow, fds, count, deadline);
	next = fds;
	channel_receive(guest, (next++)->revents);
	for (struct upstream *upstream = proxy->upstreams; upstream; upstream = upstream->next) {
		silent &= !(next->revents & POLLIN);
		channel_receive(&upstream->channel, (next++)->revents);
	}
	return silent;
}

/* Once both sides have agreed to upgrade to WebSocket, the rest of the stream is not HTTP. */
static void relay_if_upgraded(struct proxy *proxy)
{
	struct exchange *exchange = proxy->exchanges;

	if (!exchange || !exchange->response.end_sent || exchange->response.head.status != 101 ||
	    !exchange->upstream)
		return;
	tcp_relay(proxy->connection->flow, &exchange->grant, &proxy->connection->guest,
		  &exchange->upstream->channel,
		  exchange->redaction ? &exchange->redaction->redactor : NULL);
	proxy->done = true;
}

void proxy_serve(struct connection *connection, bool h2)
{
	struct proxy proxy = { .connection = connection };
	bool paused = false;

	if (h2)
		http2_open_guest(&proxy);
	while (!proxy.done) {
		proxy.progressed = false;
		step_exchanges(&proxy);
		step_upstreams(&proxy);
		if (proxy.done)
			break;

		const deadline_t due = step_redactions(&proxy, paused);

		(h2 ? http2_step_guest : http1_step_guest)(&proxy);
		relay_if_upgraded(&proxy);
		proxy.progressed |= channel_send(&connection->guest);
		proxy.done |= connection->guest.error || connection->guest.write_closed;
		paused = !proxy.progressed && !proxy.done && wait_for_more(&proxy, due);
	}
	step_exchanges(&proxy);
	step_upstreams(&proxy);
	nghttp2_session_del(proxy.h2);
}
