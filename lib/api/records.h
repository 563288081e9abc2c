/*
 * API records: the operations, sessions, idempotency keys and credential references that the API
 * server stores. store/api_record_files.h describes where they are.
 *
 * Each record is a JSON file that is replaced by rename, by the process that holds store_lock() on
 * its name. A record is synced to disk before the function that writes it returns, because the
 * reply that follows promises it. The exception is a full store: operations and keys then go to the
 * overflow in the runtime directory, so that sandboxes can still be removed.
 *
 * Credential references are kept indefinitely, and all other records for at most a day. A parameter
 * RECORD points to the struct that the mapping of its TYPE describes.
 */
#pragma once

#include "base/clock.h"
#include "base/id.h"
#include "store/api_record_files.h"
#include "store/scope.h"
#include "store/store.h"
#include "json/build.h"
#include "json/mapping.h"

#define API_RECORD_TTL (SECONDS(3600) * 24)

/* The API client on whose behalf something is done: its scope, and its name in the audit log. */
struct api_caller {
	struct scope scope;
	char actor[80];
};

/* The rows of a mapping for the member `caller` of C_TYPE. */
#define API_CALLER_ROWS(c_type) \
	{ "scope", &json_as_scope, JSON_MEMBER(c_type, caller.scope) }, \
	{ \
		"actor", &json_as_text, JSON_MEMBER(c_type, caller.actor) \
	}

struct api_record_type {
	const char *folder; /* such as API_SESSIONS_DIR */
	const struct json_mapping *mapping;
	size_t size; /* of the struct */
	/* False if a reboot must not undo a change, as the overflow does not survive a reboot. */
	bool may_overflow;
};

/*
 * Replaces the contents of RECORD, which must be initialized, with the record NAME. Fails with
 * STATUS_NOT_FOUND if there is none, or if the record is outside CALLER's scope. A null CALLER sees
 * every scope.
 */
int api_record_load(const struct store *store, const struct api_record_type *type, const char *name,
		    const struct api_caller *caller, void *record, struct error *err);
/*
 * As api_record_load(), but looks only in the directories of SCOPE itself, not in those of its
 * descendants.
 */
int api_record_load_own(const struct store *store, const struct api_record_type *type,
			const char *name, const struct scope *scope, void *record,
			struct error *err);
/* Convert a record from and to its JSON form. api_record_decode() replaces RECORD's contents. */
int api_record_decode(const struct api_record_type *type, const struct json *object, void *record,
		      struct error *err);
struct json *api_record_encode(const struct api_record_type *type, const void *record);
/* Returns whether any of the scope DIRECTORIES has an operation, session or key called NAME. */
bool api_record_exists(const struct store *store, const struct list *directories, const char *name);
/*
 * Returns the path of the folder in the store that holds, or would get, the record NAME of SCOPE.
 * The caller frees the path.
 */
char *api_record_folder(const struct store *store, const char *folder, const char *name,
			const struct scope *scope);
/* SCOPE must be the scope that is in RECORD. */
int api_record_save(const struct store *store, const struct api_record_type *type, const char *name,
		    const struct scope *scope, const void *record, struct error *err);
/* Saves a record that has been revoked. If the store is full, it is removed instead. */
int api_record_save_revoked(const struct store *store, const struct api_record_type *type,
			    const char *name, const struct scope *scope, const void *record,
			    struct error *err);
/* Makes a record expire after TTL_MS, which must be less than a day. */
void api_record_shorten_ttl(const struct store *store, const char *folder, const char *name,
			    const struct scope *scope, uint64_t ttl_ms);
int api_record_remove(const struct store *store, const char *folder, const char *name,
		      const struct scope *scope, struct error *err);
/* Syncs the directory entries of a scope's FOLDER to disk. */
int api_records_sync(const struct store *store, const char *folder, const struct scope *scope,
		     struct error *err);

/*
 * Load and save the few one-line files next to the scopes' directories. api_value_load() returns a
 * string for the caller to free, or NULL.
 */
char *api_value_load(const struct store *store, const char *name);
int api_value_save(const struct store *store, const char *name, const char *text,
		   struct error *err);

/*
 * Adds the record NAME to the sandbox's history: the list of the operations, sessions and keys that
 * SCOPE has for that sandbox.
 */
int api_history_add(const struct store *store, const struct scope *scope, const char *sandbox,
		    const char *name, enum durability durability, struct error *err);
/*
 * Appends the names in the sandbox's histories in SCOPE and its descendants, sorted and without
 * duplicates.
 */
void api_history_read(const struct store *store, const struct scope *scope, const char *sandbox,
		      struct list *names);
/*
 * Drops from the sandbox's history in a scope's DIRECTORY the names whose records no longer exist.
 */
void api_history_compact(const struct store *store, const char *directory,
			 const struct scope *scope, const char *sandbox);

/* Returns whether ERR is from a write that failed because the filesystem is full. */
bool error_is_disk_full(const struct error *err);

/* The rest is implemented in records_prune.c. */

struct api_record_usage {
	uint64_t records;
	uint64_t large_bytes; /* the total size of the records above SMALL_API_RECORD_BYTES */
};

#define SMALL_API_RECORD_BYTES 2048

/*
 * Removes the records in a scope's DIRECTORY that have expired or whose sandbox has gone, and adds
 * the remaining records to USAGE.
 */
void api_records_prune_directory(const struct store *store, const char *directory,
				 struct api_record_usage *usage);
/* Prunes the directories of all scopes. */
void api_records_prune(const struct store *store);
