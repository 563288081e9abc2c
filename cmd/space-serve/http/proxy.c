/*
 * The HTTP proxy. It forwards one request to a port of the guest, or to another node, and forwards
 * the response back. Both messages are parsed and framed anew.
 */
#include "../space/routes.h"

#include <errno.h>
#include <string.h>
#include <strings.h>

#include "api/preview.h"
#include "api/session.h"

#define MAX_INTERIM 16

struct exchange {
	struct request *request;
	int revocation_fd;
	struct http_head response;
	struct http_body framing;
	bool to_peer, tunnel, answered;
	uint64_t received, interim;
};

static bool is_hop_by_hop(const char *name, const struct http_headers *fields)
{
	static const char *const names[] = { "connection", "keep-alive",	"proxy-connection",
					     "te",	   "transfer-encoding", "upgrade",
					     "expect",	   "content-length" };

	for (size_t i = 0; i < COUNT(names); i++)
		if (strcasecmp(name, names[i]) == 0)
			return true;
	return headers_have_token(fields, "connection", name);
}

/*
 * An API token may be written with E2B's prefix. E2B's own keys are shorter and are let through, as
 * a guest may need them.
 */
static bool is_our_token(const char *text)
{
	return starts_with(text, TOKEN_PREFIX) || starts_with(text, ATTACH_TOKEN_PREFIX) ||
	       (starts_with(text, "e2b_") && strlen(text) == strlen("e2b_") + TOKEN_DIGITS);
}

/*
 * Whether a header must not pass the proxy. A guest must not see this server's tokens, and must set
 * neither the preview cookie nor a cookie for other previews.
 */
static bool is_withheld(const struct http_header *field)
{
	const char *value = field->value;

	if (strcasecmp(field->name, "authorization") == 0 ||
	    strcasecmp(field->name, "x-api-key") == 0) {
		value = strrchr(value, ' ') ? strrchr(value, ' ') + 1 : value;
		return is_our_token(value);
	}
	if (strcasecmp(field->name, "set-cookie") != 0)
		return false;
	for (const char *next = value; (next = strchr(next, ';'));) {
		next += 1 + strspn(next + 1, " \t");
		if (strncasecmp(next, "domain", strlen("domain")) == 0)
			return true;
	}
	return starts_with(value, PREVIEW_TOKEN);
}

static void copy_headers(struct http_headers *to, const struct http_headers *from, bool upgrading,
			 bool to_peer)
{
	const char *length = headers_get(from, "content-length"),
		   *upgrade = headers_get(from, "upgrade");

	headers_each(field, from)
		if (!is_hop_by_hop(field.name, from) && (to_peer || !is_withheld(&field)))
			headers_add(to, field.name, field.value);
	if (length && !headers_get(from, "transfer-encoding"))
		headers_add(to, "Content-Length", length);
	if (upgrading && upgrade) {
		headers_add(to, "Connection", "Upgrade");
		headers_add(to, "Upgrade", upgrade);
	}
}

static bool asks_to_upgrade(const struct request *request)
{
	return headers_have_token(&request->head.headers, "connection", "upgrade") &&
	       request_header(request, "upgrade");
}

static void send_head(struct request *request, const char *target, bool to_peer)
{
	struct http_head head = { .method = request->head.method, .target = (char *)target };

	copy_headers(&head.headers, &request->head.headers, asks_to_upgrade(request), to_peer);
	if (!asks_to_upgrade(request))
		headers_add(&head.headers, "Connection", "close");
	if (request->framing.framing == FRAMING_CHUNKED)
		headers_add(&head.headers, "Transfer-Encoding", "chunked");
	headers_remove(&head.headers, "x-forwarded-proto");
	headers_add(&head.headers, "X-Forwarded-Proto", request->server->tls ? "https" : "http");
	http_write_request(&request->tool.out, &head, "");
	headers_free(&head.headers);
	if (!request->body_read)
		body_send_continue(request);
}

static int forward_request_body(struct exchange *exchange)
{
	struct request *request = exchange->request;
	struct buf *in = &request->client->in;
	CLEANUP(headers_free) struct http_headers trailers = { 0 };
	autobuf struct buf data = { 0 };
	struct error err;

	if (exchange->tunnel)
		buf_move(&request->tool.out, in, in->size);
	if (request->body_read)
		return 0;

	const int whole = http_body_read(&request->framing, in, &data, &trailers, &err);

	if (whole < 0)
		return refuse(request, FAULT_INVALID, "%s", err.text);
	exchange->received += data.size;
	http_body_write(request->framing.framing, &data, &request->tool.out);
	if (whole)
		http_body_end(request->framing.framing, &trailers, &request->tool.out);
	request->body_read = whole;
	return 0;
}

static int begin_response(struct exchange *exchange, const char *protocol, struct error *err)
{
	struct request *request = exchange->request;
	struct http_head *response = &exchange->response;
	int whole;

	while ((whole = http_read_response(&request->tool.in, response, err)) > 0 &&
	       response->status < 200 && response->status != 101) {
		http_head_free(response);
		*response = (struct http_head){ 0 };
		if (++exchange->interim > MAX_INTERIM)
			return fail(err, STATUS_FAILED, "too many 1xx responses");
	}
	if (whole <= 0 ||
	    http_response_framing(response, request->head.method, &exchange->framing, err) < 0)
		return whole ? -1 : 0;
	exchange->tunnel = response->status == 101;
	if (exchange->tunnel && !asks_to_upgrade(request))
		return fail(err, STATUS_FAILED, "status 101 without an Upgrade request");
	copy_headers(&request->fields, &response->headers, exchange->tunnel, exchange->to_peer);
	if (exchange->tunnel || response->status == 204)
		headers_remove(&request->fields, "content-length");
	/* A browser that has offered subprotocols fails the WebSocket unless one is chosen. */
	if (exchange->tunnel && protocol &&
	    !headers_get(&response->headers, "sec-websocket-protocol"))
		headers_add(&request->fields, "Sec-WebSocket-Protocol", protocol);
	reply_begin(request, response->status,
		    exchange->framing.framing == FRAMING_LENGTH ? FRAMING_LENGTH : FRAMING_CHUNKED);
	return 0;
}

static int forward_response(struct exchange *exchange, const char *protocol)
{
	struct request *request = exchange->request;
	CLEANUP(headers_free) struct http_headers trailers = { 0 };
	autobuf struct buf data = { 0 };
	struct error err;
	int whole = 0;

	if (!request->status && begin_response(exchange, protocol, &err) < 0)
		return refuse(request, FAULT_UPSTREAM, "invalid HTTP response from the guest: %s",
			      err.text);
	if (exchange->tunnel)
		buf_move(&data, &request->tool.in, request->tool.in.size);
	else if (request->status)
		whole = http_body_read(&exchange->framing, &request->tool.in, &data, &trailers,
				       &err);
	stream_add(request, &data);
	if (whole < 0)
		return refuse(request, FAULT_UPSTREAM, "%s", err.text);
	if (!whole && !request->tool.ended)
		return 0;
	if (!whole && exchange->to_peer && !request->status)
		return refuse(request, FAULT_UNAVAILABLE,
			      "lost the connection to the sandbox's node");
	if (!whole && !exchange->to_peer && tool_end(request, &err) < 0)
		return err.cause == ENOTCONN || err.status == STATUS_NO_CAPACITY ||
				       needs_reboot(err.reason)
			       ? refuse_guest_tool_error(request, &err)
			       : refuse(request, FAULT_UPSTREAM, "%s", err.text);
	if (!whole && !exchange->tunnel &&
	    (!request->status || exchange->framing.framing != FRAMING_CLOSE))
		return refuse(request, FAULT_UPSTREAM,
			      "the guest closed the connection without a complete HTTP response");
	http_body_end(request->reply_framing, &trailers, &request->client->out);
	exchange->answered = true;
	return 0;
}

static void exchange_free(struct exchange *exchange)
{
	close_fd(&exchange->revocation_fd);
	http_head_free(&exchange->response);
}

static int run_exchange(struct exchange *exchange, const char *protocol)
{
	struct request *request = exchange->request;
	const struct buffered_socket *client = request->client;
	const deadline_t begun = deadline_in(0);

	while (forward_request_body(exchange) == 0 && forward_response(exchange, protocol) == 0) {
		if (exchange->answered)
			return buffered_socket_flush(request->client, MAX_STALL_MS);

		const bool client_left =
			client->ended && !request->tool.out.size && client->on_socket;
		const bool awaits_body =
			!request->body_read && !request->status && !request->tool.out.size;
		const deadline_t deadline =
			awaits_body ? body_deadline(request, begun, exchange->received)
			: exchange->tunnel && !client->out.size ? NEVER
								: deadline_in(MAX_STALL_MS);

		/*
		 * The other node decides whether the client has left or has only finished sending.
		 */
		if (client_left && exchange->to_peer)
			shutdown(request->tool.fd, SHUT_WR);
		if ((client_left && !exchange->to_peer) ||
		    pump(request, exchange->revocation_fd, deadline) != PUMP_CONTINUE)
			return refuse(request, awaits_body ? FAULT_TIMEOUT : FAULT_UPSTREAM,
				      "the proxied request timed out or was interrupted");
	}
	return -1;
}

int proxy_to_guest(struct request *request, const struct api_session *session, const char *target,
		   const char *protocol)
{
	CLEANUP(exchange_free)
	struct exchange exchange = { .request = request, .revocation_fd = -1 };

	if (session_start_tool(request, session, json_new(JSON_OBJECT), &exchange.revocation_fd) <
	    0)
		return -1;
	send_head(request, target, false);
	return run_exchange(&exchange, protocol);
}

int proxy_to_peer(struct request *request, struct buf *body)
{
	CLEANUP(exchange_free)
	struct exchange exchange = { .request = request, .revocation_fd = -1, .to_peer = true };
	autofree char *length = format_string("%zu", body ? body->size : 0);

	if (body) {
		request->framing.framing = FRAMING_LENGTH;
		headers_remove(&request->head.headers, "transfer-encoding");
		headers_remove(&request->head.headers, "content-length");
		headers_add(&request->head.headers, "Content-Length", length);
	}
	send_head(request, request->head.target, true);
	if (body)
		buf_move(&request->tool.out, body, body->size);
	return run_exchange(&exchange, NULL);
}

/*
 * Removes the session token from the offered subprotocols, and makes the request look as if it came
 * from inside the guest.
 */
static void rewrite_session_headers(struct request *request, const struct api_session *session)
{
	struct http_headers *fields = &request->head.headers;
	autofree char *host = format_string("localhost:%" PRIu64, session->target.port);
	autolist struct list offered = { 0 };

	offered_protocols(request, &offered);
	headers_remove(fields, "sec-websocket-protocol");
	for (size_t i = 0; i < offered.count; i++)
		if (!starts_with(offered.items[i], ATTACH_TOKEN_PREFIX))
			headers_add(fields, "Sec-WebSocket-Protocol", offered.items[i]);
	headers_remove(fields, "host");
	headers_add(fields, "Host", host);
}

int session_proxy(struct request *request)
{
	autofree char *token = offered_protocol(request, true);
	autosession struct api_session session = { 0 };
	autofree char *target = format_string("%s%s%s", route_argument(request, "rest"),
					      *request->query ? "?" : "", request->query);

	if (session_authenticate(request, &session) < 0)
		return -1;
	if (!session_is_proxied(&session))
		return refuse(request, FAULT_INVALID,
			      "this kind of session has no /proxy route; use /attach");
	rewrite_session_headers(request, &session);
	session_report_state(request, &session, SESSION_OPEN);
	return proxy_to_guest(request, &session, target, token);
}
