/* Previews: a guest's web server, offered to browsers at the host name PORT-UUID.DOMAIN. */
#include "../space/routes.h"

#include <string.h>
#include <strings.h>

#include "../e2b/e2b.h"
#include "api/preview.h"
#include "base/base64.h"
#include "base/units.h"
#include "record/record.h"

#define TRAFFIC_TOKEN_HEADER "e2b-traffic-access-token"
#define ACCESS_TOKEN_HEADER "x-access-token"
#define ENVIRONMENT_HEADER "Space-Environment"

static bool read_id(const char *uuid, char id[ID_SIZE])
{
	autofree char *whole = format_string(
		"%s%s", starts_with(uuid, SANDBOX_ID_PREFIX) ? "" : SANDBOX_ID_PREFIX, uuid);

	return id_valid(whole, SANDBOX_ID_PREFIX) && copy_into(id, ID_SIZE, whole);
}

static bool read_host(const struct request *request, const char *given, uint64_t *port,
		      char id[ID_SIZE])
{
	const char *domain = request->server->domain;
	autofree char *host = copy_bytes(given ? given : "", given ? strcspn(given, ":") : 0);
	char *rest = host;

	lower_case(host);
	if (ends_with(host, "."))
		host[strlen(host) - 1] = '\0';

	const char *number = strsep(&rest, "-"), *uuid = strsep(&rest, ".");

	return domain && rest && same(rest, domain) && read_id(uuid, id) &&
	       parse_number(number, 1, UINT16_MAX, port, NULL) == 0;
}

bool preview_target(const struct request *request, uint64_t *port, char id[ID_SIZE])
{
	const char *uuid = request_header(request, "e2b-sandbox-id"),
		   *number = request_header(request, "e2b-sandbox-port");

	*port = ENVD_PORT;
	return read_host(request, request_header(request, "host"), port, id) ||
	       (uuid && (!number || parse_number(number, 1, UINT16_MAX, port, NULL) == 0) &&
		read_id(uuid, id));
}

bool is_preview(const struct request *request)
{
	char id[ID_SIZE];
	uint64_t port;

	return preview_target(request, &port, id) && port != ENVD_PORT;
}

/*
 * Appends to REST the NAME=VALUE pairs of TEXT other than the preview token, and sets TOKEN to the
 * last preview token.
 */
static void extract_token(const char *text, const char *separator, struct buf *rest, char **token)
{
	autolist struct list pairs = { 0 };

	list_split(&pairs, text, (const char[]){ *separator, 0 });
	for (size_t i = 0; i < pairs.count; i++) {
		const char *pair = trim(pairs.items[i]);

		if (!starts_with(pair, PREVIEW_TOKEN "=")) {
			buf_printf(rest, "%s%s", rest->size ? separator : "", pair);
			continue;
		}
		free_pointer(token);
		*token = copy_string(pair + strlen(PREVIEW_TOKEN "="));
	}
}

static char *take_cookie(struct request *request)
{
	struct http_headers *fields = &request->head.headers;
	autobuf struct buf others = { 0 };
	char *token = NULL;

	headers_each(field, fields)
		if (strcasecmp(field.name, "cookie") == 0)
			extract_token(field.value, "; ", &others, &token);
	headers_remove(fields, "cookie");
	if (others.size)
		headers_add(fields, "Cookie", buf_string(&others));
	return token;
}

/*
 * To a browser all previews are one site, so it would also send the cookie with requests from
 * another guest's page.
 */
static bool is_cross_origin(const struct request *request, const char *id)
{
	const char *origin = request_header(request, "origin"),
		   *host = origin ? strstr(origin, "://") : NULL;
	char origin_id[ID_SIZE];
	uint64_t port;

	return origin && !(host && read_host(request, host + strlen("://"), &port, origin_id) &&
			   same(origin_id, id));
}

/*
 * Redirects to the URL without the token, so that the token is in neither the address bar nor a
 * Referer header.
 */
static int redirect(struct request *request, const char *target)
{
	/* A location that started with two slashes would name another host. */
	autofree char *location = format_string("/%s", target + strspn(target, "/\\"));

	headers_add(&request->fields, "Location", location);
	return reply(request, 302, NULL, NULL);
}

/* Removes the header NAME. If the request had it, its value replaces TOKEN. */
static bool take_token_header(struct request *request, const char *name, char **token)
{
	const char *value = request_header(request, name);

	if (!value)
		return false;
	free_pointer(token);
	*token = copy_string(value);
	headers_remove(&request->head.headers, name);
	return true;
}

/*
 * The code interpreter is older than its sandbox, and so does not have the sandbox's variables. It
 * runs code only for a request with this header, which no client can send.
 */
static int add_environment_header(struct request *request)
{
	autojson struct json *environment =
		monitor_call_or_refuse(request, VERB_SANDBOX_ENVIRONMENT, NULL);
	autobuf struct buf text = { 0 };
	autobuf struct buf encoded = { 0 };

	if (!environment)
		return -1;
	json_write(&text, environment);
	base64_encode(&encoded, text.data, text.size);
	headers_add(&request->head.headers, ENVIRONMENT_HEADER, buf_string(&encoded));
	return 0;
}

int preview(struct request *request)
{
	const char *accepted = request_header(request, "accept");
	const bool is_browser =
		same(request->head.method, "GET") && accepted && strstr(accepted, "text/html");
	autofree char *cookie = take_cookie(request);
	autofree char *link_token = NULL;
	autobuf struct buf query = { 0 };
	struct error err;
	char id[ID_SIZE];
	uint64_t port;

	preview_target(request, &port, id);
	if (is_cross_origin(request, id))
		free_pointer(&cookie);
	take_token_header(request, TRAFFIC_TOKEN_HEADER, &cookie);

	const bool has_access_token = port == CODE_INTERPRETER_PORT &&
				      take_token_header(request, ACCESS_TOKEN_HEADER, &cookie);

	headers_remove(&request->head.headers, ENVIRONMENT_HEADER);
	extract_token(request->query, "&", &query, &link_token);
	request->caller = monitor_call(
		request, VERB_AUTH_PREVIEW,
		OBJECT({ "sandbox_id", json_of_string(id) }, { "port", json_of_number(port) },
		       { "token", json_of_string(link_token ? link_token : cookie) }),
		NULL, &err);
	if (!request->caller)
		return refuse_authentication(request, &err);
	if (json_true(request->caller, "forbidden")) {
		json_free(&request->caller);
		return refuse(
			request, FAULT_FORBIDDEN,
			"this sandbox needs its traffic token, in the header " TRAFFIC_TOKEN_HEADER);
	}
	json_add_string(request->caller, "sandbox_id", id);
	request->sandbox = json_string(request->caller, "sandbox_id", NULL);
	if (has_access_token && add_environment_header(request) < 0)
		return -1;
	if (!link_token)
		return proxy_to_guest(request, NULL, request->head.target, NULL);

	autofree char *target =
		format_string("%s%s%s", request->path, query.size ? "?" : "", buf_string(&query));
	autofree char *set_cookie =
		format_string(PREVIEW_TOKEN "=%s; Path=/; HttpOnly; SameSite=Lax%s", link_token,
			      request->server->tls ? "; Secure" : "");

	if (json_true(request->caller, "signed"))
		headers_add(&request->fields, "Set-Cookie", set_cookie);
	return is_browser ? redirect(request, target) : proxy_to_guest(request, NULL, target, NULL);
}
