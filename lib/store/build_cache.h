/*
 * The cache of template imports and builds, keyed by a digest of their inputs. cache/KEY is a
 * symbolic link to a template release or to a build step. The link keeps a build step from being
 * pruned, but not a template release.
 *
 * A process that builds an entry holds store_lock() on its key.
 */
#pragma once

#include "store/template.h"

/*
 * Returns true if KEY is cached, and sets NAME to the digest of the template release or build step
 * that KEY links to. A hit counts as a use of the entry, and pins that release or step.
 */
bool build_cache_find(const struct store *store, const char *key, char name[DIGEST_SIZE]);
/* Links KEY to FOLDER/NAME. FOLDER is RELEASES_DIR or BUILD_STEPS_DIR. */
int build_cache_add(const struct store *store, const char *key, const char *folder,
		    const char *name, struct error *err);

/*
 * Removes the entries that are dangling or have not been used for UNUSED_MS, and then the build
 * steps that are neither linked to nor pinned. Adds the paths of those steps to REMOVED. The caller
 * must be the only holder of the lock on template releases.
 */
int build_cache_prune(const struct store *store, uint64_t unused_ms, struct list *removed,
		      struct error *err);
