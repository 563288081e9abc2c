/*
 * Templates. A release is a read-only subvolume, releases/DIGEST, with an ext4 `disk` and
 * `release.json`; a live one also has a saved VM. A tag is the link templates/NAME/TAG to one.
 */
#pragma once

#include "store/digest.h"
#include "store/store.h"
#include "json/json.h"

/* A shared flock(2) on this folder keeps releases from being pruned. */
#define RELEASES "releases"
#define DEFAULT_TEMPLATE "seed"

struct release {
	char *reference; /* NAME:TAG */
	char digest[DIGEST_SIZE];
	uint64_t disk_bytes;
	struct json *config; /* `created_at`, `env`, and perhaps `user`, `workdir` and `live` */
};

#define autorelease CLEANUP(release_free)

/* REFERENCE is NAME or NAME:TAG. */
int template_find(const struct store *store, const char *reference, struct release *release,
		  struct error *err);
void release_free(struct release *release);
char *release_path(const char *digest); /* relative to the store */

/* Adds every NAME:TAG, sorted. */
int template_list(const struct store *store, struct list *references, struct error *err);

/* Returns the link of a valid REFERENCE, relative to the store; or NULL. */
char *template_link(const char *reference, struct error *err);

/*
 * Makes a release of CONFIG and the files in FROM, and points the tag at it. With COMPACT they are
 * copied, and otherwise cloned.
 */
int template_publish(const struct store *store, const char *reference, int from,
		     struct json *config, bool compact, char digest[DIGEST_SIZE],
		     struct error *err);
/* Points a tag at the release of another; and removes one. */
int template_tag(const struct store *store, const char *source, const char *reference,
		 struct error *err);
int template_untag(const struct store *store, const char *reference, struct error *err);

/* Removes every release that is not among the KEPT digests, and adds it to REMOVED. */
int releases_prune(const struct store *store, const struct list *kept, struct list *removed,
		   struct error *err);
