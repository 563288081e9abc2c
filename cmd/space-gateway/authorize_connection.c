#include "authorize_connection.h"

#include <string.h>

#include "ask_user.h"
#include "base/text.h"
#include "dns_history.h"
#include "dns_resolver.h"
#include "egress_log.h"
#include "upstream_connect.h"

void connection_refuse(struct connection *connection, enum protocol protocol, const char *name,
		       const char *cause)
{
	egress_log_refusal(&(struct policy_query){ .protocol = protocol,
						   .name = name,
						   .address_source = ADDRESS_FROM_GUEST,
						   .address = connection->address,
						   .port = connection->port },
			   cause);
	channel_close(&connection->guest, true);
}

static bool was_answer_for(const struct connection *connection, const char *name)
{
	autolist struct list names = { 0 };

	dns_history_names(&connection->address, &names);
	return name && list_has(&names, name);
}

static bool is_fake_address_for(const struct connection *connection, const char *name)
{
	return dns_history_is_fake_address(&connection->address) &&
	       was_answer_for(connection, name);
}

static bool is_allowed_if_public(const struct connection *connection, struct policy_query query)
{
	query.address_source = ADDRESS_ASSUMED_PUBLIC;
	return flow_decide(connection->flow, &query).allowed;
}

/*
 * Whether the gateway must connect by name although no rule matched the name. That is so if the
 * guest connected to an address that the gateway gave it for this same name, the policy still
 * allows looking the name up, and the address itself is unusable: either it is a fake address, or
 * the upstream proxy would replace the Host header with it.
 */
static bool must_connect_by_name(const struct connection *connection,
				 const struct policy_query *query)
{
	const char *name = query->name;

	if (!name || !(dns_history_is_fake_address(&connection->address) ||
		       (config.proxy_host && query->protocol == PROTOCOL_HTTP)))
		return false;
	/* In ask mode, a rule for one port of the name must not spare another port its question. */
	if (flow_policy(connection->flow)->ask_seconds && !is_allowed_if_public(connection, *query))
		return false;
	return was_answer_for(connection, name) &&
	       flow_decide(connection->flow,
			   &(struct policy_query){ .protocol = PROTOCOL_DNS, .name = name })
		       .allowed;
}

bool authorize_connection(const struct connection *connection, struct authorization *authorization)
{
	struct policy_query *query = &authorization->query;

	query->port = connection->port;
	query->address_source = ADDRESS_NONE;
	authorization->verdict = flow_decide(connection->flow, query);
	authorization->needs_lookup =
		authorization->verdict.allowed ||
		(authorization->verdict.by_default && must_connect_by_name(connection, query));
	if (authorization->needs_lookup)
		return true;
	/* A fake address stands only for its name, so the verdict on the name is final. */
	if (is_fake_address_for(connection, query->name))
		return false;
	policy_query_set_address(query, ADDRESS_FROM_GUEST, &connection->address);
	authorization->verdict = flow_decide(connection->flow, query);
	return authorization->verdict.allowed;
}

/* Returns true if the policy may have changed, and false if the refusal stands. */
static bool wait_for_answer(const struct connection *connection,
			    const struct authorization *authorization)
{
	const deadline_t expires = ask_user(connection->flow, authorization);
	struct pollfd guest = { .fd = connection->guest.fd, .events = POLLRDHUP };

	if (!expires)
		return false;
	flow_poll(connection->flow, &guest, 1, expires);
	/* What a client has given up on must not be sent after all. */
	return !guest.revents;
}

bool authorize_or_ask(const struct connection *connection, struct authorization *authorization)
{
	while (!authorize_connection(connection, authorization))
		if (!wait_for_answer(connection, authorization))
			return false;
	return true;
}

bool authorize_reuse(const struct connection *connection, const struct policy_query *earlier,
		     struct authorization *authorization)
{
	struct policy_query query = *earlier;

	query.name = authorization->query.name;
	query.method = authorization->query.method;
	query.target = authorization->query.target;

	const struct policy_verdict verdict = flow_decide(connection->flow, &query);

	if (verdict.allowed)
		*authorization = (struct authorization){ query, verdict, false };
	return verdict.allowed;
}

bool authorize_unnamed(const struct connection *connection, enum protocol protocol,
		       struct authorization *authorization, char **name)
{
	autolist struct list names = { 0 };
	struct policy_query *query = &authorization->query;
	const char *chosen = NULL;
	int best = -1;

	*authorization = (struct authorization){ .query = { .protocol = protocol,
							    .port = connection->port } };
	dns_history_names(&connection->address, &names);
	/*
	 * Several names may share the address, and there is no telling which the guest means.
	 * Prefer a name that is denied, and then a name that is allowed.
	 */
	for (size_t i = 0; i < names.count; i++) {
		query->name = names.items[i];

		const struct policy_verdict verdict = flow_decide(connection->flow, query);
		const int weight = verdict.by_default ? 0 : verdict.allowed ? 1 : 2;

		if (weight > best) {
			best = weight;
			chosen = names.items[i];
		}
	}
	*name = chosen ? copy_string(chosen) : NULL;
	query->name = *name;
	if (dns_history_is_fake_address(&connection->address))
		return authorize_connection(connection, authorization);
	policy_query_set_address(query, chosen && best == 1 ? ADDRESS_RESOLVED : ADDRESS_FROM_GUEST,
				 &connection->address);
	authorization->verdict = flow_decide(connection->flow, query);
	return authorization->verdict.allowed;
}

bool authorize_unnamed_or_ask(const struct connection *connection,
			      struct authorization *authorization, char **name)
{
	while (!authorize_unnamed(connection, PROTOCOL_TCP, authorization, name)) {
		if (!wait_for_answer(connection, authorization))
			return false;
		free_pointer(name);
	}
	return true;
}

/* Checks the query again, because the policy may have changed, and connects if it is allowed. */
static int try_address(struct flow *flow, struct authorization *authorization,
		       enum connect_mode mode, bool tunnel, struct grant *grant,
		       struct channel *upstream, struct error *err)
{
	authorization->verdict = flow_decide(flow, &authorization->query);
	if (!authorization->verdict.allowed)
		return fail(err, STATUS_DENIED, "%s", authorization->verdict.rule);
	grant_hold(flow, grant, &authorization->query);
	flow->connecting_grant = grant;

	const int result =
		upstream_connect(flow, &authorization->query, mode, tunnel, upstream, err);

	flow->connecting_grant = NULL;
	return result;
}

/*
 * The upstream proxy will resolve the name itself, so check the name as if it had some public
 * address.
 */
static int try_via_proxy(struct flow *flow, struct authorization *authorization, bool tunnel,
			 struct grant *grant, struct channel *upstream, struct error *err)
{
	struct policy_query *query = &authorization->query;

	if (!strchr(query->name, '.') || ends_with(query->name, ".localhost"))
		return fail(err, STATUS_FAILED, "the host name does not resolve");
	query->address_source = ADDRESS_ASSUMED_PUBLIC;
	return try_address(flow, authorization, CONNECT_FULL_TIMEOUT, tunnel, grant, upstream, err);
}

static int try_resolved(struct flow *flow, struct authorization *authorization, bool tunnel,
			struct grant *grant, struct channel *upstream, struct error *err)
{
	const struct dns_answer answer = dns_resolve(flow, authorization->query.name);
	struct error attempt;

	/* A guest must not be able to bypass the guardrails by exhausting its DNS rate limit. */
	if (!answer.count && config.proxy_host && answer.code != ns_r_refused)
		return try_via_proxy(flow, authorization, tunnel, grant, upstream, err);
	if (!answer.count)
		return fail(err, STATUS_FAILED, "%s", dns_resolve_error(answer.code));
	/* The upstream proxy may pick any of the addresses, so all of them must be allowed. */
	for (size_t i = 0; i < answer.count && config.proxy_host; i++) {
		policy_query_set_address(&authorization->query, ADDRESS_RESOLVED,
					 &answer.addresses[i]);
		if (i + 1 == answer.count || !flow_decide(flow, &authorization->query).allowed)
			return try_address(flow, authorization, CONNECT_FULL_TIMEOUT, tunnel, grant,
					   upstream, err);
	}
	for (size_t i = 0; i < answer.count; i++) {
		const bool more =
			i + 1 < answer.count && address_is_v4(&answer.addresses[i + 1]) ==
							address_is_v4(&answer.addresses[i]);

		policy_query_set_address(&authorization->query, ADDRESS_RESOLVED,
					 &answer.addresses[i]);
		if (try_address(flow, authorization,
				more ? CONNECT_SHORT_TIMEOUT : CONNECT_FULL_TIMEOUT, tunnel, grant,
				upstream, &attempt) == 0)
			return 0;
		if (i == 0 || (err->status == STATUS_DENIED && attempt.status != STATUS_DENIED))
			*err = attempt;
	}
	return -1;
}

int authorize_and_connect(struct connection *connection, struct authorization *authorization,
			  bool tunnel, struct grant *grant, struct channel *upstream,
			  struct error *err)
{
	struct flow *flow = connection->flow;
	const int result = authorization->needs_lookup
				   ? try_resolved(flow, authorization, tunnel, grant, upstream, err)
				   : try_address(flow, authorization, CONNECT_FULL_TIMEOUT, tunnel,
						 grant, upstream, err);

	if (result == 0 || err->status == STATUS_DENIED)
		egress_log_verdict(&authorization->query, &authorization->verdict);
	else
		egress_log_failure(&authorization->query, err->text);
	return result;
}
