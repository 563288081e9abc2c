#include "store/events.h"

#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/lock.h"
#include "base/text.h"
#include "base/units.h"
#include "layout/layout.h"
#include "store/audit.h"
#include "store/tenant.h"
#include "json/build.h"

#define MAX_LOG_BYTES (2 * MIB) /* for each of a tenant's two files */
#define REFUSAL_INTERVAL_US 10000000

const char *const event_cause_names[CAUSES] = { "request",	   "idle",  "ttl",  "quota",
						"memory_pressure", "crash", "guest" };
const uint64_t create_bucket_us[CREATE_BUCKETS] = { 10000,  25000,   50000,   100000,
						    250000, 1000000, 5000000, 30000000 };

static struct event_origin own_origin = { .cause = CAUSES };

void events_set_origin(enum event_cause cause, const char *actor)
{
	own_origin.cause = cause;
	COPY_INTO(own_origin.actor, actor ? actor : "");
}

struct event_origin events_origin(void)
{
	if (own_origin.cause == CAUSES)
		events_set_origin(CAUSE_REQUEST, audit_actor());
	return own_origin;
}

static uint64_t realtime_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

static char *tenant_path(const char *tenant, const char *suffix)
{
	struct scope scope = { "" };

	scope_parse(tenant, &scope, NULL);

	autofree char *name = scoped_name(SCOPE_DIR_PREFIX, &scope);

	return format_string(EVENTS_DIR "/%s%s", name, suffix);
}

/* Returns the locked file, or -1. TOTALS are 0 where the file has none. */
static int lock_totals(const struct store *store, const char *tenant, bool writes,
		       struct event_totals *totals)
{
	autofree char *path = tenant_path(tenant, EVENT_TOTALS_SUFFIX);
	const int file = file_lock(store->dir, path, writes ? O_RDWR | O_CREAT : O_RDONLY,
				   writes ? LOCK_EX : LOCK_SH, NULL);

	if (pread(file, memset(totals, 0, sizeof *totals), sizeof *totals, 0) < 0)
		memset(totals, 0, sizeof *totals);
	return file;
}

static void count_event(const struct json *event, enum event_cause cause,
			struct event_totals *totals)
{
	const uint64_t duration_us = json_number(event, "duration_us", 0);

	totals->refusals += same(json_string(event, "type", ""), "refused");
	totals->crashes += cause == CAUSE_CRASH;
	if (!json_get(event, "pooled"))
		return;
	++*(json_true(event, "pooled") ? &totals->pool_hits : &totals->pool_misses);
	totals->create_us += duration_us;
	for (size_t i = 0; i < CREATE_BUCKETS; i++)
		totals->creates_within[i] += duration_us <= create_bucket_us[i];
}

/* The line starts with the newline, so that a fragment which a full disk has left cannot spoil it.
 */
static void append_event(const struct store *store, const char *tenant, const struct json *event,
			 struct event_totals *totals)
{
	autofree char *path = tenant_path(tenant, EVENTS_SUFFIX);
	autofree char *older = tenant_path(tenant, EVENTS_SUFFIX OLDER_LOG_SUFFIX);
	autoclose int log = file_open(store->dir, path, O_WRONLY | O_CREAT | O_APPEND, NULL);
	autobuf struct buf line = { 0 };

	buf_add_string(&line, "\n");
	json_write(&line, event);
	if (write_all(log, line.data, line.size) == 0 &&
	    (uint64_t)lseek(log, 0, SEEK_CUR) > MAX_LOG_BYTES &&
	    renameat(store->dir, path, store->dir, older) == 0) {
		totals->dropped_until = totals->older_until;
		totals->older_until = totals->last_id;
	}
}

void events_write(const struct store *store, const struct scope *scope, const char *type,
		  const struct event_origin *origin, struct json *fields)
{
	autojson struct json *details = fields;
	const struct scope tenant = tenant_find(store, scope);
	struct event_totals totals;
	autoclose int lock = lock_totals(store, scope_text(&tenant), true, &totals);

	/* A store from release 0.1.0 lacks the directory. */
	if (lock < 0 && (dir_create(store->dir, EVENTS_DIR, 0700, NULL) < 0 ||
			 (lock = lock_totals(store, scope_text(&tenant), true, &totals)) < 0))
		return;

	const uint64_t now = realtime_us(), id = MAX(now, totals.last_id + 1);
	const bool is_refusal = same(type, "refused");
	autojson struct json *event =
		OBJECT({ "id", json_of_number(id) }, { "time", json_of_time(now / 1000) },
		       { "type", json_of_string(type) },
		       { "cause", json_of_string(event_cause_names[origin->cause]) },
		       { "actor", json_of_string(*origin->actor ? origin->actor : NULL) },
		       { "scope", json_of_string(scope_text(scope)) });

	json_merge(event, details);
	count_event(event, origin->cause, &totals);
	if (!is_refusal || id - totals.last_refusal_id >= REFUSAL_INTERVAL_US) {
		totals.last_id = id;
		totals.last_refusal_id = is_refusal ? id : totals.last_refusal_id;
		/* Readers skip a log whose last ID they have seen, so that is saved first. */
		pwrite_all(lock, &totals, sizeof totals, 0);
		append_event(store, scope_text(&tenant), event, &totals);
	}
	pwrite_all(lock, &totals, sizeof totals, 0);
}

void events_list_tenants(const struct store *store, const struct scope *scope, struct list *tenants)
{
	autolist struct list names = { 0 };
	struct scope tenant;

	dir_list(store->dir, EVENTS_DIR, &names, NULL);
	items_each(name, names.items, names.count) {
		if (!ends_with(*name, EVENT_TOTALS_SUFFIX))
			continue;
		(*name)[strlen(*name) - strlen(EVENT_TOTALS_SUFFIX)] = '\0';
		/* A scope's earlier events are with the tenant that it belonged to then. */
		if (scoped_name_split(*name, &tenant) &&
		    (scope_contains(scope, scope_text(&tenant)) ||
		     (*tenant.path && scope_contains(&tenant, scope_text(scope)))))
			list_add(tenants, scope_text(&tenant));
	}
}

struct event_totals events_read_totals(const struct store *store, const char *tenant)
{
	struct event_totals totals;
	autoclose int lock = lock_totals(store, tenant, false, &totals);

	return totals;
}

struct selection {
	const struct scope *scope;
	uint64_t after, until; /* IDs */
	struct json *events;
};

/* The log is read from its end, as a reader that follows it needs only the last lines. */
static void select_events(const struct buf *log, const struct selection *selection)
{
	for (size_t end = log->size; end;) {
		const char *newline = memrchr(log->data, '\n', end);
		const size_t start = newline ? (size_t)(newline - log->data) : 0;
		autojson struct json *event = json_parse(log->data + start, end - start, NULL);
		const uint64_t id = json_number(event, "id", UINT64_MAX);

		if (id <= selection->after)
			return;
		if (id <= selection->until &&
		    scope_contains(selection->scope, json_string(event, "scope", "/")))
			json_add(selection->events, NULL, take(event));
		end = start;
	}
}

/* Writers must not wait for a reader, so the lock is held only while the files are opened. */
static bool read_tenant(const struct store *store, const char *tenant,
			const struct selection *selection)
{
	autofree char *path = tenant_path(tenant, EVENTS_SUFFIX);
	autofree char *older_path = tenant_path(tenant, EVENTS_SUFFIX OLDER_LOG_SUFFIX);
	autobuf struct buf log = { 0 };
	struct event_totals totals;
	autoclose int lock = lock_totals(store, tenant, false, &totals);

	if (totals.last_id <= selection->after)
		return true;

	autoclose int older = totals.older_until > selection->after
				      ? file_open(store->dir, older_path, O_RDONLY, NULL)
				      : -1;
	autoclose int current = file_open(store->dir, path, O_RDONLY, NULL);

	close_fd(&lock);
	fd_read(older, 2 * MAX_LOG_BYTES, &log, NULL);
	fd_read(current, 4 * MAX_LOG_BYTES, &log, NULL);
	select_events(&log, selection);
	return totals.dropped_until <= selection->after;
}

static int compare_ids(const struct json *a, const struct json *b)
{
	const uint64_t first = json_number(a, "id", 0), second = json_number(b, "id", 0);

	return (first > second) - (first < second);
}

/*
 * A writer chooses its ID while it holds the lock. So once the lock has been taken here, every
 * event whose ID is below the time of this call is in the log.
 */
bool events_read(const struct store *store, const struct scope *scope, uint64_t *cursor,
		 struct json *events)
{
	const struct selection selection = { scope, *cursor, realtime_us() - 1, events };
	autolist struct list tenants = { 0 };
	bool is_complete = true;

	events_list_tenants(store, scope, &tenants);
	items_each(tenant, tenants.items, tenants.count)
		is_complete &= read_tenant(store, *tenant, &selection);
	json_sort(events, compare_ids);
	*cursor = MAX(*cursor, selection.until);
	return is_complete;
}
