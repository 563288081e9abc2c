/*
 * Decides who may reach a port of a sandbox through its preview URL: anyone if the port is public,
 * and otherwise the holder of a signed link or a traffic token.
 */
#include "monitor.h"

#include "api/annotations.h"
#include "api/preview.h"
#include "api/sandbox_token.h"
#include "base/text.h"

enum preview_access {
	PREVIEW_DENIED,
	PREVIEW_FORBIDDEN, /* denied because a client of E2B's API has turned public traffic off */
	PREVIEW_PUBLIC,
	PREVIEW_BY_TOKEN,
};

/* Also sets SCOPE to the sandbox's scope. */
static enum preview_access preview_access(const struct store *store, const char *id, uint16_t port,
					  const char *token, struct scope *scope)
{
	autosandbox struct sandbox sandbox = { 0 };
	autoclose int dir = open_sandbox_unscoped(store, id, &sandbox);
	autojson struct json *annotations = annotations_parse(sandbox.annotations);
	const struct port_exposure exposure = port_exposure_load(annotations, port);

	*scope = sandbox.scope;
	if (dir < 0 || exposure.state == PORT_CLOSED)
		return PREVIEW_DENIED;
	if (preview_token_valid(store, id, port, token) ||
	    (port == CODE_INTERPRETER_PORT &&
	     sandbox_token_valid(store, ACCESS_PURPOSE, id, token)))
		return PREVIEW_BY_TOKEN;
	if (exposure.visibility == PORT_PUBLIC)
		return PREVIEW_PUBLIC;
	if (port == CODE_INTERPRETER_PORT || !json_get(annotations, PUBLIC_PORTS_ANNOTATION))
		return PREVIEW_DENIED;
	return json_true(annotations, PUBLIC_PORTS_ANNOTATION) ? PREVIEW_PUBLIC : PREVIEW_FORBIDDEN;
}

/* A missing sandbox gets the same error as a private port, so that IDs cannot be probed. */
struct json *verb_auth_preview(struct monitor *monitor, const struct json *args, struct error *err)
{
	const char *id = target_sandbox_id(monitor, args, err),
		   *token = json_string(args, "token", "");
	const uint16_t port = (uint16_t)json_number(args, "port", 0);
	struct scope scope;
	const enum preview_access access =
		id ? preview_access(monitor->store, id, port, token, &scope) : PREVIEW_DENIED;

	if (access == PREVIEW_FORBIDDEN)
		return OBJECT({ "forbidden", json_of_bool(true) });
	if (access == PREVIEW_DENIED) {
		error_set(err, STATUS_DENIED,
			  "the port is closed, or needs a valid signed link or traffic token");
		return NULL;
	}
	if (charge_preview(monitor, &scope, id, err) < 0)
		return NULL;
	monitor->role = ROLE_PREVIEW;
	monitor->caller = (struct api_caller){ scope, "preview" };
	monitor->grant = (struct grant){ .port = port, .token = copy_string(token) };
	COPY_INTO(monitor->grant.sandbox_id, id);
	return OBJECT({ "actor", json_of_string(monitor->caller.actor) },
		      { "signed", json_of_bool(access == PREVIEW_BY_TOKEN) });
}

bool preview_is_still_allowed(const struct store *store, const struct grant *grant)
{
	struct scope scope;
	const enum preview_access access =
		preview_access(store, grant->sandbox_id, grant->port, grant->token, &scope);

	return access == PREVIEW_PUBLIC || access == PREVIEW_BY_TOKEN;
}
