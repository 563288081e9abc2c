/* E2B's volume content API, whose routes are calls of space-fs on a volume. */
#include "files.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "base/units.h"
#include "filestream/tree.h"

/* The user of the base template, who can then change what a client has put there. */
#define DEFAULT_OWNER 1000
#define UNSET UINT64_MAX

/* Returns a call of that FORM on the query's `path`, or NULL. */
static struct json *path_call(struct request *request, const char *form, const char *suffix)
{
	autofree char *given = query_value(request, "path");

	if (!given || !*given) {
		set_refusal(request, FAULT_INVALID, "the query parameter path is missing");
		return NULL;
	}

	autofree char *path = format_string("%s%s%s", *given == '/' ? "" : "/", given,
					    ends_with(given, "/") ? "" : suffix);
	struct json *call = volume_call(form, route_argument(request, "volume"));

	call_add_operand(call, path);
	if (!same(form, "volume-remove"))
		call_add_option(call, "describe");
	return call;
}

static struct json *time_of(const struct json *row, const char *key)
{
	return json_of_string(json_string(row, key, timestamp_of(0).text));
}

static struct json *entry_view(const struct json *row)
{
	const char *path = json_string(row, "path", ""), *type = json_string(row, "type", "");
	const char *target = json_string(row, "target", NULL);
	autofree char *name = tree_source_name(path);

	return OBJECT(
		{ "name", json_of_string(*name ? name : path) },
		{ "type", json_of_string(same(type, "other") ? "unknown" : type) },
		{ "path", json_of_string(path) }, { "size", json_copy_field(row, "size_bytes") },
		{ "mode", json_of_number(json_number(row, "st_mode", 0) & ALLPERMS) },
		{ "uid", json_copy_field(row, "uid") }, { "gid", json_copy_field(row, "gid") },
		{ "atime", time_of(row, "accessed_at") }, { "mtime", time_of(row, "modified_at") },
		{ "ctime", time_of(row, "changed_at") },
		{ "target", target ? json_of_string(target) : NULL });
}

/* Takes ownership of CALL, which may be null after a refusal. */
static int reply_entry(struct request *request, unsigned status, struct json *call)
{
	autojson struct json *row =
		!call || tool_begin(request, call) < 0 ? NULL : e2b_file_result(request);

	return row ? reply_json(request, status, entry_view(row)) : -1;
}

/* Leaves NUMBER unchanged if the query has no such parameter. */
static int read_number(struct request *request, const char *name, uint64_t min, uint64_t max,
		       uint64_t *number)
{
	autofree char *text = query_value(request, name);
	struct error err;

	return text && parse_number(text, min, max, number, &err) < 0
		       ? refuse(request, FAULT_INVALID, "%s: %s", name, err.text)
		       : 0;
}

/* Returns a call that creates the path, with the query's owner and mode. Sets FORCE from the query.
 */
static struct json *creating_call(struct request *request, const char *form, bool *force)
{
	autofree char *forced = query_value(request, "force");
	uint64_t uid = DEFAULT_OWNER, gid = DEFAULT_OWNER, mode = UNSET;

	if (forced && !same(forced, "true") && !same(forced, "false")) {
		set_refusal(request, FAULT_INVALID, "force must be true or false");
		return NULL;
	}
	if (read_number(request, "uid", 0, UINT32_MAX - 1, &uid) < 0 ||
	    read_number(request, "gid", 0, UINT32_MAX - 1, &gid) < 0 ||
	    read_number(request, "mode", 0, ALLPERMS, &mode) < 0)
		return NULL;

	struct json *call = path_call(request, form, "");

	*force = same_or_null(forced, "true");
	if (call)
		call_add_option(call, "user=%" PRIu64 ":%" PRIu64, uid, gid);
	if (call && mode != UNSET)
		call_add_option(call, "mode=%" PRIo64, mode);
	return call;
}

static int get_path(struct request *request)
{
	return reply_entry(request, 200, path_call(request, "volume-stat", ""));
}

static int change_path(struct request *request)
{
	static const char *const ids[] = { "uid", "gid" };
	const uint64_t mode = json_number(request->body, "mode", UNSET);
	const bool changes =
		json_get(request->body, "uid") || json_get(request->body, "gid") || mode != UNSET;
	struct json *call = path_call(request, changes ? "volume-set" : "volume-stat", "");

	if (!call)
		return -1;
	items_each(id, ids, COUNT(ids))
		if (json_get(request->body, *id))
			call_add_option(call, "%s=%" PRIu64, *id,
					json_number(request->body, *id, 0));
	if (mode != UNSET)
		call_add_option(call, "mode=%" PRIo64, mode);
	return reply_entry(request, 200, call);
}

static int remove_path(struct request *request)
{
	struct json *call = path_call(request, "volume-remove", "");
	struct error err;

	if (!call)
		return -1;
	call_add_option(call, "recursive");
	if (tool_begin(request, call) < 0)
		return -1;

	autojson struct json *rows = tool_collect(request, &err);

	return rows ? reply(request, 204, NULL, NULL) : e2b_refuse_file(request, &err);
}

static int list_directory(struct request *request)
{
	uint64_t depth = 1;
	autobuf struct buf text = { 0 };
	struct json *call = read_number(request, "depth", 1, INT32_MAX, &depth) < 0
				    ? NULL
				    : path_call(request, "volume-list", "/");

	if (!call)
		return -1;
	call_add_option(call, "depth=%" PRIu64, depth);
	if (tool_begin(request, call) < 0 ||
	    e2b_collect_entries(request, depth, entry_view, &text) < 0)
		return -1;
	buf_add_string(&text, "\n");
	return reply(request, 200, "application/json", &text);
}

static int make_directory(struct request *request)
{
	bool force = false;
	struct json *call = creating_call(request, "volume-mkdir", &force);

	if (call && force)
		call_add_option(call, "parents");
	return reply_entry(request, 201, call);
}

static int read_file(struct request *request)
{
	autofree char *path = query_value(request, "path");
	struct json *call = path_call(request, "volume-read", "");

	return !call || tool_begin(request, call) < 0 ? -1 : e2b_send_file(request, path);
}

static int write_file(struct request *request)
{
	bool force = false;
	struct json *call = creating_call(request, "volume-write", &force);

	if (!call)
		return -1;
	call_add_option(call, force ? "parents" : "new");
	call_add_option(call, "chunked");

	autojson struct json *row = e2b_upload_body(request, call);

	return row ? reply_json(request, 201, entry_view(row)) : -1;
}

#define CONTENT "/volumecontent/{volume}"
#define CREATING .query = "path uid gid mode force"

const struct route e2b_volume_file_routes[] = {
	{ "GET", CONTENT "/path", get_path, ROUTE_AT_ROOT, .query = "path" },
	{ "PATCH", CONTENT "/path", change_path, ROUTE_AT_ROOT, .schema = "E2bVolumePathUpdate",
	  .query = "path" },
	{ "DELETE", CONTENT "/path", remove_path, ROUTE_AT_ROOT, .query = "path" },
	{ "GET", CONTENT "/dir", list_directory, ROUTE_AT_ROOT, .query = "path depth" },
	{ "POST", CONTENT "/dir", make_directory, ROUTE_AT_ROOT, CREATING },
	{ "GET", CONTENT "/file", read_file, ROUTE_AT_ROOT, .query = "path" },
	{ "PUT", CONTENT "/file", write_file, ROUTE_AT_ROOT | ROUTE_READS_BODY, CREATING },
	{ 0 },
};
