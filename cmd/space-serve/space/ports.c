/*
 * The routes for exposed ports. Each exposure is an annotation of the sandbox. Nothing listens on
 * an exposed port: the monitor checks the annotation for each proxied request.
 */
#include "routes.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"

static struct json *exposure_view(const struct port_exposure *exposure)
{
	struct json *view = port_exposure_to_json(exposure);
	autojson struct json *rest =
		OBJECT({ "apply_state", json_of_string("applied") },
		       { "last_error", json_of_string(NULL) },
		       { "last_bridge_status", json_of_string(NULL) },
		       { "last_applied_bridge_generation", json_of_string(NULL) },
		       { "last_observed_at", json_of_string(NULL) });

	json_merge(view, rest);
	return view;
}

static int by_port(const struct json *a, const struct json *b)
{
	return (int)json_number(a, "port", 0) - (int)json_number(b, "port", 0);
}

int list_ports(struct request *request)
{
	autojson struct json *row = inspect_sandbox(request);

	if (!row)
		return -1;

	struct json *exposures = json_new(JSON_ARRAY);

	json_each(annotation, row_annotations(row)) {
		if (!starts_with(annotation->key, PORT_ANNOTATION))
			continue;

		const struct port_exposure exposure = port_exposure_load(
			row_annotations(row),
			strtoul(annotation->key + strlen(PORT_ANNOTATION), NULL, 10));

		if (exposure.is_set)
			json_add(exposures, NULL, exposure_view(&exposure));
	}
	json_sort(exposures, by_port);
	return reply_json(request, 200, OBJECT({ "exposures", exposures }));
}

/*
 * Applies the port, protocol, visibility and state of WANTED, and returns the exposure's view.
 * Without REPLACE, an exposure that is already in that state is left unchanged.
 */
static struct json *set_exposure(struct request *request, struct port_exposure wanted, bool replace)
{
	autofree char *name = format_string(PORT_ANNOTATION "%" PRIu64, wanted.port);
	autojson struct json *row = inspect_sandbox(request);
	const struct port_exposure old = port_exposure_load(row_annotations(row), wanted.port);

	if (!row)
		return NULL;
	if (!replace && old.is_set && old.state == wanted.state)
		return exposure_view(&old);

	struct json *spec = json_new(JSON_OBJECT);

	wanted.updated_at = realtime_ms();
	wanted.created_at = old.created_at ? old.created_at : wanted.updated_at;
	spec_annotate(spec, name, port_exposure_to_json(&wanted));
	return apply_spec_now(request, spec) < 0 ? NULL : exposure_view(&wanted);
}

int port_expose(struct request *request, uint64_t port, const char *protocol)
{
	struct port_exposure wanted = { .port = port, .state = PORT_OPEN };

	COPY_INTO(wanted.protocol, protocol);

	autojson struct json *view = set_exposure(request, wanted, false);

	return view ? 0 : -1;
}

int change_port(struct request *request)
{
	const bool opens = same(request->route->detail, "open");
	const bool is_public =
		opens && same(json_string(request->body, "visibility", ""), "public");
	struct port_exposure wanted = { .port = strtoul(route_argument(request, "port"), NULL, 10),
					.visibility = is_public ? PORT_PUBLIC : PORT_PRIVATE,
					.state = opens ? PORT_OPEN : PORT_CLOSED };

	COPY_INTO(wanted.protocol, json_string(request->body, "protocol", "tcp"));

	struct json *view =
		idempotency_check_limits(request) < 0 ? NULL : set_exposure(request, wanted, opens);

	return view ? idempotency_save_and_reply(request, OBJECT({ "exposure", view }),
						 API_RECORD_TTL)
		    : -1;
}

int create_port_link(struct request *request)
{
	const char *expires_in = json_string(request->body, "expires_in", NULL),
		   *port = route_argument(request, "port");

	if (require_sandbox(request) < 0)
		return -1;
	if (!request->server->domain)
		return refuse(
			request, FAULT_PRECONDITION,
			"this server has no preview domain; ask the administrator to set one");
	if (port_expose(request, strtoul(port, NULL, 10), "http") < 0)
		return -1;

	struct json *call = call_new(request, "link");

	call_add_operand(call, port);
	if (expires_in)
		call_add_option(call, "expires=%" PRIu64 "ms", duration_ms(expires_in));

	struct json *link = tool_run_object(request, call);

	return link ? reply_json(request, 200, link) : -1;
}
