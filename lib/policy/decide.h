/*
 * Decides whether a policy allows a connection, a request or a DNS query. The decision is a pure
 * function, which the gateway and `space-net check` both call. The order of precedence is:
 * guardrails, deny rules, allow rules, the default action.
 */
#pragma once

#include "policy/guardrail.h"
#include "policy/policy.h"

enum protocol {
	PROTOCOL_DNS,
	PROTOCOL_HTTP,	/* an unencrypted request */
	PROTOCOL_HTTPS, /* a request inside intercepted TLS */
	PROTOCOL_TLS,	/* TLS that is passed through without interception */
	PROTOCOL_TCP,	/* any other TCP */
	PROTOCOL_UDP,
	PROTOCOL_QUIC, /* UDP that carries TLS, which the gateway cannot intercept */
	PROTOCOL_ICMP, /* an echo request */
	PROTOCOL_COUNT,
};

extern const char *const protocol_names[PROTOCOL_COUNT];

/* Whether PROTOCOL is UDP or QUIC. */
bool protocol_is_udp(enum protocol protocol);

/*
 * Where a query's address came from. A rule for a name never allows an address that the guest
 * chose, because the guest can claim any name for any address.
 */
enum address_source {
	ADDRESS_NONE, /* only the name is checked, before any DNS look-up */
	ADDRESS_FROM_GUEST,
	ADDRESS_RESOLVED,
	ADDRESS_ASSUMED_PUBLIC, /* the gateway has not resolved the name; assume a public address */
};

/* What is to be decided. The strings are borrowed. */
struct policy_query {
	enum protocol protocol;
	const char *name; /* from host_name_normalize(), or null */
	enum address_source address_source;
	struct address address;
	bool is_host_address; /* set by policy_query_set_address() */
	uint16_t port;
	const char *method, *target; /* for HTTP and HTTPS */
	bool not_http; /* for TLS: the server has agreed to an ALPN protocol other than HTTP */
	uint16_t record_type; /* for DNS; it is logged, and has no part in the decision */
};

struct policy_verdict {
	bool allowed;
	bool by_name;	    /* an allow rule for the name matched */
	bool by_default;    /* no rule or guardrail matched */
	bool http_filtered; /* a rule with methods or a path prefix applies to this host */
	/* The deciding rule, guardrail or default, as text for the log. */
	char rule[400];
};

bool policy_query_has_address(const struct policy_query *query);
/*
 * Sets the query's address. This is the only step that is not pure: it asks the kernel whether the
 * address belongs to this host.
 */
void policy_query_set_address(struct policy_query *query, enum address_source source,
			      const struct address *address);

struct policy_verdict policy_decide(const struct policy *policy,
				    const struct open_ranges *open_ranges,
				    const struct policy_query *query);

/*
 * Whether the policy requires TLS to this name, address and port to be intercepted, so that each
 * request in it can be checked.
 */
bool policy_intercepts(const struct policy *policy, const struct policy_query *query);
/* Whether the policy permits that interception, which adding a secret needs. */
bool policy_may_intercept(const struct policy *policy, const struct policy_query *query);
