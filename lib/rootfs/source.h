/*
 * Turns a source, which is a root filesystem or a container image, into a disk image. The rules are
 * in space-import-sources(7).
 */
#pragma once

#include <sys/stat.h>

#include "filestream/client_files.h"
#include "rootfs/registry.h"
#include "store/staging.h"
#include "json/json.h"

#define REGISTRY_PREFIX "docker://"

struct source {
	char cache_key[DIGEST_SIZE]; /* changes whenever the contents change */
	bool shares_blocks;	     /* its disk image is a clone, which a copy would make larger */

	const struct store *store; /* null until the source is opened */
	const struct source_type *type;
	const struct registry_access *access; /* may be null */
	char content_digest[DIGEST_SIZE];     /* of its bytes, its fingerprint or its manifest */
	char *display_name;		      /* for messages */
	char *location, *tag;	      /* a path or a repository, and an optional tag in it */
	int fd;			      /* the file or the directory */
	struct stat file_info;	      /* the status of `fd` when the key was computed */
	struct oci_document manifest; /* only for an image that is not in an archive */
	struct staging staging;	      /* opened on first use */
};

#define autosource CLEANUP(source_close)

/*
 * Opens the source that TEXT names and computes its cache key. Later calls unpack exactly these
 * contents, or fail. This may read the whole source, but unpacks nothing. ACCESS limits a pull from
 * a registry, unless it is null.
 */
int source_open(struct source *source, const struct store *store, const char *text,
		const struct registry_access *access, struct error *err);
/*
 * Creates the ext4 disk image `disk` in TO, a directory in the store, and adds the source's
 * settings to CONFIG: `env`, and perhaps `user`, `workdir`, `shell`, `onbuild` and `ignored`. Can
 * be called only once for a source.
 */
int source_unpack(struct source *source, int to, struct json *config, progress_function *progress,
		  struct error *err);
/* Safe to call on a zeroed struct. */
void source_close(struct source *source);

/* For a client: these offer the source TEXT, or any image in a registry, to source_open(). */
void source_offer(struct file_offers *offers, const char *text);
void source_offer_registries(struct file_offers *offers);

/* Creates the ext4 disk image `disk` in TO, with no files on it. */
int source_create_empty_disk(const struct store *store, int to, struct error *err);
