/*
 * Whatever a request's head asks for is either honoured or refused, never ignored. The schemas do
 * the same for the body.
 */
#include "request.h"

#include <string.h>
#include <strings.h>

static int check_parameter(struct request *request, const char *name, const char *value,
			   struct list *seen)
{
	const char *query = request->route->query;
	autofree char *repeatable = format_string("%s*", name);
	autolist struct list known = { 0 };
	autobuf struct buf shown = { 0 };

	list_split(&known, query ? query : "", " ");
	if (list_has(&known, repeatable))
		return 0;
	if (list_has(seen, name))
		return refuse(request, FAULT_INVALID, "the query parameter %s is repeated", name);
	if (list_has(&known, name) && !ends_with(name, "*")) {
		list_add(seen, name);
		return 0;
	}
	if (!*value)
		return 0;
	text_escape(&shown, name, strnlen(name, 60));
	return refuse(request, FAULT_INVALID, "this route has no query parameter '%s'",
		      buf_string(&shown));
}

static int check_query(struct request *request)
{
	autolist struct list parameters = { 0 };
	autolist struct list seen = { 0 };

	query_parameters(request, &parameters);
	for (size_t i = 0; i < parameters.count; i += 2)
		if (check_parameter(request, parameters.items[i], parameters.items[i + 1], &seen) <
		    0)
			return -1;
	return 0;
}

/* A server may ignore the conditions of a GET, because the complete response is never wrong. */
static int check_conditions(struct request *request)
{
	static const char *const names[] = { "If-Match", "If-None-Match", "If-Unmodified-Since",
					     "Content-Range" };

	for (size_t i = 0; i < COUNT(names) && !same(request->head.method, "GET"); i++)
		if (request_header(request, names[i]))
			return refuse(request, FAULT_INVALID,
				      "this server does not support the header %s", names[i]);
	return 0;
}

/* A route with a schema takes uncompressed JSON. Only a file upload can be compressed. */
static int check_encoding(struct request *request)
{
	const char *encoding = request_header(request, "content-encoding");

	if (request->route->schema && encoding && strcasecmp(encoding, "identity") != 0)
		return refuse(request, FAULT_MEDIA_TYPE,
			      "this route does not accept a Content-Encoding");
	return 0;
}

int refuse_unsupported(struct request *request)
{
	if (request->route->flags & ROUTE_PROXIED)
		return 0;
	return check_query(request) < 0 || check_conditions(request) < 0 ? -1
									 : check_encoding(request);
}
