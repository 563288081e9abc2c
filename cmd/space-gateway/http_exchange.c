#include "http_exchange.h"

#include <nghttp2/nghttp2.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"
#include "egress_log.h"
#include "redact_response.h"
#include "sign_request.h"

void message_free(struct message *message)
{
	http_head_free(&message->head);
	buf_free(&message->body);
	headers_free(&message->trailers);
	*message = (struct message){ 0 };
}

void exchange_free(struct flow *flow, struct exchange *exchange)
{
	message_free(&exchange->request);
	message_free(&exchange->response);
	for (size_t i = 0; i < exchange->interim_count; i++)
		http_head_free(&exchange->interim[i]);
	http_head_free(&exchange->replay_head);
	redaction_remove(exchange);
	sign_request_end(exchange);
	grant_release(flow, &exchange->grant);
	free(exchange->authority);
	free(exchange);
}

struct message *exchange_raw_response(struct exchange *exchange)
{
	return exchange->redaction ? &exchange->redaction->raw : &exchange->response;
}

void exchange_respond(struct exchange *exchange, unsigned status, const char *format, ...)
{
	char text[1024];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof text, format, args);
	va_end(args);

	autofree char *line = format_string("space: %s\n", text);

	exchange_respond_with(exchange, status, "text/plain", line);
}

void exchange_respond_with(struct exchange *exchange, unsigned status, const char *content_type,
			   const char *body)
{
	struct message *response = &exchange->response;
	const char *method = exchange->request.head.method;
	char length[24];

	redaction_remove(exchange);
	sign_request_end(exchange);
	message_free(response);
	buf_add_string(&response->body, body);
	snprintf(length, sizeof length, "%zu", response->body.size);
	if (method && same(method, "HEAD"))
		buf_free(&response->body);
	response->head.status = status;
	headers_add(&response->head.headers, "Content-Type", content_type);
	headers_add(&response->head.headers, "Content-Length", length);
	response->head_complete = response->ended = true;
	exchange->websocket = false;
}

void exchange_fail(struct exchange *exchange, const char *cause)
{
	egress_log_failure(&exchange->grant.query, cause);
	if (!exchange->response.head_complete) {
		exchange_respond(exchange, 502, "%s: %s",
				 exchange->authority ? exchange->authority : "the server", cause);
		return;
	}
	exchange->broken = true;
	exchange->error_code = NGHTTP2_INTERNAL_ERROR;
}

bool exchange_can_replay(const struct exchange *exchange)
{
	const char *method = exchange->request.head.method;

	return !exchange->replayed && message_is_head_only(&exchange->request) &&
	       (same(method, "GET") || same(method, "HEAD"));
}

void exchange_keep_for_replay(struct exchange *exchange)
{
	const struct http_head *head = &exchange->request.head;

	exchange->replay_head = (struct http_head){ .method = copy_string(head->method),
						    .target = copy_string(head->target),
						    .is_http10 = head->is_http10 };
	headers_each(header, &head->headers)
		headers_add(&exchange->replay_head.headers, header.name, header.value);
}

void exchange_rewind(struct exchange *exchange)
{
	message_free(&exchange->request);
	message_free(&exchange->response);
	redaction_remove(exchange);
	sign_request_end(exchange);
	exchange->request = (struct message){ .head = exchange->replay_head,
					      .head_complete = true,
					      .ended = true };
	exchange->replay_head = (struct http_head){ 0 };
	exchange->replayed = true;
	exchange->dispatched = exchange->broken = false;
	exchange->error_code = 0;
}

void exchange_keep_interim(struct exchange *exchange)
{
	struct http_head *head = &exchange_raw_response(exchange)->head;

	if (exchange->redaction)
		redaction_apply_to_head(exchange->redaction, head);
	if (exchange->interim_count < MAX_INTERIM)
		exchange->interim[exchange->interim_count++] = *head;
	else
		http_head_free(head);
	*head = (struct http_head){ 0 };
}

bool message_is_head_only(const struct message *message)
{
	return message->ended && !message->body.size && !message->trailers.count;
}
