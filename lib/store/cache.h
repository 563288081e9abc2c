/*
 * What imports and builds have made, by a digest of what it was made from. cache/KEY links to a
 * release, which it does not keep from being pruned, or to a step of a build, which it does. All
 * but the last of these are for a holder; see releases_hold(). Whoever makes something holds
 * store_lock() on its key.
 */
#pragma once

#include "store/template.h"

#define CACHE "cache"
#define STEPS "steps"

/* Sets the NAME of what KEY links to, a release's digest or a step's, and counts that as a use. */
bool cache_find(const struct store *store, const char *key, char name[DIGEST_SIZE]);
/* FOLDER is RELEASES or STEPS. */
int cache_record(const struct store *store, const char *key, const char *folder, const char *name,
		 struct error *err);

/* For the only holder: forgets what has not been used for UNUSED_MS. Adds paths to REMOVED. */
int cache_prune(const struct store *store, uint64_t unused_ms, struct list *removed,
		struct error *err);
