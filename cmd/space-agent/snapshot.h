/* Records the state of a working tree as git objects, without the files that git ignores. */
#pragma once

#include "repository.h"

struct snapshot {
	struct repository repository;
	char *head;   /* null if there is no commit yet */
	char *staged; /* the tree of the index */
	char *commit; /* `head`, or a commit on top of it that has the uncommitted changes */
	struct snapshot *next;
};

#define autosnapshot CLEANUP(snapshot_free)

/*
 * Returns a list with a snapshot of the repository, followed by one of each submodule that is
 * checked out. Fails for files in Git LFS, unless LFS_POINTERS says that their pointers will do.
 */
struct snapshot *snapshot_take(const struct repository *repository, bool lfs_pointers,
			       struct error *err);
void snapshot_free(struct snapshot **list);
