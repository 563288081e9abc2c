/* What a client has sent: its fields, its query and its body. */
#include "request.h"

#include <errno.h>
#include <string.h>
#include <strings.h>

#include "base/units.h"
#include "net/url.h"
#include "json/schema.h"

#define USUAL_BODY (2 * MIB)
/* Below this on average, a body is cut off even if it never stalls. */
#define SLOWEST_BYTES_A_SECOND 8192

const char *header(const struct request *request, const char *name)
{
	return fields_get(&request->head.fields, name);
}

const char *argument(const struct request *request, const char *name)
{
	return pairs_get(&request->arguments, name);
}

void query_values(const struct request *request, const char *name, struct list *values)
{
	autolist struct list pairs = { 0 };

	list_split(&pairs, request->query, "&");
	for (size_t i = 0; i < pairs.count; i++) {
		char *value = pairs.items[i], *key = strsep(&value, "=");

		for (char *plus = value; plus && (plus = strchr(plus, '+'));)
			*plus = ' ';
		percent_decode(key);
		if (value)
			percent_decode(value);
		if (same(key, name))
			list_add(values, value ? value : "");
	}
}

char *query_value(const struct request *request, const char *name)
{
	autolist struct list values = { 0 };

	query_values(request, name, &values);
	return values.count ? copy_string(values.items[0]) : NULL;
}

const char *bearer(const struct request *request)
{
	static const char scheme[] = "Bearer ";
	const char *value = header(request, "authorization");

	if (!value || strncasecmp(value, scheme, strlen(scheme)) != 0)
		return NULL;
	value += strlen(scheme);
	return value + strspn(value, " ");
}

static size_t most_bytes(const struct request *request)
{
	return request->route->most_bytes ? request->route->most_bytes : USUAL_BODY;
}

deadline_t body_deadline(const struct request *request, deadline_t begun, uint64_t received)
{
	const uint64_t patience = request->server->timeout_ms;

	return deadline_first(
		deadline_in(patience),
		begun + (deadline_t)(3 * patience + SECONDS(received) / SLOWEST_BYTES_A_SECOND));
}

int body_receive(struct request *request, struct buf *body)
{
	const size_t most = most_bytes(request);
	const deadline_t begun = deadline_in(0);
	struct client *client = request->client;
	CLEANUP(fields_free) struct fields trailers = { 0 };
	struct error err;
	int whole = 0;

	if (request->framing.left <= most &&
	    fields_have_token(&request->head.fields, "expect", "100-continue"))
		buf_add_string(&client->out, "HTTP/1.1 100 Continue\r\n\r\n");
	while (request->framing.left <= most && body->size <= most && !whole) {
		whole = http_body_read(&request->framing, &client->in, body, &trailers, &err);

		if (whole < 0)
			return refuse(request, FAULT_INVALID, "%s", err.text);
		if (!whole && client_await(client, body_deadline(request, begun, body->size)) < 0)
			return refuse(request, errno == ETIMEDOUT ? FAULT_TIMEOUT : FAULT_INVALID,
				      "the body did not arrive whole");
	}
	if (!whole || body->size > most)
		return refuse(request, FAULT_TOO_LARGE, "the body is longer than %zu bytes", most);
	request->body_read = true;
	return 0;
}

static bool is_json(const char *type)
{
	autofree char *media = copy_bytes(type, strcspn(type, "; \t"));

	lower_case(media);
	return same(media, "application/json") ||
	       (starts_with(media, "application/") && ends_with(media, "+json"));
}

int conforms(const struct request *request, const char *schema, struct json *value,
	     struct error *err)
{
	struct schema_check check = { .schemas = request->server->schemas, .fits = has_format };

	return schema_check(&check, schema, value, err);
}

int body_read(struct request *request)
{
	const char *type = header(request, "content-type");
	CLEANUP(buf_wipe) struct buf text = { 0 };

	if (body_receive(request, &text) < 0)
		return -1;
	if (!request->route->schema)
		return 0;
	if (!text.size && !(request->route->flags & BODY_OPTIONAL))
		return refuse(request, FAULT_INVALID, "the request needs a body");
	if (text.size && !(type && is_json(type)))
		return refuse(request, FAULT_MEDIA_TYPE,
			      "the Content-Type must be application/json");
	return body_take(request, text.data, text.size);
}

int body_take(struct request *request, const char *text, size_t size)
{
	const struct route *route = request->route;
	struct schema_check check = { .schemas = request->server->schemas, .fits = has_format };
	struct error err;

	request->body = size ? json_parse_within(text, size, most_bytes(request), &err)
			     : json_new(JSON_OBJECT);
	if (!request->body)
		return refuse(request, FAULT_INVALID, "the body is not JSON: %s", err.text);
	if (schema_check(&check, route->schema, request->body, &err) == 0)
		return 0;
	if (err.status != STATUS_INVALID)
		return refuse_for(request, &err);
	/* The contract has a bad rollback be a 400, whatever is wrong with it. */
	if (check.of_shape && !same(route->schema, "RollbackRequest"))
		return refuse(request, FAULT_SHAPE, "%s", err.text);
	set_refusal(request, FAULT_INVALID, "%s", err.text);
	return *check.field ? detail(request, "field", check.field) : -1;
}
