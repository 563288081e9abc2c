/*
 * Changes a sandbox's record. The changes are one JSON object, which may be null and may have these
 * fields:
 *
 *   labels, env          objects whose entries are added or replaced
 *   secrets              an array of the secrets to grant
 *   unlabel, unsecrets   arrays of the labels and secrets to remove
 *   notes                annotations, as for annotations_update()
 *   cpus, memory_bytes   the sizes for the next boot
 *   disk_bytes           the size to which the disk grows
 *   keep                 true to make an ephemeral sandbox permanent
 *
 * It may also have any field of lifecycle_policy_mapping.
 */
#pragma once

#include "record/record.h"

/*
 * Checks CHANGES and applies them to SANDBOX in memory only. After a failure, SANDBOX may be partly
 * changed.
 */
int sandbox_apply_changes(const struct store *store, struct sandbox *sandbox,
			  const struct json *changes, struct error *err);

/*
 * Loads the record into SANDBOX, applies CHANGES and saves the record durably. The caller must hold
 * the sandbox lock.
 */
int sandbox_update_record(const struct store *store, int dir, const struct json *changes,
			  struct sandbox *sandbox, struct error *err);

/*
 * Applies CHANGES by way of the supervisor if there is one, and writes them to the audit log. The
 * caller needs no lock. The changes are in force when this returns.
 */
int sandbox_update(const struct store *store, int dir, const char *id, const struct json *changes,
		   struct error *err);
