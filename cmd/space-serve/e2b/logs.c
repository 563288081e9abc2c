/*
 * Logs in E2B's format. Those of a sandbox are its audit records and its egress log. A build's log
 * is stored in that format.
 */
#include "control.h"

#include <string.h>

#include "base/units.h"

#define MAX_ENTRIES 1000

static const char *const levels[] = { "debug", "info", "warn", "error" };

struct log_query {
	uint64_t time, limit; /* `time` is the earliest wanted, or the latest if `is_backward` */
	size_t level;
	bool is_backward;
	char *search;
};

static void log_query_free(struct log_query *query)
{
	free_pointer(&query->search);
}

/* Returns COUNT(levels) for an unknown name. */
static size_t level_index(const char *name)
{
	size_t index = 0;

	while (index < COUNT(levels) && !same(levels[index], name))
		index++;
	return index;
}

static int read_query(struct request *request, const char *time_name, struct log_query *query)
{
	autofree char *time = query_value(request, time_name);
	autofree char *limit = query_value(request, "limit");
	autofree char *direction = query_value(request, "direction");
	autofree char *level = query_value(request, "level");

	query->is_backward = same_or_null(direction, "backward");
	query->time = query->is_backward ? UINT64_MAX : 0;
	query->limit = MAX_ENTRIES;
	query->level = level ? level_index(level) : 0;
	query->search = query_value(request, "search");
	if (time && parse_number(time, 0, INT64_MAX, &query->time, NULL) < 0)
		return refuse(request, FAULT_INVALID, "%s must be a Unix time in milliseconds",
			      time_name);
	if (limit && parse_number(limit, 0, MAX_ENTRIES, &query->limit, NULL) < 0)
		return refuse(request, FAULT_INVALID, "limit must be from 0 to %d", MAX_ENTRIES);
	if (direction && !query->is_backward && !same(direction, "forward"))
		return refuse(request, FAULT_INVALID, "direction must be forward or backward");
	if (query->level == COUNT(levels))
		return refuse(request, FAULT_INVALID, "level must be debug, info, warn or error");
	return 0;
}

static const char *level_of(const struct json *row)
{
	const char *verdict = json_string(row, "verdict", NULL);

	if (!verdict)
		return "info";
	return same(verdict, "allow") ? "debug" : same(verdict, "error") ? "error" : "warn";
}

static struct json *message_of(const struct json *row)
{
	static const char *const keys[] = { "action", "verdict", "protocol", "secret", "outcome",
					    "method", "host",	 "path",     "detail" };
	autobuf struct buf text = { 0 };

	items_each(key, &keys[0], COUNT(keys))
		if (*json_string(row, *key, ""))
			buf_printf(&text, "%s%s", text.size ? " " : "", json_string(row, *key, ""));
	return json_of_string(buf_string(&text));
}

static struct json *entry_of(const struct json *row, const char *source)
{
	struct json *fields = OBJECT({ "logger", json_of_string(source) });

	json_each(field, row)
		if ((field->type == JSON_STRING || field->type == JSON_NUMBER) &&
		    !same(field->key, "time"))
			json_add_string(fields, field->key, field->text);
	return OBJECT({ "timestamp", json_copy_field(row, "time") },
		      { "level", json_of_string(level_of(row)) }, { "message", message_of(row) },
		      { "fields", fields });
}

static bool is_wanted(const struct log_query *query, const struct json *entry)
{
	const uint64_t time = json_time(entry, "timestamp");

	return (query->is_backward ? time <= query->time : time >= query->time) &&
	       level_index(json_string(entry, "level", "")) >= query->level &&
	       (!query->search || strstr(json_string(entry, "message", ""), query->search));
}

/* The wanted entries of one log, in the order of the reply. */
struct selection {
	struct json *entries[MAX_ENTRIES];
	size_t count, next;
	bool log_has_records;
};

static void selection_free(struct selection *selection)
{
	items_each(entry, selection->entries, selection->count)
		json_free(entry);
}

/* Takes ownership of ENTRY, which is newer than those before it. */
static void select_entry(struct selection *selection, const struct log_query *query,
			 struct json *entry)
{
	if (!query->is_backward) {
		selection->entries[selection->count++] = entry;
		return;
	}
	if (selection->count == query->limit)
		json_free(&selection->entries[--selection->count]);
	for (size_t i = selection->count++; i > 0; i--)
		selection->entries[i] = selection->entries[i - 1];
	selection->entries[0] = entry;
}

/* Takes ownership of CALL. A sandbox that has been removed has no egress log. */
static int read_log(struct request *request, struct json *call, const char *source,
		    const struct log_query *query, struct selection *selection)
{
	bool is_full = !query->limit;
	struct error err;

	if (tool_begin(request, call) < 0)
		return -1;
	for (struct json *row; !is_full && (row = tool_next_row(request)); json_free(&row)) {
		autojson struct json *entry = entry_of(row, source);

		selection->log_has_records = true;
		if (is_wanted(query, entry))
			select_entry(selection, query, take(entry));
		is_full = !query->is_backward && selection->count == query->limit;
	}
	return tool_end(request, &err) < 0 && !is_full && err.status != STATUS_NOT_FOUND
		       ? refuse_with_error(request, &err)
		       : 0;
}

static struct json *merge(struct selection *a, struct selection *b, const struct log_query *query)
{
	struct json *entries = json_new(JSON_ARRAY);

	while (a->next + b->next < query->limit && (a->next < a->count || b->next < b->count)) {
		struct selection *first = a->next < a->count ? a : b;

		if (first == a && b->next < b->count &&
		    (json_time(a->entries[a->next], "timestamp") >
		     json_time(b->entries[b->next], "timestamp")) != query->is_backward)
			first = b;
		json_add(entries, NULL, take(first->entries[first->next]));
		first->next++;
	}
	return entries;
}

/* Returns an array of entries, or NULL. The query parameter TIME_NAME says where they start. */
static struct json *read_entries(struct request *request, const char *time_name)
{
	CLEANUP(log_query_free) struct log_query query = { 0 };
	CLEANUP(selection_free) struct selection audit = { 0 };
	CLEANUP(selection_free) struct selection egress = { 0 };

	if (read_query(request, time_name, &query) < 0)
		return NULL;

	struct json *call = call_new(request, "audit");

	call_add_option(call, "sandbox=%s", request->sandbox);
	if (read_log(request, call, "audit", &query, &audit) < 0 ||
	    read_log(request, call_new(request, "egress"), "network", &query, &egress) < 0 ||
	    (!audit.log_has_records && require_sandbox(request) < 0))
		return NULL;
	return merge(&audit, &egress, &query);
}

struct json *e2b_select_log_entries(struct request *request, uint64_t skipped)
{
	CLEANUP(log_query_free) struct log_query query = { 0 };
	CLEANUP(selection_free) struct selection selection = { 0 };
	struct error err;

	if (read_query(request, "cursor", &query) < 0)
		return NULL;
	for (struct json *row; (row = tool_next_row(request)); json_free(&row)) {
		if (!query.limit || !is_wanted(&query, row))
			continue;
		if (skipped)
			skipped--;
		else if (query.is_backward || selection.count < query.limit)
			select_entry(&selection, &query, take(row));
	}
	if (tool_end(request, &err) < 0) {
		refuse_with_error(request, &err);
		return NULL;
	}
	return merge(&selection, &(struct selection){ 0 }, &query);
}

int e2b_logs(struct request *request)
{
	struct json *entries = read_entries(request, "cursor");

	return entries ? reply_json(request, 200, OBJECT({ "logs", entries })) : -1;
}

/* Each line is one JSON object with the entry's level, message and fields. */
int e2b_log_lines(struct request *request)
{
	struct json *entries = read_entries(request, "start");

	if (!entries)
		return -1;

	struct json *lines = json_new(JSON_ARRAY);

	json_each(entry, entries) {
		autojson struct json *line =
			OBJECT({ "level", json_copy_field(entry, "level") },
			       { "message", json_copy_field(entry, "message") });
		autobuf struct buf text = { 0 };

		json_merge(line, json_get(entry, "fields"));
		json_write(&text, line);
		json_add(lines, NULL,
			 OBJECT({ "timestamp", json_copy_field(entry, "timestamp") },
				{ "line", json_of_string(buf_string(&text)) }));
	}
	return reply_json(request, 200, OBJECT({ "logs", lines }, { "logEntries", entries }));
}
