#include "guest_tls.h"

#include "alpn_probe.h"
#include "egress_log.h"
#include "inject_secrets.h"
#include "tls/client_hello.h"
#include "tls_intercept.h"

#define CLIENT_HELLO_TIMEOUT SECONDS(20)
/* A browser keeps a connection that it has opened in advance for longer than this. */
#define CERTIFICATE_CHECK_TIME SECONDS(5)

/* Sets *NAME to null if the ClientHello has no server name, or has an address in its place. */
static int read_hello(struct connection *connection, struct client_hello *hello, char **name,
		      struct error *err)
{
	const deadline_t deadline = deadline_in(CLIENT_HELLO_TIMEOUT);
	struct channel *guest = &connection->guest;
	struct address address;
	int complete;

	while ((complete = client_hello_read(&guest->in, hello, err)) == 0)
		if (guest->read_ended || channel_await(connection->flow, guest, deadline) < 0)
			return fail(err, STATUS_DENIED,
				    "the TLS ClientHello timed out or is truncated");
	if (complete < 0 || !hello->name || address_parse_loosely(hello->name, &address))
		return complete;
	*name = host_name_normalize(hello->name);
	return *name ? 0 : fail(err, STATUS_DENIED, "invalid TLS server name (SNI)");
}

/* TLS is intercepted if the policy requires it, or permits it and the host has a secret. */
static bool should_intercept(const struct connection *connection,
			     const struct authorization *authorization)
{
	const struct policy *policy = flow_policy(connection->flow);
	struct policy_query query = authorization->query;

	if (authorization->needs_lookup)
		query.address_source = ADDRESS_ASSUMED_PUBLIC;
	if (policy_intercepts(policy, &query) ||
	    (!query.not_http && policy_may_intercept(policy, &query) &&
	     secrets_exist_for_host(connection->flow, query.name, query.port)))
		return true;
	/* The policy may have changed during the query to the secret keeper. */
	return policy_intercepts(flow_policy(connection->flow), &query);
}

static enum tls_outcome close_guest(struct connection *connection)
{
	channel_close(&connection->guest, true);
	return TLS_CLOSED;
}

static void log_rejection(const struct connection *connection, const char *name, const char *reason,
			  const char *what_happened)
{
	const struct policy_query look_up = { .protocol = PROTOCOL_DNS, .name = name };
	struct policy_query query = { .protocol = PROTOCOL_TLS,
				      .name = name,
				      .port = connection->port };
	autofree char *cause = format_string(
		"%s; if the client rejects the gateway's certificate, use --no-intercept %s",
		what_happened, name);

	policy_query_set_address(&query, ADDRESS_FROM_GUEST, &connection->address);
	/* An exemption is of no use for a host that is not allowed. */
	if (flow_decide(connection->flow, &look_up).allowed ||
	    flow_decide(connection->flow, &query).allowed)
		egress_log_failure_with_reason(&query, reason, cause);
}

void guest_tls_log_early_close(struct connection *connection)
{
	if (!connection->guest.read_ended || connection->guest.in.size ||
	    deadline_left(connection->early_close_until) == 0)
		return;
	connection->early_close_until = 0;
	log_rejection(connection, connection->intercepted_name, "closed_after_handshake",
		      "the client closed the connection right after the TLS handshake");
}

/* REFUSED says that the only purpose is to explain a refusal, which no exemption would lift. */
static enum tls_outcome intercept(struct connection *connection, const char *name, bool refused)
{
	SSL *server = tls_server(name, &connection->protocol);
	struct error err;

	if (!server)
		return close_guest(connection);
	channel_start_tls(&connection->guest, server);
	if (channel_handshake(connection->flow, &connection->guest, &err) < 0) {
		if (!refused)
			log_rejection(connection, name, "handshake_failed", err.text);
		return TLS_CLOSED;
	}
	connection->intercepted_name = copy_string(name);
	connection->early_close_until = refused ? 0 : deadline_in(CERTIFICATE_CHECK_TIME);
	return TLS_INTERCEPTED;
}

/*
 * TLS that is known not to carry HTTP has no requests to check, and interception would break its
 * client certificates and channel binding. Changes AUTHORIZATION if this connection is such TLS.
 */
static int detect_other_protocol(struct connection *connection, const struct client_hello *hello,
				 struct authorization *authorization)
{
	struct authorization other = { .query = { .protocol = PROTOCOL_TLS,
						  .name = authorization->query.name,
						  .not_http = true } };

	if (!client_hello_excludes_http(hello) || !authorize_connection(connection, &other))
		return 0;
	if (alpn_probe(connection, other, &hello->protocols, &connection->protocol) < 0)
		return -1;
	if (connection->protocol.size)
		*authorization = other;
	return 0;
}

enum tls_outcome guest_tls_accept(struct connection *connection,
				  struct authorization *authorization, char **name)
{
	autoclienthello struct client_hello hello = { 0 };
	struct error err;

	if (read_hello(connection, &hello, name, &err) < 0) {
		connection_refuse(connection, PROTOCOL_TLS, NULL, err.text);
		return TLS_CLOSED;
	}
	if (!*name) {
		if (authorize_unnamed_or_ask(connection, authorization, name))
			return TLS_TO_RELAY;
		egress_log_verdict(&authorization->query, &authorization->verdict);
		return close_guest(connection);
	}
	*authorization =
		(struct authorization){ .query = { .protocol = PROTOCOL_TLS, .name = *name } };

	/* In ask mode it is each request that waits, unless the gateway may not see the requests.
	 */
	const bool allowed =
		policy_may_intercept(flow_policy(connection->flow), &authorization->query)
			? authorize_connection(connection, authorization)
			: authorize_or_ask(connection, authorization);

	if (!should_intercept(connection, authorization)) {
		if (allowed)
			return TLS_TO_RELAY;
		/* Refused TLS is intercepted anyway, so that an HTTP response can explain that. */
		egress_log_verdict(&authorization->query, &authorization->verdict);
		return intercept(connection, *name, true);
	}
	if (detect_other_protocol(connection, &hello, authorization) < 0)
		return close_guest(connection);
	if (authorization->query.not_http && !should_intercept(connection, authorization))
		return TLS_TO_RELAY;
	return intercept(connection, *name, false);
}
