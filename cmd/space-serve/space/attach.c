/*
 * Relays between a session's tool and a client that is attached by server-sent events or by
 * WebSocket.
 */
#include "attach.h"

static void attach_free(struct attach *attach)
{
	api_session_free(&attach->session);
	close_fd(&attach->revocation_fd);
	buf_free(&attach->reader.fragments);
}

#define autoattach CLEANUP(attach_free)

/*
 * Starts the session's tool, and returns its first line, which shows that it has reached the guest.
 * The tool of a port session prints no such line, so the result is then an empty object.
 */
static struct json *connect_tool(struct attach *attach)
{
	struct request *request = attach->request;
	struct error err;

	if (frames_read_resume_id(attach) < 0 ||
	    session_start_tool(request, &attach->session,
			       OBJECT({ "after", json_of_number(attach->seq) },
				      { "feed", json_of_bool(attach->websocket) }),
			       &attach->revocation_fd) < 0)
		return NULL;

	struct json *line = attach->session.kind == SESSION_PORT ? json_new(JSON_OBJECT)
								 : tool_next_row(request);

	if (!line && tool_end(request, &err) == 0)
		error_set(&err, STATUS_FAILED, "the tool exited without printing a result");
	if (!line)
		refuse_guest_tool_error(request, &err);
	return line;
}

static void close_websocket(struct attach *attach, enum ws_code code)
{
	ws_write_close(&attach->request->client->out, code);
	attach->finished = true;
	attach->websocket = false;
}

/*
 * Handles WebSocket control frames itself. Returns the opcode of the next data message, or 0 if
 * there is none yet.
 */
static int next_message(struct attach *attach, struct buf *message)
{
	struct buffered_socket *client = attach->request->client;

	for (int opcode;
	     !attach->finished && (opcode = ws_read(&attach->reader, &client->in, message));
	     buf_free(message)) {
		if (opcode < 0 || opcode == WS_CLOSE)
			close_websocket(attach, opcode < 0 ? (enum ws_code) - opcode : WS_NORMAL);
		else if (opcode == WS_PING)
			ws_write(&client->out, WS_PONG, message->data, message->size);
		else if (opcode != WS_PONG)
			return opcode;
	}
	return 0;
}

static void handle_client_messages(struct attach *attach)
{
	struct request *request = attach->request;
	autobuf struct buf message = { 0 };

	/*
	 * Each message may cause a reply, so stop reading from a client that does not read its
	 * replies.
	 */
	for (int opcode; request->client->out.size < WS_MAX_MESSAGE &&
			 (opcode = next_message(attach, &message));
	     buf_free(&message)) {
		if (opcode == WS_TEXT)
			frame_handle_client_message(attach, &message);
		else if (attach->session.kind == SESSION_PORT)
			buf_move(&request->tool.out, &message, message.size);
		else
			frame_send_error(attach, "binary_client_frames_not_supported",
					 "this session accepts only JSON text frames", false);
	}
}

/*
 * Unlike a suspend, lost processes or an exceeded limit come with details, and a retry may not
 * help.
 */
static void send_refusal(struct attach *attach, const struct error *err)
{
	refuse_with_error(attach->request, err);

	struct json *frame = refusal_view(attach->request);

	json_put(frame, "type", json_of_string("error"));
	json_put(frame, "code", json_of_string("backend_stream_error"));
	frame_send(attach, 0, frame);
}

static void handle_tool_output(struct attach *attach)
{
	struct request *request = attach->request;
	struct buf *in = &request->tool.in;
	struct error err;

	if (attach->session.kind == SESSION_PORT && in->size) {
		ws_write(&request->client->out, WS_BINARY, in->data, in->size);
		buf_consume(in, in->size);
	}
	for (struct json *line; !attach->finished && (line = json_next_line(in)); json_free(&line))
		frames_for_line(attach, line);
	if (attach->finished || !request->tool.ended)
		return;
	if (tool_end(request, &err) == 0)
		frame_send_closed(attach, "backend_closed");
	else if (needs_reboot(err.reason) || err.status == STATUS_NO_CAPACITY)
		send_refusal(attach, &err);
	else
		frame_send_error(attach, "backend_stream_error",
				 fault_message(fault_from_error(&err), &err), true);
	attach->finished = true;
}

static void relay(struct attach *attach)
{
	struct request *request = attach->request;
	const uint64_t expires_at = attach->session.expires_at, now = realtime_ms();
	const deadline_t deadline = deadline_in(expires_at > now ? expires_at - now : 0);
	enum pump_result flow = PUMP_CONTINUE;

	buffered_socket_send_pending(request->client);
	session_report_state(request, &attach->session, SESSION_OPEN);
	while (flow == PUMP_CONTINUE) {
		if (attach->websocket)
			handle_client_messages(attach);
		if (!attach->finished)
			handle_tool_output(attach);
		if (attach->finished || (attach->websocket && request->client->ended))
			break;
		flow = pump_events(request, attach->revocation_fd, deadline);
	}
	if (flow == PUMP_REVOKED || flow == PUMP_TIMED_OUT)
		frame_send_closed(attach, flow == PUMP_REVOKED ? "revoked" : "token_expired");
	if (flow == PUMP_MONITOR_GONE && request->status != 101)
		frame_send_error(attach, "backend_stream_error",
				 "the server is closing this connection", true);
	if (attach->websocket)
		close_websocket(attach, flow == PUMP_MONITOR_GONE ? WS_RESTART : WS_NORMAL);
	if (request->status != 101)
		stream_end(request);
	buffered_socket_send_pending(request->client);
	if (attach->has_exited)
		session_report_state(request, &attach->session, SESSION_CLOSED);
	buffered_socket_flush(request->client, MAX_STALL_MS);
}

static int stream_events(struct attach *attach, unsigned status, const struct json *command)
{
	autojson struct json *line = connect_tool(attach);

	if (!line)
		return -1;
	sse_begin(attach->request, status);
	if (command)
		frame_send(attach, 0,
			   OBJECT({ "type", json_of_string("command") },
				  { "command", json_copy(command) }));
	frames_begin(attach, line);
	relay(attach);
	return 0;
}

int session_events(struct request *request)
{
	autoattach struct attach attach = { .request = request, .revocation_fd = -1 };

	if (session_authenticate(request, &attach.session) < 0)
		return -1;
	if (attach.session.kind != SESSION_PROCESS && attach.session.kind != SESSION_FILE_WATCH)
		return refuse(request, FAULT_INVALID,
			      "only process and file watch sessions have an /events route");
	if (attach.session.target.terminal && attach.session.state == SESSION_PENDING)
		return refuse(request, FAULT_INVALID,
			      "only a WebSocket can start a command with a pty");
	return stream_events(&attach, 200, NULL);
}

int session_stream(struct request *request, const struct api_session *session,
		   const struct json *command)
{
	autoattach struct attach attach = { .request = request, .revocation_fd = -1 };

	if (monitor_do_or_refuse(request, VERB_END_REQUEST, NULL) < 0 ||
	    session_authenticate_with(request, session->id, session->token, &attach.session) < 0)
		return -1;
	return stream_events(&attach, 201, command);
}

/*
 * A client with no token in its request head must send it in its first message. Returns NULL on
 * success, or the code for the error frame.
 */
static const char *await_token(struct attach *attach)
{
	struct request *request = attach->request;
	const deadline_t deadline = deadline_in(request->server->timeout_ms);
	autobuf struct buf message = { 0 };
	struct error err;
	int opcode;

	set_refusal(request, FAULT_UNAUTHORIZED,
		    "the first frame must have the type attach and the session token");
	while (!(opcode = next_message(attach, &message)))
		if (attach->finished || request->client->out.size > WS_MAX_MESSAGE ||
		    buffered_socket_wait_input(request->client, deadline) < 0)
			return "attach_deadline_exceeded";

	autojson struct json *frame =
		opcode == WS_TEXT ? json_parse(message.data, message.size, NULL) : NULL;

	if (!same(json_string(frame, "type", ""), "attach"))
		return json_string(frame, "type", NULL) ? "attach_required"
							: "attach_frame_invalid";
	if (frame_check(request, frame, &err) < 0) {
		set_refusal(request, FAULT_INVALID, "%s", err.text);
		return "attach_frame_invalid";
	}
	if (session_authenticate_with(request, route_argument(request, "session"),
				      json_string(frame, "token", ""), &attach->session) == 0)
		return NULL;
	return request->fault == FAULT_INVALID ? "invalid_token"
	       : request->fault == FAULT_RATE  ? "too_many_attached_streams"
					       : "unauthenticated";
}

static struct json *connect_tool_for_websocket(struct attach *attach)
{
	if (!session_is_proxied(&attach->session))
		return connect_tool(attach);
	set_refusal(attach->request, FAULT_INVALID,
		    "this kind of session has no /attach route; use /proxy");
	return NULL;
}

static int refuse_websocket(struct attach *attach, const char *code)
{
	const enum fault fault = attach->request->fault;
	struct json *frame = refusal_view(attach->request);

	code = code						       ? code
	       : fault == FAULT_CONFLICT || fault == FAULT_NOT_READY   ? "session_not_ready"
	       : fault == FAULT_FORBIDDEN			       ? "forbidden"
	       : attach->session.target.port && fault == FAULT_INVALID ? "unsupported_session_kind"
								       : "backend_stream_error";
	json_put(frame, "type", json_of_string("error"));
	json_put(frame, "code", json_of_string(code));
	if (attach->finished) {
		json_free(&frame);
		return 0;
	}
	frame_send(attach, 0, frame);
	close_websocket(attach, WS_POLICY);
	return 0;
}

int session_attach(struct request *request)
{
	autoattach struct attach attach = { .request = request,
					    .revocation_fd = -1,
					    .websocket = true };
	CLEANUP(headers_free) struct http_headers accepted = { 0 };
	autofree char *token = session_offered_token(request);
	autofree char *other = offered_protocol(request, false);
	autofree char *offered = other ? take(other) : offered_protocol(request, true);
	autojson struct json *line = NULL;

	if (token && session_authenticate(request, &attach.session) < 0)
		return -1;
	if (!ws_is_upgrade(&request->head) || !ws_accept(&request->head, &accepted))
		return refuse(request, FAULT_INVALID,
			      "this route needs a WebSocket upgrade, version 13");
	if (token && !(line = connect_tool_for_websocket(&attach)))
		return -1;
	headers_each(field, &accepted)
		headers_add(&request->fields, field.name, field.value);
	/* A browser that has offered subprotocols fails the WebSocket unless one is chosen. */
	if (offered)
		headers_add(&request->fields, "Sec-WebSocket-Protocol", offered);
	reply_begin(request, 101, FRAMING_CLOSE);

	const char *code = token ? NULL : await_token(&attach);

	if (code || (!line && !(line = connect_tool_for_websocket(&attach))))
		return refuse_websocket(&attach, code);
	frames_begin(&attach, line);
	relay(&attach);
	return 0;
}
