/* What the server says of itself. */
#include "routes.h"

int get_document(struct request *request)
{
	const char *name = request->route->detail;
	const enum document last = same(name, "stable")	  ? DOCUMENT_STABLE
				   : same(name, "public") ? DOCUMENT_PUBLIC
							  : DOCUMENT_FULL;
	struct json *document = json_new(JSON_OBJECT);

	for (enum document part = 0; part <= last; part++)
		json_blend(document, request->server->parts[part]);
	return reply_json(request, 200, document);
}

int get_health(struct request *request)
{
	if (tell(request, "health", NULL) < 0)
		return refuse(request, FAULT_UNAVAILABLE, "the store is not ready");
	return reply_json(request, 200, OBJECT({ "status", json_of_text("ok") }));
}
