/* Starting new sandboxes from a snapshot: all of them or none, even if the caller is killed. */
#pragma once

#include "sandbox/record.h"
#include "sandbox/supervisor.h"

#define MAX_BROOD 256

struct brood {
	size_t count;
	struct member {
		struct sandbox sandbox;
		struct stage stage;
		int leash;
	} * members;
	int *slots;
};

#define autobrood CLEANUP(brood_free)

/*
 * Claims capacity for COUNT sandboxes, each of which starts as a copy of MODEL and keeps its scope,
 * memory and policy. This and the next fail as quota_check() and vet_reach() do.
 */
int brood_open(struct brood *brood, const struct store *store, const struct sandbox *model,
	       size_t count, const struct supervisor_limits *limits, struct error *err);
/* Returns once each can run a command and is on the disk. It may be tried again after a failure. */
int brood_launch(struct brood *brood, const struct store *store, int from, bool with_memory,
		 const struct supervisor_limits *limits, struct error *err);
/* The same for a brood of one, from a spare. If none will do, err->cause is ENOENT. */
int brood_claim(struct brood *brood, const struct store *store,
		const struct supervisor_limits *limits, struct error *err);
/* Closes the leashes too; see supervisor_start(). */
void brood_free(struct brood *brood);
