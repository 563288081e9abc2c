/*
 * Captures a guest's traffic with transparent proxying (TPROXY) in the sandbox's network namespace.
 * All of the guest's TCP, UDP and pings arrive at three sockets, whatever their destination, and
 * everything else is rejected. No packet is forwarded, and connection tracking is not used.
 */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/buf.h"

/*
 * The sockets are non-blocking. The local address of an accepted connection is the destination that
 * the guest chose. The raw socket receives the guest's pings, and sends for net/guest_packet.h.
 */
struct tproxy {
	int tcp, udp, raw;
};

#define TPROXY_CLOSED ((struct tproxy){ -1, -1, -1 })

struct datagram_ends {
	struct sockaddr_in source, destination;
};

/*
 * Opens the sockets and loads the nftables rules. NETNS must already have the egress tap. Call
 * tproxy_close() even if this fails. Connections go unanswered until route_add_local_default() has
 * been called.
 */
int tproxy_open(struct tproxy *tproxy, int netns, struct error *err);
/*
 * Drops traffic on the egress tap beyond BYTES_PER_SECOND in each direction, which makes TCP slow
 * down. 0 removes the limit.
 */
int tproxy_limit_rate(int netns, uint64_t bytes_per_second, struct error *err);
/* Receives a datagram from the UDP socket into the empty PAYLOAD. Returns false if there is none.
 */
bool tproxy_receive(int udp, struct datagram_ends *ends, struct buf *payload);
/* Rejects the pending connections, datagrams and pings, for when there is no gateway to serve them.
 */
void tproxy_reject_pending(const struct tproxy *tproxy);
void tproxy_close(struct tproxy *tproxy);

/* Private to lib/net, and shared with nftables.c. */
#define TPROXY_TCP_PORT 7003
#define TPROXY_UDP_PORT 53 /* so that the socket can send the replies to DNS queries */
int tproxy_load_rules(int netns, struct error *err);
