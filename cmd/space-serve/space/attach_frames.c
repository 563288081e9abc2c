/*
 * Translates the lines of space-stream and space-fs watch to the API's frames, and the client's
 * frames to lines.
 */
#include "attach.h"

#include <string.h>

#include "base/units.h"

/*
 * The event ID of output number N is FIRST_ID + N * ID_STEP. A resync directly after that output
 * has the ID plus 1.
 */
#define FIRST_ID (UINT64_C(1) << 52)
#define ID_STEP (UINT64_C(1) << 18)
#define MAX_SEQ (UINT64_C(1) << 61)

#define FRAME(type, ...) OBJECT({ "type", json_of_string(type) }, __VA_ARGS__)

void frame_send(struct attach *attach, uint64_t id, struct json *frame)
{
	autobuf struct buf text = { 0 };

	attach->last_id = id ? id : attach->last_id;
	if (!attach->websocket) {
		sse_add_event(attach->request, id, json_string(frame, "type", ""), frame);
		return;
	}
	json_write(&text, frame);
	json_free(&frame);
	ws_write(&attach->request->client->out, WS_TEXT, text.data, text.size);
}

void frame_send_error(struct attach *attach, const char *code, const char *message, bool retryable)
{
	frame_send(attach, 0,
		   FRAME("error", { "code", json_of_string(code) },
			 { "message", json_of_string(message) },
			 { "retryable", json_of_bool(retryable) }));
}

void frame_send_closed(struct attach *attach, const char *reason)
{
	frame_send(attach, 0, FRAME("closed", { "reason", json_of_string(reason) }));
	attach->finished = true;
}

static void send_resync(struct attach *attach, uint64_t id, const char *reason)
{
	frame_send(attach, id, FRAME("resync_required", { "reason", json_of_string(reason) }));
}

static bool is_output_position(uint64_t id)
{
	return id >= FIRST_ID && id % ID_STEP <= 1;
}

int frames_read_resume_id(struct attach *attach)
{
	const char *given = request_header(attach->request, "last-event-id");
	const bool watches = attach->session.kind == SESSION_FILE_WATCH;

	attach->resumes = given && *given;
	if (attach->resumes && parse_number(given, 0, watches ? INT64_MAX : 2 * FIRST_ID - 1,
					    &attach->last_id, NULL) < 0)
		return refuse(attach->request, FAULT_INVALID,
			      "Last-Event-ID is not an ID of this stream");
	if (!watches && is_output_position(attach->last_id))
		attach->seq = (attach->last_id - FIRST_ID) / ID_STEP;
	return 0;
}

void frames_begin(struct attach *attach, const struct json *line)
{
	frame_send(attach, 0,
		   FRAME("attached", { "session_id", json_of_string(attach->session.id) },
			 { "route_generation", json_of_number(1) },
			 { "current_node_id",
			   json_of_string(attach->request->server->store.cgroup) }));
	if (json_get(line, "pid"))
		frame_send(attach, 0,
			   FRAME("process_started", { "process_id", json_copy_field(line, "id") },
				 { "pid", json_copy_field(line, "pid") }));
	if (attach->resumes &&
	    (attach->session.kind == SESSION_FILE_WATCH || !is_output_position(attach->last_id)))
		send_resync(attach, attach->last_id + 1, "cursor_replay_unavailable");
}

static void send_file_event(struct attach *attach, const struct json *line)
{
	static const char *const kinds[][2] = { { "create", "created" },
						{ "write", "modified" },
						{ "remove", "removed" },
						{ "rename", "renamed" },
						{ "attributes", "chmod" } };
	const char *event = json_string(line, "event", ""), *kind = "unknown";

	if (same(event, "overflow")) {
		send_resync(attach, attach->last_id + 1, "file_watch_restarted");
		return;
	}
	for (size_t i = 0; i < COUNT(kinds); i++)
		kind = same(kinds[i][0], event) ? kinds[i][1] : kind;
	frame_send(attach, attach->last_id + 1,
		   FRAME("file_event", { "seq", json_of_number(++attach->seq) },
			 { "path", json_copy_field(line, "path") },
			 { "kind", json_of_string(kind) }));
}

/*
 * A client that is not resuming and has had no output needs no resync: it gets the output that
 * remains.
 */
static void handle_gap(struct attach *attach, uint64_t seq)
{
	attach->truncated |= seq > attach->seq || (seq && seq < attach->seq);
	if (attach->resumes || attach->sent_output)
		send_resync(attach, FIRST_ID + seq * ID_STEP + 1, "cursor_out_of_window");
	attach->seq = seq;
}

static void send_exit(struct attach *attach, const struct json *line)
{
	frame_send(attach, 0,
		   FRAME("process_exited",
			 { "process_id",
			   json_of_format("proc_%s", strchr(attach->session.id, '_') + 1) },
			 { "exit_code", json_copy_field(line, "status") },
			 { "status", json_of_string(exit_status_of(line)) },
			 { "output_truncated", json_of_bool(attach->truncated) }));
	frame_send_closed(attach, "backend_closed");
	attach->has_exited = true;
}

void frames_for_line(struct attach *attach, const struct json *line)
{
	const char *type = json_string(line, "type", "");
	const uint64_t seq = json_number(line, "seq", 0);

	if (attach->session.kind == SESSION_FILE_WATCH) {
		send_file_event(attach, line);
	} else if (seq >= FIRST_ID / ID_STEP &&
		   (json_get(line, "data_base64") || same(type, "gap"))) {
		frame_send_error(
			attach, "backend_stream_error",
			"the command has produced too much output for the stream's event IDs",
			false);
		attach->finished = true;
	} else if (same(type, "stdout") || same(type, "stderr")) {
		frame_send(attach, FIRST_ID + seq * ID_STEP, json_copy(line));
		attach->seq = seq;
		attach->sent_output = true;
	} else if (same(type, "gap")) {
		handle_gap(attach, seq);
	} else if (same(type, "ended")) {
		send_exit(attach, line);
	} else if (same(type, "accepted")) {
		/* See forward_to_tool() for the encoding of seq. */
		frame_send(attach, 0,
			   FRAME(seq % 2 ? "input_accepted" : "control_accepted",
				 { "seq", json_of_number(seq / 2) }));
	} else if (same(type, "refused")) {
		frame_send_error(attach,
				 same(json_string(line, "request", ""), "resize")
					 ? "resize_not_supported"
					 : "input_not_supported",
				 json_string(line, "message", ""), false);
	}
}

static bool is_within(const struct json *frame, const char *key, uint64_t max)
{
	return json_number(frame, key, 0) >= 1 && json_number(frame, key, 0) <= max;
}

/*
 * The tool's acknowledgement has only the sequence number, so the lowest bit of that number records
 * whether the client expects input_accepted or control_accepted.
 */
static void forward_to_tool(struct attach *attach, const struct json *frame, const char *type)
{
	const bool input = same(type, "input"), resize = same(type, "resize"),
		   signal = same(type, "signal");
	const uint64_t seq = json_number(frame, "seq", MAX_SEQ);

	if (resize &&
	    !(is_within(frame, "cols", UINT16_MAX) && is_within(frame, "rows", UINT16_MAX))) {
		frame_send_error(attach, "invalid_resize", "cols and rows must be from 1 to 65535",
				 false);
		return;
	}
	if ((!resize && seq >= MAX_SEQ) || (input && !json_get(frame, "data_base64")) ||
	    (signal && !is_within(frame, "signal", 64))) {
		frame_send_error(attach, "attach_frame_invalid",
				 "seq, data_base64 or signal is missing or out of range", false);
		return;
	}

	autojson struct json *line =
		FRAME(type, { "seq", resize ? NULL : json_of_number(2 * seq + input) },
		      { "data_base64", input ? json_copy_field(frame, "data_base64") : NULL },
		      { "signal", signal ? json_copy_field(frame, "signal") : NULL },
		      { "cols", resize ? json_copy_field(frame, "cols") : NULL },
		      { "rows", resize ? json_copy_field(frame, "rows") : NULL });

	json_write(&attach->request->tool.out, line);
	buf_add_string(&attach->request->tool.out, "\n");
}

int frame_check(const struct request *request, struct json *frame, struct error *err)
{
	/* The frame type that each field belongs to. Any frame may have a `seq`. */
	static const char *const owners[][2] = { { "token", "attach" },
						 { "data_base64", "input" },
						 { "signal", "signal" },
						 { "cols", "resize" },
						 { "rows", "resize" } };

	if (validate_against_schema(request, "ClientFrame", frame, err) < 0)
		return -1;
	for (size_t i = 0; i < COUNT(owners); i++)
		if (json_get(frame, owners[i][0]) &&
		    !same(json_string(frame, "type", ""), owners[i][1]))
			return fail(err, STATUS_INVALID, "only a frame of the type %s can have %s",
				    owners[i][1], owners[i][0]);
	return 0;
}

void frame_handle_client_message(struct attach *attach, const struct buf *message)
{
	struct error err;
	autojson struct json *frame = json_parse(message->data, message->size, &err);
	const bool valid = frame && frame_check(attach->request, frame, &err) == 0;
	const char *type = json_string(frame, "type", "");

	if (!valid)
		frame_send_error(attach, "attach_frame_invalid", err.text, false);
	else if (same(type, "attach"))
		frame_send_error(attach, "already_attached", "this connection is already attached",
				 false);
	else if (same(type, "heartbeat"))
		frame_send(attach, 0,
			   FRAME("control_accepted",
				 { "seq", json_of_number(json_number(frame, "seq", 0)) }));
	else if (same(type, "close"))
		frame_send_closed(attach, "client_closed");
	else if (attach->session.kind == SESSION_FILE_WATCH || attach->session.kind == SESSION_PORT)
		frame_send_error(attach, "input_not_supported", "this session has no process",
				 false);
	else
		forward_to_tool(attach, frame, type);
}
