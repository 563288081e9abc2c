/*
 * Pool configuration, stored in pools.json: how many pre-warmed VMs to keep for each template and
 * size. No process runs to maintain the pools while they are full; see refill.h.
 */
#pragma once

#include "ipc/supervisor.h"
#include "record/record.h"
#include "sandbox/prewarmed.h"

#define MAX_POOL 1024

struct pool {
	char template[400];
	struct resources requested; /* a size of 0 follows the template's default */
	uint64_t count;

	/*
	 * The remaining fields are computed when the pools are loaded. The model is the record that
	 * a sandbox from this pool would get. If it cannot be planned, plan_error says why, the
	 * prefix is null and the model must not be used.
	 */
	struct sandbox model;
	char *prefix; /* starts the names of the pool's pre-warmed VMs */
	struct error plan_error;
	uint64_t ready;
};

struct pools {
	struct pool *items;
	size_t count;
	struct list unwanted; /* names of pre-warmed VMs that are dead or that no pool needs */
};

#define autopools CLEANUP(pools_free)

/* Loads pools.json, which may be missing, and counts the VMs that are ready in each pool. */
int pools_load(const struct store *store, struct pools *pools, struct error *err);
void pools_free(struct pools *pools);

/* Sets the count of the pool with this template and these sizes. A COUNT of 0 removes the pool. */
int pool_set(const struct store *store, const char *template, const struct resources *requested,
	     uint64_t count, struct error *err);
/* Returns whether POOL is the pool for this template and these sizes. */
bool pool_matches(const struct pool *pool, const struct store *store, const char *template,
		  const struct resources *requested);
