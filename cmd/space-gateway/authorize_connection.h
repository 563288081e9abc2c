/*
 * Allows or refuses a guest's connection or request under the network policy, and connects to the
 * server if it is allowed.
 *
 * When the guest names a host (by SNI or the Host header) and a rule allows that name, the gateway
 * resolves the name itself and connects to the result. The address that the guest connected to
 * counts only for rules about addresses. A guest therefore cannot reach an arbitrary address by
 * claiming an allowed name for it.
 */
#pragma once

#include "channel.h"

/* A TCP connection from the guest. UDP and pings use only the flow and the destination. */
struct connection {
	struct flow *flow;
	struct channel guest;
	struct address address; /* the destination that the guest connected to */
	uint16_t port;
	char *intercepted_name;	      /* the SNI, once TLS has been intercepted */
	struct buf protocol;	      /* the server's choice from alpn_probe(), if any */
	deadline_t early_close_until; /* see guest_tls_log_early_close() */
};

/* Logs a refusal that no policy rule decided, and resets the connection. */
void connection_refuse(struct connection *connection, enum protocol protocol, const char *name,
		       const char *cause);

struct authorization {
	struct policy_query query; /* The caller sets protocol, name, method and target. The
				      functions below set the rest. */
	struct policy_verdict verdict;
	bool needs_lookup; /* allowed so far; the gateway must resolve the name and check the result
			    */
};

/*
 * Checks the policy without sending any packet. If `needs_lookup` is then set, the verdict is not
 * final until authorize_and_connect() has checked the resolved address.
 */
bool authorize_connection(const struct connection *connection, struct authorization *authorization);
/*
 * Whether the request may go to the address in an EARLIER query for the same name, so that an open
 * connection can be reused. If so, completes AUTHORIZATION with that address.
 */
bool authorize_reuse(const struct connection *connection, const struct policy_query *earlier,
		     struct authorization *authorization);
/*
 * Like authorize_connection(), for traffic that names no host. Sets *NAME, which the caller frees,
 * to a name that the gateway has resolved to the destination address, or to null.
 */
bool authorize_unnamed(const struct connection *connection, enum protocol protocol,
		       struct authorization *authorization, char **name);

/* Like authorize_connection() and authorize_unnamed() for TCP, but they may wait; see ask_user.h.
 */
bool authorize_or_ask(const struct connection *connection, struct authorization *authorization);
bool authorize_unnamed_or_ask(const struct connection *connection,
			      struct authorization *authorization, char **name);

/*
 * Resolves the name if necessary, checks each address against the policy, connects UPSTREAM, and
 * holds GRANT for the connection. Logs the verdict or the failure. If the policy refuses the
 * addresses, fails with STATUS_DENIED and the text of the rule. TUNNEL is as for
 * upstream_connect().
 */
int authorize_and_connect(struct connection *connection, struct authorization *authorization,
			  bool tunnel, struct grant *grant, struct channel *upstream,
			  struct error *err);
