/*
 * The guest's DNS server. It answers everything that the guest sends to port 53, and resolves only
 * the names that the policy allows.
 */
#pragma once

#include "channel.h"
#include "net/tproxy.h"

/* Starts a flow to answer a datagram. */
void dns_server_accept(const struct datagram_ends *ends, const struct buf *message);
void dns_server_serve_tcp(struct flow *flow, struct channel *guest);
