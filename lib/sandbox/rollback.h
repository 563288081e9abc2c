/* Rolls a sandbox back to one of its checkpoints. */
#pragma once

#include "sandbox/lifecycle.h"

struct rollback_params {
	const char *checkpoint;
	bool cold;	     /* take only the checkpoint's disk, not its memory */
	bool will_wake;	     /* if set, memory that cannot run on this host is refused */
	const char *keep_as; /* a new checkpoint for the current state, or null to discard it */
	bool copy_volumes;   /* turn the checkpoint's volumes in rw mode into private copies */
};

/*
 * Leaves the sandbox suspended or stopped, for the caller to wake. If the checkpoint is damaged,
 * nothing is changed.
 */
int sandbox_roll_back(const struct sandbox_ref *target, const struct rollback_params *rollback,
		      struct error *err);
