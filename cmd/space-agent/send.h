/*
 * Sends repositories to a guest. Only objects and the names of branches and tags are sent, so the
 * guest gets none of the user's hooks, remotes or configuration.
 */
#pragma once

#include "attempt.h"
#include "snapshot.h"

/* A repository that the guest already has gets the changes since it was last sent, by a merge. */
int send_snapshots(const struct attempt *attempt, const struct snapshot *snapshots,
		   struct error *err);
/* Records that the guest has the snapshots, for a fork of the sandbox that they were sent to. */
int send_record(const struct attempt *attempt, const struct snapshot *snapshots, struct error *err);
