/* In a fleet, forwards each request to the node that has its sandbox. */
#include "../space/routes.h"

#include <inttypes.h>

#include "base/units.h"

#define HOPS "Space-Hops"
#define MAX_HOPS 12

/* Returns an ID with the same suffix as the request's sandbox, for the caller to free, or NULL. */
static char *routing_id(const struct request *request)
{
	static const char *const names[] = { "sandbox", "id", "operation", "session" };
	char id[ID_SIZE];

	for (size_t i = 0; i < COUNT(names); i++) {
		autofree char *given = copy_optional(route_argument(request, names[i]));

		if (given)
			lower_case(given);
		if (given)
			return id_suffix(given) ? take(given) : NULL;
	}
	return preview_target(request, &(uint64_t){ 0 }, id) ? copy_string(id) : NULL;
}

static uint64_t hops_of(const struct request *request)
{
	uint64_t hops = 0;

	if (request_header(request, HOPS))
		parse_number(request_header(request, HOPS), 0, MAX_HOPS, &hops, NULL);
	return hops;
}

/*
 * Asks the monitor for the node, and forwards the request if that is another node. Returns 1 if it
 * was forwarded. Takes ownership of ARGS.
 */
static int forward_if_remote(struct request *request, enum verb verb, struct json *args,
			     struct buf *body)
{
	const uint64_t hops = hops_of(request);
	autofree char *next = format_string("%" PRIu64, hops + 1);
	struct http_headers *fields = &request->head.headers;
	struct error err;

	json_add_number(args, "hops", hops);

	autojson struct json *answer = monitor_call(request, verb, args, &request->tool.fd, &err);

	headers_remove(fields, HOPS);
	if (!answer)
		return refuse_with_error(request, &err);
	if (!json_true(answer, "elsewhere"))
		return 0;
	if (hops == MAX_HOPS)
		return refuse(request, FAULT_UNAVAILABLE, "the sandbox is moving to another node");
	headers_add(fields, HOPS, next);
	headers_remove(fields, "x-request-id");
	headers_add(fields, "x-request-id", request->id);
	return proxy_to_peer(request, body) < 0 ? -1 : 1;
}

int fleet_forward_request(struct request *request)
{
	autofree char *id = request->server->in_fleet ? routing_id(request) : NULL;

	return id ? forward_if_remote(request, VERB_FLEET_LOCATE,
				      OBJECT({ "id", json_of_string(id) }), NULL)
		  : 0;
}

int fleet_place_create(struct request *request)
{
	const struct json *body = request->body;
	const uint64_t mebibytes = json_number(json_get(body, "resources"), "memory_mib",
					       json_number(body, "memoryMB", 0));
	CLEANUP(buf_wipe) struct buf text = { 0 };
	char key[ID_SIZE];

	if (!request->server->in_fleet)
		return 0;
	/*
	 * Add an idempotency key if the client sent none, so that every node on the way places the
	 * request alike.
	 */
	id_generate(key, "");
	if (!request_header(request, "idempotency-key") &&
	    (request->route->flags & ROUTE_KEY_OPTIONAL) == ROUTE_KEY_OPTIONAL)
		headers_add(&request->head.headers, "Idempotency-Key", key);
	if (!request_header(request, "idempotency-key"))
		return 0;
	json_write(&text, body);
	return forward_if_remote(
		request, VERB_FLEET_PLACE,
		OBJECT({ "key", json_of_format("%s %s", request->route->pattern,
					       request_header(request, "idempotency-key")) },
		       { "memory_bytes", json_of_number(mebibytes * MIB) }),
		&text);
}

int fleet_fetch_template(struct request *request, const char *template)
{
	return request->server->in_fleet
		       ? monitor_do_or_refuse(request, VERB_FLEET_FETCH_TEMPLATE,
					      OBJECT({ "template", json_of_string(template) }))
		       : 0;
}

int fleet_sync_shared(struct request *request, bool templates)
{
	if (!request->server->in_fleet)
		return 0;

	autojson struct json *answer = monitor_call_or_refuse(
		request, VERB_FLEET_SYNC, OBJECT({ "templates", json_of_bool(templates) }));

	return answer ? json_true(answer, "full") : -1;
}

void fleet_retry_if_moved(struct request *request)
{
	struct error err;
	autojson struct json *answer =
		request->server->in_fleet && request->fault == FAULT_NOT_FOUND
			? monitor_call(request, VERB_FLEET_HAS_MOVED, NULL, NULL, &err)
			: NULL;

	if (json_true(answer, "left"))
		set_refusal(request, FAULT_UNAVAILABLE, "the sandbox is moving to another node");
}

int get_fleet_rows(struct request *request)
{
	request->caller = monitor_call_or_refuse(
		request, VERB_AUTH_PEER,
		OBJECT({ "token", json_of_string(request_bearer_token(request)) }));

	struct json *rows = request->caller ? list_local_rows(request) : NULL;

	return rows ? reply_json(request, 200, rows) : -1;
}
