#include "proxy.h"

#include <stdlib.h>

#include "idle.h"
#include "log.h"
#include "relay.h"
#include "veil.h"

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
	const struct question question = {
		.protocol = connection->server_name ? PROTOCOL_HTTPS : PROTOCOL_HTTP,
		.name = connection->server_name,
		.provenance = GUEST_CHOSE,
		.address = connection->address,
		.port = connection->port,
	};

	log_refusal(&question, cause);
}

void proxy_detach(struct exchange *exchange)
{
	struct origin *origin = take(exchange->origin);

	if (!origin)
		return;
	origin->users--;
	origin->unproven &= !exchange_inbox(exchange)->ready && !exchange->response.ready;
	origin->exchange = NULL;
	origin->proxy->moved = true;
	if (origin->h2)
		h2_drop_stream(origin->h2, &exchange->origin_stream,
			       exchange->error_code ? exchange->error_code : NGHTTP2_CANCEL);
	else if (!exchange->request.finished || !exchange_inbox(exchange)->ended)
		origin->spent = true;
}

bool proxy_replay(struct exchange *exchange)
{
	if (!exchange->spare.method || exchange_inbox(exchange)->ready)
		return false;
	if (exchange->origin)
		exchange->origin->spent = true;
	proxy_detach(exchange);
	exchange_rewind(exchange);
	return true;
}

void origin_free(struct origin *origin)
{
	if (!origin)
		return;
	nghttp2_session_del(origin->h2);
	/* Whoever closes first in order keeps a port for a minute, and it should not be the host.
	 */
	channel_close(&origin->channel, !origin->channel.ended);
	free(origin);
}

static bool is_reusable(const struct origin *origin)
{
	const struct channel *channel = &origin->channel;

	return !origin->spent && !origin->personal && deadline_left(origin->too_old) &&
	       !origin->grant.revoked && origin->grant.question.name && !channel->ended &&
	       !channel->closing && !channel->closed && !channel->in.size &&
	       !channel_backlog(channel) && !(origin->h2 && nghttp2_session_want_write(origin->h2));
}

static void retire_origin(struct flow *flow, struct origin *origin)
{
	const bool reusable = is_reusable(origin);
	autofree char *name = reusable ? copy_string(origin->grant.question.name) : NULL;
	struct question earlier = origin->grant.question;

	earlier.name = name;
	grant_release(flow, &origin->grant);
	if (reusable)
		idle_keep(origin, &earlier);
	else
		origin_free(origin);
}

static void tend_exchanges(struct proxy *proxy)
{
	for (struct exchange **link = &proxy->exchanges, *exchange; (exchange = *link);) {
		if (exchange->grant.revoked && !proxy->h2) {
			channel_close(&proxy->connection->guest, true);
			proxy->done = true;
		}
		if (exchange->over || exchange->grant.revoked || proxy->done) {
			proxy_detach(exchange);
			if (proxy->h2)
				h2_drop_stream(proxy->h2, &exchange->guest_stream, NGHTTP2_CANCEL);
			*link = exchange->next;
			exchange_free(proxy->connection->flow, exchange);
			proxy->moved = true;
			continue;
		}
		if (exchange->request.ready && !exchange->judged) {
			dispatch(proxy, exchange);
			proxy->moved = true;
			/* That may have waited, and the policy may have changed: start again. */
			link = &proxy->exchanges;
			continue;
		}
		link = &exchange->next;
	}
	free_pointer(&proxy->unreachable);
}

static void tend_origins(struct proxy *proxy)
{
	for (struct origin **link = &proxy->origins, *origin; (origin = *link);) {
		if (!proxy->done) {
			(origin->h2 ? h2_step_origin : h1_step_origin)(origin);
			proxy->moved |= channel_send(&origin->channel);
		}
		if (origin->users || !(origin->spent || origin->grant.revoked || proxy->done)) {
			link = &origin->next;
			continue;
		}
		/* As the server would have, had the guest been connected to it. */
		if (!proxy->h2 && !proxy->exchanges && !proxy->connection->guest.in.size)
			proxy->done = true;
		*link = origin->next;
		retire_origin(proxy->connection->flow, origin);
	}
}

/* Returns when it is due again if nothing happens. */
static deadline_t tend_veils(struct proxy *proxy, bool paused)
{
	deadline_t due = NEVER;
	struct error err;

	for (struct exchange *exchange = proxy->exchanges; exchange; exchange = exchange->next) {
		const int moved = exchange->veil ? veil_step(exchange, paused, &err) : 0;

		proxy->moved |= moved != 0;
		if (moved < 0) {
			proxy_detach(exchange);
			veil_remove(exchange);
			exchange_fail(exchange, err.text);
		} else if (exchange->veil) {
			due = deadline_first(due, exchange->veil->pause);
		}
	}
	return due;
}

/* Returns whether the origins stayed silent. */
static bool wait_for_more(struct proxy *proxy, deadline_t deadline)
{
	struct channel *guest = &proxy->connection->guest;
	size_t count = 1;
	bool silent = true;

	for (const struct origin *origin = proxy->origins; origin; origin = origin->next)
		count++;

	autofree struct pollfd *fds = reallocate(NULL, count, sizeof *fds);
	struct pollfd *next = fds;

	channel_trim(guest);
	*next++ = channel_watch(guest);
	for (struct origin *origin = proxy->origins; origin; origin = origin->next) {
		channel_trim(&origin->channel);
		*next++ = channel_watch(&origin->channel);
	}
	flow_poll(proxy->connection->flow, fds, count, deadline);
	next = fds;
	channel_receive(guest, (next++)->revents);
	for (struct origin *origin = proxy->origins; origin; origin = origin->next) {
		silent &= !(next->revents & POLLIN);
		channel_receive(&origin->channel, (next++)->revents);
	}
	return silent;
}

/* Once both have agreed on WebSocket, the rest is no longer HTTP. */
static void switch_if_agreed(struct proxy *proxy)
{
	struct exchange *exchange = proxy->exchanges;

	if (!exchange || !exchange->response.finished || exchange->response.head.status != 101 ||
	    !exchange->origin)
		return;
	relay(proxy->connection->flow, &exchange->grant, &proxy->connection->guest,
	      &exchange->origin->channel, exchange->veil ? &exchange->veil->mask : NULL);
	proxy->done = true;
}

void proxy_serve(struct connection *connection, bool h2)
{
	struct proxy proxy = { .connection = connection };
	bool paused = false;

	if (h2)
		h2_open_guest(&proxy);
	while (!proxy.done) {
		proxy.moved = false;
		tend_exchanges(&proxy);
		tend_origins(&proxy);
		if (proxy.done)
			break;

		const deadline_t due = tend_veils(&proxy, paused);

		(h2 ? h2_step_guest : h1_step_guest)(&proxy);
		switch_if_agreed(&proxy);
		proxy.moved |= channel_send(&connection->guest);
		proxy.done |= connection->guest.fault || connection->guest.closed;
		paused = !proxy.moved && !proxy.done && wait_for_more(&proxy, due);
	}
	tend_exchanges(&proxy);
	tend_origins(&proxy);
	nghttp2_session_del(proxy.h2);
}
