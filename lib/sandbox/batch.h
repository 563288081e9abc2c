/*
 * Starts a batch of new sandboxes from one snapshot. Either all of them are created or none, even
 * if the caller is killed; ipc/supervisor.h explains how. A create is a batch of one sandbox, and a
 * fork may have many.
 */
#pragma once

#include "ipc/supervisor.h"
#include "record/record.h"
#include "sandbox/volume_request.h"

#define MAX_BATCH_SANDBOXES 256

struct sandbox_batch {
	size_t count;
	uint64_t opened_us;
	struct batch_member {
		struct sandbox sandbox;
		struct staging staging;
		int owner_fd;
		const struct volume_requests *volumes; /* to attach before it starts, or null */
	} * members;
	/* One capacity slot for each member; see tenant/capacity.h. */
	int *slots;
};

#define autobatch CLEANUP(batch_free)

/*
 * Claims capacity for COUNT sandboxes. Each member starts as a copy of MODEL. The caller may then
 * change the members, but not their scope, memory size or policy. This function and batch_launch()
 * can fail as quota_check() and policy_impose_ceilings() do. The caller must free BATCH even after
 * a failure.
 */
int batch_open(struct sandbox_batch *batch, const struct store *store, const struct sandbox *model,
	       size_t count, const struct supervisor_limits *limits, struct error *err);
/*
 * Starts every member from the snapshot in the directory FROM. Returns once each sandbox can run a
 * command and is synced to disk. After a failure, it may be called again.
 */
int batch_launch(struct sandbox_batch *batch, const struct store *store, int from, bool with_memory,
		 const struct supervisor_limits *limits, struct error *err);
/*
 * As batch_launch(), for a batch of one sandbox, which takes over a pre-warmed VM. If no pre-warmed
 * VM is suitable, err->cause is ENOENT.
 */
int batch_claim_prewarmed(struct sandbox_batch *batch, const struct store *store,
			  const struct supervisor_limits *limits, struct error *err);
/* Also closes the owner descriptors, which makes the supervisors remove ephemeral sandboxes. */
void batch_free(struct sandbox_batch *batch);
