#include "sanitize_http.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "http/header_names.h"
#include "net/url.h"

static const char *const hop_by_hop[] = {
	"connection", "http2-settings",	   "keep-alive", "proxy-*",
	"te",	      "transfer-encoding", "upgrade",	 NULL,
};

static const char *const framing_headers[] = { "content-length", "host", "trailer", NULL };

static bool is_hop_by_hop(const char *name, const void *headers)
{
	/*
	 * The Connection header must not be able to remove the headers that frame or address a
	 * message.
	 */
	return header_name_is_listed(name, hop_by_hop) ||
	       (headers && headers_have_token(headers, "connection", name) &&
		!header_name_is_listed(name, framing_headers));
}

void sanitize_hop_by_hop(struct http_headers *headers)
{
	headers_remove_if(headers, is_hop_by_hop,
			  headers_get(headers, "connection") ? headers : NULL);
}

void sanitize_routing_headers(struct http_headers *headers, bool http_filtered)
{
	headers_remove_if(headers, header_name_is_listed, http_routing_headers);
	if (http_filtered)
		headers_remove_if(headers, header_name_is_listed, http_method_overrides);
}

void sanitize_trailers(struct http_headers *trailers)
{
	if (!trailers->count)
		return;
	sanitize_hop_by_hop(trailers);
	sanitize_routing_headers(trailers, true);
	headers_remove_if(trailers, header_name_is_listed, framing_headers);
}

static int set_authority(struct exchange *exchange, const char *authority, struct error *err)
{
	if (!exchange->authority)
		exchange->authority = copy_string(authority);
	else if (strcasecmp(exchange->authority, authority) != 0)
		return fail(err, STATUS_INVALID, "the request names two hosts");
	return 0;
}

static int normalize_target(struct exchange *exchange, struct error *err)
{
	struct http_head *head = &exchange->request.head;
	autourl struct url url = { 0 };

	if (!head->target || !http_is_target(head->target))
		return fail(err, STATUS_INVALID, "the request's URL is malformed");
	if (*head->target == '/' || (same(head->target, "*") && same(head->method, "OPTIONS")))
		return 0;
	if (url_parse(head->target, &url, NULL) < 0 || url.user ||
	    !(same(url.scheme, "http") || same(url.scheme, "https")))
		return fail(err, STATUS_INVALID, "the request's URL is malformed");
	free(head->target);
	head->target = take(url.target);
	return set_authority(exchange, url.authority, err);
}

int sanitize_request(struct exchange *exchange, char **name, uint16_t *port, struct error *err)
{
	const struct http_head *head = &exchange->request.head;
	const char *host_header = headers_get(&head->headers, "host");
	struct address address;

	if (!head->method || !http_is_token(head->method, strlen(head->method)) ||
	    strlen(head->method) > MAX_METHOD)
		return fail(err, STATUS_INVALID, "the request's method is malformed");
	if (strcasecmp(head->method, "CONNECT") == 0)
		return fail(err, STATUS_DENIED, "the CONNECT method is not allowed");
	if (headers_count(&head->headers, "host") > 1)
		return fail(err, STATUS_INVALID, "the request names two hosts");
	if (normalize_target(exchange, err) < 0 ||
	    (host_header && set_authority(exchange, host_header, err) < 0))
		return -1;
	if (!exchange->authority)
		return head->is_http10 ? 0 : fail(err, STATUS_INVALID, "missing Host header");

	autofree char *host = split_host_port(exchange->authority, port);

	if (host && address_parse_loosely(host, &address))
		return 0;
	*name = host && *exchange->authority != '[' ? host_name_normalize(host) : NULL;
	return *name ? 0 : fail(err, STATUS_INVALID, "the request's host is malformed");
}
