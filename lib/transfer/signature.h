/*
 * Signs the parts of an export that a client of the server must not be able to edit before an
 * import. The key is that of the guest's CA, which a client's export leaves out.
 */
#pragma once

#include "record/record.h"

/*
 * Links and tokens name a sandbox by its ID, so nobody may take the ID of another scope's sandbox
 * while that is away. These sign and check that the ID belongs to the sandbox's scope.
 */
void signature_add_identity(const struct store *store, const struct sandbox *sandbox,
			    struct json *description);
bool signature_proves_identity(const struct store *store, const struct sandbox *sandbox,
			       const struct json *description);

/* A VMM trusts the saved state of its devices, and a gateway trusts the saved resolved names. */

/* Adds `state_digest` and `signature` to ASSETS_JSON, for the snapshot in DIR of a VM of this SIZE.
 */
int signature_add(const struct store *store, int dir, const struct resources *size,
		  struct json *assets_json, struct error *err);
/* Whether this store has the CA that has signed ASSETS_JSON for a VM of this SIZE. */
bool signature_is_valid(const struct store *store, const struct resources *size,
			const struct json *assets_json);
/* Fails unless the files that were received into DIR are those that were signed. */
int signature_check_files(int dir, const struct json *assets_json, struct error *err);
