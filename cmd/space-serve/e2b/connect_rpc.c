/*
 * The Connect RPC protocol. In a stream, each message is preceded by a byte of flags and by its
 * length.
 */
#include "e2b.h"

#include <string.h>

#include "base/frame.h"
#include "base/units.h"

#define STREAM_TYPE "application/connect+json"
#define END_OF_STREAM 2
#define PING_HEADER "Keepalive-Ping-Interval"
#define MAX_HEADER_NUMBER UINT64_C(9999999999)
#define DEFAULT_PING_MS SECONDS(50)

static const struct code {
	const char *name;
	unsigned status;
} codes[FAULT_COUNT] = {
	[FAULT_INVALID] = { "invalid_argument", 400 },
	[FAULT_UNPROCESSABLE] = { "invalid_argument", 400 },
	[FAULT_UNAUTHORIZED] = { "unauthenticated", 401 },
	[FAULT_FORBIDDEN] = { "permission_denied", 403 },
	[FAULT_NOT_FOUND] = { "not_found", 404 },
	[FAULT_METHOD] = { "unimplemented", 405 },
	[FAULT_MEDIA_TYPE] = { "unimplemented", 415 },
	[FAULT_NOT_IMPLEMENTED] = { "unimplemented", 501 },
	[FAULT_TIMEOUT] = { "deadline_exceeded", 504 },
	[FAULT_CONFLICT] = { "already_exists", 409 },
	[FAULT_PRECONDITION] = { "failed_precondition", 400 },
	[FAULT_TOO_LARGE] = { "resource_exhausted", 429 },
	[FAULT_QUOTA] = { "resource_exhausted", 429 },
	[FAULT_RATE] = { "resource_exhausted", 429 },
	[FAULT_DISK_FULL] = { "resource_exhausted", 429 },
	[FAULT_CAPACITY] = { "unavailable", 503 },
	[FAULT_UNAVAILABLE] = { "unavailable", 503 },
	[FAULT_NOT_READY] = { "unavailable", 503 },
};

static struct code code_of(const struct request *request)
{
	const struct code code =
		codes[request->sandbox_absent ? FAULT_UNAVAILABLE : request->fault];

	return code.name ? code : (struct code){ "internal", 500 };
}

static struct json *error_of(const struct request *request)
{
	return OBJECT(
		{ "code", json_of_string(code_of(request).name) },
		{ "message", json_of_string(fault_message(request->fault, &request->error)) });
}

static bool is_stream(const struct request *request)
{
	const char *type = request_header(request, "content-type");

	return type && starts_with(type, STREAM_TYPE);
}

/* Connect's framing is the same as that of the guest protocol, so the same functions write it. */
static void send_frame(struct request *request, uint8_t flags, struct json *message)
{
	autobuf struct buf out = { 0 };
	const size_t begun = frame_begin(&out, flags);

	json_write(&out, message);
	json_free(&message);
	frame_end(&out, begun);
	if (!request->status)
		stream_begin(request, 200, STREAM_TYPE);
	stream_add(request, &out);
	request->keepalive_deadline = 0;
}

void connect_send(struct request *request, struct json *message)
{
	send_frame(request, 0, message);
}

int connect_end(struct request *request, bool failed)
{
	send_frame(request, END_OF_STREAM, OBJECT({ "error", failed ? error_of(request) : NULL }));
	stream_end(request);
	buffered_socket_flush(request->client, MAX_STALL_MS);
	return 0;
}

void connect_refuse(struct request *request)
{
	add_retry_after(request);
	if (is_stream(request))
		connect_end(request, true);
	else
		reply_json(request, code_of(request).status, error_of(request));
}

int connect_open(struct request *request)
{
	autobuf struct buf bytes = { 0 };
	struct frame frame;

	if (!is_stream(request))
		return refuse(request, FAULT_MEDIA_TYPE, "the Content-Type must be " STREAM_TYPE);
	if (body_receive(request, &bytes) < 0)
		return -1;
	if (frame_peek(bytes.data, bytes.size, bytes.size, &frame) <= 0 || frame.type ||
	    frame_total_size(&frame) != bytes.size)
		return refuse(request, FAULT_INVALID,
			      "the body must be exactly one uncompressed Connect message");
	return body_parse(request, frame.data, frame.size);
}

static int await_more(struct request *request, struct buf *pending, deadline_t deadline)
{
	const size_t before = pending->size;
	int whole;

	while (!(whole = body_read_available(request, pending)) && pending->size == before)
		if (body_wait(request, deadline_earlier(deadline, deadline_in(MAX_STALL_MS))) < 0)
			return -1;
	return whole < 0 ? -1 : require_memory(request, memory_for_text(pending->size));
}

int connect_next(struct request *request, struct buf *pending, deadline_t deadline)
{
	struct frame frame;
	int whole;

	if (!is_stream(request))
		return refuse(request, FAULT_MEDIA_TYPE, "the Content-Type must be " STREAM_TYPE);
	if (!request->body)
		body_send_continue(request);
	json_free(&request->body);
	while (!(whole = frame_peek(pending->data, pending->size, request->route->max_body_bytes,
				    &frame)) &&
	       !request->body_read)
		if (await_more(request, pending, deadline) < 0)
			return -1;
	if (!pending->size)
		return 0;
	if (whole < 0)
		return refuse(request, FAULT_TOO_LARGE, "a message is larger than %zu bytes",
			      request->route->max_body_bytes);
	if (!whole || frame.type)
		return refuse(request, FAULT_INVALID,
			      "each Connect message must be complete and uncompressed");
	if (body_parse(request, frame.data, frame.size) < 0)
		return -1;
	buf_consume(pending, frame_total_size(&frame));
	return 1;
}

/* Sets NUMBER to 0 if there is no such header. */
static int read_number(struct request *request, const char *name, uint64_t *number)
{
	const char *text = request_header(request, name);

	*number = 0;
	if (text && parse_number(text, 0, MAX_HEADER_NUMBER, number, NULL) < 0)
		return refuse(request, FAULT_INVALID,
			      "%s must be a whole number of up to 10 digits", name);
	return 0;
}

int connect_read_headers(struct request *request)
{
	const char *version = request_header(request, "connect-protocol-version");
	uint64_t timeout, interval;

	if (version && !same(version, "1"))
		return refuse(request, FAULT_INVALID, "Connect-Protocol-Version must be 1");
	if (read_number(request, "Connect-Timeout-Ms", &timeout) < 0 ||
	    read_number(request, PING_HEADER, &interval) < 0)
		return -1;
	request->deadline = timeout ? deadline_in(timeout) : NEVER;
	return 0;
}

bool connect_pump(struct request *request, const struct json *ping, deadline_t deadline)
{
	struct buffered_socket *client = request->client;
	uint64_t interval_seconds;

	if (read_number(request, PING_HEADER, &interval_seconds) < 0)
		return false;
	buffered_socket_send_pending(client);
	if (!request->keepalive_deadline)
		request->keepalive_deadline =
			deadline_in(interval_seconds ? SECONDS(interval_seconds) : DEFAULT_PING_MS);

	const bool stalled = client->out.size > 0;
	const enum pump_result flow =
		pump(request, -1,
		     deadline_earlier(deadline, stalled ? deadline_in(MAX_STALL_MS)
							: request->keepalive_deadline));

	if (flow == PUMP_TIMED_OUT && !deadline_left(deadline))
		set_refusal(request, FAULT_TIMEOUT, "the call timed out");
	else if (flow == PUMP_MONITOR_GONE)
		set_refusal(request, FAULT_UNAVAILABLE, "the server is closing this connection");
	else if (flow == PUMP_CLIENT_GONE || (flow == PUMP_TIMED_OUT && stalled) ||
		 (client->ended && client->on_socket))
		client->broken = true;
	else if (flow == PUMP_TIMED_OUT)
		connect_send(request, json_copy(ping));
	return !client->broken &&
	       (flow == PUMP_CONTINUE || (flow == PUMP_TIMED_OUT && deadline_left(deadline)));
}
