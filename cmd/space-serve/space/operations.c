/*
 * The routes for asynchronous operations. Events are not stored, but derived from an operation's
 * timestamps.
 */
#include "routes.h"

#include "base/io.h"
#include "base/units.h"

/* Most operations end within this time, so waiting for it saves their clients from polling. */
#define INLINE_WAIT_MS 1000
#define POLL_INTERVAL_MS 200

enum {
	CREATED = 1,
	CLAIMED,
	ENDED,
};

static bool failure_of(const struct operation *operation, struct error *err)
{
	return operation->error && error_from_json(operation->error, err);
}

static struct json *result_of(const struct operation *operation)
{
	if (operation->state != OPERATION_SUCCEEDED || *operation->volume_id)
		return json_of_string(NULL);
	if (!same(operation->kind, "fork_sandbox"))
		return OBJECT(
			{ "type", json_of_string("sandbox") },
			{ "sandbox_id", json_of_string(operation->sandbox_id) },
			{ "state", json_of_string(operation->sandbox_state) },
			{ "action", json_of_string(*operation->action ? operation->action : NULL) },
			{ "controller_response", json_of_string(NULL) });

	struct json *children = json_new(JSON_ARRAY);

	items_each(id, operation->created_ids.items, operation->created_ids.count)
		json_add(children, NULL, OBJECT({ "sandbox_id", json_of_string(*id) }));
	return OBJECT({ "type", json_of_string("fork") }, { "results", children });
}

/* Returns 0 if the event has not happened. */
static uint64_t time_of(const struct operation *operation, uint64_t event)
{
	return event == CREATED	  ? operation->created_at
	       : event == CLAIMED ? operation->started_at
				  : operation->completed_at;
}

/*
 * Returns the progress message, for the caller to free. It includes the warnings, for clients that
 * know only the fields of SPACE's specification.
 */
static char *progress_of(const struct operation *operation)
{
	autobuf struct buf text = { 0 };
	struct error err;

	if (failure_of(operation, &err))
		return needs_reboot(err.reason)
			       ? reboot_advice(&space_dialect, err.reason, NULL)
			       : copy_string(fault_message(fault_from_error(&err), &err));
	buf_add_string(&text, operation_state_names[operation->state]);
	json_each(warning, operation->warnings)
		buf_printf(&text, "; %s", json_string(warning, "message", ""));
	return copy_string(buf_string(&text));
}

static struct json *operation_view(const struct operation *operation)
{
	struct error err;
	const bool failed = failure_of(operation, &err);
	const enum fault fault = failed ? fault_from_error(&err) : FAULT_INTERNAL;
	const struct json *warnings = operation->warnings;
	autofree char *message = progress_of(operation);
	const char *volume = *operation->volume_id ? operation->volume_id : NULL;
	uint64_t latest = ENDED;

	while (latest > CREATED && !time_of(operation, latest))
		latest--;
	return OBJECT({ "id", json_of_string(operation->id) },
		      { "kind", json_of_string(operation->kind) },
		      { "state", json_of_string(operation_state_names[operation->state]) },
		      { "target_type", json_of_string(volume ? "volume" : "sandbox") },
		      { "target_id", json_of_string(volume ? volume : operation->sandbox_id) },
		      { "progress_message", json_of_string(message) },
		      { "terminal_error_code",
			json_of_string(!failed			 ? NULL
				       : fault == FAULT_INTERNAL ? "operation_failed"
								 : fault_code(fault)) },
		      { "terminal_error",
			failed ? OBJECT({ "message", json_of_string(message) },
					{ "reason", json_of_string(reason_name(err.reason)) })
			       : json_of_string(NULL) },
		      { "result", result_of(operation) },
		      { "warnings", warnings ? json_copy(warnings) : json_new(JSON_ARRAY) },
		      { "created_at", json_of_time(operation->created_at) },
		      { "started_at", json_of_time(operation->started_at) },
		      { "completed_at", json_of_time(operation->completed_at) },
		      { "updated_at", json_of_time(time_of(operation, latest)) });
}

static int load_operation(struct request *request, const char *id, struct operation *operation)
{
	struct error err;

	if (monitor_call_for_record(request, VERB_OPERATION_GET,
				    OBJECT({ "id", json_of_string(id) }), &operation_record,
				    operation, NULL, &err) < 0)
		return refuse_with_error(request, &err);
	return 0;
}

/*
 * Whether the operation failed quickly because of what was requested. The client then gets an error
 * in place of a 202.
 */
static bool was_refused(const struct operation *operation, struct error *err)
{
	const char *kind = operation->kind;

	/*
	 * Decide by the recorded times, so that a retry gets the same reply as the first request.
	 */
	if (!failure_of(operation, err) ||
	    operation->completed_at >= operation->created_at + INLINE_WAIT_MS ||
	    !(same(kind, "create_sandbox") || same(kind, "fork_sandbox") ||
	      same(kind, "update_sandbox")))
		return false;

	const enum fault fault = fault_from_error(err);

	return fault == FAULT_INVALID || fault == FAULT_NOT_FOUND || fault == FAULT_FORBIDDEN ||
	       fault == FAULT_QUOTA || err->reason == REASON_VOLUME_IN_USE;
}

int operation_reply_accepted(struct request *request, enum verb verb, struct json *args)
{
	autooperation struct operation operation = { 0 };
	autoclose int done = -1;
	struct error err;

	if (monitor_call_for_record(request, verb, args, &operation_record, &operation, &done,
				    &err) < 0)
		return refuse_with_error(request, &err);
	if (done >= 0) {
		wait_fd(done, POLLIN, -1, deadline_in(INLINE_WAIT_MS));
		/* If this fails, the reply describes the operation as it was queued. */
		load_operation(request, operation.id, &operation);
	}
	if (was_refused(&operation, &err))
		return refuse_with_error(request, &err);
	if (*operation.volume_id)
		return reply_json(request, 202, operation_view(&operation));
	return reply_json(request, 202,
			  OBJECT({ "operation_id", json_of_string(operation.id) },
				 { "sandbox_id", json_of_string(operation.sandbox_id) },
				 { "operation",
				   operation.completed_at ? operation_view(&operation) : NULL }));
}

int operation_submit(struct request *request, const char *kind, const char *action,
		     struct json *call, struct json *placeholder)
{
	return operation_reply_accepted(request, VERB_OPERATION_CREATE,
					OBJECT({ "kind", json_of_string(kind) },
					       { "action", json_of_string(action) },
					       { "sandbox_id", json_of_string(request->sandbox) },
					       { "call", call }, { "placeholder", placeholder }));
}

int operation_submit_and_wait(struct request *request, const char *kind, struct json *call,
			      struct operation *operation)
{
	const deadline_t deadline = deadline_in(MAX_STALL_MS);
	struct json *args =
		call ? OBJECT({ "kind", json_of_string(kind) },
			      { "sandbox_id", json_of_string(request->sandbox) }, { "call", call })
		     : OBJECT({ "id", json_copy_field(request->key_record, "operation") });
	autoclose int done = -1;
	struct error err;

	if (monitor_call_for_record(request, call ? VERB_OPERATION_CREATE : VERB_OPERATION_GET,
				    args, &operation_record, operation, &done, &err) < 0)
		return refuse_with_error(request, &err);
	while (!operation->completed_at) {
		if (!deadline_left(deadline))
			return refuse(
				request, FAULT_UNAVAILABLE,
				"timed out waiting for the operation, which has not finished");
		/* Only the request that started the operation has a descriptor. Others poll. */
		poll(&(struct pollfd){ done, POLLIN, 0 }, 1,
		     done < 0 ? POLL_INTERVAL_MS : deadline_left(deadline));
		close_fd(&done);
		if (load_operation(request, operation->id, operation) < 0)
			return -1;
	}
	return failure_of(operation, &err) ? refuse_with_error(request, &err) : 0;
}

int operation_replay(struct request *request, const char *id)
{
	return operation_reply_accepted(request, VERB_OPERATION_GET,
					OBJECT({ "id", json_of_string(id) }));
}

int get_operation(struct request *request)
{
	autooperation struct operation operation = { 0 };

	if (load_operation(request, route_argument(request, "operation"), &operation) < 0)
		return -1;
	return reply_json(request, 200, operation_view(&operation));
}

/* Returns NULL if the event has not happened. */
static struct json *event_view(const struct operation *operation, uint64_t sequence)
{
	const char *const types[] = { NULL, "created", "claimed",
				      operation->error ? "failed" : "completed" };
	const char *const states[] = { NULL, "queued", "running",
				       operation_state_names[operation->state] };

	if (!time_of(operation, sequence))
		return NULL;
	return OBJECT({ "operation_id", json_of_string(operation->id) },
		      { "sequence", json_of_number(sequence) },
		      { "event_type", json_of_format("operation.%s", types[sequence]) },
		      { "event",
			OBJECT({ "kind", json_of_string(operation->kind) },
			       { "state", json_of_string(states[sequence]) },
			       { *operation->volume_id ? "volume_id" : "sandbox_id",
				 json_of_string(*operation->volume_id ? operation->volume_id
								      : operation->sandbox_id) }) },
		      { "created_at", json_of_time(time_of(operation, sequence)) });
}

/* Sends the events after *SENT, and updates it. Returns 1 if the operation has ended. */
static int send_events(struct request *request, const char *id, uint64_t *sent)
{
	autooperation struct operation operation = { 0 };

	if (load_operation(request, id, &operation) < 0) {
		sse_add_event(request, 0, "operation.error", refusal_view(request));
		return -1;
	}
	for (uint64_t sequence = CREATED; sequence <= ENDED; sequence++) {
		struct json *event = sequence > *sent ? event_view(&operation, sequence) : NULL;

		if (!event)
			continue;
		sse_add_event(request, sequence, json_string(event, "event_type", ""), event);
		*sent = sequence;
	}
	return operation.completed_at != 0;
}

static bool sleep_until_next_poll(struct request *request)
{
	return sse_sleep(request, deadline_in(POLL_INTERVAL_MS));
}

int operation_events(struct request *request)
{
	const char *id = route_argument(request, "operation"),
		   *last = request_header(request, "last-event-id");
	autooperation struct operation operation = { 0 };
	autopage struct page page = { 0 };
	uint64_t sent = 0;

	if (load_operation(request, id, &operation) < 0 ||
	    page_open(request, &page, "events", false) < 0)
		return -1;
	if (!sse_is_requested(request)) {
		for (uint64_t sequence = CREATED; sequence <= ENDED; sequence++)
			if (time_of(&operation, sequence))
				page_offer(&page, (const char[]){ (char)('0' + sequence), 0 },
					   event_view(&operation, sequence));
		return page_reply(request, &page);
	}

	autofree char *limit = query_value(request, "limit");

	if (limit)
		return refuse(request, FAULT_INVALID,
			      "the query parameter limit does not apply to an event stream");
	last = page.after ? page.after : last;
	if (last && *last && parse_number(last, 0, INT64_MAX, &sent, NULL) < 0)
		return refuse(request, FAULT_INVALID, "Last-Event-ID is not a sequence number");
	sse_begin(request, 200);
	while (send_events(request, id, &sent) == 0 && sleep_until_next_poll(request))
		;
	stream_end(request);
	return 0;
}

int lifecycle_events(struct request *request)
{
	char finished[ID_SIZE] = "";
	uint64_t sent = 0;
	int ended = 0;

	if (require_sandbox(request) < 0)
		return -1;
	sse_begin(request, 200);
	do {
		autojson struct json *history = monitor_call_or_refuse(
			request, VERB_LIST_HISTORY,
			OBJECT({ "sandbox_id", json_of_string(request->sandbox) },
			       { "operations", json_of_bool(true) },
			       { "after", json_of_string(finished) }));

		if (!history) {
			sse_add_event(request, 0, "operation.error", refusal_view(request));
			break;
		}
		json_each(id, json_get(history, "ids")) {
			ended = send_events(request, id->text, &sent);
			if (ended <= 0)
				break;
			COPY_INTO(finished, id->text);
			sent = 0;
		}
	} while (ended >= 0 && sleep_until_next_poll(request));
	stream_end(request);
	return 0;
}
