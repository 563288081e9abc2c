/*
 * Opens connections to servers, directly or through the upstream proxy. Nothing here checks the
 * policy: see authorize_connection.h.
 */
#pragma once

#include "channel.h"
#include "config.h"

/* Returns a non-blocking socket that has begun to connect, or -1 with errno set. */
int upstream_connect_start(const struct endpoint *to, int type);

enum connect_mode {
	CONNECT_FULL_TIMEOUT,
	CONNECT_SHORT_TIMEOUT, /* for when there are other addresses to try */
	CONNECT_NO_WAIT,       /* do not wait for the result, unless there is an upstream proxy */
};

/*
 * Connects CHANNEL to the address in QUERY, which the policy must have allowed. If there is an
 * upstream proxy, connects to the proxy instead, and requests a CONNECT tunnel if TUNNEL is set.
 * For a UDP query, CHANNEL only holds the connected socket.
 */
int upstream_connect(struct flow *flow, const struct policy_query *query, enum connect_mode mode,
		     bool tunnel, struct channel *channel, struct error *err);

/* Returns the HOST:PORT to give to the upstream proxy, for the caller to free. */
char *upstream_authority(const struct policy_query *query);
