/*
 * Volumes: ext4 disk images that belong to a scope and outlive sandboxes. A volume is the directory
 * volumes/NAME+SCOPE. Its `disk` is never written, and is only replaced by a newer version. A
 * sandbox always works on a reflink; see attachment.h and writer.h.
 */
#pragma once

#include "base/units.h"
#include "store/staging.h"
#include "json/json.h"

/* The tools that work on files take this and a volume in place of a sandbox. */
#define VOLUME_PREFIX "volume:"
#define HOST_DIRECTORY_HINT \
	"to use a directory of the host, copy it with space-volume create --from"
#define MAX_VOLUME_NAME 63
#define MIN_VOLUME_SIZE (16 * MIB)
#define MAX_VOLUME_SIZE (512 * GIB)

struct volume {
	char id[ID_SIZE];
	char name[MAX_VOLUME_NAME + 1];
	struct scope scope;
	/* The disk image may still be smaller, and is extended when it is attached for writing. */
	uint64_t size_bytes;
	uint64_t version; /* 1 at first, and raised whenever the contents are replaced */
	uint64_t created_at, updated_at;
	uint64_t written_at; /* when the host last wrote files to it by way of its writer, or 0 */
	/* If a private copy became this version, the IDs of its sandbox and attachment, as A/B. */
	char saved_by[2 * ID_SIZE];
};

int volume_check_name(const char *name, struct error *err);
int volume_check_size(uint64_t bytes, struct error *err);

/* Sets the name of VOLUME from REFERENCE, which is [SCOPE/]NAME, and its scope if there is one. */
int volume_parse_reference(const char *reference, struct volume *volume, struct error *err);

/* Returns the path of FILE in the volume's directory, relative to the store. The caller frees it.
 */
char *volume_path(const char *name, const struct scope *scope, const char *file);

/* Fails with STATUS_NOT_FOUND if there is no such volume. It ignores the caller's scope. */
int volume_load(const struct store *store, const char *name, const struct scope *scope,
		struct volume *volume, struct error *err);
/* Loads VOLUME again. Fails with STATUS_NOT_FOUND even if another volume has taken its name. */
int volume_reload(const struct store *store, struct volume *volume, struct error *err);
/*
 * Looks up REFERENCE, which is SCOPE/NAME, an ID, or a NAME in DEFAULT_SCOPE. Volumes outside the
 * caller's scope are not found.
 */
int volume_find(const struct store *store, const char *reference, const struct scope *default_scope,
		struct volume *volume, struct error *err);
/* Appends NAME+SCOPE for each volume within SCOPE; see scoped_name_split(). */
void volume_list(const struct store *store, const struct scope *scope, struct list *names);

/* Returns the lock that protects the records, the disk images and the writers of SCOPE's volumes.
 */
int volumes_lock(const struct store *store, const struct scope *scope, struct error *err);

/*
 * Makes STAGING, which has a `disk`, the new volume with the name, scope and size in VOLUME. Fills
 * in the rest of VOLUME.
 */
int volume_publish(struct staging *staging, struct volume *volume, struct error *err);
/* Fails with STATUS_CONFLICT if the name is taken. */
int volume_check_free(const struct store *store, const struct volume *volume, struct error *err);

/* The caller of the following functions must hold volumes_lock(). All changes are durable. */

int volume_remove(const struct store *store, const struct volume *volume, struct error *err);
int volume_save_record(const struct store *store, struct volume *volume, struct error *err);
/* Makes the open file IMAGE, which nothing may write to again, the volume's `disk`. */
int volume_set_image(const struct store *store, const struct volume *volume, int image,
		     struct error *err);
/* Like volume_set_image(), for new contents. SAVED_BY is as in struct volume, or null. */
int volume_add_version(const struct store *store, struct volume *volume, int image,
		       const char *saved_by, struct error *err);

/* Returns true if the filesystem in IMAGE has a journal that the next mount must replay. */
bool volume_image_needs_replay(int image);

/* Adds the fields of the record that the tools print to OBJECT, and returns OBJECT. */
struct json *volume_to_json(const struct volume *volume, struct json *object);
/* Writes ACTION to the audit log. SANDBOX is an ID. SANDBOX and DETAIL may be null. */
int volume_audit(const struct store *store, const struct volume *volume, const char *action,
		 const char *sandbox, const char *detail, struct error *err);
