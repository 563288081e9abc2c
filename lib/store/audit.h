/*
 * The audit log: JSON lines in audit/current.jsonl, which any number of processes append to. When
 * it is large, one of them renames it for the time, after which it never changes.
 */
#pragma once

#include "store/store.h"
#include "json/json.h"

#define AUDIT_DIR "audit"
#define AUDIT_CURRENT "current.jsonl"
#define AUDIT_CURRENT_PATH AUDIT_DIR "/" AUDIT_CURRENT
#define AUDIT_SUFFIX ".jsonl"

/* Who is behind this process: $SPACE_ACTOR, or the user of sudo or of the login; or as was said. */
const char *audit_actor(void);
void audit_act_as(const char *actor);

/* Returns a record to add to. SANDBOX, an ID, and SECRET may be null. */
struct json *audit_record(const char *action, const char *scope, const char *sandbox,
			  const char *secret);
/* The record is on the disk when this returns. */
int audit_write(const struct store *store, const struct json *record, struct error *err);

/*
 * The same in two steps, so that several records can share one wait for the disk. Any sync of
 * AUDIT_CURRENT_PATH will do for the second: if that file is missing, its records are on the disk.
 */
int audit_append(const struct store *store, const struct json *record, struct error *err);
int audit_sync(const struct store *store, struct error *err);
