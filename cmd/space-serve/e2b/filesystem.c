/* envd's Filesystem service. Its watch calls are in watches.c. */
#include "files.h"

#include <errno.h>
#include <inttypes.h>

#define SERVICE "/filesystem.Filesystem/"

static struct json *path_call(const struct request *request, const char *form)
{
	return e2b_file_call(request, form, json_string(request->body, "path", ""));
}

/* Takes ownership of CALL. */
static int reply_entry(struct request *request, struct json *call)
{
	call_add_option(call, "describe");

	autojson struct json *row =
		guest_tool_begin(request, call) < 0 ? NULL : e2b_file_result(request);

	return row ? reply_json(request, 200, OBJECT({ "entry", e2b_entry_info(row) })) : -1;
}

static int stat_entry(struct request *request)
{
	return reply_entry(request, path_call(request, "stat"));
}

static int make_directory(struct request *request)
{
	struct json *call = path_call(request, "mkdir");

	call_add_option(call, "parents");
	call_add_option(call, "new");
	return reply_entry(request, call);
}

static int move_entry(struct request *request)
{
	struct json *call =
		e2b_file_call(request, "rename", json_string(request->body, "source", ""));

	call_add_operand(call, json_string(request->body, "destination", ""));
	call_add_option(call, "parents");
	return reply_entry(request, call);
}

static int remove_entry(struct request *request)
{
	struct json *call = path_call(request, "remove");
	struct error err;

	call_add_option(call, "recursive");
	if (guest_tool_begin(request, call) < 0)
		return -1;

	autojson struct json *rows = tool_collect(request, &err);

	if (!rows && e2b_refuse_file(request, &err) < 0 &&
	    (err.cause != ENOENT || request->sandbox_absent))
		return -1;
	return reply_json(request, 200, json_new(JSON_OBJECT));
}

static int list_directory(struct request *request)
{
	const uint64_t depth = json_number(request->body, "depth", 0);
	struct json *call = e2b_directory_call(request, "list");
	autobuf struct buf text = { 0 };

	call_add_option(call, "describe");
	call_add_option(call, "depth=%" PRIu64, depth ? depth : 1);
	buf_add_string(&text, "{\"entries\":");
	if (guest_tool_begin(request, call) < 0 ||
	    e2b_collect_entries(request, depth, e2b_entry_info, &text) < 0)
		return -1;
	buf_add_string(&text, "}\n");
	return reply(request, 200, "application/json", &text);
}

const struct route e2b_filesystem_routes[] = {
	{ "POST", SERVICE "Stat", stat_entry, ROUTE_AT_ROOT, .schema = "E2bStat" },
	{ "POST", SERVICE "MakeDir", make_directory, ROUTE_AT_ROOT, .schema = "E2bPath" },
	{ "POST", SERVICE "Move", move_entry, ROUTE_AT_ROOT, .schema = "E2bMove" },
	{ "POST", SERVICE "ListDir", list_directory, ROUTE_AT_ROOT, .schema = "E2bListDir" },
	{ "POST", SERVICE "Remove", remove_entry, ROUTE_AT_ROOT, .schema = "E2bPath" },
	{ "POST", SERVICE "WatchDir", e2b_watch, ROUTE_AT_ROOT | ROUTE_READS_BODY,
	  .schema = "E2bWatch" },
	{ "POST", SERVICE "CreateWatcher", e2b_create_watcher, ROUTE_AT_ROOT,
	  .schema = "E2bWatch" },
	{ "POST", SERVICE "GetWatcherEvents", e2b_read_watcher, ROUTE_AT_ROOT,
	  .schema = "E2bWatcher" },
	{ "POST", SERVICE "RemoveWatcher", e2b_remove_watcher, ROUTE_AT_ROOT,
	  .schema = "E2bWatcher" },
	{ 0 },
};
