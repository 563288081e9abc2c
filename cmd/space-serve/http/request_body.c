/*
 * Reads a request's body, either piece by piece, or whole and validated against the route's schema.
 */
#include "request.h"

#include <errno.h>
#include <string.h>

#include "base/units.h"
#include "json/schema.h"

#define DEFAULT_MAX_BODY (2 * MIB)
/* A body that arrives more slowly than this on average is cut off, even if it never stalls. */
#define MIN_BYTES_PER_SECOND 8192

void body_send_continue(struct request *request)
{
	if (headers_have_token(&request->head.headers, "expect", "100-continue"))
		buf_add_string(&request->client->out, "HTTP/1.1 100 Continue\r\n\r\n");
}

int body_read_available(struct request *request, struct buf *data)
{
	CLEANUP(headers_free) struct http_headers trailers = { 0 };
	struct error err;
	const int whole =
		http_body_read(&request->framing, &request->client->in, data, &trailers, &err);

	request->body_read = whole > 0;
	return whole < 0 ? refuse(request, FAULT_INVALID, "%s", err.text) : whole;
}

int body_wait(struct request *request, deadline_t deadline)
{
	if (buffered_socket_wait_input(request->client, deadline) == 0)
		return 0;
	return refuse(request, errno == ETIMEDOUT ? FAULT_TIMEOUT : FAULT_INVALID,
		      "the request body stalled or is incomplete");
}

deadline_t body_deadline(const struct request *request, deadline_t begun, uint64_t received)
{
	const uint64_t timeout_ms = request->server->timeout_ms;

	return deadline_earlier(
		deadline_in(timeout_ms),
		begun + (deadline_t)(3 * timeout_ms + SECONDS(received) / MIN_BYTES_PER_SECOND));
}

static size_t body_limit(const struct request *request)
{
	return request->route->max_body_bytes ? request->route->max_body_bytes : DEFAULT_MAX_BODY;
}

int body_receive(struct request *request, struct buf *body)
{
	const size_t limit = body_limit(request);
	const deadline_t begun = deadline_in(0);
	int whole = 0;

	/*
	 * A body of known length reserves all of its memory at once, so that no request waits for
	 * memory while it holds a part.
	 */
	if (request->framing.left <= limit) {
		if (require_memory(request, memory_for_text(request->framing.left)) < 0)
			return -1;
		body_send_continue(request);
	}
	while (request->framing.left <= limit && body->size <= limit && !whole) {
		whole = body_read_available(request, body);
		if (whole < 0 || require_memory(request, memory_for_text(body->size)) < 0 ||
		    (!whole && body_wait(request, body_deadline(request, begun, body->size)) < 0))
			return -1;
	}
	if (!whole || body->size > limit)
		return refuse(request, FAULT_TOO_LARGE, "the body is larger than %zu bytes", limit);
	return 0;
}

static bool is_json(const struct request *request)
{
	autofree char *media = request_media_type(request);

	return same(media, "application/json") ||
	       (starts_with(media, "application/") && ends_with(media, "+json"));
}

/*
 * An unknown field that is false is normally ignored. In a misspelt or misplaced network option,
 * false is a restriction that must not be lost.
 */
static bool is_about_network(const char *name)
{
	static const char *const words[] = { "allow",	"egress", "internet", "localhost",
					     "network", "public", "traffic" };

	for (size_t i = 0; i < COUNT(words); i++)
		if (strcasestr(name, words[i]))
			return true;
	return false;
}

static struct schema_check new_check(const struct request *request)
{
	return (struct schema_check){ .schemas = request->server->schemas,
				      .matches_format = string_has_format,
				      .rejects_false = is_about_network };
}

int body_parse(struct request *request, const char *text, size_t size)
{
	const char *schema = request->route->schema ? request->route->schema : "EmptyRequest";
	struct schema_check check = new_check(request);
	struct error err;

	if (require_memory(request, memory_for_json(text, size)) < 0)
		return -1;
	request->body = size ? json_parse_with_limit(text, size, body_limit(request), &err)
			     : json_new(JSON_OBJECT);
	if (!request->body)
		return refuse(request, FAULT_INVALID, "the body is not valid JSON: %s", err.text);
	if (schema_check(&check, schema, request->body, &err) == 0)
		return 0;
	if (err.status != STATUS_INVALID)
		return refuse_with_error(request, &err);
	/* The API's contract makes every bad rollback request a 400, whatever is wrong with it. */
	if (check.is_shape_error && !same(schema, "RollbackRequest"))
		return refuse(request, FAULT_UNPROCESSABLE, "%s", err.text);
	set_refusal(request, FAULT_INVALID, "%s", err.text);
	return *check.field ? refusal_add_detail(request, "field", check.field) : -1;
}

int body_read(struct request *request)
{
	CLEANUP(buf_wipe) struct buf text = { 0 };

	if (body_receive(request, &text) < 0)
		return -1;
	if (!request->route->schema) {
		const int result = text.size ? body_parse(request, text.data, text.size) : 0;

		json_free(&request->body);
		return result;
	}
	if (!text.size && !(request->route->flags & ROUTE_BODY_OPTIONAL))
		return refuse(request, FAULT_INVALID, "the request needs a JSON body");
	if (text.size && !is_json(request))
		return refuse(request, FAULT_MEDIA_TYPE,
			      "the Content-Type must be application/json");
	return body_parse(request, text.data, text.size);
}

int validate_against_schema(const struct request *request, const char *schema, struct json *value,
			    struct error *err)
{
	struct schema_check check = new_check(request);

	return schema_check(&check, schema, value, err);
}

bool field_is_false(const struct json *object, const char *key)
{
	return json_get(object, key) && !json_true(object, key);
}
