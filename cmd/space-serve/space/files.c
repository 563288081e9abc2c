/* The routes for a sandbox's files, which run space-fs. */
#include "routes.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/base64.h"
#include "base/units.h"
#include "filestream/tree.h"
#include "guest/service.h"

#define MAX_ENTRIES 10000
#define MAX_WRITE (16 * MIB)
#define MAX_BATCH (3 * MIB)
#define SAVED_REPLY_TTL_MS SECONDS(60)

static struct json *file_call(const struct request *request, const char *form, const char *path)
{
	const char *user = json_string(request->body, "user", NULL);
	struct json *call = call_new(request, form);

	if (user)
		call_add_option(call, "user=%s", user);
	if (path)
		call_add_operand(call, path);
	return call;
}

static const char *path_of(const struct request *request)
{
	return json_string(request->body, "path", NULL);
}

static int refuse_file(struct request *request, const struct error *err)
{
	if (needs_reboot(err->reason))
		return refuse_guest_tool_error(request, err);
	if (err->cause == ECANCELED || err->cause == EPIPE || err->cause == ECONNRESET)
		return refuse(request, FAULT_UNAVAILABLE, "%s", err->text);
	/* An error from the guest's kernel is not a failure of the server. */
	if (fault_from_error(err) == FAULT_INTERNAL && err->cause)
		return refuse(request, FAULT_INVALID, "%s", err->text);
	if (err->status != STATUS_NOT_FOUND)
		return refuse_guest_tool_error(request, err);
	if (require_sandbox(request) < 0)
		return -1;
	refuse_with_error(request, err);
	return refusal_add_detail(request, "resource", "path");
}

/*
 * Takes ownership of CALL, sends INPUT to the tool unless it is null, and returns the tool's rows.
 */
static struct json *run_file_call(struct request *request, struct json *call, struct buf *input)
{
	struct error err;

	if (guest_tool_begin(request, call) < 0)
		return NULL;
	if (input)
		tool_send_input(request, input);

	struct json *rows = tool_collect(request, &err);

	if (!rows)
		refuse_file(request, &err);
	return rows;
}

/* Takes ownership of PATH. */
static struct json *entry_view(const struct json *row, char *path)
{
	autofree char *owned = path;
	autofree char *name = tree_source_name(path);

	return OBJECT({ "path", json_of_string(path) },
		      { "name", json_of_string(*name ? name : path) },
		      { "file_type", json_copy_field(row, "type") },
		      { "size_bytes", json_copy_field(row, "size_bytes") },
		      { "mode", json_of_number(strtoul(json_string(row, "mode", ""), NULL, 8)) },
		      { "modified_at", json_copy_field(row, "modified_at") },
		      { "owner_uid", json_copy_field(row, "uid") },
		      { "owner_gid", json_copy_field(row, "gid") },
		      { "symlink_target", json_copy_field(row, "target") },
		      { "link_count", json_copy_field(row, "links") });
}

int file_stat(struct request *request)
{
	autojson struct json *rows =
		run_file_call(request, file_call(request, "stat", path_of(request)), NULL);

	if (!rows)
		return -1;
	return reply_json(
		request, 200,
		OBJECT({ "entry", entry_view(rows->first, copy_string(path_of(request))) }));
}

int require_complete_listing(struct request *request, const struct json *row, uint64_t depth)
{
	uint64_t level = 1;

	for (const char *name = json_string(row, "name", ""); (name = strchr(name, '/')); name++)
		level++;
	if (depth > MAX_LIST_DEPTH && level == MAX_LIST_DEPTH &&
	    same(json_string(row, "type", ""), "directory"))
		return refuse(request, FAULT_INVALID,
			      "the listing would be more than %d levels deep; use a smaller depth",
			      MAX_LIST_DEPTH);
	return 0;
}

int file_list(struct request *request)
{
	const uint64_t depth = json_number(request->body, "depth", 1);
	/* With a trailing '/', the call fails for anything but a directory. */
	autofree char *folder = format_string("%s%s", path_of(request),
					      ends_with(path_of(request), "/") ? "" : "/");
	struct json *call = file_call(request, "list", folder);

	call_add_option(call, "depth=%" PRIu64, depth < MAX_LIST_DEPTH ? depth : MAX_LIST_DEPTH);
	call_add_option(call, "limit=%d", MAX_ENTRIES);

	autojson struct json *rows = run_file_call(request, call, NULL);

	if (!rows)
		return -1;
	json_each(row, rows)
		if (require_complete_listing(request, row, depth) < 0)
			return -1;

	struct json *entries = json_new(JSON_ARRAY);

	json_each(row, rows)
		json_add(entries, NULL,
			 entry_view(row,
				    format_string("%s%s", folder, json_string(row, "name", ""))));
	return reply_json(request, 200, OBJECT({ "entries", entries }));
}

int file_read_part(struct request *request)
{
	struct json *call = file_call(request, "read", path_of(request));
	struct error err;

	call_add_option(call, "offset=%" PRIu64, json_number(request->body, "offset", 0));
	call_add_option(call, "length=%" PRIu64, json_number(request->body, "length", 0));
	if (guest_tool_begin(request, call) < 0)
		return -1;
	while (tool_wait_output(request) > 0) {
		if (!request->status)
			stream_begin(request, 200, "application/octet-stream");
		stream_add(request, &request->tool.in);
	}
	if (tool_end(request, &err) < 0)
		return refuse_file(request, &err);
	if (!request->status)
		return reply(request, 200, "application/octet-stream", NULL);
	stream_end(request);
	return 0;
}

/*
 * For a request that must not be carried out twice. The key is marked first, so if the server is
 * killed before the end, a retry is told that the outcome is unknown.
 */
static int begin_at_most_once(struct request *request)
{
	if (require_running(request, false, false) < 0)
		return -1;
	return idempotency_save(request, OBJECT({ "begun", json_of_bool(true) }), API_RECORD_TTL);
}

/*
 * Handles a failure after begin_at_most_once(). A refusal by the guest has changed nothing, so the
 * key is freed for a retry, unless an earlier step HAD_EFFECT.
 */
static int fail_at_most_once(struct request *request, bool had_effect)
{
	/* The VM may have been lost after it had carried out the request. */
	if (request->error.reason == REASON_PROCESSES_LOST)
		return -1;
	if (request->fault == FAULT_INTERNAL || request->fault == FAULT_UNAVAILABLE)
		return refuse(request, FAULT_OUTCOME_UNKNOWN,
			      "the request was interrupted, and may have taken effect");
	if (had_effect)
		return -1;

	struct error err;
	autojson struct json *forgotten = monitor_call(request, VERB_KEY_SAVE, NULL, NULL, &err);

	return -1;
}

static int write_one(struct request *request, const struct json *entry, struct buf *bytes)
{
	struct json *call = file_call(request, "write", json_string(entry, "path", ""));

	call_add_option(call, "size=%zu", bytes->size);
	if (json_true(entry, "append"))
		call_add_option(call, "append");
	if (json_true(request->body, "parents"))
		call_add_option(call, "parents");

	autojson struct json *rows = run_file_call(request, call, bytes);

	return rows ? 0 : -1;
}

int file_write(struct request *request)
{
	autobuf struct buf bytes = { 0 };

	base64_decode(&bytes, json_string(request->body, "data_base64", ""));

	const size_t size = bytes.size;

	if (size > MAX_WRITE)
		return refuse(request, FAULT_INVALID,
			      "the data is larger than 16 MiB; write it in parts with append");
	if (begin_at_most_once(request) < 0)
		return -1;
	if (write_one(request, request->body, &bytes) < 0)
		return fail_at_most_once(request, false);
	return idempotency_save_and_reply(
		request, OBJECT({ "bytes_written", json_of_number(size) }), SAVED_REPLY_TTL_MS);
}

int file_write_batch(struct request *request)
{
	const struct json *entries = json_get(request->body, "entries");
	uint64_t total = 0, written = 0;
	bool appended = false;

	json_each(entry, entries) {
		autobuf struct buf bytes = { 0 };

		base64_decode(&bytes, json_string(entry, "data_base64", ""));
		total += bytes.size + strlen(json_string(entry, "path", ""));
		if (json_true(entry, "append") && json_true(request->body, "parents"))
			return refuse(request, FAULT_INVALID,
				      "parents cannot be combined with append");
	}
	if (total > MAX_BATCH)
		return refuse(request, FAULT_INVALID,
			      "the batch's data and paths are larger than 3 MiB; split the batch");
	if (begin_at_most_once(request) < 0)
		return -1;
	json_each(entry, entries) {
		autobuf struct buf bytes = { 0 };

		base64_decode(&bytes, json_string(entry, "data_base64", ""));
		if (write_one(request, entry, &bytes) < 0)
			return fail_at_most_once(request, appended);
		appended |= json_true(entry, "append");
		written++;
	}
	return idempotency_save_and_reply(
		request, OBJECT({ "files_written", json_of_number(written) }), SAVED_REPLY_TTL_MS);
}

int file_rename(struct request *request)
{
	if (begin_at_most_once(request) < 0)
		return -1;

	struct json *call =
		file_call(request, "rename", json_string(request->body, "old_path", ""));

	call_add_operand(call, json_string(request->body, "new_path", ""));

	autojson struct json *rows = run_file_call(request, call, NULL);

	if (!rows)
		return fail_at_most_once(request, false);
	return idempotency_save_and_reply(request, OBJECT({ "ok", json_of_bool(true) }),
					  SAVED_REPLY_TTL_MS);
}

/*
 * For a request that is simply run again on a retry. The record only says which request the key
 * belongs to.
 */
static int mark_key_used(struct request *request)
{
	return idempotency_save_after_effect(request, json_new(JSON_OBJECT), API_RECORD_TTL);
}

int file_mkdir_or_remove(struct request *request)
{
	const bool is_mkdir = same(request->route->detail, "mkdir");
	const char *option = is_mkdir ? "parents" : "recursive";

	if (idempotency_check_limits(request) < 0)
		return -1;

	struct json *call = file_call(request, request->route->detail, path_of(request));

	if (json_get(request->body, option) ? json_true(request->body, option) : is_mkdir)
		call_add_option(call, "%s", option);

	autojson struct json *rows = run_file_call(request, call, NULL);

	return !rows || mark_key_used(request) < 0 ? -1 : reply_ok(request);
}

static struct json *run_file_call_object(struct request *request, struct json *call)
{
	autojson struct json *rows = run_file_call(request, call, NULL);

	return tool_first_row(request, rows);
}

int changes_enable(struct request *request)
{
	const struct json *body = request->body;

	if (field_is_false(body, "enabled"))
		return refuse(request, FAULT_INVALID,
			      "enabled can only be true; use files:changes_disable");
	if (idempotency_check_limits(request) < 0)
		return -1;

	struct json *call = file_call(request, "track", NULL);

	json_each(root, json_get(body, "roots"))
		call_add_operand(call, root->text);
	json_each(glob, json_get(body, "include_globs"))
		call_add_option(call, "include=%s", glob->text);
	json_each(glob, json_get(body, "exclude_globs"))
		call_add_option(call, "exclude=%s", glob->text);
	if (field_is_false(body, "use_default_excludes"))
		call_add_option(call, "no-default-excludes");

	autojson struct json *status = run_file_call_object(request, call);

	return !status || mark_key_used(request) < 0 ? -1 : reply_json(request, 200, take(status));
}

int changes_disable(struct request *request)
{
	if (idempotency_check_limits(request) < 0)
		return -1;

	autojson struct json *rows =
		run_file_call(request, file_call(request, "untrack", NULL), NULL);

	return !rows || mark_key_used(request) < 0 ? -1 : reply_ok(request);
}

int changes_list(struct request *request)
{
	const struct json *window = json_get(request->body, "window_seconds");
	const char *since = json_string(request->body, "since", NULL);
	const char *cursor = json_string(request->body, "cursor", NULL);
	const uint64_t span = SECONDS(json_number(request->body, "window_seconds", 0)),
		       now = realtime_ms();

	if ((window != NULL) + (since != NULL) + (cursor != NULL) > 1)
		return refuse(request, FAULT_INVALID,
			      "give at most one of window_seconds, since and cursor");

	struct json *call = file_call(request, "changes", NULL);

	if (window || since)
		call_add_option(call, "since=%s",
				timestamp_of(since	  ? date_time_ms(since)
					     : span < now ? now - span
							  : 1)
					.text);
	if (cursor)
		call_add_option(call, "cursor=%s", cursor);

	struct json *changes = run_file_call_object(request, call);

	return changes ? reply_json(request, 200, changes) : -1;
}
