/*
 * Limits that all the gateways of one tenant share, so that running more sandboxes gives a tenant
 * no more of the host's threads, ports, socket memory, DNS look-ups or packets. The gateways keep
 * the counts in shared memory.
 */
#pragma once

#include "base/clock.h"
#include "config.h"

/*
 * Call before drop_privileges(). FILE is the tenant's shared file, or -1 if the supervisor passed
 * none.
 */
int tenant_limits_init(int file, uint64_t host_threads, struct error *err);

/* Counts one more thread, or fails at the limit. */
int tenant_take_thread(struct error *err);
void tenant_release_thread(void);

/* Counts a socket's memory until tenant_forget_socket(), which is called just before the close. */
void tenant_track_socket(int fd);
/*
 * Like tenant_track_socket(), for a connection to a server, which also uses one of the host's
 * ephemeral ports. Fails at the limit.
 */
int tenant_take_port(int fd, const struct endpoint *to, struct error *err);
/* The same for a UDP socket, whose port cannot serve any other destination. */
int tenant_take_udp_port(int fd, struct error *err);
/* RESET says that the close will reset the connection. A socket that is not counted is ignored. */
void tenant_forget_socket(int fd, bool reset);

enum tenant_rate {
	TENANT_RATE_DNS,
	TENANT_RATE_UDP,
	TENANT_RATE_PING,
	TENANT_RATE_COUNT,
};

/* Returns the state for a struct ratelimit that all of the tenant's gateways share. */
_Atomic uint64_t *tenant_ratelimit_state(enum tenant_rate rate);

/*
 * Resets connections if the tenant's sockets hold too much memory, and refreshes this gateway's
 * heartbeat. Returns the time at which to call it again.
 */
deadline_t tenant_check_socket_memory(void);
