/*
 * The calls of envd's Process service that act on a running command. Each waits for the guest's
 * confirmation.
 */
#include "process_stream.h"

#include <signal.h>
#include <string.h>

#include "base/base64.h"
#include "base/units.h"

/* In base64, this much fits in one line of space-stream. */
#define INPUT_CHUNK MIB

/*
 * Sends LINE to space-stream, and waits until it is accepted or refused. Takes ownership of LINE.
 */
static int send_and_confirm(struct request *request, const char *type, struct json *line,
			    deadline_t deadline)
{
	json_add_string(line, "type", type);
	json_add_number(line, "seq", 1);
	process_stream_send(request, line);

	autojson struct json *answer = process_stream_receive(request, deadline);
	const char *type_of_answer = json_string(answer, "type", "");

	if (!answer)
		return -1;
	if (same(type_of_answer, "accepted"))
		return 0;
	if (!same(type_of_answer, "refused") ||
	    reason_from_name(json_string(answer, "reason", NULL)) == REASON_COMMAND_ENDED)
		return refuse(request, FAULT_NOT_FOUND, "the command has ended");
	return refuse(request, FAULT_PRECONDITION, "%s", json_string(answer, "message", ""));
}

static int reply_empty_on_success(struct request *request, int result)
{
	return result < 0 ? -1 : reply_json(request, 200, json_new(JSON_OBJECT));
}

/* Protobuf's JSON allows both the standard and the URL-safe alphabet, and padding is optional. */
static bool decode_protobuf_base64(struct buf *bytes, const char *given)
{
	autofree char *text = format_string("%s%.*s", given, (int)(-strlen(given) % 4), "===");

	for (char *at = text; (at = strpbrk(at, "-_"));)
		*at = *at == '-' ? '+' : '/';
	return base64_decode(bytes, text);
}

static int send_input(struct request *request, const struct json *started,
		      const struct json *message, deadline_t deadline)
{
	const struct json *input = json_first(json_get(message, "input"));
	const bool terminal = json_true(started, "terminal");
	autobuf struct buf bytes = { 0 };

	if (same(input->key, "pty") != terminal)
		return refuse(request, FAULT_PRECONDITION,
			      "the input for this command must be sent as %s",
			      terminal ? "pty" : "stdin");
	if (!decode_protobuf_base64(&bytes, input->text))
		return refuse(request, FAULT_INVALID, "the input is not valid base64");
	do {
		const size_t size = bytes.size < INPUT_CHUNK ? bytes.size : INPUT_CHUNK;
		autobuf struct buf text = { 0 };

		base64_encode(&text, bytes.data, size);
		buf_consume(&bytes, size);
		if (send_and_confirm(request, "input",
				     OBJECT({ "data_base64", json_of_string(buf_string(&text)) }),
				     deadline) < 0)
			return -1;
	} while (bytes.size);
	return 0;
}

int e2b_send_input(struct request *request)
{
	const deadline_t deadline = request->deadline;
	autojson struct json *started =
		process_stream_join(request, request->body, "none", deadline);

	return reply_empty_on_success(
		request, started ? send_input(request, started, request->body, deadline) : -1);
}

int e2b_stream_input(struct request *request)
{
	const deadline_t deadline = request->deadline;
	autojson struct json *started = NULL;
	autobuf struct buf pending = { 0 };
	int found;

	while ((found = connect_next(request, &pending, deadline)) > 0) {
		const struct json *event = json_first(request->body);

		if (same(event->key, "keepalive"))
			continue;
		if (same(event->key, "start") == (started != NULL))
			return refuse(
				request, FAULT_INVALID,
				"the stream must have exactly one start event, before any data");
		if (started ? send_input(request, started, event, deadline) < 0
			    : !(started = process_stream_join(request, event, "none", deadline)))
			return -1;
	}
	if (found < 0)
		return -1;
	connect_send(request, json_new(JSON_OBJECT));
	return connect_end(request, false);
}

int e2b_close_input(struct request *request)
{
	const deadline_t deadline = request->deadline;
	autojson struct json *started =
		process_stream_join(request, request->body, "none", deadline);

	if (!started)
		return -1;
	if (json_true(started, "terminal"))
		return refuse(request, FAULT_PRECONDITION,
			      "cannot close the input of a pty; send Ctrl-D instead");
	return reply_empty_on_success(
		request, send_and_confirm(request, "close_stdin", json_new(JSON_OBJECT), deadline));
}

int e2b_resize(struct request *request)
{
	const struct json *size = json_get(json_get(request->body, "pty"), "size");
	const deadline_t deadline = request->deadline;
	autojson struct json *started =
		process_stream_join(request, request->body, "none", deadline);

	if (!started)
		return -1;
	return reply_empty_on_success(
		request, size ? send_and_confirm(request, "resize", json_copy(size), deadline) : 0);
}

int e2b_signal(struct request *request)
{
	const bool kills = same(json_string(request->body, "signal", ""), "SIGNAL_SIGKILL");
	const uint64_t number = json_number(request->body, "signal", kills ? SIGKILL : SIGTERM);
	const deadline_t deadline = request->deadline;
	autojson struct json *started =
		process_stream_join(request, request->body, "none", deadline);

	if (!started)
		return -1;
	return reply_empty_on_success(
		request, send_and_confirm(request, "signal",
					  OBJECT({ "signal", json_of_number(number) }), deadline));
}
