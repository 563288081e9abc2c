/*
 * Signs the state of a saved VM's devices.
 *
 * A VMM trusts that state, and the gateway trusts the resolved names. A client of the server could
 * edit both between an export and an import, so its import keeps saved memory only with a valid
 * signature. The key is that of the guest's CA, which a client's export leaves out.
 */
#pragma once

#include "record/record.h"

/* Adds `state_digest` and `signature` to ASSETS_JSON, for the snapshot in DIR of a VM of this SIZE.
 */
int signature_add(const struct store *store, int dir, const struct resources *size,
		  struct json *assets_json, struct error *err);
/* Whether this store has the CA that has signed ASSETS_JSON for a VM of this SIZE. */
bool signature_is_valid(const struct store *store, const struct resources *size,
			const struct json *assets_json);
/* Fails unless the files that were received into DIR are those that were signed. */
int signature_check_files(int dir, const struct json *assets_json, struct error *err);
