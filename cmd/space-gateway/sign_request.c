#include "sign_request.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "egress_log.h"
#include "http/aws_sigv4.h"
#include "vault/value.h"

#define MAX_HELD_BODY (32 * MIB)
#define MAX_HELD_TOTAL (96 * MIB)

static _Atomic size_t held_total;

static void set_held_bytes(struct exchange *exchange, size_t size)
{
	held_total += size - exchange->held_bytes;
	exchange->held_bytes = size;
}

void sign_request_end(struct exchange *exchange)
{
	secret_json_wipe(&exchange->signing_key);
	set_held_bytes(exchange, 0);
}

void sign_request_begin(struct exchange *exchange, const struct json *key)
{
	struct http_headers *headers = &exchange->request.head.headers;

	/* A presigned URL brings its own signature, and AWS refuses a request that has two. */
	if (strstr(strchrnul(exchange->request.head.target, '?'), "X-Amz-Signature="))
		return;
	exchange->signing_key = json_copy(key);
	if (aws_is_s3(json_string(key, "signing_scope", "")) &&
	    !headers_get(headers, AWS_PAYLOAD_HEADER))
		headers_add(headers, AWS_PAYLOAD_HEADER, "UNSIGNED-PAYLOAD");
}

static int refuse(struct exchange *exchange, unsigned status, const char *cause)
{
	egress_log_refusal(&exchange->grant.query, cause);
	exchange_respond(exchange, status, "%s", cause);
	buf_free(&exchange->request.body);
	return -1;
}

/* The server cannot invite the body, as it gets nothing before the body is complete. */
static bool invite_body(struct exchange *exchange)
{
	struct http_headers *headers = &exchange->request.head.headers;

	if (!headers_have_token(headers, "expect", "100-continue"))
		return false;
	headers_remove(headers, "expect");
	exchange->interim[exchange->interim_count++] = (struct http_head){ .status = 100 };
	return true;
}

static bool is_too_large(const struct message *request)
{
	const char *length = headers_get(&request->head.headers, "content-length");

	return request->body.size > MAX_HELD_BODY ||
	       (length && strtoull(length, NULL, 10) > MAX_HELD_BODY);
}

static int sign_if_complete(struct exchange *exchange)
{
	struct message *request = &exchange->request;
	const struct json *key = exchange->signing_key;
	autofree char *stated =
		copy_optional(headers_get(&request->head.headers, AWS_PAYLOAD_HEADER));
	const char *host = headers_get(&request->head.headers, "host");
	autofree char *authority = copy_string(host ? host : exchange->authority);
	char computed[AWS_HASH_SIZE];

	if (stated && starts_with(stated, "STREAMING-AWS4-"))
		return refuse(
			exchange, 400,
			"cannot sign each chunk of a body; turn off the client's payload signing");
	if (!stated && is_too_large(request))
		return refuse(exchange, 413,
			      "cannot sign a body of more than 32 MiB, unless the request has the "
			      "header " AWS_PAYLOAD_HEADER);
	if (!stated && !request->ended && request->body.size && held_total > MAX_HELD_TOTAL)
		return refuse(exchange, 503, "too many large requests are waiting to be signed");
	if (!stated && !request->ended)
		return invite_body(exchange);
	if (!stated)
		aws_hash(request->body.data, request->body.size, computed);
	aws_sign_request(
		&(struct aws_signer){ .key_id = json_string(key, "key_id", ""),
				      .session_token = json_string(key, "session_token", NULL),
				      .region_and_service = json_string(key, "signing_scope", ""),
				      .signing_key = json_string(key, "value", ""),
				      .time_ms = json_number(key, "time", 0) },
		authority, stated ? stated : computed, &request->head);
	secret_json_wipe(&exchange->signing_key);
	return 1;
}

int sign_request_step(struct exchange *exchange)
{
	set_held_bytes(exchange, exchange->request.body.size);
	return exchange->signing_key ? sign_if_complete(exchange) : 0;
}
