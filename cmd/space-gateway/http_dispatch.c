/*
 * Allows or refuses each HTTP request. An allowed request is given an upstream connection (reused,
 * from the pool, or new) and then its secrets. A refused request is answered by the gateway.
 */
#include <string.h>

#include "ask_user.h"
#include "base/text.h"
#include "egress_log.h"
#include "http_proxy.h"
#include "inject_secrets.h"
#include "redact_response.h"
#include "sanitize_http.h"
#include "tls_intercept.h"
#include "upstream_connect.h"
#include "upstream_pool.h"

/* When a guest connection has more upstreams than this, the oldest are closed once idle. */
#define MAX_UPSTREAMS 160
#define MAX_REUSE_AGE SECONDS(60)

static bool is_free(const struct upstream *upstream)
{
	return upstream->h2 ? nghttp2_session_check_request_allowed(upstream->h2)
			    : !upstream->active_requests && !upstream->channel.in.size;
}

/*
 * Finds an upstream for the same name whose address the policy allows for this request, and prefers
 * an upstream that is free. Completes AUTHORIZATION if it finds one.
 */
static struct upstream *find_upstream(const struct proxy *proxy, bool can_replay,
				      struct authorization *authorization)
{
	struct upstream *found = NULL;

	for (struct upstream *upstream = proxy->upstreams; upstream && !(found && is_free(found));
	     upstream = upstream->next) {
		const struct policy_query *earlier = &upstream->grant.query;

		if (!upstream->draining && !upstream->channel.read_ended &&
		    (can_replay || !upstream->maybe_stale) &&
		    same_or_null(earlier->name, authorization->query.name) &&
		    (!found || is_free(upstream)) &&
		    authorize_reuse(proxy->connection, earlier, authorization))
			found = upstream;
	}
	return found;
}

static void link_upstream(struct proxy *proxy, struct upstream *upstream)
{
	size_t count = 0;

	for (struct upstream *other = proxy->upstreams; other; other = other->next)
		other->draining |= ++count >= MAX_UPSTREAMS;
	upstream->proxy = proxy;
	upstream->next = proxy->upstreams;
	proxy->upstreams = upstream;
}

static struct upstream *add_upstream(struct proxy *proxy)
{
	struct upstream *upstream = allocate(sizeof *upstream);

	*upstream = (struct upstream){
		.channel = CHANNEL(-1),
		.reuse_deadline = deadline_in(MAX_REUSE_AGE),
		.for_h2 = proxy->h2 != NULL,
		/* Many proxies allow CONNECT tunnels only to port 443. */
		.through_proxy =
			config.proxy_host && !proxy->connection->intercepted_name && !proxy->h2,
		.draining = true, /* until it is connected */
	};
	link_upstream(proxy, upstream);
	return upstream;
}

/*
 * A pooled connection may be stale. The guest believes that its connection is new and would not
 * retry, so only a request that the gateway can replay may use the pool.
 */
static struct upstream *take_pooled_upstream(struct proxy *proxy, struct exchange *exchange,
					     struct authorization *authorization)
{
	struct upstream *upstream =
		exchange_can_replay(exchange) ? upstream_pool_take(proxy, authorization) : NULL;

	if (upstream) {
		link_upstream(proxy, upstream);
		upstream->maybe_stale = true;
		egress_log_verdict(&authorization->query, &authorization->verdict);
	}
	return upstream;
}

static int open_first(struct upstream *upstream, struct authorization *authorization,
		      struct error *err)
{
	struct connection *connection = upstream->proxy->connection;
	bool h2 = upstream->proxy->h2;

	if (authorize_and_connect(connection, authorization, !upstream->through_proxy,
				  &upstream->grant, &upstream->channel, err) < 0)
		return -1;
	if (connection->intercepted_name) {
		channel_start_tls(&upstream->channel,
				  tls_client(connection->intercepted_name, connection->port,
					     h2 ? ALPN_HTTP2_AND_HTTP1 : ALPN_HTTP1));
		if (channel_handshake(connection->flow, &upstream->channel, err) < 0) {
			egress_log_failure(&authorization->query, err->text);
			return -1;
		}
		h2 = tls_chose_h2(upstream->channel.tls);
	}
	if (h2)
		http2_open_upstream(upstream);
	return 0;
}

/*
 * Opens another HTTP/1 connection beside a busy one, without making the guest's other streams wait
 * for it.
 */
static int open_additional(struct upstream *upstream, const struct authorization *authorization,
			   struct error *err)
{
	struct connection *connection = upstream->proxy->connection;

	egress_log_verdict(&authorization->query, &authorization->verdict);
	grant_hold(connection->flow, &upstream->grant, &authorization->query);
	if (upstream_connect(connection->flow, &authorization->query, CONNECT_NO_WAIT, true,
			     &upstream->channel, err) < 0) {
		egress_log_failure(&authorization->query, err->text);
		return -1;
	}
	if (connection->intercepted_name)
		channel_start_tls(&upstream->channel, tls_client(connection->intercepted_name,
								 connection->port, ALPN_HTTP1));
	return 0;
}

static int deny(const struct authorization *authorization, struct error *err)
{
	egress_log_verdict(&authorization->query, &authorization->verdict);
	return fail(err, STATUS_DENIED, "%s", authorization->verdict.rule);
}

/*
 * Returns an upstream for an allowed request, or NULL. Logs the verdict or the failure, unless it
 * sets `waits_until`.
 */
static struct upstream *authorize_and_get_upstream(struct proxy *proxy, struct exchange *exchange,
						   struct authorization *authorization,
						   struct error *err)
{
	const char *name = authorization->query.name;
	struct upstream *known = find_upstream(proxy, exchange_can_replay(exchange), authorization);

	if (known && is_free(known)) {
		egress_log_verdict(&authorization->query, &authorization->verdict);
		return known;
	}
	if (!known && !authorize_connection(proxy->connection, authorization)) {
		exchange->waits_until = ask_user(proxy->connection->flow, authorization);
		if (!exchange->waits_until)
			deny(authorization, err);
		return NULL;
	}

	struct upstream *upstream =
		known ? NULL : take_pooled_upstream(proxy, exchange, authorization);

	if (upstream)
		return upstream;
	if (name && same_or_null(name, proxy->unreachable_name)) {
		*err = proxy->unreachable_error;
		egress_log_failure(&authorization->query, err->text);
		return NULL;
	}
	upstream = add_upstream(proxy);
	if ((known && !known->h2 ? open_additional(upstream, authorization, err)
				 : open_first(upstream, authorization, err)) < 0) {
		if (err->status != STATUS_DENIED && !proxy->unreachable_name) {
			proxy->unreachable_name = copy_optional(name);
			proxy->unreachable_error = *err;
		}
		return NULL;
	}
	if (upstream->grant.revoked) {
		error_set(err, STATUS_DENIED,
			  "the policy changed while the gateway was connecting");
		return NULL;
	}
	upstream->draining = false;
	return upstream;
}

/* Prevents domain fronting: a request must name the host and port of its connection. */
static int check_authority(const struct proxy *proxy, const char *name, uint16_t port,
			   struct error *err)
{
	const struct connection *connection = proxy->connection;

	if (connection->intercepted_name && !same_or_null(name, connection->intercepted_name))
		return fail(err, STATUS_DENIED,
			    "the request's host differs from the TLS server name (SNI)");
	if (name && port && port != connection->port)
		return fail(err, STATUS_DENIED,
			    "the request's port differs from the connection's port");
	return 0;
}

static void prepare_headers(struct exchange *exchange, const struct policy_verdict *verdict,
			    bool h2)
{
	struct http_head *head = &exchange->request.head;
	const bool takes_trailers = headers_have_token(&head->headers, "te", "trailers");

	/*
	 * Only WebSocket is kept. After another upgrade, such as h2c, requests would pass
	 * unchecked.
	 */
	exchange->websocket = !h2 && !head->is_http10 && same(head->method, "GET") &&
			      message_is_head_only(&exchange->request) &&
			      headers_have_token(&head->headers, "upgrade", "websocket") &&
			      headers_have_token(&head->headers, "connection", "upgrade");
	exchange->keep_alive = headers_have_token(&head->headers, "connection", "keep-alive");
	sanitize_hop_by_hop(&head->headers);
	sanitize_routing_headers(&head->headers, verdict->http_filtered);
	if (takes_trailers)
		headers_add(&head->headers, "te", "trailers");
}

/* Applies the header rules that have no secret. The secret keeper decides on the others. */
static void set_fixed_headers(const struct connection *connection, struct exchange *exchange)
{
	const struct header_rules *rules = &flow_policy(connection->flow)->headers;
	struct http_headers *headers = &exchange->request.head.headers;
	const char *method = exchange->request.head.method;

	/* TRACE and TRACK echo the request, and a rule's value may be a credential. */
	if (!connection->intercepted_name || connection->port != HEADER_RULE_PORT ||
	    strcasecmp(method, "TRACE") == 0 || strcasecmp(method, "TRACK") == 0)
		return;
	items_each(rule, rules->items, rules->count)
		if (!rule->secret && header_rule_applies(rules, rule, exchange->grant.query.name)) {
			headers_remove(headers, rule->name);
			headers_add(headers, rule->name, rule->value);
		}
}

/* NTLM and Negotiate authenticate the connection, and not just one request. */
static bool authenticates_connection(const struct http_headers *headers)
{
	return headers_have_token(headers, "authorization", "NTLM") ||
	       headers_have_token(headers, "authorization", "Negotiate");
}

static void respond_with_error(const struct connection *connection, struct exchange *exchange,
			       const char *name, const struct error *err)
{
	const struct address_text destination = address_format(&connection->address);
	const char *host = name ? name : destination.text;

	if (err->status == STATUS_DENIED)
		exchange_respond(exchange, 403, "the sandbox's network policy refuses %s:%u (%s)",
				 host, connection->port, err->text);
	else
		exchange_respond(exchange, err->status == STATUS_INVALID ? 400 : 502, "%s: %s",
				 host, err->text);
}

void http_dispatch(struct proxy *proxy, struct exchange *exchange)
{
	const struct connection *connection = proxy->connection;
	const struct http_head *head = &exchange->request.head;
	autofree char *name = NULL;
	uint16_t port = 0;
	struct error err = { 0 };
	const int sanitized = sanitize_request(exchange, &name, &port, &err);
	const bool has_method = head->method && strlen(head->method) <= MAX_METHOD;
	struct authorization authorization = { .query = {
						       .protocol = connection->intercepted_name
									   ? PROTOCOL_HTTPS
									   : PROTOCOL_HTTP,
						       .name = name ? name
								    : connection->intercepted_name,
						       .port = connection->port,
						       .method = has_method ? head->method : NULL,
						       .target = head->target,
					       } };
	struct upstream *upstream = NULL;

	exchange->waits_until = 0;
	exchange->policy_number = flow_policy_number(connection->flow);
	if (sanitized < 0 || check_authority(proxy, name, port, &err) < 0)
		egress_log_refusal(&authorization.query, err.text);
	else
		upstream = authorize_and_get_upstream(proxy, exchange, &authorization, &err);
	if (exchange->waits_until)
		return;
	exchange->dispatched = true;
	if (!upstream) {
		respond_with_error(connection, exchange, authorization.query.name, &err);
		return;
	}
	grant_hold(connection->flow, &exchange->grant, &authorization.query);
	grant_hold(connection->flow, &upstream->grant, &authorization.query);
	if (upstream->maybe_stale)
		exchange_keep_for_replay(exchange);
	prepare_headers(exchange, &authorization.verdict, proxy->h2);
	set_fixed_headers(connection, exchange);
	if (!secrets_inject(connection, exchange))
		return;
	/* A tenant chooses its secrets' headers, and must not evade a policy ceiling with them. */
	if (authorization.verdict.http_filtered)
		sanitize_routing_headers(&exchange->request.head.headers, true);
	if (exchange->redaction && connection->intercepted_name)
		redaction_flush_on_pause(exchange->redaction, upstream->channel.fd);
	exchange->upstream = upstream;
	upstream->exchange = upstream->h2 ? NULL : exchange;
	upstream->active_requests++;
	upstream->total_requests++;
	upstream->authenticated |= authenticates_connection(&head->headers);
}
