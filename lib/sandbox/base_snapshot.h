/*
 * Base snapshots, from which new sandboxes are restored instead of being booted.
 *
 * Each template release is booted once for each combination of VM assets, vCPU count, memory size
 * and start-up, and is saved under bases/. A base snapshot has the template's default disk size, or
 * the template release's own size if a smaller disk is wanted. A sandbox grows its disk after the
 * restore. Base snapshots are a cache; see snapshot/base_eviction.h.
 *
 * A parameter MODEL is the record of a sandbox that is to start from the base snapshot.
 */
#pragma once

#include "ipc/supervisor.h"
#include "record/record.h"

/*
 * Returns the key, which is the directory name, of a base snapshot with exactly the sizes of MODEL,
 * whether or not it exists. The caller frees the key.
 */
char *base_snapshot_key(const struct sandbox *model);
/* As base_snapshot_key(), with HASH in place of the fingerprint of the VM assets. */
char *base_snapshot_key_with_hash(const struct sandbox *model, uint64_t hash);
/* Returns the disk size that is encoded in KEY, or 0 if the key is malformed. */
uint64_t base_snapshot_key_disk_bytes(const char *key);
/* Returns true if KEY is for a start-up, and that is not STARTUP. */
bool base_snapshot_key_has_other_startup(const char *key, const struct startup *startup);

/*
 * Opens the directory of the base snapshot for MODEL. The base snapshot is not evicted while the
 * descriptor is open. Its memory is checked for damage once after each boot of the host, and after
 * any change. A damaged base snapshot is removed. If it was damaged or is missing, the cause is
 * ENOENT.
 */
int base_snapshot_open(const struct store *store, const struct sandbox *model, struct error *err);
/*
 * As base_snapshot_open(), but first creates a missing base snapshot, whose disk space is charged
 * to the scope of MODEL or of its template.
 */
int base_snapshot_ensure(const struct store *store, const struct sandbox *model,
			 const struct supervisor_limits *limits, struct error *err);
/*
 * Call this when a newly created base snapshot has failed to restore. If the template release is
 * live, it adds the remedy to ERR. Always returns -1.
 */
int base_snapshot_explain_failure(const struct store *store, const struct sandbox *model,
				  struct error *err);

/*
 * Replaces the usual way to create a base snapshot, which is to boot a VM and save it. The callback
 * writes the snapshot into the directory TO.
 */
struct base_snapshot_builder {
	int (*build)(void *context, int to, struct error *err);
	void *context;
};

/*
 * As base_snapshot_ensure(), for a MODEL with its template's default sizes. A null BUILDER selects
 * the usual way.
 */
int base_snapshot_ensure_with(const struct store *store, const struct sandbox *model,
			      const struct supervisor_limits *limits,
			      const struct base_snapshot_builder *builder, struct error *err);
/*
 * For use by a builder: waits until the guest of the sandbox in DIR has finished the work that
 * follows its boot.
 */
int base_snapshot_wait_for_boot(int dir, struct error *err);

/* Removes the base snapshot whose directory BASE is, unless it has already been replaced. */
void base_snapshot_remove(const struct store *store, int base);

/*
 * Returns a new JSON array with the `name`, the sizes and the `size_bytes` of each base snapshot of
 * the template release DIGEST.
 */
struct json *base_snapshots_describe(const struct store *store, const char *digest);
