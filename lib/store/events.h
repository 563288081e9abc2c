/*
 * The event log: what has happened to sandboxes and builds, and why. Unlike the audit log it is not
 * synced, and no action fails for it. Each tenant has its own bounded log and its own lock.
 *
 * An event's ID is its time in microseconds, raised if necessary so that a tenant's IDs ascend. It
 * is also the cursor from which a reader resumes.
 */
#pragma once

#include "store/store.h"
#include "json/json.h"

/* These are stored in status.json, by name. */
enum event_cause {
	CAUSE_REQUEST,
	CAUSE_IDLE,
	CAUSE_TTL,
	CAUSE_QUOTA,
	CAUSE_MEMORY_PRESSURE,
	CAUSE_CRASH,
	CAUSE_GUEST,
	CAUSES,
};

extern const char *const event_cause_names[CAUSES];

/* Why this process is acting. ACTOR is who has asked, and is empty unless someone has. */
struct event_origin {
	enum event_cause cause;
	char actor[256];
};

/* Until this is called, the origin is a request by audit_actor(). ACTOR may be null. */
void events_set_origin(enum event_cause cause, const char *actor);
struct event_origin events_origin(void);

/*
 * Appends an event of this TYPE, and takes ownership of its other FIELDS. A "refused" event is only
 * counted if the tenant has had one in the last 10 seconds.
 */
void events_write(const struct store *store, const struct scope *scope, const char *type,
		  const struct event_origin *origin, struct json *fields);

/* The upper bounds of the histogram of creates' durations, in microseconds. */
#define CREATE_BUCKETS 8
extern const uint64_t create_bucket_us[CREATE_BUCKETS];

/* The contents of a tenant's file of totals. New fields go at the end. */
struct event_totals {
	uint64_t last_id;
	uint64_t older_until,
		dropped_until; /* the last IDs of the older file, and of the deleted ones */
	uint64_t last_refusal_id;
	uint64_t refusals, crashes, pool_hits, pool_misses, create_us;
	uint64_t creates_within[CREATE_BUCKETS];
};

/* Adds the tenants that can have events of SCOPE or of the scopes below it. */
void events_list_tenants(const struct store *store, const struct scope *scope,
			 struct list *tenants);
/* Waits for any event of the TENANT that is being written. */
struct event_totals events_read_totals(const struct store *store, const char *tenant);

/*
 * Appends to EVENTS those of SCOPE and the scopes below it that follow *CURSOR, in order, and
 * advances *CURSOR. Returns false if some that followed *CURSOR have been deleted.
 */
bool events_read(const struct store *store, const struct scope *scope, uint64_t *cursor,
		 struct json *events);
