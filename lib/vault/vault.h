/*
 * The vault: a store's secrets, each in a file secrets/NAME+SCOPE.json. The file holds the
 * description in plain text and the value encrypted. The description is not authenticated until
 * vault_decrypt() has succeeded.
 */
#pragma once

#include "store/store.h"
#include "vault/secret.h"

struct vault_entry {
	struct secret secret;
	struct json *file;
};

#define autovaultentry CLEANUP(vault_entry_free)

/* Implemented in vault.c, which does not need the key: */

void vault_entry_free(struct vault_entry *entry);
/* Returns the path of a secret's file, relative to the store. The caller frees the result. */
char *vault_path(const char *name, const struct scope *scope, const char *suffix);

/*
 * vault_load() loads the secret NAME of exactly SCOPE. vault_find() also searches the scopes above
 * for a secret that SCOPE inherits. Both fail with STATUS_NOT_FOUND if there is no such secret, and
 * with STATUS_FAILED if its file is unreadable or damaged.
 */
int vault_load(const struct store *store, const char *name, const struct scope *scope,
	       struct vault_entry *entry, struct error *err);
int vault_find(const struct store *store, const char *name, const struct scope *scope,
	       struct vault_entry *entry, struct error *err);
/* Like vault_load(), but a secret that is bound to hosts counts as not found. */
int vault_find_unbound(const struct store *store, const char *name, const struct scope *scope,
		       struct vault_entry *entry, struct error *err);
/* Adds the scoped_name() of every secret to NAMES. */
int vault_list(const struct store *store, struct list *names, struct error *err);
/* Locks the vault against other writers, until the returned descriptor is closed. */
int vault_lock(const struct store *store, struct error *err);
int vault_remove(const struct store *store, const char *name, const struct scope *scope,
		 struct error *err);

/* Implemented in encrypt.c: */

struct vault_key {
	uint8_t bytes[32];
	char id[17];
};

#define autovaultkey CLEANUP(vault_key_wipe)

/* Loads vault.key from the configuration directory, which is outside the store. */
int vault_key_load(struct vault_key *key, struct error *err);
/* Like vault_key_load(), but creates the key if it is missing and the vault has no secrets. */
int vault_key_load_or_create(const struct store *store, struct vault_key *key, struct error *err);
void vault_key_wipe(struct vault_key *key);
/*
 * Replaces vault.key with a new key, and sets KEY to it. The old key is first saved under the path
 * that *RETIRED is set to, which the caller frees. vault_decrypt() still finds it there.
 */
int vault_key_replace(struct vault_key *key, char **retired, struct error *err);

/* Returns the JSON to save at the secret's vault_path(), or NULL on failure. */
struct json *vault_encrypt(const struct vault_key *key, const struct secret *secret,
			   const struct buf *value, struct error *err);
/* Authenticates the entry's description, and appends the secret's value to VALUE. */
int vault_decrypt(const struct vault_key *key, const struct vault_entry *entry, struct buf *value,
		  struct error *err);
