/*
 * Applies the changes in a directory tree to an ext4 disk image that was made from that tree, so
 * that the disk image keeps sharing its other blocks with its earlier clones. No guest may ever
 * have written to the disk image.
 */
#pragma once

#include <sys/stat.h>

#include "base/list.h"
#include "store/store.h"

/* The state of a tree that a disk image corresponds to. A zeroed struct is an empty tree. */
struct tree_state {
	struct file_state {
		char *path; /* starts with '/' */
		struct stat info;
		struct list xattr_names; /* only of a directory */
	} * files;			 /* sorted by path */
	size_t count;
};

/* Replaces STATE with the current state of TREE. */
int tree_state_read(struct tree_state *state, int tree, struct error *err);
void tree_state_free(struct tree_state *state);

/*
 * Updates the file `disk` in DIR, and STATE, to the current contents of TREE. The contents of
 * deleted files are erased. After a failure the disk image is unusable, and ext4_create() may still
 * succeed: debugfs(8) cannot name a file with a newline in its path, for example.
 */
int ext4_update(const struct store *store, int tree, struct tree_state *state, int dir,
		struct error *err);
