/*
 * Relays the guest's UDP, other than DNS. The datagrams from one port of the guest to one address
 * and port make up a flow, which has a connected socket on the host and a thread. The thread asks
 * the policy and relays the replies, and the main thread sends the guest's datagrams.
 */
#pragma once

#include "net/tproxy.h"

/* Sends, queues or rejects a datagram from the guest. Only the main thread may call this. */
void udp_relay_forward(const struct datagram_ends *ends, const struct buf *payload);
