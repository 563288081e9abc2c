#include "udp_relay.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "authorize_connection.h"
#include "base/io.h"
#include "dns_history.h"
#include "egress_log.h"
#include "inject_secrets.h"
#include "ipc/gateway.h"
#include "net/guest_packet.h"
#include "net/quic.h"
#include "ratelimit.h"
#include "tenant_limits.h"

/* These are the timeouts of Linux's own NAT, to which clients suit their keep-alive messages. */
#define UNANSWERED_TIMEOUT SECONDS(30)
#define ANSWERED_TIMEOUT SECONDS(120)
/* A refusal, or a limit that stays reached, is logged once in this time. */
#define LOG_INTERVAL SECONDS(1)
/* The rate limits count a datagram once for each packet that it needs on an Ethernet. */
#define PACKET_PAYLOAD 1472

enum udp_state {
	UDP_OPENING,
	UDP_OPEN,
	UDP_REFUSED,
};

struct udp_flow {
	struct udp_flow *next;
	struct datagram_ends ends;
	enum protocol protocol;
	enum udp_state state;
	int upstream;	   /* while the flow is open */
	struct buf queued; /* while it is opening: datagrams, each preceded by a size_t */
	deadline_t last_used;
};

/* The lock also protects the members of each flow that change. */
static struct {
	pthread_mutex_t lock;
	struct udp_flow *first;
} table = { .lock = PTHREAD_MUTEX_INITIALIZER };

static struct connection connection_for(struct flow *flow, const struct datagram_ends *ends)
{
	return (struct connection){ .flow = flow,
				    .guest = CHANNEL(-1),
				    .address = address_from_v4(&ends->destination.sin_addr),
				    .port = ntohs(ends->destination.sin_port) };
}

/* Tells the guest if errno is an error that ICMP has reported for the flow's socket. */
static void forward_error(const struct udp_flow *self)
{
	if (errno == ECONNREFUSED || errno == EHOSTUNREACH || errno == ENETUNREACH)
		guest_packet_reject_udp(GATEWAY_RAW_FD, &self->ends);
}

static void send_upstream(const struct udp_flow *self, const char *bytes, size_t size)
{
	if (send(self->upstream, bytes, size, 0) < 0)
		forward_error(self);
}

/* A client that reaches a secret's host with QUIC would send it the placeholder. */
static bool would_miss_secret(const struct connection *connection,
			      struct authorization *authorization)
{
	autolist struct list names = { 0 };

	dns_history_names(&connection->address, &names);
	for (size_t i = 0; i < names.count; i++) {
		struct policy_query query = authorization->query;

		query.name = names.items[i];
		if (policy_may_intercept(flow_policy(connection->flow), &query) &&
		    secrets_exist_for_host(connection->flow, query.name, query.port)) {
			egress_log_refusal(
				&query,
				"QUIC would bypass the TLS interception that adds a secret");
			return true;
		}
	}
	return false;
}

/* Logs the verdict or the failure. */
static bool open_upstream(struct flow *flow, const struct udp_flow *self, struct grant *grant,
			  struct channel *upstream)
{
	struct connection connection = connection_for(flow, &self->ends);
	struct authorization authorization;
	autofree char *name = NULL;
	struct error err;

	if (!authorize_unnamed(&connection, self->protocol, &authorization, &name)) {
		egress_log_verdict(&authorization.query, &authorization.verdict);
		return false;
	}
	if (self->protocol == PROTOCOL_QUIC && would_miss_secret(&connection, &authorization))
		return false;
	return authorize_and_connect(&connection, &authorization, false, grant, upstream, &err) ==
	       0;
}

static void set_state(struct udp_flow *self, enum udp_state state, int upstream)
{
	pthread_mutex_lock(&table.lock);
	self->state = state;
	self->upstream = upstream;
	for (size_t size; state == UDP_OPEN && self->queued.size;
	     buf_consume(&self->queued, sizeof size + size)) {
		memcpy(&size, self->queued.data, sizeof size);
		send_upstream(self, self->queued.data + sizeof size, size);
	}
	buf_free(&self->queued);
	pthread_mutex_unlock(&table.lock);
}

/* Returns when the flow was last used, which is now if it is IN_USE. */
static deadline_t last_use(struct udp_flow *self, bool in_use)
{
	pthread_mutex_lock(&table.lock);
	if (in_use)
		self->last_used = deadline_in(0);

	const deadline_t last_used = self->last_used;

	pthread_mutex_unlock(&table.lock);
	return last_used;
}

static void relay_replies(struct flow *flow, struct udp_flow *self, const struct grant *grant)
{
	struct pollfd upstream = { .fd = self->upstream, .events = POLLIN };
	deadline_t timeout = UNANSWERED_TIMEOUT;

	while (!grant->revoked) {
		autobuf struct buf reply = { 0 };
		const ssize_t got =
			upstream.revents ? buf_read(&reply, upstream.fd, MAX_IP_PACKET) : -1;

		if (got >= 0) {
			guest_packet_reply_udp(GATEWAY_RAW_FD, &self->ends, &reply);
			timeout = ANSWERED_TIMEOUT;
		} else if (upstream.revents) {
			forward_error(self);
		}
		buf_free(&reply);

		const deadline_t expires = last_use(self, got >= 0) + timeout;

		if (deadline_left(expires) == 0)
			return;
		flow_poll(flow, &upstream, 1, expires);
	}
}

static void remove_flow(struct udp_flow *self)
{
	struct udp_flow **link = &table.first;

	pthread_mutex_lock(&table.lock);
	while (*link != self)
		link = &(*link)->next;
	*link = self->next;
	pthread_mutex_unlock(&table.lock);
	free(self);
}

static void serve(struct flow *flow, void *argument)
{
	struct udp_flow *self = argument;
	struct channel upstream = CHANNEL(-1);
	struct grant grant = { 0 };

	if (open_upstream(flow, self, &grant, &upstream)) {
		set_state(self, UDP_OPEN, upstream.fd);
		relay_replies(flow, self, &grant);
	} else {
		set_state(self, UDP_REFUSED, -1);
		guest_packet_reject_udp(GATEWAY_RAW_FD, &self->ends);
		/* The refusal stands for further datagrams. A change of policy ends this wait. */
		flow_poll(flow, NULL, 0, deadline_in(LOG_INTERVAL));
	}
	remove_flow(self);
	grant_release(flow, &grant);
	channel_close(&upstream, true);
}

static void log_limit(const struct datagram_ends *ends, const char *cause)
{
	static deadline_t quiet_until;
	const struct connection connection = connection_for(NULL, ends);
	autolist struct list names = { 0 };

	if (deadline_left(quiet_until))
		return;
	quiet_until = deadline_in(LOG_INTERVAL);
	dns_history_names(&connection.address, &names);
	egress_log_refusal(&(struct policy_query){ .protocol = PROTOCOL_UDP,
						   .name = names.count ? names.items[0] : NULL,
						   .address_source = ADDRESS_FROM_GUEST,
						   .address = connection.address,
						   .port = connection.port },
			   cause);
}

static bool same_ends(const struct datagram_ends *a, const struct datagram_ends *b)
{
	return a->source.sin_port == b->source.sin_port &&
	       a->destination.sin_port == b->destination.sin_port &&
	       a->destination.sin_addr.s_addr == b->destination.sin_addr.s_addr;
}

/*
 * A QUIC handshake never joins a flow that was allowed as other UDP. It starts a newer flow, which
 * then takes all datagrams with those ends, as QUIC's later packets cannot be recognized.
 */
static struct udp_flow *find_or_start_flow(const struct datagram_ends *ends, bool is_quic)
{
	struct error err;

	for (struct udp_flow *self = table.first; self; self = self->next)
		if (same_ends(&self->ends, ends) && (!is_quic || self->protocol == PROTOCOL_QUIC))
			return self;

	autofree struct udp_flow *self = allocate(sizeof *self);

	*self = (struct udp_flow){ .next = table.first,
				   .ends = *ends,
				   .protocol = is_quic ? PROTOCOL_QUIC : PROTOCOL_UDP,
				   .last_used = deadline_in(0) };
	if (flow_start(FLOW_UDP, serve, self, &err) < 0) {
		log_limit(ends, err.text);
		return NULL;
	}
	table.first = take(self);
	return table.first;
}

/* UDP has no congestion control, so without a limit one guest could fill the host's link. */
static bool is_within_rate(size_t size)
{
	static _Atomic uint64_t reserved_until_us;
	const struct ratelimit sandbox = { 10000, 2000, &reserved_until_us };
	const struct ratelimit tenant = { 50000, 10000, tenant_ratelimit_state(TENANT_RATE_UDP) };
	const uint64_t packets = size ? (size + PACKET_PAYLOAD - 1) / PACKET_PAYLOAD : 1;

	return ratelimit_take(&sandbox, packets) && ratelimit_take(&tenant, packets);
}

void udp_relay_forward(const struct datagram_ends *ends, const struct buf *payload)
{
	pthread_mutex_lock(&table.lock);

	struct udp_flow *self =
		find_or_start_flow(ends, ntohs(ends->destination.sin_port) == QUIC_PORT ||
						 quic_has_long_header(payload));

	if (!self || self->state == UDP_REFUSED) {
		guest_packet_reject_udp(GATEWAY_RAW_FD, ends);
	} else if (!is_within_rate(payload->size)) {
		log_limit(ends, "the rate limit for UDP has been reached");
	} else if (self->state == UDP_OPEN) {
		self->last_used = deadline_in(0);
		send_upstream(self, payload->data, payload->size);
	} else if (self->queued.size < QUEUE_LIMIT) {
		buf_add(&self->queued, &payload->size, sizeof payload->size);
		buf_add(&self->queued, payload->data, payload->size);
	}
	pthread_mutex_unlock(&table.lock);
}
