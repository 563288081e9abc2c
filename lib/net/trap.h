/*
 * The trap in a sandbox's network namespace. The guest's TCP and DNS, to whatever address, arrive
 * at two sockets, and all else is rejected. No packet is forwarded and none is tracked.
 */
#pragma once

#include "base/error.h"

/* Non-blocking. The local address of a connection or a datagram is the one that the guest chose. */
struct trap {
	int tcp, udp;
};

/*
 * NETNS has the egress tap already. Call trap_close() even if this fails. Connections go unanswered
 * until route_everything_home().
 */
int trap_set(struct trap *trap, int netns, struct error *err);
/* Refuses whatever is waiting, for when there is no gateway to take it. */
void trap_empty(const struct trap *trap);
void trap_close(struct trap *trap);

/* Private to lib/net: the nftables rules. */
#define TRAP_TCP_PORT 7003
#define TRAP_UDP_PORT 53
int trap_load_rules(int netns, struct error *err);
