#include "redact_response.h"

#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/socket.h>

#include "base/text.h"
#include "channel.h"

#define PAUSE_MS 50
#define GRPC_PREFIX 5

struct redaction *redaction_ensure(struct exchange *exchange)
{
	if (!exchange->redaction) {
		exchange->redaction = allocate(sizeof *exchange->redaction);
		exchange->redaction->pause_deadline = NEVER;
	}
	return exchange->redaction;
}

void redaction_flush_on_pause(struct redaction *redaction, int socket)
{
	struct tcp_info info = { 0 };

	/*
	 * Allow three round trips, because a wait for the window to reopen, which the guest could
	 * cause, must not count as a pause.
	 */
	getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){ sizeof info });
	redaction->pause_ms = PAUSE_MS + 3 * (uint64_t)info.tcpi_rtt / 1000;
}

void redaction_remove(struct exchange *exchange)
{
	autofree struct redaction *redaction = take(exchange->redaction);

	if (redaction) {
		redactor_free(&redaction->redactor);
		message_free(&redaction->raw);
		content_codec_close(redaction->codec);
	}
}

void redaction_prepare_request(struct http_headers *headers)
{
	const bool had_accept_encoding = headers_get(headers, "accept-encoding");
	const bool gzip = headers_have_token(headers, "accept-encoding", "gzip");

	headers_remove(headers, "accept-encoding");
	if (had_accept_encoding)
		headers_add(headers, "Accept-Encoding", gzip ? "gzip" : "identity");
	headers_remove(headers, "grpc-accept-encoding");
	headers_remove(headers, "connect-accept-encoding");
	headers_remove(headers, "sec-websocket-extensions");
}

void redaction_apply_to_head(const struct redaction *redaction, struct http_head *head)
{
	redactor_apply(&redaction->redactor, head->headers.text.data, head->headers.text.size);
	if (head->reason)
		redactor_apply(&redaction->redactor, head->reason, strlen(head->reason));
}

static bool is_length_prefixed(const char *content_type)
{
	autofree char *type = copy_string(content_type ? content_type : "");

	lower_case(type);
	return starts_with(type, "application/connect+") ||
	       (starts_with(type, "application/grpc") &&
		!starts_with(type, "application/grpc-web-text"));
}

static int redact_head(struct exchange *exchange, struct error *err)
{
	struct redaction *redaction = exchange->redaction;
	struct http_head *head = &redaction->raw.head;
	const char *coding = headers_get(&head->headers, "content-encoding");
	const char *type = headers_get(&head->headers, "content-type");
	const size_t codings = headers_count(&head->headers, "content-encoding");
	const bool has_no_body = message_is_head_only(&redaction->raw) || head->status == 204 ||
				 head->status == 304 || same(exchange->request.head.method, "HEAD");
	const bool encoded =
		coding && (codings > 1 || (*coding && strcasecmp(coding, "identity") != 0));

	redaction->grpc = is_length_prefixed(type);
	/* No client waits for each piece of a body whose length is known. */
	if (redaction->grpc || headers_get(&head->headers, "content-length"))
		redaction->pause_ms = 0;
	if (encoded && !has_no_body) {
		redaction->codec =
			codings == 1 && head->status != 206 ? content_codec_open(coding) : NULL;
		if (!redaction->codec)
			return fail(
				err, STATUS_FAILED,
				"cannot redact secrets from a response with this Content-Encoding");
	}
	/*
	 * Remove it even if there is no body: the compressed length reveals how closely a guess
	 * matches the secret.
	 */
	if (encoded)
		headers_remove(&head->headers, "content-length");
	redaction_apply_to_head(redaction, head);
	exchange->response.head = *head;
	*head = (struct http_head){ .status = head->status };
	exchange->response.head_complete = true;
	return 0;
}

/* Returns 1 if the first COUNT bytes end at the end of a message, 0 if not, and -1 on an error. */
static int track_grpc_messages(struct redaction *redaction, const struct buf *bytes, size_t count,
			       struct error *err)
{
	for (size_t at = 0; at < count;) {
		if (redaction->prefix_seen < GRPC_PREFIX) {
			const uint8_t byte = (uint8_t)bytes->data[at++];

			if (!redaction->prefix_seen && (byte & 1))
				return fail(err, STATUS_FAILED,
					    "cannot redact secrets from a compressed gRPC message");
			redaction->message_left =
				redaction->prefix_seen++ ? redaction->message_left << 8 | byte : 0;
		} else {
			const size_t left = count - at;
			const size_t size = left < redaction->message_left
						    ? left
						    : (size_t)redaction->message_left;

			at += size;
			redaction->message_left -= size;
		}
		if (redaction->prefix_seen == GRPC_PREFIX && !redaction->message_left)
			redaction->prefix_seen = 0;
	}
	return !redaction->prefix_seen;
}

/* Feeds body bytes to the redactor, and sets *MODE to how much of them may then be flushed. */
static int feed_body(struct redaction *redaction, enum redactor_flush_mode *mode, struct error *err)
{
	autobuf struct buf decoded = { 0 };
	struct buf *plain = redaction->codec ? &decoded : &redaction->raw.body;
	const int more = redaction->codec
				 ? content_codec_decode(redaction->codec, &redaction->raw.body,
							plain, QUEUE_LIMIT)
				 : 0;
	/* Taking a whole HTTP/2 window at once would fill every buffer on the way to the guest. */
	const size_t count =
		redaction->codec || plain->size < QUEUE_LIMIT ? plain->size : QUEUE_LIMIT;
	const int at_message_end =
		redaction->grpc ? track_grpc_messages(redaction, plain, count, err) : 0;

	if (more < 0)
		return fail(err, STATUS_FAILED, "the compressed response is damaged");
	redaction->codec_has_more = more;
	redactor_feed(&redaction->redactor, plain, count);
	*mode = at_message_end ? REDACTOR_FLUSH_ALL : REDACTOR_FLUSH_SAFE;
	redaction->pause_deadline = redaction->pause_ms ? deadline_in(redaction->pause_ms) : NEVER;
	return at_message_end < 0 ? -1 : 0;
}

static void flush_body(struct redaction *redaction, enum redactor_flush_mode mode, bool last,
		       struct message *response)
{
	autobuf struct buf plain = { 0 };

	redactor_flush(&redaction->redactor, last ? REDACTOR_FLUSH_ALL : mode,
		       redaction->codec ? &plain : &response->body);
	if (redaction->codec)
		content_codec_encode(redaction->codec, &plain, last, &response->body);
	if (mode != REDACTOR_FLUSH_SAFE || !redaction->redactor.held.size)
		redaction->pause_deadline = NEVER;
	if (last) {
		response->trailers = redaction->raw.trailers;
		redaction->raw.trailers = (struct http_headers){ 0 };
		redactor_apply(&redaction->redactor, response->trailers.text.data,
			       response->trailers.text.size);
		response->ended = true;
	}
}

int redaction_step(struct exchange *exchange, bool paused, struct error *err)
{
	struct redaction *redaction = exchange->redaction;
	struct message *response = &exchange->response;
	const bool fresh = redaction->raw.head_complete && !response->head_complete,
		   waiting = redaction->raw.body.size || redaction->codec_has_more;
	enum redactor_flush_mode mode = REDACTOR_FLUSH_UNMATCHED;

	if (fresh && redact_head(exchange, err) < 0)
		return -1;
	if (!response->head_complete || response->ended ||
	    (waiting && response->body.size >= QUEUE_LIMIT)) {
		redaction->pause_deadline = NEVER;
		return fresh;
	}
	if (!waiting && !redaction->raw.ended &&
	    !(paused && deadline_left(redaction->pause_deadline) == 0))
		return fresh;
	if (waiting && feed_body(redaction, &mode, err) < 0)
		return -1;

	const bool last =
		redaction->raw.ended && !redaction->raw.body.size && !redaction->codec_has_more;

	if (last && redaction->codec && !content_codec_is_complete(redaction->codec))
		return fail(err, STATUS_FAILED, "the compressed response is truncated");
	flush_body(redaction, mode, last, response);
	return 1;
}
