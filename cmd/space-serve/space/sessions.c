/* The routes that create, list and revoke sessions. */
#include "routes.h"

#include <inttypes.h>
#include <string.h>

#include "guest/protocol.h"

static struct json *attach_view(const struct request *request, const struct api_session *session)
{
	const char *id = session->id;
	const bool proxied = session->kind == SESSION_PORT || session->kind == SESSION_PROTOCOL;
	const bool has_events =
		session->kind == SESSION_PROCESS || session->kind == SESSION_FILE_WATCH;

	if (!*session->token)
		return json_of_string(NULL);
	return OBJECT({ "url", json_of_format("%s/sessions/%s/%s", request->prefix, id,
					      proxied ? "proxy" : "attach") },
		      { "events_url",
			has_events ? json_of_format("%s/sessions/%s/events", request->prefix, id)
				   : json_of_string(NULL) },
		      { "token", json_of_string(session->token) },
		      { "expires_at", json_of_time(session->token_expires_at) },
		      { "token_transport",
			proxied ? STRING_ARRAY("authorization_header", "sec_websocket_protocol")
				: STRING_ARRAY("first_frame", "sec_websocket_protocol",
					       "authorization_header") });
}

static struct json *add_common_fields(const struct request *request,
				      const struct api_session *session, struct json *view)
{
	json_add_string(view, "sandbox_id", session->sandbox_id);
	json_add_string(view, "state", session_state_names[session->state]);
	json_add_time(view, "created_at", session->created_at);
	json_add_time(view, "updated_at", session->updated_at);
	json_add_time(view, "expires_at", session->expires_at);
	json_add(view, "attach", attach_view(request, session));
	return view;
}

static struct json *session_view(const struct request *request, const struct api_session *session)
{
	const struct session_target *target = &session->target;
	const char *kind = session_kind_names[session->kind];
	autofree char *scope = format_string("%s:connect", kind);

	return add_common_fields(
		request, session,
		OBJECT({ "id", json_of_string(session->id) }, { "kind", json_of_string(kind) },
		       { "reconnect_count",
			 json_of_number(session->attaches ? session->attaches - 1 : 0) },
		       { "last_reconnect_reason", json_of_string(NULL) },
		       { "scopes", STRING_ARRAY(scope) },
		       { "target_port",
			 target->port ? json_of_number(target->port) : json_of_string(NULL) },
		       { "target_protocol",
			 json_of_string(*target->protocol ? target->protocol : NULL) },
		       { "target_path", json_of_string(target->path) }));
}

/* Calls a VERB whose result is a session. Takes ownership of ARGS. */
static int call_for_session(struct request *request, enum verb verb, struct json *args,
			    struct api_session *session)
{
	struct error err;

	if (monitor_call_for_record(request, verb, args, &session_record, session, NULL, &err) == 0)
		return 0;
	refuse_with_error(request, &err);
	if (verb == VERB_SESSION_ISSUE_TOKEN && err.status == STATUS_CONFLICT)
		refusal_add_detail(request, "reason", "session_ended");
	return -1;
}

/*
 * Creates a session with the kind, target, call and request of SESSION or, on a retry, finds the
 * session of the first request. The result, which has a new token, replaces SESSION.
 */
static int open_session(struct request *request, struct api_session *session)
{
	if (json_get(request->key_record, "session"))
		return call_for_session(
			request, VERB_SESSION_ISSUE_TOKEN,
			OBJECT({ "id", json_copy_field(request->key_record, "session") }), session);
	id_generate_with_suffix(session->id, session_id_prefixes[session->kind], request->sandbox);
	COPY_INTO(session->sandbox_id, request->sandbox);
	if (session->request)
		json_add(session->request, "id",
			 json_of_format(COMMAND_ID_PREFIX "%s", strchr(session->id, '_') + 1));
	if (require_running(request, session->request != NULL, true) < 0)
		return -1;
	return call_for_session(request, VERB_SESSION_CREATE,
				api_record_encode(&session_record, session), session);
}

/* Takes ownership of the memory of PARAMS. */
static int reply_session(struct request *request, struct api_session params)
{
	autosession struct api_session session = params;

	return open_session(request, &session) < 0
		       ? -1
		       : reply_json(request, 201, session_view(request, &session));
}

/* Takes ownership of ARGV and of TERMINAL, which may be null. */
static struct api_session command_params(const struct request *request, enum session_kind kind,
					 struct json *argv, struct json *terminal)
{
	const struct json *body = request->body;
	const char *timeout = json_string(body, "timeout", NULL);

	return (struct api_session){
		.kind = kind,
		.target.terminal = terminal != NULL,
		.call = call_new(request, "stream"),
		.request = OBJECT(
			{ "argv", argv }, { "env", json_copy(json_get(body, "env")) },
			{ "user", json_copy(json_get(body, "user")) },
			{ "workdir", json_copy(json_get(body, "cwd")) },
			{ "timeout_ms", timeout ? json_of_number(duration_ms(timeout)) : NULL },
			{ "input", json_of_bool(terminal || json_true(body, "stdin")) },
			{ "terminal", terminal }),
	};
}

static struct api_session process_params(const struct request *request)
{
	return command_params(request, SESSION_PROCESS, json_copy_field(request->body, "command"),
			      json_copy(json_get(request->body, "pty")));
}

int create_command(struct request *request)
{
	if (sse_is_requested(request) && json_get(request->body, "pty")) {
		set_refusal(request, FAULT_INVALID,
			    "only a WebSocket can start a command with a pty");
		return refusal_add_detail(request, "field", "pty");
	}

	autosession struct api_session session = process_params(request);

	if (open_session(request, &session) < 0)
		return -1;

	autojson struct json *command =
		add_common_fields(request, &session,
				  OBJECT({ "session_id", json_of_string(session.id) },
					 { "process_id", json_of_string(session.id) }));

	if (sse_is_requested(request) && session_stream(request, &session, command) == 0)
		return 0;
	/*
	 * Fall back to a plain reply if the sandbox is not ready, as the client can attach later.
	 * Do so on a retry too, as this reply has the client's only valid token.
	 */
	if (sse_is_requested(request) &&
	    (request->status ||
	     (request->fault != FAULT_NOT_READY && !json_get(request->key_record, "session"))))
		return -1;
	return reply_json(request, 201, take(command));
}

int create_process(struct request *request)
{
	return reply_session(request, process_params(request));
}

int create_terminal(struct request *request)
{
	const struct json *argv = json_get(request->body, "command"),
			  *size = json_get(request->body, "size");

	return reply_session(
		request,
		command_params(request, SESSION_TERMINAL,
			       json_first(argv) ? json_copy(argv) : STRING_ARRAY("/bin/sh"),
			       size ? json_copy(size)
				    : OBJECT({ "cols", json_of_number(80) },
					     { "rows", json_of_number(24) })));
}

int create_watch(struct request *request)
{
	const char *path = json_string(request->body, "path", "");
	struct json *call = call_new(request, "watch");

	call_add_operand(call, path);
	if (json_true(request->body, "recursive"))
		call_add_option(call, "recursive");
	return reply_session(request, (struct api_session){ .kind = SESSION_FILE_WATCH,
							    .target.path = copy_string(path),
							    .call = call });
}

int create_port_session(struct request *request)
{
	struct api_session params = {
		.kind = same(request->route->detail, "port") ? SESSION_PORT : SESSION_PROTOCOL,
		.target.port = json_number(request->body, "port", 0),
	};
	autofree char *number = format_string("%" PRIu64, params.target.port);

	COPY_INTO(params.target.protocol, json_string(request->body, "protocol", ""));
	if (!json_get(request->key_record, "session") &&
	    (require_running(request, false, false) < 0 ||
	     port_expose(request, params.target.port,
			 same(params.target.protocol, "tcp") ? "tcp" : "http") < 0))
		return -1;
	params.call = call_new(request, "port");
	call_add_operand(params.call, number);
	return reply_session(request, params);
}

static int load_session(struct request *request, const char *id, struct api_session *session)
{
	if (call_for_session(request, VERB_SESSION_GET, OBJECT({ "id", json_of_string(id) }),
			     session) < 0)
		return -1;
	return same(session->sandbox_id, request->sandbox)
		       ? 0
		       : refuse(request, FAULT_NOT_FOUND, "%s: not found", id);
}

/* Returns the start of the IDs of that KIND of session, or NULL. A null KIND stands for all. */
static const char *id_prefix_of(const char *kind)
{
	for (size_t i = 0; kind && i < SESSION_KINDS; i++)
		if (same(session_kind_names[i], kind))
			return session_id_prefixes[i];
	return kind ? NULL : "";
}

int list_sessions(struct request *request)
{
	autofree char *kind = query_value(request, "kind");
	const char *prefix = id_prefix_of(kind);
	autosession struct api_session session = { 0 };
	autopage struct page page;

	if (page_open(request, &page, "sessions", false) < 0 || require_sandbox(request) < 0)
		return -1;
	if (!prefix)
		return refuse(request, FAULT_INVALID, "there is no such kind of session");

	/*
	 * Sessions are sorted by ID, and an ID starts with its kind, so the sessions of one kind
	 * are adjacent.
	 */
	const char *after = page.after && strcmp(page.after, prefix) > 0 ? page.after : prefix;
	autojson struct json *history =
		monitor_call_or_refuse(request, VERB_LIST_HISTORY,
				       OBJECT({ "sandbox_id", json_of_string(request->sandbox) },
					      { "after", json_of_string(after) }));

	if (!history)
		return -1;
	json_each(id, json_get(history, "ids"))
		if (!page.more && starts_with(id->text, prefix) &&
		    load_session(request, id->text, &session) == 0)
			page_offer(&page, id->text, session_view(request, &session));
	return page_reply(request, &page);
}

int get_session(struct request *request)
{
	autosession struct api_session session = { 0 };

	if (require_sandbox(request) < 0 ||
	    load_session(request, route_argument(request, "session"), &session) < 0)
		return -1;
	return reply_json(request, 200, session_view(request, &session));
}

int revoke_session(struct request *request)
{
	const char *id = route_argument(request, "session");
	autosession struct api_session session = { 0 };

	if (require_sandbox(request) < 0 || load_session(request, id, &session) < 0 ||
	    call_for_session(request, VERB_SESSION_SET_STATE,
			     OBJECT({ "id", json_of_string(id) },
				    { "state", json_of_number(SESSION_REVOKED) }),
			     &session) < 0)
		return -1;
	return reply_json(request, 200, session_view(request, &session));
}
