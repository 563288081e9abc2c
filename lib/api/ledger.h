/*
 * What the server remembers, in folders under api/. Each record is a JSON file that is replaced by
 * rename, by whoever holds store_lock() on its name. A record is on the disk when the call that
 * writes it returns, because the reply that follows promises it. All last for a day.
 */
#pragma once

#include "base/clock.h"
#include "base/id.h"
#include "store/scope.h"
#include "store/store.h"
#include "json/make.h"

#define LEDGER "api"
#define LEDGER_LIFE (SECONDS(3600) * 24)

#define OPERATIONS LEDGER "/operations"
#define PENDING LEDGER "/pending" /* a link from each unfinished operation to its sandbox's ID */
#define SESSIONS LEDGER "/sessions"
#define HISTORIES LEDGER "/histories" /* for each sandbox, its operations and sessions */
#define KEYS LEDGER "/keys"
#define CREDENTIALS LEDGER "/credentials" /* these last for good */
#define VOID_DIR LEDGER "/empty"

/* For whom something is done. */
struct caller {
	struct scope scope;
	char actor[80];
};

/* Makes the folders that are missing. */
int ledger_open(const struct store *store, struct error *err);
/* Fails with STATUS_NOT_FOUND, also if CALLER is not null and the record's `scope` is not its own.
 */
struct json *ledger_load(const struct store *store, const char *folder, const char *name,
			 const struct caller *caller, struct error *err);
int ledger_save(const struct store *store, const char *folder, const char *name,
		const struct json *record, struct error *err);
/* For the few files beside the folders. */
int ledger_save_line(const struct store *store, const char *name, const char *text,
		     struct error *err);
/* The removal is not synced. */
void ledger_remove(const struct store *store, const char *folder, const char *name);

/* Marks a record as the caller's; and the reverse. */
void ledger_sign(struct json *record, const struct caller *caller);
int ledger_signer(const struct json *record, struct caller *caller, struct error *err);

int history_add(const struct store *store, const char *sandbox, const char *id, struct error *err);
/* Adds the IDs, sorted and each once. */
void history_read(const struct store *store, const char *sandbox, struct list *ids);

/* Removes what is too old. */
void ledger_prune(const struct store *store);
