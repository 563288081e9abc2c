/*
 * Changes to a record, as one JSON object: any members of terms_update(); the objects `labels` and
 * `env`, which add; and the arrays `unlabel`, `secrets` and `unsecrets`; `notes`, as for
 * notes_change(); and `keep`, for one that is to be ephemeral no longer. It may be null.
 */
#pragma once

#include "sandbox/record.h"

/* Changes only SANDBOX, which is in no defined state if this fails. */
int sandbox_amend(const struct store *store, struct sandbox *sandbox, const struct json *changes,
		  struct error *err);

/* For whoever holds its lock: loads the record into SANDBOX, amends it and stores it. */
int sandbox_amend_stored(const struct store *store, int dir, const struct json *changes,
			 struct sandbox *sandbox, struct error *err);

/* For anyone. The changes are in force when this returns. */
int sandbox_set(const struct store *store, int dir, const char *id, const struct json *changes,
		struct error *err);
