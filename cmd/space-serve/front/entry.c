/* Getting into a session: its token, and the tool that it runs. Streams and the proxy share this.
 */
#include "routes.h"

#include <string.h>
#include <strings.h>

#include "api/attachment.h"

void offered_protocols(const struct request *request, struct list *offered)
{
	fields_each(field, &request->head.fields)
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

char *session_token(const struct request *request)
{
	char *offered = offered_protocol(request, true);

	return offered ? offered : copy_optional(bearer(request));
}

int forbid_token_in_query(struct request *request)
{
	static const char *const keys[] = { "token", "access_token", "data_plane_token" };

	for (size_t i = 0; i < COUNT(keys); i++) {
		autofree char *value = query_value(request, keys[i]);

		if (value)
			return refuse(request, FAULT_INVALID,
				      "a token does not go in the query, where it is logged");
	}
	return 0;
}

struct json *session_enter_with(struct request *request, const char *id, const char *token)
{
	const bool prefixed = token && starts_with(token, ATTACH_TOKEN_PREFIX);
	const char *digits = prefixed ? token + strlen(ATTACH_TOKEN_PREFIX) : "";
	struct error err;

	if (strlen(digits) != TOKEN_DIGITS || !made_of(digits, HEX_DIGITS, TOKEN_DIGITS)) {
		set_refusal(request, token ? FAULT_INVALID : FAULT_UNAUTHORIZED,
			    "this needs the session's own token");
		return NULL;
	}

	struct json *session = ask_plainly(
		request, "attach",
		OBJECT({ "id", json_of_text(id) }, { "token", json_of_text(token) }), NULL, &err);

	if (!session) {
		refuse_entry(request, &err);
		return NULL;
	}
	json_release(&request->caller);
	request->caller = OBJECT({ "actor", json_of_member(session, "actor") },
				 { "sandbox_id", json_of_member(session, "sandbox_id") });
	request->sandbox = json_string(request->caller, "sandbox_id", NULL);
	return session;
}

struct json *session_enter(struct request *request)
{
	autofree char *token = session_token(request);

	return session_enter_with(request, argument(request, "session"), token);
}

int session_join(struct request *request, const struct json *session, struct json *question,
		 int *alarm)
{
	autojson struct json *own = question;
	const bool pending = same(json_string(session, "state", ""), "pending");
	const bool starts = pending && json_get(json_get(session, "target"), "terminal");
	const int wake = require_running(request, starts, false);
	struct error err;

	if (wake < 0)
		return -1;

	autojson struct json *watching =
		session ? ask_plainly(request, "alarm", NULL, alarm, &err) : NULL;

	if (session && !watching)
		return refuse_entry(request, &err);
	json_add_bool(own, "wake", wake);
	return tool_begin_by(request, "join", take(own));
}

void session_advance(struct request *request, const struct json *session, const char *state)
{
	struct error err;
	autojson struct json *after =
		same(json_string(session, "state", ""), state)
			? NULL
			: ask_plainly(request, "advance", OBJECT({ "state", json_of_text(state) }),
				      NULL, &err);
}
