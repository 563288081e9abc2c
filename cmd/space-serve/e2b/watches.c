/*
 * Directory watches: either as a stream, or through a watcher in the guest that the client polls.
 */
#include "files.h"

static struct json *watch_call(const struct request *request, const char *form)
{
	struct json *call = e2b_directory_call(request, form);

	if (json_true(request->body, "recursive"))
		call_add_option(call, "recursive");
	if (json_true(request->body, "includeEntry"))
		call_add_option(call, "entries");
	if (!json_true(request->body, "allowNetworkMounts"))
		call_add_option(call, "local");
	return call;
}

/* Returns NULL, with a refusal, for a ROW that reports lost events. */
static struct json *event_of(struct request *request, const struct json *row)
{
	static const char *const types[][2] = {
		{ "create", "CREATE" }, { "write", "WRITE" },	   { "remove", "REMOVE" },
		{ "rename", "RENAME" }, { "attributes", "CHMOD" },
	};
	const struct json *entry = json_get(row, "entry");

	for (size_t i = 0; i < COUNT(types); i++)
		if (same(types[i][0], json_string(row, "event", "")))
			return OBJECT(
				{ "name", json_of_string(json_string(row, "name", "")) },
				{ "type", json_of_format("EVENT_TYPE_%s", types[i][1]) },
				{ "entry", json_first(entry) ? e2b_entry_info(entry) : NULL });
	set_refusal(request, FAULT_TOO_LARGE, "the watch overflowed, so some events were lost");
	return NULL;
}

static int forward_events(struct request *request)
{
	for (;;) {
		autojson struct json *row = json_next_line(&request->tool.in);

		if (!row)
			return 0;

		const bool starts = same(json_string(row, "event", ""), "ready");
		struct json *event = starts ? json_new(JSON_OBJECT) : event_of(request, row);

		if (!event)
			return -1;
		connect_send(request, OBJECT({ starts ? "start" : "filesystem", event }));
	}
}

int e2b_watch(struct request *request)
{
	const deadline_t deadline = request->deadline;
	autojson struct json *ping = OBJECT({ "keepalive", json_new(JSON_OBJECT) });
	struct error err;

	if (connect_open(request) < 0)
		return -1;

	struct json *call = watch_call(request, "watch");

	call_add_option(call, "describe");
	if (guest_tool_begin(request, call) < 0)
		return -1;
	while (!request->tool.ended)
		if (!connect_pump(request, ping, deadline) || forward_events(request) < 0)
			return connect_end(request, true);
	return connect_end(request,
			   tool_end(request, &err) < 0 && e2b_refuse_file(request, &err) < 0);
}

int e2b_create_watcher(struct request *request)
{
	if (guest_tool_begin(request, watch_call(request, "watch-start")) < 0)
		return -1;

	autojson struct json *row = e2b_file_result(request);

	return row ? reply_json(request, 200, OBJECT({ "watcherId", json_copy_field(row, "id") }))
		   : -1;
}

static struct json *call_watcher(struct request *request, const char *form)
{
	const char *id = json_string(request->body, "watcherId", "");
	struct error err;

	if (!consists_of(id, DIGITS, 20)) {
		set_refusal(request, FAULT_NOT_FOUND, "there is no such watcher");
		return NULL;
	}

	struct json *call = call_new(request, form);

	call_add_operand(call, id);
	if (same(form, "watch-read"))
		call_add_option(call, "describe");
	if (guest_tool_begin(request, call) < 0)
		return NULL;

	struct json *rows = tool_collect(request, &err);

	if (!rows)
		e2b_refuse_file(request, &err);
	return rows;
}

int e2b_read_watcher(struct request *request)
{
	autojson struct json *rows = call_watcher(request, "watch-read");
	autojson struct json *events = json_new(JSON_ARRAY);

	json_each(row, rows) {
		struct json *event = event_of(request, row);

		if (!event)
			return -1;
		json_add(events, NULL, event);
	}
	return rows ? reply_json(request, 200, OBJECT({ "events", take(events) })) : -1;
}

int e2b_remove_watcher(struct request *request)
{
	autojson struct json *rows = call_watcher(request, "watch-stop");

	return rows ? reply_json(request, 200, json_new(JSON_OBJECT)) : -1;
}
