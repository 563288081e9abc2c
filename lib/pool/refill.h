/*
 * Keeps each pool at its configured count. Pre-warmed VMs are added and removed by rename, so any
 * number of processes may do this at once. Sandboxes have priority: pre-warmed VMs get only the
 * capacity that sandboxes leave free.
 *
 * One space-refill works at a time, and at most one more waits behind it. The waiting process holds
 * the queue lock.
 */
#pragma once

#include "pool/pool_config.h"

/* The descriptors that space-refill starts with. Its stdin, stdout and stderr are /dev/null. */
enum {
	REFILL_QUEUE_FD = 3, /* holds the queue lock */
	REFILL_FDS,
};

/*
 * Removes the pre-warmed VMs that are dead or out of date, or that exceed their pool's count or the
 * store's capacity.
 */
int pools_trim(const struct store *store, struct error *err);
/*
 * Trims all pools, and then creates pre-warmed VMs for one pool, until the pool is full or as many
 * VMs as its count have been created.
 */
int pool_fill(const struct store *store, const char *template, const struct resources *requested,
	      struct error *err);

/*
 * Starts space-refill in the background, unless there are no pools or a refill is already queued.
 */
void pools_request_refill(const struct store *store);
/*
 * The work of space-refill: waits for the previous refill to finish, closes *QUEUE_LOCK, and fills
 * every pool that can be filled.
 */
int pools_refill(const struct store *store, int *queue_lock, struct error *err);

/*
 * Removes all pools and their pre-warmed VMs. It calls INTERRUPT to terminate the VMs that are
 * being created, and waits until no refill is running.
 */
int pools_remove_all(const struct store *store,
		     int (*interrupt)(const struct store *, struct error *), struct error *err);
