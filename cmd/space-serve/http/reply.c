/* Replies: refusals, complete bodies, streamed bodies and server-sent events. */
#include "request.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static const struct {
	const char *code;
	unsigned status;
	unsigned retry_after; /* in seconds; 0 if a retry cannot help */
} faults[FAULT_COUNT] = {
	[FAULT_INVALID] = { "invalid_request", 400, 0 },
	[FAULT_UNAUTHORIZED] = { "unauthorized", 401, 0 },
	[FAULT_FORBIDDEN] = { "forbidden", 403, 0 },
	[FAULT_NOT_FOUND] = { "not_found", 404, 0 },
	[FAULT_METHOD] = { "invalid_request", 405, 0 },
	[FAULT_TIMEOUT] = { "invalid_request", 408, 0 },
	[FAULT_CONFLICT] = { "conflict", 409, 0 },
	[FAULT_KEY_REUSED] = { "idempotency_conflict", 409, 0 },
	[FAULT_PRECONDITION] = { "failed_precondition", 412, 0 },
	[FAULT_TOO_LARGE] = { "invalid_request", 413, 0 },
	[FAULT_MEDIA_TYPE] = { "invalid_request", 415, 0 },
	[FAULT_RANGE] = { "invalid_request", 416, 0 },
	[FAULT_UNPROCESSABLE] = { "invalid_request", 422, 0 },
	[FAULT_QUOTA] = { "quota_exceeded", 429, 0 },
	[FAULT_RATE] = { "rate_limited", 429, 1 },
	[FAULT_HEAD_TOO_LARGE] = { "invalid_request", 431, 0 },
	[FAULT_INTERNAL] = { "internal", 500, 1 },
	[FAULT_OUTCOME_UNKNOWN] = { "internal", 500, 0 },
	[FAULT_NOT_IMPLEMENTED] = { "not_implemented", 501, 0 },
	[FAULT_UPSTREAM] = { "upstream_error", 502, 0 },
	[FAULT_CAPACITY] = { "capacity_unavailable", 503, 5 },
	[FAULT_UNAVAILABLE] = { "service_unavailable", 503, 1 },
	[FAULT_NOT_READY] = { "not_ready", 503, 2 },
	[FAULT_DISK_FULL] = { "invalid_request", 507, 0 },
};

void set_refusal(struct request *request, enum fault fault, const char *format, ...)
{
	struct error err = { .status = STATUS_FAILED };
	va_list args;

	va_start(args, format);
	vsnprintf(err.text, sizeof err.text, format, args);
	va_end(args);
	request->error = err;
	request->fault = fault;
	json_free(&request->details);
}

enum fault fault_from_error(const struct error *err)
{
	if (needs_reboot(err->reason) || err->reason == REASON_MOUNT_FAILED)
		return FAULT_CONFLICT;
	switch (err->status) {
	case STATUS_INVALID:
		return FAULT_INVALID;
	case STATUS_NOT_FOUND:
	case STATUS_NO_COMMAND:
		return FAULT_NOT_FOUND;
	case STATUS_CONFLICT:
		return err->cause == EALREADY ? FAULT_KEY_REUSED : FAULT_CONFLICT;
	case STATUS_DENIED:
		return FAULT_FORBIDDEN;
	case STATUS_NO_CAPACITY:
		return err->cause == EDQUOT  ? FAULT_QUOTA
		       : err->cause == EBUSY ? FAULT_RATE
					     : FAULT_CAPACITY;
	case STATUS_TIMED_OUT:
		return FAULT_UNAVAILABLE;
	case STATUS_CANNOT_RUN:
		return err->cause == EACCES   ? FAULT_FORBIDDEN
		       : err->cause == ENOENT ? FAULT_NOT_FOUND
					      : FAULT_INVALID;
	default:
		return err->cause == ECANCELED || err->cause == ECONNRESET ? FAULT_UNAVAILABLE
									   : FAULT_INTERNAL;
	}
}

int refuse_with_error(struct request *request, const struct error *err)
{
	const enum reason reason = err->reason;

	if (needs_reboot(reason))
		refuse_reboot(request, reason, NULL);
	else
		set_refusal(request, fault_from_error(err), "%s", err->text);
	request->error.reason = reason;
	return reason ? refusal_add_detail(request, "reason", reason_name(reason)) : -1;
}

int refuse_authentication(struct request *request, const struct error *err)
{
	return refuse(request,
		      err->status == STATUS_DENIED ? FAULT_UNAUTHORIZED : fault_from_error(err),
		      "%s", err->text);
}

const char *fault_code(enum fault fault)
{
	return faults[fault].code;
}

unsigned fault_status(enum fault fault)
{
	return faults[fault].status;
}

/* The messages of internal and capacity errors would reveal details of the host. */
const char *fault_message(enum fault fault, const struct error *err)
{
	return fault == FAULT_INTERNAL ? "internal server error; ask the administrator for details"
	       : fault == FAULT_CAPACITY ? "the server has no capacity now; retry later"
					 : err->text;
}

int refusal_add_detail(struct request *request, const char *key, const char *value)
{
	if (!request->details)
		request->details = json_new(JSON_ARRAY);
	json_add(request->details, NULL,
		 OBJECT({ "key", json_of_string(key) }, { "value", json_of_string(value) }));
	return -1;
}

static bool is_data_plane(const struct request *request)
{
	return request->route && (request->route->flags & ROUTE_DATA_PLANE) == ROUTE_DATA_PLANE;
}

/*
 * The data plane and the other routes have different error envelopes, and each has codes that the
 * other lacks.
 */
static enum fault fault_for_envelope(const struct request *request)
{
	const enum fault fault = request->fault;

	if (is_data_plane(request))
		return fault == FAULT_CAPACITY	 ? FAULT_UNAVAILABLE
		       : fault == FAULT_QUOTA	 ? FAULT_RATE
		       : fault == FAULT_INTERNAL ? FAULT_OUTCOME_UNKNOWN
						 : fault;
	return fault == FAULT_NOT_READY ? FAULT_UNAVAILABLE : fault;
}

struct json *refusal_view(const struct request *request)
{
	const enum fault fault = fault_for_envelope(request);

	return OBJECT({ "code", json_of_string(faults[fault].code) },
		      { "message", json_of_string(fault_message(request->fault, &request->error)) },
		      { "retryable", json_of_bool(faults[fault].retry_after) },
		      { "details", json_copy(request->details) });
}

void add_retry_after(struct request *request)
{
	const enum fault fault = fault_for_envelope(request);
	autofree char *seconds = format_string("%u", faults[fault].retry_after);

	if (faults[fault].retry_after && faults[fault].status != 500)
		headers_add(&request->fields, "Retry-After", seconds);
}

void reply_refusal(struct request *request)
{
	const enum fault fault = fault_for_envelope(request);
	struct json *view = refusal_view(request);

	add_retry_after(request);
	if (fault == FAULT_UNAUTHORIZED)
		headers_add(&request->fields, "WWW-Authenticate", "Bearer");
	if (is_data_plane(request)) {
		view = OBJECT({ "error", view });
	} else {
		json_add_string(view, "request_id", request->id);
		if (!request->details)
			json_add(view, "details", json_new(JSON_ARRAY));
	}
	reply_json(request, faults[fault].status, view);
}

void reply_begin(struct request *request, unsigned status, enum framing framing)
{
	if (framing == FRAMING_CHUNKED && request->head.is_http10)
		framing = FRAMING_CLOSE;
	request->close |= framing == FRAMING_CLOSE || !request->body_read || status == 101;
	request->close |= request->close_if_anonymous && !request->caller;
	if (framing == FRAMING_CHUNKED)
		headers_add(&request->fields, "Transfer-Encoding", "chunked");
	if (status != 101 && (request->close || request->head.is_http10))
		headers_add(&request->fields, "Connection",
			    request->close ? "close" : "keep-alive");
	request->status = status;
	request->reply_framing = framing;
	http_write_response(&request->client->out,
			    &(struct http_head){ .status = status, .headers = request->fields });
}

static void add_common_headers(struct request *request, const char *type)
{
	if (type)
		headers_add(&request->fields, "Content-Type", type);
	headers_add(&request->fields, "x-request-id", request->id);
}

int reply(struct request *request, unsigned status, const char *type, struct buf *body)
{
	autofree char *length = format_string("%zu", body ? body->size : 0);

	add_common_headers(request, type);
	headers_add(&request->fields, "Cache-Control", "no-store");
	if (status != 204)
		headers_add(&request->fields, "Content-Length", length);
	reply_begin(request, status, FRAMING_LENGTH);
	if (body && !same_or_null(request->head.method, "HEAD"))
		stream_add(request, body);
	return 0;
}

int reply_json(struct request *request, unsigned status, struct json *value)
{
	autobuf struct buf text = { 0 };

	json_write(&text, value);
	json_free(&value);
	buf_add_string(&text, "\n");
	return reply(request, status, "application/json", &text);
}

int reply_ok(struct request *request)
{
	return reply_json(request, 200, OBJECT({ "ok", json_of_bool(true) }));
}

void stream_begin(struct request *request, unsigned status, const char *type)
{
	add_common_headers(request, type);
	reply_begin(request, status, FRAMING_CHUNKED);
}

void stream_add(struct request *request, struct buf *data)
{
	http_body_write(request->reply_framing, data, &request->client->out);
}

void stream_end(struct request *request)
{
	http_body_end(request->reply_framing, &(struct http_headers){ 0 }, &request->client->out);
	buffered_socket_send_pending(request->client);
}

bool sse_is_requested(const struct request *request)
{
	const char *accepted = request_header(request, "accept");

	return accepted && strcasestr(accepted, "text/event-stream");
}

void sse_begin(struct request *request, unsigned status)
{
	headers_add(&request->fields, "Cache-Control", "no-cache");
	/* Otherwise nginx would buffer the events. */
	headers_add(&request->fields, "X-Accel-Buffering", "no");
	stream_begin(request, status, "text/event-stream");
}

void sse_add_event(struct request *request, uint64_t id, const char *name, struct json *data)
{
	autobuf struct buf text = { 0 };

	if (id)
		buf_printf(&text, "id: %" PRIu64 "\n", id);
	buf_printf(&text, "event: %s\ndata: ", name);
	json_write(&text, data);
	json_free(&data);
	buf_add_string(&text, "\n\n");
	stream_add(request, &text);
}
