#include "guest_connection.h"

#include <openssl/ssl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "base/io.h"
#include "config.h"
#include "dns_server.h"
#include "egress_log.h"
#include "guest_tls.h"
#include "http/sniff_protocol.h"
#include "http_proxy.h"
#include "net/link.h"
#include "tcp_relay.h"
#include "tenant_limits.h"
#include "tls_intercept.h"

/* A client in a busy guest may connect first, and only then load its root certificates. */
#define FIRST_BYTES_TIMEOUT SECONDS(20)
/* An HTTP client may complete its TLS handshake long before it has a request to send. */
#define FIRST_REQUEST_TIMEOUT SECONDS(300)
/* If the client is silent for this long, assume a protocol in which the server speaks first. */
#define SERVER_FIRST_WAIT_MS 200
#define LINGER_TIMEOUT SECONDS(5)

static bool is_web_port(uint16_t port)
{
	return port == 80 || port == 443;
}

static enum sniffed_protocol sniff_until(struct connection *connection, deadline_t deadline)
{
	struct channel *guest = &connection->guest;
	enum sniffed_protocol sniffed;

	while ((sniffed = sniff_protocol(&guest->in)) == SNIFFED_UNKNOWN && !guest->read_ended &&
	       channel_await(connection->flow, guest, deadline) == 0)
		;
	return sniffed;
}

/* A client that has chosen HTTP/2 sends its preface at once, unless it rejects the certificate. */
static enum sniffed_protocol await_http2(struct connection *connection)
{
	struct channel *guest = &connection->guest;

	while (!guest->in.size && !guest->read_ended &&
	       channel_await(connection->flow, guest, connection->early_close_until) == 0)
		;
	return SNIFFED_HTTP2;
}

/* An HTTP/2 server may send its SETTINGS first, but its client does not wait for them. */
static bool is_http2_server_preface(const struct buf *first)
{
	static const char settings[] = { NGHTTP2_SETTINGS, 0, 0, 0, 0, 0 };

	return first->size >= 3 + sizeof settings && !first->data[0] &&
	       memcmp(first->data + 3, settings, sizeof settings) == 0;
}

/*
 * Relays for a guest whose protocol is not yet known, and keeps a copy of what the guest sends.
 * Otherwise the guest could stay silent until it was treated as raw TCP, and then send the server
 * an unchecked request for another site.
 *
 * Returns the protocol. Returns SNIFFED_UNKNOWN if it turned out to be HTTP or TLS after the server
 * had replied, when it is too late to start again with the proper checks.
 */
static enum sniffed_protocol relay_while_sniffing(struct connection *connection,
						  const struct grant *grant,
						  struct channel *upstream)
{
	struct channel *guest = &connection->guest;
	bool server_replied = false;
	size_t forwarded = 0;
	enum sniffed_protocol sniffed;

	while ((sniffed = sniff_protocol(&guest->in)) == SNIFFED_UNKNOWN && !guest->read_ended &&
	       !upstream->error && !grant->revoked) {
		if (guest->in.size > forwarded)
			buf_add(&upstream->out, guest->in.data + forwarded,
				guest->in.size - forwarded);
		forwarded = guest->in.size;
		server_replied |= upstream->read_ended ||
				  (upstream->in.size && !is_http2_server_preface(&upstream->in));
		channel_send(guest);
		if (server_replied && channel_backlog(guest) < QUEUE_LIMIT)
			buf_move(&guest->out, &upstream->in, upstream->in.size);
		if (upstream->read_ended && !upstream->in.size)
			channel_finish(guest, !upstream->truncated);
		channel_send(guest);
		channel_send(upstream);

		struct pollfd fds[] = { channel_pollfd(guest), channel_pollfd(upstream) };

		flow_poll(connection->flow, fds, COUNT(fds), NEVER);
		channel_receive(guest, fds[0].revents);
		channel_receive(upstream, fds[1].revents);
	}
	if (!server_replied)
		guest_tls_log_early_close(connection);
	if (sniffed != SNIFFED_UNKNOWN && sniffed != SNIFFED_OTHER)
		return server_replied ? SNIFFED_UNKNOWN : sniffed;
	/*
	 * The protocol is still unknown, so let no more unchecked bytes through as the relay
	 * finishes.
	 */
	if (sniffed == SNIFFED_UNKNOWN)
		guest->read_ended = true;
	buf_consume(&guest->in, forwarded);
	return SNIFFED_OTHER;
}

static int start_upstream_tls(struct connection *connection,
			      const struct authorization *authorization, struct channel *upstream)
{
	SSL *client = tls_client(connection->intercepted_name, connection->port, ALPN_NONE);
	struct error err;

	SSL_set_alpn_protos(client, (const unsigned char *)connection->protocol.data,
			    (unsigned)connection->protocol.size);
	channel_start_tls(upstream, client);
	if (channel_handshake(connection->flow, upstream, &err) == 0)
		return 0;
	egress_log_failure(&authorization->query, err.text);
	return -1;
}

/*
 * Connects and relays without parsing. SO_FAR is what the guest's first bytes have shown. Returns
 * SNIFFED_OTHER once the connection is finished, or else the protocol that the guest has turned out
 * to use, which the caller must serve.
 */
static enum sniffed_protocol pass_through(struct connection *connection,
					  struct authorization *authorization,
					  enum sniffed_protocol so_far)
{
	struct channel upstream = CHANNEL(-1);
	struct grant grant = { 0 };
	enum sniffed_protocol sniffed = SNIFFED_OTHER;
	struct error err;

	if (authorize_and_connect(connection, authorization, true, &grant, &upstream, &err) < 0 ||
	    (connection->intercepted_name &&
	     start_upstream_tls(connection, authorization, &upstream) < 0))
		channel_close(&connection->guest, true);
	else if (so_far == SNIFFED_TLS ||
		 (sniffed = relay_while_sniffing(connection, &grant, &upstream)) == SNIFFED_OTHER)
		tcp_relay(connection->flow, &grant, &connection->guest, &upstream, NULL);
	grant_release(connection->flow, &grant);
	channel_close(&upstream, true);
	if (sniffed != SNIFFED_UNKNOWN)
		return sniffed;
	connection_refuse(connection, PROTOCOL_TCP, authorization->query.name,
			  "the guest started HTTP or TLS after the server had sent data");
	return SNIFFED_OTHER;
}

static bool some_rule_names_port(const struct connection *connection)
{
	const struct rules *allowed = &flow_policy(connection->flow)->allow;

	items_each(rule, allowed->items, allowed->count)
		for (size_t i = 0; i < rule->port_count; i++)
			if (rule->ports[i] == connection->port && !rule->udp)
				return true;
	return false;
}

static bool authorize_tcp(const struct connection *connection, bool may_ask,
			  struct authorization *authorization, char **name)
{
	if (connection->intercepted_name)
		return (may_ask ? authorize_or_ask : authorize_connection)(connection,
									   authorization);
	return may_ask ? authorize_unnamed_or_ask(connection, authorization, name)
		       : authorize_unnamed(connection, PROTOCOL_TCP, authorization, name);
}

/*
 * Serves a stream that is not, or not yet, known to be HTTP or TLS. Returns as pass_through() does.
 */
static enum sniffed_protocol serve_tcp(struct connection *connection, enum sniffed_protocol sniffed)
{
	struct authorization authorization = { .query = { .protocol = PROTOCOL_TCP,
							  .name = connection->intercepted_name } };
	autofree char *name = NULL;

	/* A browser opens connections that it never uses, and nobody should be asked about those.
	 */
	if (authorize_tcp(connection, sniffed == SNIFFED_OTHER || !is_web_port(connection->port),
			  &authorization, &name))
		return pass_through(connection, &authorization, sniffed);
	/* The client may only be slow to start HTTP or TLS that the policy allows. */
	if (sniffed == SNIFFED_UNKNOWN && !is_web_port(connection->port) &&
	    some_rule_names_port(connection))
		sniffed = sniff_until(connection, deadline_in(FIRST_BYTES_TIMEOUT));
	if (sniffed != SNIFFED_UNKNOWN && sniffed != SNIFFED_OTHER)
		return sniffed;
	if (is_web_port(connection->port) && authorization.verdict.by_default)
		egress_log_refusal(&authorization.query,
				   sniffed == SNIFFED_OTHER ? "the traffic is neither HTTP nor TLS"
							    : "timed out waiting for HTTP or TLS");
	else
		egress_log_verdict(&authorization.query, &authorization.verdict);
	channel_close(&connection->guest, true);
	return SNIFFED_OTHER;
}

/* Returns true if the TLS has been intercepted, and the stream inside remains to be served. */
static bool serve_tls(struct connection *connection)
{
	struct authorization authorization;
	autofree char *name = NULL;
	const enum tls_outcome outcome = guest_tls_accept(connection, &authorization, &name);

	if (outcome == TLS_TO_RELAY)
		pass_through(connection, &authorization, SNIFFED_TLS);
	return outcome == TLS_INTERCEPTED;
}

/*
 * Serves the plain stream, or the stream inside TLS. Returns true if it has intercepted TLS, and
 * must be called again for the stream inside.
 */
static bool serve_layer(struct connection *connection)
{
	struct channel *guest = &connection->guest;
	const bool web = is_web_port(connection->port);
	const uint64_t timeout_ms = !web	 ? SERVER_FIRST_WAIT_MS
				    : guest->tls ? FIRST_REQUEST_TIMEOUT
						 : FIRST_BYTES_TIMEOUT;
	enum sniffed_protocol sniffed = guest->tls && tls_chose_h2(guest->tls)
						? await_http2(connection)
						: sniff_until(connection, deadline_in(timeout_ms));

	guest_tls_log_early_close(connection);
	if (guest->read_ended && !guest->in.size && (web || guest->error))
		return false;
	if (sniffed == SNIFFED_UNKNOWN || sniffed == SNIFFED_OTHER)
		sniffed = serve_tcp(connection, sniffed);
	if (sniffed == SNIFFED_HTTP1 || sniffed == SNIFFED_HTTP2)
		proxy_serve(connection, sniffed == SNIFFED_HTTP2);
	else if (sniffed == SNIFFED_TLS && guest->tls)
		connection_refuse(connection, PROTOCOL_TLS, connection->intercepted_name,
				  "TLS inside intercepted TLS is not allowed");
	else if (sniffed == SNIFFED_TLS)
		return serve_tls(connection);
	return false;
}

/*
 * Closing with unread input would reset the connection, and the guest would lose the last bytes
 * that were sent to it.
 */
static void close_gracefully(struct connection *connection)
{
	struct channel *guest = &connection->guest;

	channel_finish(guest, true);
	while (!guest->write_closed && !guest->error) {
		buf_consume(&guest->in, guest->in.size);
		channel_send(guest);
		if (!guest->write_closed &&
		    channel_await(connection->flow, guest, deadline_in(FIRST_REQUEST_TIMEOUT)) < 0)
			break;
	}
	for (const deadline_t deadline = deadline_in(LINGER_TIMEOUT); !guest->read_ended;) {
		buf_consume(&guest->in, guest->in.size);
		if (channel_await(connection->flow, guest, deadline) < 0)
			break;
	}
	channel_close(guest, false);
}

static void serve(struct flow *flow, void *argument)
{
	autofree struct connection *connection = argument;

	connection->flow = flow;
	send_without_delay(connection->guest.fd);
	if (connection->port == DNS_PORT)
		dns_server_serve_tcp(flow, &connection->guest);
	else if (serve_layer(connection))
		serve_layer(connection);
	close_gracefully(connection);
	free(connection->intercepted_name);
	buf_free(&connection->protocol);
}

void guest_connection_accept(int listener)
{
	const int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
	union socket_address destination = { 0 };
	struct error err;

	if (fd < 0) {
		/*
		 * When descriptors run out, the listener stays readable. Sleep, to avoid a busy
		 * loop.
		 */
		poll(NULL, 0, errno_is_transient() ? 0 : 10);
		return;
	}

	struct connection *connection = allocate(sizeof *connection);

	getsockname(fd, &destination.any, &(socklen_t){ sizeof destination });
	tenant_track_socket(fd);
	connection->guest = CHANNEL(fd);
	connection->address = address_from_socket(&destination, &connection->port);
	if (flow_start(FLOW_CONNECTION, serve, connection, &err) < 0) {
		connection_refuse(connection, PROTOCOL_TCP, NULL, err.text);
		free(connection);
	}
}
