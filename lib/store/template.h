/*
 * Templates and template releases.
 *
 * A template release is a read-only btrfs subvolume, releases/DIGEST, with an ext4 disk image
 * called `disk` and a `release.json`. A live template release also holds a saved VM.
 *
 * A template is a directory in templates/; see template_name.h. It has a symbolic link for each
 * tag, a hidden link for each release that the template has had, and optionally a file of defaults.
 * The defaults also hold the template's scope, outside which the template appears not to exist.
 */
#pragma once

#include "base/list.h"
#include "store/digest.h"
#include "store/store.h"
#include "store/template_scope.h"
#include "json/json.h"

#define DEFAULT_TEMPLATE "seed"
#define TEMPLATE_NAME_CHARACTERS ALPHANUMERICS "._-"
#define DIGEST_PREFIX "sha256:"
#define MIN_DIGEST_DIGITS 12 /* in a reference */

struct template_release {
	char *reference; /* NAME:TAG, or NAME@sha256:DIGEST in full */
	char digest[DIGEST_SIZE];
	uint64_t disk_bytes;
	/* release.json: `created_at`, `env`, and perhaps `user`, `workdir`, `live` and more. */
	struct json *config;
	struct json *defaults; /* the template's: `cpus`, `memory_bytes`, `disk_bytes`, `policy` */
	struct template_scope scope; /* the template's, narrowed if the release is private */
};

#define autorelease CLEANUP(template_release_free)

/* Implemented in template.c: */

/* The fields of `config` that also appear in `defaults`, unless the template sets them. Ends with
 * NULL. */
extern const char *const template_release_defaults[];

/*
 * Looks up REFERENCE, which is NAME, NAME:TAG, or NAME@sha256: followed by at least 12 digits. A
 * template that the caller cannot see gives STATUS_NOT_FOUND. The caller frees RELEASE, also after
 * a failure.
 */
int template_find(const struct store *store, const char *reference,
		  struct template_release *release, struct error *err);
void template_release_free(struct template_release *release);
char *template_release_path(const char *digest); /* relative to the store */
/* Adds every NAME:TAG that the caller can see to REFERENCES, sorted. */
int template_list(const struct store *store, struct list *references, struct error *err);
/*
 * Returns the path of the link for NAME or NAME:TAG, relative to the store, for the caller to free.
 * The default tag is "latest". Returns NULL if REFERENCE is malformed.
 */
char *template_link(const struct store *store, const char *reference, struct error *err);
/* Fails unless REFERENCE has the form NAME or NAME:TAG. */
int template_check_reference(const char *reference, struct error *err);
/* Whether the caller can see the template whose directory is PATH, relative to the store. */
bool template_is_visible(const struct store *store, const char *path);
/* Opens the directory of the template NAME, and returns the descriptor. */
int template_open(const struct store *store, const char *name, struct error *err);
/* Loads the defaults from a template's directory. A template without any gives an empty object. */
struct json *template_defaults(int folder, struct error *err);
int template_read_scope(int folder, struct template_scope *scope, struct error *err);
/* Fails with STATUS_DENIED unless the caller may change the template in the directory FOLDER. */
int template_require_writable(int folder, struct error *err);

/* Implemented in template_release.c: */

/*
 * Takes a shared lock that prevents all pruning, until the returned descriptor is closed. Hold it
 * only briefly; see store/pin.h.
 */
int template_releases_lock(const struct store *store, struct error *err);
/* Like template_find(), but also pins the release. */
int template_find_and_pin(const struct store *store, const char *reference,
			  struct template_release *release, struct error *err);
/*
 * Creates a template release from CONFIG and the files in the directory FROM, and sets DIGEST. The
 * files are copied if COMPACT is true, and cloned otherwise. The release is pinned.
 */
int template_release_create(const struct store *store, int from, struct json *config, bool compact,
			    char digest[DIGEST_SIZE], struct error *err);
/* Pins the read-only subvolume FOLDER/NAME, and creates it with FILL unless it exists. */
int subvolume_create(const struct store *store, const char *folder, const char *name,
		     int (*fill)(int subvolume, void *context, struct error *err), void *context,
		     struct error *err);
/* Removes every subvolume in FOLDER whose name is not in KEPT, and adds its path to REMOVED. */
int subvolumes_prune(const struct store *store, const char *folder, const struct list *kept,
		     struct list *removed, struct error *err);

/* Implemented in template_tag.c and template_tag_limit.c: */

/* Checks in advance that TARGET may be published, so that no work is wasted. Changes nothing. */
int template_check_target(const struct store *store, const struct template_target *target,
			  struct error *err);
/* Opens the directory of the target's template. A new template is created with its scope. */
int template_open_target(const struct store *store, const struct template_target *target,
			 struct error *err);
/* Makes a pinned template release available as NAME@sha256:DIGEST, without moving any tag. */
int template_add_release(const struct store *store, const struct template_target *target,
			 const char *digest, struct error *err);
/* Points a tag at a pinned template release. */
int template_set_tag(const struct store *store, const struct template_target *target,
		     const char *digest, struct error *err);
/* Calls template_release_create() and template_set_tag(). */
int template_publish(const struct store *store, const struct template_target *target, int from,
		     struct json *config, bool compact, char digest[DIGEST_SIZE],
		     struct error *err);
/* Points the tag TARGET at the template release that the reference SOURCE names. */
int template_tag(const struct store *store, const char *source, struct template_target *target,
		 struct error *err);
/* Removes a tag. Removing a template's last tag removes the template. */
int template_untag(const struct store *store, const char *reference, struct error *err);
/* Removes the hidden links to template releases that have been pruned. */
void template_remove_dangling_links(const struct store *store);

/* Returns the number of tags in a template's directory FOLDER. */
size_t template_count_tags(int dir, const char *folder);
/*
 * Fails if TARGET is a new tag, the caller is confined, and the tenant already has
 * MAX_TENANT_OBJECTS tags.
 */
int template_check_tag_limit(const struct store *store, const struct template_target *target,
			     struct error *err);
