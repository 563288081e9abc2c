#include "store/audit_retention.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "layout/layout.h"
#include "json/json.h"

/*
 * Records are deleted a whole file at a time. Each file covers about 1/FILES_PER_LIMIT of the size
 * limit or the age limit.
 */
#define FILES_PER_LIMIT 16
#define MAX_FILE_SIZE (4 * MIB)
#define READ_SIZE (256 * KIB)

/* The current and rotated files of one kind in one log. */
struct series {
	const struct store *store;
	struct audit_log log;
	enum audit_kind kind;
};

/* Returns all zeros for a missing file. */
static struct stat stat_file(const struct series *series, const char *name)
{
	autofree char *path = audit_log_path(&series->log, name);
	struct stat st;

	return fstatat(series->store->dir, path, &st, 0) == 0 ? st : (struct stat){ 0 };
}

static uint64_t modified_ms(const struct stat *st)
{
	return SECONDS((uint64_t)st->st_mtim.tv_sec) + (uint64_t)st->st_mtim.tv_nsec / 1000000;
}

/* A summary of the records in one file. */
struct file_summary {
	uint64_t count;
	uint64_t last_ms; /* the time of the last record, or 0 */
	bool has_uses;
	bool has_other_scopes; /* other than the scope of the file's log */
};

/*
 * A substring search is safe here: quotes inside JSON strings are escaped, so no text in a record
 * can imitate the fields that are searched for.
 */
static int summarize_file(const struct series *series, int file, struct file_summary *summary,
			  struct error *err)
{
	static const char use[] = "\"action\":\"secret.use\"";
	autofree char *own_scope =
		format_string("\"scope\":\"%s\"", scope_text(&series->log.scope));
	autobuf struct buf pending = { 0 };
	autobuf struct buf line = { 0 };
	ssize_t got;

	*summary = (struct file_summary){ 0 };
	while ((got = buf_read(&pending, file, READ_SIZE)) > 0) {
		for (const char *end;
		     pending.size && (end = memchr(pending.data, '\n', pending.size));) {
			buf_consume(&line, line.size);
			buf_move(&line, &pending, (size_t)(end - pending.data) + 1);
			if (!strchr(buf_string(&line), '{'))
				continue;
			summary->count++;
			summary->has_uses |= strstr(line.data, use) != NULL;
			summary->has_other_scopes |= strstr(line.data, own_scope) == NULL;
		}
	}
	if (got < 0)
		return fail_errno(err, "cannot read the audit log of scope %s",
				  scope_text(&series->log.scope));

	autojson struct json *last = json_next_line(&line);

	summary->last_ms = json_time(last, "time");
	return 0;
}

/* Returns 1 if the current file was rotated, and 0 if it is empty or a writer has it locked. */
static int rotate(const struct series *series, struct error *err)
{
	const struct audit_file_names *names = &audit_file_names[series->kind];
	const int store = series->store->dir;
	autofree char *path = audit_log_path(&series->log, names->current);
	autoclose int file = file_open(store, path, O_RDWR, err);
	struct file_summary summary = { 0 };

	if (file < 0)
		return err->cause == ENOENT ? 0 : -1;
	if (flock(file, LOCK_EX | LOCK_NB) < 0 || !file_matches_fd(store, path, file) ||
	    !stat_file(series, names->current).st_size)
		return 0;
	/* Sync on behalf of writers that have not synced yet, as they will not find the file. */
	if (fdatasync(file) < 0)
		return fail_errno(err, "cannot sync %s", path);
	/* Release 0.1.0 wrote all records to this file, and its processes may still be running. */
	if (!*series->log.scope.path && series->kind == AUDIT_ACTIONS &&
	    summarize_file(series, file, &summary, err) < 0)
		return -1;

	const bool mixed = summary.has_uses || summary.has_other_scopes;
	autofree char *name = format_string("%s%s" AUDIT_SUFFIX, mixed ? "" : names->rotated_prefix,
					    timestamp_now().text);
	autofree char *rotated = audit_log_path(&series->log, name);

	if (renameat2(store, path, store, rotated, RENAME_NOREPLACE) < 0)
		return errno == EEXIST ? 0 : fail_errno(err, "cannot rotate %s", path);
	return 1;
}

/* Adds the records of the file NAME to the series' single record of what has been deleted. */
static int record_drop(const struct series *series, int dir, const char *name, const char *setting,
		       struct error *err)
{
	const char *drop_file = audit_file_names[series->kind].dropped;
	autojson struct json *old = json_load(dir, drop_file, err);
	autoclose int file = file_open(dir, name, O_RDONLY, err);
	struct file_summary summary;

	/* The file is already counted, by a process that was killed before it could delete it. */
	if (same(json_string(old, "file", ""), name))
		return 0;
	if (file < 0 || summarize_file(series, file, &summary, err) < 0)
		return -1;

	const uint64_t count = json_number(old, "count", 0) + summary.count;
	const uint64_t earlier_ms = json_time(old, "time");
	const uint64_t last_ms = summary.last_ms > earlier_ms ? summary.last_ms : earlier_ms;
	autojson struct json *record = json_new(JSON_OBJECT);
	autobuf struct buf line = { 0 };
	autofree char *detail =
		format_string("%" PRIu64 " %s up to this time have been deleted, the latest for %s",
			      count, series->kind == AUDIT_USES ? "uses" : "records", setting);

	json_add_time(record, "time", last_ms ? last_ms : realtime_ms());
	json_add_string(record, "action", AUDIT_DROP_ACTION);
	json_add_string(record, "actor", "retention");
	json_add_string(record, "scope", scope_text(&series->log.scope));
	json_add_optional(record, "sandbox", NULL);
	json_add_optional(record, "secret", NULL);
	json_add_number(record, "count", count);
	json_add_string(record, "detail", detail);
	json_add_bool(record, "includes_below",
		      summary.has_other_scopes || json_true(old, "includes_below"));
	json_add_string(record, "file", name);
	json_write(&line, record);
	buf_add_string(&line, "\n");
	return file_replace(dir, drop_file, &line, DURABLE, err);
}

static int drop_rotated_file(const struct series *series, const char *name, const char *setting,
			     struct error *err)
{
	autofree char *path = audit_log_path(&series->log, "");
	autoclose int dir = dir_open(series->store->dir, path, err);

	/*
	 * Record the deletion first, so that no loss is silent. The file may be missing because the
	 * administrator has moved it.
	 */
	if (dir < 0 || record_drop(series, dir, name, setting, err) < 0)
		return err->cause == ENOENT ? 0 : -1;
	return unlinkat(dir, name, 0) < 0 && errno != ENOENT
		       ? fail_errno(err, "cannot remove %s%s", path, name)
		       : 0;
}

static int try_lock(const struct store *store, const struct scope *budget, enum audit_kind kind)
{
	autofree char *name = scoped_name(audit_file_names[kind].current, budget);

	return store_try_lock(store, name);
}

/*
 * Lists the rotated files that count against a budget. Files without a prefix, which mix the
 * records of many scopes, do not count.
 */
static int list_budgeted(const struct series *series, struct list *names, struct error *err)
{
	autolist struct list all = { 0 };

	if (audit_list_rotated(series->store, &series->log, series->kind, &all, err) < 0)
		return -1;
	for (size_t i = 0; i < all.count; i++)
		if (audit_rotation_time(all.items[i]) != all.items[i])
			list_add(names, all.items[i]);
	return 0;
}

/* Rotates the current file if it has FILE_SIZE bytes or more, and sums the series' file sizes. */
static int measure(const struct series *series, uint64_t file_size, uint64_t *bytes,
		   struct error *err)
{
	const char *current = audit_file_names[series->kind].current;
	autolist struct list names = { 0 };

	if (((uint64_t)stat_file(series, current).st_size >= file_size &&
	     rotate(series, err) < 0) ||
	    list_budgeted(series, &names, err) < 0)
		return -1;
	list_add(&names, current);
	*bytes = 0;
	for (size_t i = 0; i < names.count; i++)
		*bytes += (uint64_t)stat_file(series, names.items[i]).st_size;
	return 0;
}

int audit_measure(const struct store *store, const struct scope *budget, enum audit_kind kind,
		  uint64_t *bytes, struct error *err)
{
	autoauditlogs struct audit_logs logs = { 0 };
	uint64_t part;

	*bytes = 0;
	if (audit_logs_of_budget(store, budget, &logs, err) < 0)
		return -1;
	items_each(log, logs.items, logs.count) {
		if (measure(&(struct series){ store, *log, kind }, UINT64_MAX, &part, err) < 0)
			return -1;
		*bytes += part;
	}
	return 0;
}

static uint64_t branch_bytes(const struct audit_logs *logs, const uint64_t *bytes, size_t branch)
{
	uint64_t sum = 0;

	for (size_t i = 0; i < logs->count; i++)
		if (scope_contains(&logs->items[branch].scope, logs->items[i].scope.path))
			sum += bytes[i];
	return sum;
}

/*
 * Returns the index of the log that must lose a file. The search descends from the log PARENT,
 * always into the largest branch, so a scope gains nothing by spreading records over sub-scopes.
 */
static size_t find_largest(const struct audit_logs *logs, const uint64_t *bytes, size_t parent)
{
	uint64_t largest_bytes = bytes[parent];
	size_t largest = parent;

	/* The logs are sorted, so a branch comes before its sub-scopes and wins a tie with them. */
	for (size_t i = parent + 1; i < logs->count; i++) {
		const uint64_t sum =
			scope_contains(&logs->items[parent].scope, logs->items[i].scope.path)
				? branch_bytes(logs, bytes, i)
				: 0;

		if (sum > largest_bytes) {
			largest_bytes = sum;
			largest = i;
		}
	}
	return largest == parent ? parent : find_largest(logs, bytes, largest);
}

/*
 * Deletes the oldest rotated file, or rotates the current file if there is no other. Returns 1 on
 * progress, and 0 if a writer is in the way.
 */
static int shrink_series(const struct series *series, struct error *err)
{
	autolist struct list names = { 0 };

	if (list_budgeted(series, &names, err) < 0)
		return -1;
	if (!names.count)
		return rotate(series, err);
	return drop_rotated_file(series, names.items[0], "audit_max_size", err) < 0 ? -1 : 1;
}

int audit_enforce_size(const struct store *store, const struct settings *settings,
		       const struct scope *budget, enum audit_kind kind, struct error *err)
{
	const uint64_t limit = settings->audit_max_size / AUDIT_KINDS;
	const uint64_t file_size =
		limit / FILES_PER_LIMIT < MAX_FILE_SIZE ? limit / FILES_PER_LIMIT : MAX_FILE_SIZE;
	autoclose int lock = try_lock(store, budget, kind);
	autoauditlogs struct audit_logs logs = { 0 };

	if (lock < 0)
		return 0;
	if (audit_logs_of_budget(store, budget, &logs, err) < 0)
		return -1;

	autofree uint64_t *bytes = allocate(logs.count * sizeof *bytes);

	for (size_t i = 0; i < logs.count; i++)
		if (measure(&(struct series){ store, logs.items[i], kind }, file_size, &bytes[i],
			    err) < 0)
			return -1;
	while (branch_bytes(&logs, bytes, 0) > limit) {
		const size_t largest = find_largest(&logs, bytes, 0);
		const struct series series = { store, logs.items[largest], kind };
		const int progress = shrink_series(&series, err);

		if (progress <= 0)
			return progress;
		if (measure(&series, file_size, &bytes[largest], err) < 0)
			return -1;
	}
	return 0;
}

/*
 * Deletes the files whose newest record is too old. The current file is rotated first, because a
 * file that kept receiving records would never expire.
 */
static int expire(const struct series *series, uint64_t max_age_ms, struct error *err)
{
	autoclose int lock = try_lock(series->store, &series->log.budget, series->kind);
	autolist struct list names = { 0 };

	if (lock < 0)
		return 0;
	if (rotate(series, err) < 0 ||
	    audit_list_rotated(series->store, &series->log, series->kind, &names, err) < 0)
		return -1;
	for (size_t i = 0; i < names.count; i++) {
		const struct stat st = stat_file(series, names.items[i]);

		if (modified_ms(&st) + max_age_ms >= realtime_ms())
			break;
		if (drop_rotated_file(series, names.items[i], "audit_max_age", err) < 0)
			return -1;
	}
	return 0;
}

/* Returns 1 if the age check is due and this process is to do it, and 0 otherwise. */
static int claim_age_check(const struct store *store, uint64_t interval_ms, struct error *err)
{
	const uint64_t now = realtime_ms();
	struct stat st;

	/* A stamp far in the future was written before the clock was set back, and is ignored. */
	if (fstatat(store->dir, AUDIT_AGE_STAMP_FILE, &st, 0) == 0 &&
	    modified_ms(&st) + interval_ms > now && modified_ms(&st) < now + interval_ms)
		return 0;

	autoclose int stamp = file_open(store->dir, AUDIT_AGE_STAMP_FILE, O_WRONLY | O_CREAT, err);

	if (stamp < 0)
		return -1;
	return futimens(stamp, NULL) < 0 ? fail_errno(err, AUDIT_AGE_STAMP_FILE) : 1;
}

int audit_enforce_age_if_due(const struct store *store, const struct settings *settings,
			     struct error *err)
{
	const uint64_t max_age_ms = settings->audit_max_age_ms;
	int result = max_age_ms ? claim_age_check(store, max_age_ms / FILES_PER_LIMIT, err) : 0;
	autoauditlogs struct audit_logs logs = { 0 };

	if (result <= 0)
		return result;
	result = audit_logs_for_scope(store, &(struct scope){ "" }, &logs, err);
	items_each(log, logs.items, logs.count)
		for (enum audit_kind kind = 0; kind < AUDIT_KINDS; kind++)
			if (expire(&(struct series){ store, *log, kind }, max_age_ms, err) < 0)
				result = -1;
	return result;
}

int audit_enforce_all(const struct store *store, struct error *err)
{
	autosettings struct settings settings = { 0 };
	autoauditlogs struct audit_logs logs = { 0 };

	if (settings_load(&settings, err) < 0 ||
	    audit_logs_for_scope(store, &(struct scope){ "" }, &logs, err) < 0)
		return -1;
	items_each(log, logs.items, logs.count)
		for (enum audit_kind kind = 0; kind < AUDIT_KINDS; kind++)
			if (same(log->scope.path, log->budget.path) &&
			    audit_enforce_size(store, &settings, &log->budget, kind, err) < 0)
				return -1;
	return audit_enforce_age_if_due(store, &settings, err);
}
