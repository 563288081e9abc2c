/*
 * Builds the disk image of a container image layer by layer. The disk image after each layer is
 * kept in the build cache, so images that have the same lower layers share the blocks of those.
 */
#pragma once

#include "rootfs/ext4_update.h"
#include "store/staging.h"

struct layer_disks {
	struct staging staging; /* has the current disk image, and a clone for each new layer */
	int tree;
	progress_function *progress;
	struct list keys;    /* the cache key for each layer, together with those below it */
	size_t cached_count; /* the number of layers that the cache has supplied */
	size_t done_count;   /* the number of layers that have a disk image */
	struct tree_state state;
	bool is_abandoned;
};

#define autolayerdisks CLEANUP(layer_disks_close)

/* DIGESTS are those of the decompressed layers. */
int layer_disks_open(struct layer_disks *disks, const struct store *store, int tree,
		     const struct list *digests, progress_function *progress, struct error *err);
/* Call this after each layer has been extracted into the tree, and has matched its digest. */
int layer_disks_advance(struct layer_disks *disks, size_t layer, struct error *err);
/*
 * Adds the new disk images to the cache, and creates `disk` in TO from the final tree. Returns 1 if
 * that could not be done layer by layer, and the caller must use ext4_create().
 */
int layer_disks_finish(struct layer_disks *disks, int to, struct error *err);
/* Safe to call on a zeroed struct. */
void layer_disks_close(struct layer_disks *disks);
