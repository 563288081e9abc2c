/*
 * Finds a request's route. In a pattern, {NAME} matches one path segment, without any :ACTION that
 * follows in the pattern. {rest} matches the remainder of the path, which is not decoded.
 */
#include "../space/routes.h"

#include <string.h>

#include "../e2b/e2b.h"
#include "../mcp/mcp.h"
#include "api/operation.h"
#include "api/session.h"
#include "base/percent_encoding.h"
#include "base/units.h"
#include "record/record.h"
#include "vault/secret.h"

#define REST "/{rest}"
#define MAX_PROCESS_ID 128

static bool match_segment(const char *pattern, const char *segment, struct list *arguments)
{
	if (*pattern != '{')
		return same(pattern, segment);

	const char *action = strchr(pattern, '}') + 1;

	if (strlen(segment) <= strlen(action) || !ends_with(segment, action))
		return false;
	list_adopt(arguments, format_string("%.*s=%.*s", (int)(action - pattern - 2), pattern + 1,
					    (int)(strlen(segment) - strlen(action)), segment));
	return true;
}

static bool match(const char *pattern, const char *path, struct list *arguments)
{
	list_free(arguments);
	while (*pattern && *path && !same(pattern, REST)) {
		autofree char *wanted = copy_bytes(pattern + 1, strcspn(pattern + 1, "/"));
		autofree char *given = copy_bytes(path + 1, strcspn(path + 1, "/"));

		pattern += 1 + strlen(wanted);
		path += 1 + strlen(given);
		percent_decode(given);
		if (!match_segment(wanted, given, arguments))
			return false;
	}
	if (!same(pattern, REST))
		return !*pattern && !*path;
	list_adopt(arguments, format_string("rest=%s", *path ? path : "/"));
	return true;
}

static bool is_well_formed(const char *pair)
{
	const char *value = strchr(pair, '=') + 1;

	if (starts_with(pair, "sandbox="))
		return id_valid(value, SANDBOX_ID_PREFIX);
	if (starts_with(pair, "operation="))
		return id_valid(value, OPERATION_ID_PREFIX);
	if (starts_with(pair, "snapshot="))
		return id_valid(value, "snap_");
	if (starts_with(pair, "reference=") || starts_with(pair, "volume="))
		return id_valid(value, "");
	if (starts_with(pair, "session="))
		return api_session_id_valid(value);
	if (starts_with(pair, "process="))
		return strlen(value) <= MAX_PROCESS_ID;
	if (starts_with(pair, "secret="))
		return secret_check_unbound_name(value, NULL) == 0;
	if (starts_with(pair, "port="))
		return parse_number(value, 1, UINT16_MAX, &(uint64_t){ 0 }, NULL) == 0;
	return true;
}

int route_check_arguments(struct request *request)
{
	for (size_t i = 0; i < request->arguments.count; i++) {
		char *pair = request->arguments.items[i];

		/* A UUID may be written in either case. */
		if (!is_well_formed(pair) && !starts_with(pair, "secret="))
			lower_case(pair);
		if (!is_well_formed(pair))
			return refuse(request, FAULT_INVALID, "invalid %.*s in the URL path",
				      (int)strcspn(pair, "="), pair);
	}
	request->sandbox = route_argument(request, "sandbox");
	return 0;
}

/*
 * Returns whether one of ROUTES matches. Adds to ALLOWED the methods of the routes that match in
 * all but the method.
 */
static bool find_among(struct request *request, const struct dialect *dialect,
		       const struct route *routes, const char *path, struct buf *allowed)
{
	for (const struct route *route = routes; route->pattern; route++) {
		if (!*request->prefix != !!(route->flags & ROUTE_AT_ROOT) ||
		    !match(route->pattern, path, &request->arguments))
			continue;
		/*
		 * Set these even if the method differs, because they decide the format of an error.
		 */
		request->dialect = dialect;
		request->route = route;
		if (!route->method || same(route->method, request->head.method))
			return true;
		if (route->handle)
			buf_printf(allowed, "%s%s", allowed->size ? ", " : "", route->method);
	}
	return false;
}

/*
 * This is a 501, because E2B's SDKs read a 404 as "the object does not exist", and newer SDKs use
 * routes that no table here lists.
 */
static int refuse_unserved(struct request *request, const char *missing)
{
	return missing ? refuse(request, FAULT_NOT_IMPLEMENTED, "this server does not support %s",
				missing)
		       : refuse(request, FAULT_NOT_IMPLEMENTED,
				"this server does not support this route of E2B's API");
}

int route_find(struct request *request)
{
	static const char *const prefixes[] = { "/v1", "/api/v1" };
	static const struct dialect *const dialects[] = { &space_dialect, &e2b_control,
							  &e2b_health,	  &e2b_guest,
							  &e2b_connect,	  &e2b_volume_files,
							  &e2b_uploads,	  &mcp_dialect };
	const char *method = request->head.method, *path = request->path;
	autobuf struct buf allowed = { 0 };

	request->prefix = "";
	for (size_t i = 0; i < COUNT(prefixes); i++)
		if (starts_with(path, prefixes[i]) && path[strlen(prefixes[i])] == '/')
			request->prefix = prefixes[i];
	path += strlen(request->prefix);

	/*
	 * Both the server and E2B's guest API have a /metrics, so the header decides which is
	 * meant.
	 */
	const bool for_guest = !*request->prefix && request_header(request, "x-access-token");
	const bool for_e2b =
		for_guest || (!*request->prefix && request_header(request, "x-api-key"));

	if (request_header(request, "x-api-key"))
		request->dialect = &e2b_control;
	else if (for_guest)
		request->dialect = request_header(request, "connect-protocol-version")
					   ? &e2b_connect
					   : &e2b_guest;
	for (size_t i = 0; i < COUNT(dialects); i++)
		for (const struct route *const *table = dialects[i]->tables; *table; table++)
			if (!(for_guest && dialects[i] == &space_dialect) &&
			    find_among(request, dialects[i], *table, path, &allowed))
				return request->route->handle
					       ? 0
					       : refuse_unserved(request, request->route->detail);
	if (for_e2b && !allowed.size)
		return refuse_unserved(request, NULL);
	if (same(method, "POST") && starts_with(path, "/sandboxes/") && strchr(basename(path), ':'))
		return refuse(request, FAULT_INVALID, "there is no such action");
	if (!allowed.size)
		return refuse(request, FAULT_NOT_FOUND, "there is no such route");
	headers_add(&request->fields, "Allow", buf_string(&allowed));
	return refuse(request, FAULT_METHOD, "wrong HTTP method; this route allows %s",
		      buf_string(&allowed));
}
