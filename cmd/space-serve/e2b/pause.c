/* Pausing and resuming. E2B's pause is a suspend here, or a stop if it is without memory. */
#include "control.h"

#define MIN_REFRESH_SECONDS 15

static bool is_in_state(const struct json *row, const char *state)
{
	return same(json_string(row, "state", ""), state);
}

/*
 * A client expects a boot if it has asked for a pause without memory, either directly or at the
 * timeout. A sandbox that release 0.1.0 created through this API has no annotation, and may have
 * been paused in that way.
 */
static bool expects_boot(const struct json *row)
{
	const struct json *annotations = row_annotations(row);

	return field_is_false(annotations, EXPECTS_MEMORY_ANNOTATION) ||
	       (json_get(e2b_annotation(row), "template") &&
		(!json_get(annotations, EXPECTS_MEMORY_ANNOTATION) ||
		 same(json_string(row, "ttl_action", ""), "stop")));
}

bool e2b_lost_processes(const struct json *row)
{
	return json_true(row, "lost") || (is_in_state(row, "stopped") && !expects_boot(row));
}

int e2b_require_processes(struct request *request, const struct json *row)
{
	if (e2b_lost_processes(row))
		return refuse_reboot(request, REASON_PROCESSES_LOST,
				     json_true(row, "lost")
					     ? json_string(row, "reason", NULL)
					     : "the sandbox was stopped from outside this API");
	return row ? 0 : -1;
}

/* OPTION may be null. */
static int run_tool(struct request *request, const char *form, const char *option)
{
	struct json *call = call_new(request, form);

	if (option)
		call_add_option(call, "%s", option);
	return tool_run(request, call);
}

/* A TTL_MS of 0 removes the TTL. */
static int set_ttl_and_expectation(struct request *request, uint64_t ttl_ms, bool expects_memory)
{
	struct json *spec = OBJECT({ "ttl_ms", json_of_number(ttl_ms) });

	spec_annotate(spec, EXPECTS_MEMORY_ANNOTATION, json_of_bool(expects_memory));
	return apply_spec_now(request, spec);
}

/*
 * The SDKs take a 409 to mean that the sandbox was already paused, so no other failure may be a
 * 409.
 */
static int refuse_pause(struct request *request)
{
	if (request->fault == FAULT_CONFLICT)
		request->fault = FAULT_PRECONDITION;
	return -1;
}

/* Restores the TTL that was to end at ENDS_AT, and keeps the recorded refusal. */
static int undo_pause(struct request *request, uint64_t ends_at)
{
	const enum fault fault = request->fault;
	const struct error error = request->error;
	const uint64_t now = realtime_ms();

	set_ttl_and_expectation(request, !ends_at ? 0 : ends_at > now ? ends_at - now : 1, true);
	request->fault = fault;
	request->error = error;
	return refuse_pause(request);
}

/* A paused sandbox has no TTL: it is kept until it is killed. */
int e2b_pause(struct request *request)
{
	const bool with_memory = !field_is_false(request->body, "memory");
	autojson struct json *row = inspect_sandbox(request);

	if (e2b_require_processes(request, row) < 0)
		return refuse_pause(request);
	if (!e2b_is_running(row) && !is_held_by_host(request))
		return refuse(request, FAULT_CONFLICT, "the sandbox is already paused");
	if (set_ttl_and_expectation(request, 0, with_memory) < 0)
		return refuse_pause(request);
	if (run_tool(request, with_memory ? "suspend" : "stop", NULL) < 0)
		return undo_pause(request, json_time(row, "expires_at"));
	return reply(request, 204, NULL, NULL);
}

/* The sandbox boots only if the client has asked for that, either now or when it paused. */
static int wake(struct request *request, const struct json *row)
{
	if (field_is_false(request->body, "memory")) {
		/*
		 * A sandbox that was paused outside E2B's API still has its VM, which must be
		 * stopped first.
		 */
		if (is_in_state(row, "paused") && run_tool(request, "stop", NULL) < 0)
			return -1;
		return run_tool(request, "wake", "cold");
	}
	if (e2b_require_processes(request, row) < 0)
		return -1;
	return run_tool(request, "wake", is_in_state(row, "stopped") ? NULL : "warm");
}

static bool was_repaired(const struct request *request)
{
	json_each(warning, request->warnings)
		if (reason_from_name(json_string(warning, "reason", NULL)) == REASON_DISK_REPAIRED)
			return true;
	return false;
}

/*
 * A resume only ever lengthens a TTL. It adds a TTL only to a sandbox that was created through
 * E2B's API.
 */
static int update_after_resume(struct request *request, const struct json *row)
{
	const uint64_t ends_at = json_time(row, "expires_at"), ttl_ms = e2b_ttl_ms(request);
	const bool deletes = same(json_string(row, "ttl_action", ""), "delete");
	autojson struct json *spec = json_new(JSON_OBJECT);

	if (ends_at ? ends_at < realtime_ms() + ttl_ms
		    : json_get(e2b_annotation(row), "template") != NULL)
		json_add_number(spec, "ttl_ms", ttl_ms);
	if (json_get(request->body, "autoPause") &&
	    json_true(request->body, "autoPause") == deletes)
		json_add_string(spec, "ttl_action", deletes ? "suspend" : "delete");
	if (!json_true(row_annotations(row), EXPECTS_MEMORY_ANNOTATION))
		spec_annotate(spec, EXPECTS_MEMORY_ANNOTATION, json_of_bool(true));
	if (was_repaired(request))
		spec_annotate(spec, REPAIRED_ANNOTATION, json_of_time(realtime_ms()));
	return spec->first ? apply_spec_now(request, take(spec)) : 0;
}

int e2b_resume(struct request *request)
{
	autojson struct json *row = inspect_sandbox(request);
	const bool was_running = e2b_is_running(row);

	if (!row)
		return -1;
	if (was_running && request->route->detail)
		return refuse(request, FAULT_CONFLICT, "the sandbox is already running");
	if ((!was_running && wake(request, row) < 0) || update_after_resume(request, row) < 0)
		return -1;

	struct json *view = e2b_connection_view(request, row);

	return view ? reply_json(request, was_running ? 200 : 201, view) : -1;
}

static int require_timeout(struct request *request, const struct json *row)
{
	if (e2b_require_processes(request, row) < 0)
		return -1;
	if (!e2b_is_running(row) && !is_held_by_host(request))
		return refuse(request, FAULT_NOT_FOUND,
			      "the sandbox is paused, so it has no timeout; resume it first");
	return 0;
}

static int reply_with_new_ttl(struct request *request, uint64_t ttl_ms)
{
	return apply_spec_now(request, OBJECT({ "ttl_ms", json_of_number(ttl_ms) })) < 0
		       ? -1
		       : reply(request, 204, NULL, NULL);
}

int e2b_set_timeout(struct request *request)
{
	autojson struct json *row = inspect_sandbox(request);

	return require_timeout(request, row) < 0 ? -1
						 : reply_with_new_ttl(request, e2b_ttl_ms(request));
}

/* A refresh neither shortens a TTL nor adds one. */
int e2b_refresh(struct request *request)
{
	const uint64_t seconds = json_number(request->body, "duration", 0);
	const uint64_t ttl_ms =
		SECONDS(seconds > MIN_REFRESH_SECONDS ? seconds : MIN_REFRESH_SECONDS);
	autojson struct json *row = inspect_sandbox(request);
	const uint64_t ends_at = json_time(row, "expires_at");

	if (require_timeout(request, row) < 0)
		return -1;
	return ends_at && ends_at < realtime_ms() + ttl_ms ? reply_with_new_ttl(request, ttl_ms)
							   : reply(request, 204, NULL, NULL);
}
