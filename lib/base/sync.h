/* Syncing several files and directories at the cost of about one. */
#pragma once

#include <stddef.h>

#include "base/error.h"

struct sync_target {
	int dir;
	const char *name; /* a null name is skipped, and so is a file that does not exist */
};

/*
 * Writes out the data of all, and only then syncs each in turn. Put a directory that has been
 * renamed first: btrfs syncs that by a commit, which leaves the others nothing to wait for.
 */
int sync_together(const struct sync_target *targets, size_t count, struct error *err);
