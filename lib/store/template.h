/*
 * Templates. A release is a read-only subvolume, releases/DIGEST, with an ext4 `disk` and
 * `release.json`. A tag is the link templates/NAME/TAG to one.
 */
#pragma once

#include "store/digest.h"
#include "store/store.h"
#include "json/json.h"

#define DEFAULT_TEMPLATE "seed"

struct release {
	char *reference; /* NAME:TAG */
	char digest[DIGEST_SIZE];
	uint64_t disk_bytes;
	struct json *config; /* `created_at`, `env`, and perhaps `user` and `workdir` */
};

#define autorelease CLEANUP(release_free)

/* REFERENCE is NAME or NAME:TAG. */
int template_find(const struct store *store, const char *reference, struct release *release,
		  struct error *err);
void release_free(struct release *release);
char *release_path(const char *digest); /* relative to the store */

/* Adds every NAME:TAG, sorted. */
int template_list(const struct store *store, struct list *references, struct error *err);

/* Makes a release of the ext4 image at the path DISK, and points NAME:TAG at it. */
int template_publish(const struct store *store, const char *name, const char *tag, const char *disk,
		     const struct list *environment, struct error *err);

int releases_remove_all(const struct store *store, struct error *err);
