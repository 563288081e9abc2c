/* Checks that the vault key can be loaded, and that it decrypts every secret. */
#include "vault/vault.h"

#include "doctor.h"

/*
 * Returns false, after reporting a failure, if the secret cannot be decrypted. A secret that has
 * just been removed is not reported.
 */
static bool check_secret(struct doctor *doctor, const struct store *store,
			 const struct vault_key *key, char *file)
{
	CLEANUP(buf_wipe) struct buf value = { 0 };
	autovaultentry struct vault_entry entry = { 0 };
	struct scope scope;
	struct error err;

	if (!scoped_name_split(file, &scope) ||
	    (vault_load(store, file, &scope, &entry, &err) == 0 &&
	     vault_decrypt(key, &entry, &value, &err) == 0) ||
	    err.status == STATUS_NOT_FOUND)
		return true;
	report(doctor, SEVERITY_FAILURE, "vault",
	       "restore vault.key or the secret's file from a backup, or run space-secret set",
	       "unusable secret in scope %s: %s", scope_text(&scope), err.text);
	return false;
}

void check_vault(struct doctor *doctor, const struct store *store)
{
	autolist struct list files = { 0 };
	autovaultkey struct vault_key key;
	struct error err;
	bool all_usable = true;

	if (vault_list(store, &files, &err) < 0) {
		report(doctor, SEVERITY_FAILURE, "vault", RUN_INIT, "%s", err.text);
		return;
	}
	if (!files.count) {
		report(doctor, SEVERITY_OK, "vault", NULL, "there are no secrets");
		return;
	}
	if (vault_key_load(&key, &err) < 0) {
		report(doctor, SEVERITY_FAILURE, "vault",
		       "restore vault.key from a backup, or remove every secret and set it again",
		       "no secret can be decrypted (%zu in total): %s", files.count, err.text);
		return;
	}
	items_each(file, files.items, files.count)
		all_usable &= check_secret(doctor, store, &key, *file);
	if (all_usable)
		report(doctor, SEVERITY_OK, "vault", NULL,
		       "vault.key decrypts every secret (%zu in total)", files.count);
}
