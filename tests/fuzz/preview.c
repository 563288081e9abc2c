/*
 * Fuzzes space-serve's proxy to a guest's port. The input is a 2-byte length, a request of that
 * length, and then the guest's response. A request that is not for a preview is treated as a
 * session's request.
 */
#include "fuzz.h"

#include <string.h>
#include <strings.h>

#include "../../cmd/space-serve/space/routes.h"
#include "api/preview.h"
#include "api/session.h"

/*
 * A head above this size is not checked, as the added headers may take it past the parser's limit.
 */
#define LONG_HEAD (16 << 10)

static struct feed guest_response;

/* The stubs from here to buffered_socket_flush() replace the server's functions at link time. */

struct json *monitor_call(struct request *request, enum verb verb, struct json *args, int *fd,
			  struct error *err)
{
	json_free(&args);
	return OBJECT({ "signed", json_of_bool(true) });
}

int session_authenticate(struct request *request, struct api_session *session)
{
	session->target = (struct session_target){ .port = 8080, .protocol = "http" };
	return 0;
}

void session_report_state(struct request *request, const struct api_session *session,
			  enum session_state state)
{
}

int session_start_tool(struct request *request, const struct api_session *session,
		       struct json *args, int *revocation_fd)
{
	json_free(&args);
	return 0;
}

enum pump_result pump(struct request *request, int revocation_fd, deadline_t deadline)
{
	/* The server must not keep waiting once the guest has closed the connection. */
	holds(!request->tool.ended);
	request->tool.ended = !feed_more(&guest_response, &request->tool.in);
	return PUMP_CONTINUE;
}

int tool_end(struct request *request, struct error *err)
{
	return 0;
}

int buffered_socket_flush(struct buffered_socket *client, uint64_t stall_ms)
{
	return 0;
}

/* Returns whether a header called NAME has a part, between SEPARATORS, that begins with START. */
static bool has_part(const struct http_headers *fields, const char *name, const char *separators,
		     const char *start)
{
	autolist struct list parts = { 0 };

	headers_each(field, fields)
		if (strcasecmp(field.name, name) == 0)
			list_split(&parts, field.value, separators);
	for (size_t i = 0; i < parts.count; i++)
		if (starts_with(trim(parts.items[i]), start))
			return true;
	return false;
}

static void check_sent_to_guest(struct buf *sent, bool previews)
{
	CLEANUP(http_head_free) struct http_head head = { 0 };
	struct error err;

	if (!sent->size || sent->size > LONG_HEAD)
		return;
	holds(http_read_request(sent, &head, &err) > 0);
	holds(previews ? !has_part(&head.headers, "cookie", ";", PREVIEW_TOKEN "=")
		       : !has_part(&head.headers, "sec-websocket-protocol", ",",
				   ATTACH_TOKEN_PREFIX));
}

static void check_sent_to_client(struct buf *sent, const struct request *request)
{
	CLEANUP(http_head_free) struct http_head head = { 0 };
	struct error err;

	if (!request->status || sent->size > LONG_HEAD)
		return;
	do {
		http_head_free(&head);
		holds(http_read_response(sent, &head, &err) > 0);
	} while (head.status == 100);
	holds(head.status == request->status);
	/* If the query has a token, the server sets the cookie itself. */
	if (strstr(request->query, PREVIEW_TOKEN))
		return;
	headers_each(field, &head.headers)
		holds(strcasecmp(field.name, "set-cookie") != 0 ||
		      !(starts_with(field.value, PREVIEW_TOKEN "=") ||
			strcasestr(field.value, "; domain=")));
}

static bool proxy_request(struct request *request)
{
	autofree char *target = copy_string(request->head.target);
	const bool previews = is_preview(request);
	char *query = target;

	request->path = strsep(&query, "?");
	request->query = query ? query : strchr(target, '\0');
	request->body_read = request->framing.framing == FRAMING_LENGTH && !request->framing.left;
	list_add(&request->arguments, "rest=/");

	const bool valid = (previews ? preview : session_proxy)(request) == 0;

	check_sent_to_guest(&request->tool.out, previews);
	check_sent_to_client(&request->client->out, request);
	return valid;
}

bool fuzz(const struct buf *input)
{
	if (input->size < 2)
		return false;

	static char domain[] = "example.com", id[] = "request";
	const size_t declared_size = (size_t)(uint8_t)input->data[0] << 8 | (uint8_t)input->data[1];
	const size_t size = declared_size < input->size - 2 ? declared_size : input->size - 2;
	const struct buf rest = { .data = input->data + 2 + size, .size = input->size - 2 - size };
	struct buffered_socket client = { 0 };
	struct request request = { .server = &(struct server){ .domain = domain },
				   .client = &client,
				   .id = id };
	struct error err;

	guest_response = (struct feed){ &rest, true, .state = rest.size };
	buf_add(&client.in, input->data + 2, size);

	const bool valid = http_read_request(&client.in, &request.head, &err) > 0 &&
			   *request.head.target == '/' &&
			   http_request_framing(&request.head, &request.framing, &err) == 0 &&
			   proxy_request(&request);

	http_head_free(&request.head);
	list_free(&request.arguments);
	headers_free(&request.fields);
	json_free(&request.caller);
	buf_free(&request.tool.in);
	buf_free(&request.tool.out);
	buf_free(&client.in);
	buf_free(&client.out);
	return valid;
}
