/* The routes that describe the server itself: its OpenAPI documents and its health. */
#include "routes.h"

int get_openapi_document(struct request *request)
{
	const char *name = request->route->detail;
	const enum openapi_part last = same(name, "stable")   ? OPENAPI_STABLE
				       : same(name, "public") ? OPENAPI_PUBLIC
							      : OPENAPI_FULL;
	struct json *document = json_new(JSON_OBJECT);

	for (enum openapi_part part = 0; part <= last; part++)
		json_merge(document, request->server->openapi_parts[part]);
	return reply_json(request, 200, document);
}

int get_health(struct request *request)
{
	if (monitor_do_or_refuse(request, VERB_CHECK_HEALTH, NULL) < 0)
		return refuse(request, FAULT_UNAVAILABLE, "the store is not ready");
	return reply_json(request, 200, OBJECT({ "status", json_of_string("ok") }));
}
