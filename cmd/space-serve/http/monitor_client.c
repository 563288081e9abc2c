/*
 * The front end's side of ../protocol.h: calls to the monitor, the tools that the monitor runs for
 * a request, and idempotency keys.
 */
#include "request.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "api/tool_call.h"
#include "base/units.h"

#define TOOL_TIMEOUT_MS SECONDS(600)
#define MAX_OUTPUT (256 * MIB)

struct json *monitor_call(struct request *request, enum verb verb, struct json *args, int *fd,
			  struct error *err)
{
	autoclose int received_fd = -1;

	args = args ? args : json_new(JSON_OBJECT);
	json_add_number(args, "verb", verb);

	const bool was_sent = ipc_channel_send(request->ipc, args, -1) == 0;

	if (!was_sent && errno == EMSGSIZE) {
		error_set(err, STATUS_INVALID, "the request is too large");
		return NULL;
	}

	autojson struct json *answer =
		was_sent ? ipc_channel_receive(request->ipc, &received_fd) : NULL;

	if (!answer) {
		request->close = true;
		error_set(err, STATUS_TIMED_OUT, "the server is closing this connection");
		return NULL;
	}
	if (!json_get(answer, "result")) {
		error_from_json(answer, err);
		return NULL;
	}
	if (fd)
		*fd = take_fd(&received_fd);

	struct json *result = take(answer->first);

	answer->first = take(result->next);
	return result;
}

struct json *monitor_call_or_refuse(struct request *request, enum verb verb, struct json *args)
{
	struct error err;
	struct json *result = monitor_call(request, verb, args, NULL, &err);

	if (!result)
		refuse_with_error(request, &err);
	return result;
}

int monitor_do_or_refuse(struct request *request, enum verb verb, struct json *args)
{
	autojson struct json *result = monitor_call_or_refuse(request, verb, args);

	return result ? 0 : -1;
}

int monitor_call_for_record(struct request *request, enum verb verb, struct json *args,
			    const struct api_record_type *type, void *record, int *fd,
			    struct error *err)
{
	autojson struct json *result = monitor_call(request, verb, args, fd, err);

	return result ? api_record_decode(type, result, record, err) : -1;
}

struct json *call_new(const struct request *request, const char *form)
{
	return OBJECT({ "form", json_of_string(form) },
		      { "sandbox", json_of_string(request->sandbox) },
		      { "options", json_new(JSON_ARRAY) }, { "operands", json_new(JSON_ARRAY) });
}

void call_add_option(struct json *call, const char *format, ...)
{
	autofree char *text = NULL;
	va_list args;

	va_start(args, format);

	const int size = vasprintf(&text, format, args);

	va_end(args);
	json_add_string((struct json *)json_get(call, "options"), NULL,
			or_abort(size < 0 ? NULL : text));
}

void call_add_operand(struct json *call, const char *operand)
{
	json_add_string((struct json *)json_get(call, "operands"), NULL, operand);
}

int tool_begin_with_verb(struct request *request, enum verb verb, struct json *args)
{
	struct error err;
	autojson struct json *result = monitor_call(request, verb, args, &request->tool.fd, &err);

	request->tool.ended = false;
	buf_free(&request->tool.in);
	return result ? 0 : refuse_with_error(request, &err);
}

int tool_begin(struct request *request, struct json *call)
{
	return tool_begin_with_verb(request, VERB_TOOL_RUN, OBJECT({ "call", call }));
}

void tool_send_input(struct request *request, struct buf *input)
{
	const deadline_t deadline = deadline_in(TOOL_TIMEOUT_MS);

	buf_move(&request->tool.out, input, input->size);
	while (request->tool.out.size && !request->tool.ended &&
	       pump(request, -1, deadline) == PUMP_CONTINUE)
		;
	shutdown(request->tool.fd, SHUT_WR);
}

int tool_wait_output(struct request *request)
{
	const deadline_t deadline = deadline_earlier(
		request->deadline,
		request->tool.deadline ? request->tool.deadline : deadline_in(TOOL_TIMEOUT_MS));
	const size_t before = request->tool.in.size;

	while (!request->tool.ended && request->tool.in.size == before)
		if (before > MAX_OUTPUT || pump(request, -1, deadline) != PUMP_CONTINUE)
			return -1;
	return request->tool.in.size > before;
}

struct json *tool_next_row(struct request *request)
{
	struct json *row;

	while (!(row = json_next_line(&request->tool.in)) && tool_wait_output(request) > 0)
		;
	return row;
}

int tool_end(struct request *request, struct error *err)
{
	const bool terminate = !request->tool.ended;

	close_fd(&request->tool.fd);
	buf_free(&request->tool.out);

	autojson struct json *result =
		monitor_call(request, VERB_TOOL_WAIT,
			     OBJECT({ "terminate", json_of_bool(terminate) }), NULL, err);

	json_free(&request->warnings);
	request->warnings = json_copy(json_get(result, "warnings"));
	if (terminate)
		return fail_with_cause(err, ECANCELED, STATUS_FAILED,
				       "the request was interrupted");
	return result ? 0 : -1;
}

struct json *tool_collect(struct request *request, struct error *err)
{
	autojson struct json *rows = json_new(JSON_ARRAY);
	struct buf *in = &request->tool.in;
	uint64_t memory = request->memory_for_body;
	int reserved = 0;

	request->tool.deadline = deadline_in(TOOL_TIMEOUT_MS);
	do {
		const char *newline = in->size ? memrchr(in->data, '\n', in->size) : NULL;
		const size_t whole = newline ? (size_t)(newline - in->data) : 0;

		memory += memory_for_json(in->data, whole);
		reserved = reserve_memory(request, memory + in->size - whole, err);
		for (struct json *row; reserved == 0 && (row = json_next_line(in));)
			json_add(rows, NULL, row);
	} while (reserved == 0 && tool_wait_output(request) > 0);
	request->tool.deadline = 0;
	if (reserved < 0) {
		tool_end(request, &(struct error){ 0 });
		return NULL;
	}
	return tool_end(request, err) < 0 ? NULL : take(rows);
}

struct json *tool_run_rows(struct request *request, struct json *call)
{
	struct error err;

	if (tool_begin(request, call) < 0)
		return NULL;

	struct json *rows = tool_collect(request, &err);

	if (!rows)
		refuse_with_error(request, &err);
	return rows;
}

struct json *tool_first_row(struct request *request, const struct json *rows)
{
	if (rows && !rows->first)
		set_refusal(request, FAULT_INTERNAL, "the tool exited without printing a result");
	return json_copy(json_first(rows));
}

struct json *tool_run_object(struct request *request, struct json *call)
{
	autojson struct json *rows = tool_run_rows(request, call);

	return tool_first_row(request, rows);
}

int tool_run(struct request *request, struct json *call)
{
	autojson struct json *rows = tool_run_rows(request, call);

	return rows ? 0 : -1;
}

int idempotency_save(struct request *request, struct json *saved, uint64_t ttl_ms)
{
	return monitor_do_or_refuse(
		request, VERB_KEY_SAVE,
		OBJECT({ "outcome", saved }, { "ttl_ms", json_of_number(ttl_ms) },
		       { "sandbox_id", json_of_string(request->sandbox) },
		       { "frees_resource",
			 json_of_bool(request->route->flags & ROUTE_FREES_RESOURCES) }));
}

int idempotency_check_limits(struct request *request)
{
	return monitor_do_or_refuse(
		request, VERB_KEY_CHECK_LIMITS,
		OBJECT({ "frees_resource",
			 json_of_bool(request->route->flags & ROUTE_FREES_RESOURCES) }));
}

int idempotency_save_after_effect(struct request *request, struct json *saved, uint64_t ttl_ms)
{
	if (idempotency_save(request, saved, ttl_ms) == 0)
		return 0;
	return refuse(request, FAULT_OUTCOME_UNKNOWN,
		      "the request took effect, but its Idempotency-Key could not be recorded");
}

int idempotency_save_and_reply(struct request *request, struct json *value, uint64_t ttl_ms)
{
	autojson struct json *owned = value;

	if (idempotency_save_after_effect(request, OBJECT({ "reply", json_copy(value) }), ttl_ms) <
	    0)
		return -1;
	return reply_json(request, 200, take(owned));
}
