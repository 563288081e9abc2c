/*
 * The monitor's verbs that authenticate API tokens and sessions. ../protocol.h describes each verb.
 */
#include "monitor.h"

#include <stdio.h>

#include "api/sandbox_token.h"
#include "base/text.h"
#include "store/audit.h"

struct json *verb_auth_api_token(struct monitor *monitor, const struct json *args,
				 struct error *err)
{
	struct api_caller *caller = &monitor->caller;

	if (token_check(monitor->store, json_string(args, "token", ""), &monitor->token, err) < 0)
		return NULL;
	/*
	 * The token may come from an older release or from another node, so its scope may have no
	 * audit budget here yet.
	 */
	if (!monitor->token.delegated)
		audit_grant_budget(monitor->store, &monitor->token.scope, NULL);
	if (charge_token(monitor, &monitor->token, err) < 0)
		return NULL;
	monitor->role = ROLE_API_TOKEN;
	caller->scope = monitor->token.scope;
	snprintf(caller->actor, sizeof caller->actor, "token:%s", monitor->token.name);
	return OBJECT({ "scope", json_of_string(scope_text(&caller->scope)) },
		      { "actor", json_of_string(caller->actor) },
		      { "read_only", json_of_bool(monitor->token.read_only) });
}

struct json *verb_auth_session(struct monitor *monitor, const struct json *args, struct error *err)
{
	const char *id = json_string(args, "id", ""), *token = json_string(args, "token", "");
	autosession struct api_session session = { 0 };

	/* Charge before anything is written, so that a refused connection causes no disk writes. */
	if (api_session_check_token(monitor->store, id, token, &session, err) < 0 ||
	    charge_owner(monitor, session.owner, err) < 0 ||
	    api_session_attach(monitor->store, id, token, &session, err) < 0)
		return NULL;
	monitor->role = ROLE_SESSION;
	monitor->caller = session.caller;
	monitor->grant =
		(struct grant){ .port = (uint16_t)session.target.port, .session = session };
	COPY_INTO(monitor->grant.sandbox_id, session.sandbox_id);
	session = (struct api_session){ 0 };
	return session_result(&monitor->grant.session);
}

bool credential_is_still_valid(struct monitor *monitor)
{
	const struct grant *grant = &monitor->grant;
	struct token token;
	struct error err;

	if (monitor->role & (ROLE_API_TOKEN | ROLE_UPLOAD_URL))
		return token_load(monitor->store, monitor->token.id, &token, &err) == 0;
	if (monitor->role == ROLE_SESSION)
		return api_session_still_valid(monitor->store, &grant->session);
	if (monitor->role == ROLE_SANDBOX_TOKEN)
		return sandbox_token_valid(monitor->store, ACCESS_PURPOSE, grant->sandbox_id,
					   grant->token);
	if (monitor->role == ROLE_VOLUME_TOKEN)
		return sandbox_token_valid(monitor->store, VOLUME_PURPOSE, grant->volume_id,
					   grant->token);
	return monitor->role != ROLE_PREVIEW || preview_is_still_allowed(monitor->store, grant);
}
