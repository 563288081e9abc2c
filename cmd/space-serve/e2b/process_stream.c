#include "process_stream.h"

#include <errno.h>

void process_stream_send(struct request *request, struct json *line)
{
	json_write(&request->tool.out, line);
	buf_add_string(&request->tool.out, "\n");
	json_free(&line);
}

static int refuse_ended(struct request *request)
{
	struct error err;

	if (tool_end(request, &err) == 0)
		return refuse(request, FAULT_NOT_FOUND, "the command has ended");
	if (err.status == STATUS_NOT_FOUND && require_sandbox(request) < 0)
		return -1;
	if (err.reason == REASON_NO_SUCH_USER)
		return refuse(request, FAULT_UNAUTHORIZED, "%s", err.text);
	if (err.status == STATUS_CANNOT_RUN || err.status == STATUS_NO_COMMAND)
		return refuse(request, FAULT_INVALID, "%s", err.text);
	request->sandbox_absent = err.cause == ECANCELED;
	return refuse_guest_tool_error(request, &err);
}

struct json *process_stream_receive(struct request *request, deadline_t deadline)
{
	struct buffered_socket *client = request->client;
	enum pump_result flow = PUMP_CONTINUE;
	struct json *line;

	while (!(line = json_next_line(&request->tool.in)) && !request->tool.ended &&
	       flow == PUMP_CONTINUE && !(client->ended && client->on_socket))
		flow = pump(request, -1, deadline);
	if (line)
		return line;
	if (request->tool.ended)
		refuse_ended(request);
	else if (flow == PUMP_TIMED_OUT)
		set_refusal(request, FAULT_TIMEOUT, "the call timed out");
	else
		set_refusal(request, FAULT_UNAVAILABLE, "the call was interrupted");
	return NULL;
}

struct json *process_stream_begin(struct request *request, struct json *line, deadline_t deadline)
{
	autojson struct json *owned = line;
	const int wake = require_running(request, json_get(line, "argv") != NULL, false);

	if (wake < 0)
		return NULL;

	struct json *call = call_new(request, "stream");

	json_add_bool(call, "wake", wake);
	if (tool_begin(request, call) < 0)
		return NULL;
	process_stream_send(request, take(owned));
	return process_stream_receive(request, deadline);
}

struct json *process_stream_join(struct request *request, const struct json *message,
				 const char *output, deadline_t deadline)
{
	struct json *line = json_copy_field(message, "process");

	json_add_string(line, "output", output);
	json_add_bool(line, "share", true);
	return process_stream_begin(request, line, deadline);
}
