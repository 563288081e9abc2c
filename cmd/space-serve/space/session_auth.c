/*
 * Authenticates with a session token, and starts the session's tool. Both attach.c and the proxy
 * use this.
 */
#include "routes.h"

#include <string.h>
#include <strings.h>

void offered_protocols(const struct request *request, struct list *offered)
{
	headers_each(field, &request->head.headers)
		if (strcasecmp(field.name, "sec-websocket-protocol") == 0)
			list_split(offered, field.value, ", \t");
}

char *offered_protocol(const struct request *request, bool token)
{
	autolist struct list offered = { 0 };

	offered_protocols(request, &offered);
	for (size_t i = 0; i < offered.count; i++)
		if (starts_with(offered.items[i], ATTACH_TOKEN_PREFIX) == token)
			return copy_string(offered.items[i]);
	return NULL;
}

char *session_offered_token(const struct request *request)
{
	char *offered = offered_protocol(request, true);

	return offered ? offered : copy_optional(request_bearer_token(request));
}

int forbid_token_in_query(struct request *request)
{
	static const char *const keys[] = { "token", "access_token", "data_plane_token" };

	for (size_t i = 0; i < COUNT(keys); i++) {
		autofree char *value = query_value(request, keys[i]);

		if (value)
			return refuse(request, FAULT_INVALID,
				      "a token in the query string could be logged; "
				      "send it in the Authorization header");
	}
	return 0;
}

int session_authenticate_with(struct request *request, const char *id, const char *token,
			      struct api_session *session)
{
	const bool prefixed = token && starts_with(token, ATTACH_TOKEN_PREFIX);
	const char *digits = prefixed ? token + strlen(ATTACH_TOKEN_PREFIX) : "";
	struct error err;

	if (strlen(digits) != TOKEN_DIGITS || !consists_of(digits, HEX_DIGITS, TOKEN_DIGITS))
		return refuse(request, token ? FAULT_INVALID : FAULT_UNAUTHORIZED,
			      "this route needs the session's attach.token");
	if (monitor_call_for_record(
		    request, VERB_AUTH_SESSION,
		    OBJECT({ "id", json_of_string(id) }, { "token", json_of_string(token) }),
		    &session_record, session, NULL, &err) < 0)
		return refuse_authentication(request, &err);
	json_free(&request->caller);
	request->caller = OBJECT({ "actor", json_of_string(session->caller.actor) },
				 { "sandbox_id", json_of_string(session->sandbox_id) });
	request->sandbox = json_string(request->caller, "sandbox_id", NULL);
	return 0;
}

int session_authenticate(struct request *request, struct api_session *session)
{
	autofree char *token = session_offered_token(request);

	return session_authenticate_with(request, route_argument(request, "session"), token,
					 session);
}

int session_start_tool(struct request *request, const struct api_session *session,
		       struct json *args, int *revocation_fd)
{
	autojson struct json *owned = args;
	const bool starts = session && session->state == SESSION_PENDING &&
			    (session->kind == SESSION_PROCESS || session->kind == SESSION_TERMINAL);
	const int wake = require_running(request, starts, false);
	struct error err;

	if (wake < 0)
		return -1;

	autojson struct json *watching =
		session ? monitor_call(request, VERB_SESSION_WATCH, NULL, revocation_fd, &err)
			: NULL;

	if (session && !watching)
		return refuse_authentication(request, &err);
	json_add_bool(owned, "wake", wake);
	return tool_begin_with_verb(request, VERB_TOOL_ATTACH, take(owned));
}

void session_report_state(struct request *request, const struct api_session *session,
			  enum session_state state)
{
	struct error err;
	autojson struct json *after =
		session->state == state
			? NULL
			: monitor_call(request, VERB_SESSION_SET_STATE,
				       OBJECT({ "state", json_of_number(state) }), NULL, &err);
}
