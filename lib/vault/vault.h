/*
 * The secrets of a store: secrets/NAME+SCOPE.json, each with its description in the clear and its
 * value sealed. Until it is unsealed, the description has not been authenticated.
 */
#pragma once

#include "store/store.h"
#include "vault/secret.h"

#define VAULT_DIR "secrets"

struct entry {
	struct secret secret;
	struct json *file;
};

#define autoentry CLEANUP(entry_free)

/* vault.c, which needs no key */

void entry_free(struct entry *entry);
/* Relative to the store. */
char *vault_path(const char *name, const struct scope *scope, const char *suffix);

/* Both fail with STATUS_NOT_FOUND, or else for damage. The second finds what SCOPE inherits too. */
int vault_load(const struct store *store, const char *name, const struct scope *scope,
	       struct entry *entry, struct error *err);
int vault_find(const struct store *store, const char *name, const struct scope *scope,
	       struct entry *entry, struct error *err);
/* Adds the scoped_name() of each. */
int vault_list(const struct store *store, struct list *names, struct error *err);
/* Returns a descriptor that keeps other editors out until it is closed. */
int vault_lock(const struct store *store, struct error *err);
int vault_remove(const struct store *store, const char *name, const struct scope *scope,
		 struct error *err);

/* seal.c */

struct vault_key {
	uint8_t bytes[32];
	char id[17];
};

#define autokey CLEANUP(key_forget)

int key_load(struct vault_key *key, struct error *err);
/* The same, but makes one if there is none and no secret needs the lost one. */
int key_provide(const struct store *store, struct vault_key *key, struct error *err);
void key_forget(struct vault_key *key);

/* Returns what to store at the secret's vault_path(), or NULL. */
struct json *vault_seal(const struct vault_key *key, const struct secret *secret,
			const struct buf *value, struct error *err);
int vault_unseal(const struct vault_key *key, const struct entry *entry, struct buf *value,
		 struct error *err);
