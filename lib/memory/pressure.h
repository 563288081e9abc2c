/*
 * The rules for a host that is low on memory: which VMs must be suspended.
 * Tools and supervisors all apply them to what the store and /proc show, and so reach the same
 * decisions without a daemon.
 */
#pragma once

#include "memory/memory_users.h"

/*
 * Returns whether the tenant of SCOPE, with MORE bytes added, holds at least its fair share of
 * memory. Such tenants are restricted first.
 */
bool pressure_is_over_share(const struct store *store, const struct host_memory *host,
			    const struct memory_users *users, const struct scope *scope,
			    uint64_t more);

/* Returns the memory that pre-warmed VMs and the idle sandboxes in the scope WITHIN hold. */
uint64_t pressure_idle_bytes(const struct memory_users *users, const struct scope *within);
/*
 * Asks pre-warmed VMs to exit and the idle sandboxes in the scope WITHIN to suspend, until that
 * would free WANTED bytes. It does not wait for them. Returns whether they hold that much.
 */
bool pressure_evict_idle(const struct store *store, const struct memory_users *users,
			 const struct scope *within, uint64_t wanted);
/* Returns the sandbox that should be suspended next even though it is in use, or NULL. */
const struct memory_user *pressure_next_victim(const struct host_memory *host,
					       const struct memory_users *users);
/* Asks the supervisor of USER to apply the rules now, and does not wait for a reply. */
void pressure_notify_victim(const struct store *store, const struct memory_user *user);
