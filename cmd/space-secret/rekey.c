/*
 * space-secret rekey. The old key is kept under another name before it is replaced, so every secret
 * can be decrypted at every moment, wherever this stops.
 */
#include <string.h>
#include <sys/prctl.h>

#include "layout/layout.h"
#include "store/audit.h"
#include "store/caller.h"
#include "verbs.h"

/* NAME is a scoped name. Without SAVE, this only checks that the secret can be decrypted. */
static int encrypt_again(const struct store *store, int vault, const struct vault_key *key,
			 const char *scoped, bool save, struct error *err)
{
	autofree char *name = copy_string(scoped);
	autovaultentry struct vault_entry entry = { 0 };
	CLEANUP(buf_wipe) struct buf value = { 0 };
	struct scope scope;

	if (!scoped_name_split(name, &scope))
		return 0;
	if (vault_load(store, name, &scope, &entry, err) < 0 ||
	    vault_decrypt(key, &entry, &value, err) < 0)
		return fail_context(err, "in the scope %s", scope_text(&scope));
	if (!save)
		return 0;

	autojson struct json *file = vault_encrypt(key, &entry.secret, &value, err);
	autofree char *path = vault_path(name, &scope, SECRET_SUFFIX);

	return file ? json_save(vault, basename(path), file, DURABLE, err) : -1;
}

static int rekey(const struct store *store, char **retired, struct error *err)
{
	autoclose int vault = vault_lock(store, err);
	autolist struct list names = { 0 };
	autovaultkey struct vault_key key = { 0 };
	autojson struct json *record = audit_record_new("secret.rekey", "/", NULL, NULL);

	if (vault < 0 || vault_list(store, &names, err) < 0 || vault_key_load(&key, err) < 0)
		return -1;
	items_each(name, names.items, names.count)
		if (encrypt_again(store, vault, &key, *name, false, err) < 0)
			return fail_context(err, "the key was not replaced");
	if (audit_write(store, record, err) < 0 || vault_key_replace(&key, retired, err) < 0)
		return -1;
	items_each(name, names.items, names.count)
		if (encrypt_again(store, vault, &key, *name, true, err) < 0)
			return fail_context(err, "some secrets still need %s; run rekey again",
					    *retired);
	return 0;
}

int secret_rekey(struct job *job)
{
	autofree char *retired = NULL;
	struct error err;

	prctl(PR_SET_DUMPABLE, 0);
	if (caller_require_unconfined(&err) < 0)
		return cli_report_error(&err);
	if (file_exists(job->store.dir, FLEET_DIR)) {
		error_set(&err, STATUS_CONFLICT,
			  "the nodes of a fleet share their key, so one node cannot replace it");
		return cli_report_error(&err);
	}
	if (rekey(&job->store, &retired, &err) < 0)
		return cli_report_error(&err);
	cli_warn("back up the new vault.key; the old key is %s, which older backups need", retired);
	return 0;
}
