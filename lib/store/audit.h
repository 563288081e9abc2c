/*
 * The audit log: JSON lines in audit/current.jsonl, which any number of processes append to. When
 * it is large, one of them renames it for the time, after which it never changes.
 */
#pragma once

#include "store/store.h"
#include "json/json.h"

#define AUDIT_DIR "audit"
#define AUDIT_CURRENT "current.jsonl"
#define AUDIT_SUFFIX ".jsonl"

/* Who is behind this process: $SPACE_ACTOR, or the user of sudo or of the login; or as was said. */
const char *audit_actor(void);
void audit_act_as(const char *actor);

/* Returns a record to add to. SANDBOX, an ID, and SECRET may be null. */
struct json *audit_record(const char *action, const char *scope, const char *sandbox,
			  const char *secret);
/* Does not wait for the disk. */
int audit_write(const struct store *store, const struct json *record, struct error *err);
