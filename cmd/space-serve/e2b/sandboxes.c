/* Creating, forking and killing sandboxes. E2B's timeout is a TTL here. */
#include "control.h"

#include <inttypes.h>

/* A timeout of 0 becomes 1 ms, because to the tools 0 means no TTL. */
uint64_t e2b_ttl_ms(const struct request *request)
{
	const uint64_t seconds = json_number(request->body, "timeout", E2B_DEFAULT_TTL_SECONDS);

	return seconds ? SECONDS(seconds) : 1;
}

static int check_supported(struct request *request)
{
	const struct json *body = request->body;
	const char *unsupported = json_get(body, "mcp")					  ? "mcp"
				  : json_first(json_get(json_get(body, "iam"), "tokens")) ? "iam"
				  : json_get(body, "pausedRetentionSeconds")
					  ? "pausedRetentionSeconds"
				  : field_is_false(body, "secure") ? "secure: false"
								   : NULL;

	return unsupported ? refuse(request, FAULT_INVALID, "this server does not support %s",
				    unsupported)
			   : 0;
}

static int add_lifecycle(struct request *request, struct json *spec)
{
	const struct json *body = request->body;
	const bool pauses = json_true(body, "autoPause"),
		   with_memory = !field_is_false(body, "autoPauseMemory");
	const bool resumes = json_true(json_get(body, "autoResume"), "enabled");
	const uint64_t ttl_ms = e2b_ttl_ms(request);

	if (resumes && !(pauses && with_memory))
		return refuse(request, FAULT_INVALID,
			      "autoResume needs autoPause, and autoPauseMemory must not be false");
	json_add_number(spec, "ttl_ms", ttl_ms);
	json_add_string(spec, "ttl_action", !pauses ? "delete" : with_memory ? "suspend" : "stop");
	json_add_number(spec, "idle_ms", 0);
	spec_annotate(spec, WAKE_ON_ANNOTATION,
		      wake_triggers_to_json((struct wake_triggers){ .access = resumes }));
	/*
	 * A sandbox that traffic has woken has no TTL, so an idle stage suspends it again after the
	 * traffic ends.
	 */
	if (resumes)
		json_add(json_add(spec, "stages", json_new(JSON_ARRAY)), NULL,
			 OBJECT({ "after_ms",
				  json_of_number(ttl_ms > SECONDS(E2B_DEFAULT_TTL_SECONDS)
							 ? ttl_ms
							 : SECONDS(E2B_DEFAULT_TTL_SECONDS)) },
				{ "action", json_of_string("suspend") },
				{ "despite_commands", json_of_bool(true) }));
	return 0;
}

static int create(struct request *request, struct operation *operation)
{
	const struct json *body = request->body, *network = json_get(body, "network");
	autojson struct json *spec = OBJECT({ "env", json_copy(json_get(body, "envVars")) });

	if (check_supported(request) < 0 || add_lifecycle(request, spec) < 0 ||
	    e2b_add_metadata(request, spec) < 0 || e2b_add_template(request, spec) < 0 ||
	    e2b_add_policy(request, spec) < 0 || e2b_add_volume_mounts(request, spec) < 0)
		return -1;
	spec_annotate(spec, EXPECTS_MEMORY_ANNOTATION, json_of_bool(true));
	spec_annotate(spec, PUBLIC_PORTS_ANNOTATION,
		      json_of_bool(!field_is_false(network, "allowPublicTraffic")));
	spec_annotate(spec, E2B_ANNOTATION,
		      OBJECT({ "template", json_copy_field(body, "templateID") },
			     { "network", json_copy(network) },
			     { "allow_internet_access",
			       json_copy(json_get(body, "allow_internet_access")) }));
	return operation_submit_and_wait(request, "create_sandbox",
					 call_new_with_spec(request, "create", take(spec)),
					 operation);
}

static struct json *connection_view_of(struct request *request, const char *id)
{
	autojson struct json *row =
		e2b_select_sandbox(request, id) ? inspect_sandbox(request) : NULL;

	return row ? e2b_connection_view(request, row) : NULL;
}

/* Calls SUBMIT or, on a retry, waits for the operation of the first request. */
static int submit_once(struct request *request, int (*submit)(struct request *, struct operation *),
		       struct operation *operation)
{
	return json_get(request->key_record, "operation")
		       ? operation_submit_and_wait(request, NULL, NULL, operation)
		       : submit(request, operation);
}

int e2b_create(struct request *request)
{
	autooperation struct operation operation = { 0 };

	if (submit_once(request, create, &operation) < 0)
		return -1;

	struct json *view = connection_view_of(request, operation.sandbox_id);

	return view ? reply_json(request, 201, view) : -1;
}

static int fork_children(struct request *request, struct operation *operation)
{
	autojson struct json *parent = inspect_sandbox(request);

	if (e2b_require_processes(request, parent) < 0)
		return -1;

	struct json *spec = OBJECT({ "ttl_ms", json_of_number(e2b_ttl_ms(request)) });

	spec_annotate(spec, EXPECTS_MEMORY_ANNOTATION, json_of_bool(true));
	spec_annotate(spec, PUBLIC_PORTS_ANNOTATION,
		      json_copy(row_annotation(parent, PUBLIC_PORTS_ANNOTATION)));

	struct json *call = call_new_with_spec(request, "fork", spec);

	call_add_option(call, "count=%" PRIu64, json_number(request->body, "count", 1));
	return operation_submit_and_wait(request, "fork_sandbox", call, operation);
}

/* Either all of the children are created, or none. */
int e2b_fork(struct request *request)
{
	autooperation struct operation operation = { 0 };

	if (submit_once(request, fork_children, &operation) < 0)
		return -1;

	struct json *results = json_new(JSON_ARRAY);

	items_each(id, operation.created_ids.items, operation.created_ids.count) {
		struct json *view = connection_view_of(request, *id);

		json_add(results, NULL,
			 view ? OBJECT({ "sandbox", view })
			      : OBJECT({ "error",
					 OBJECT({ "code",
						  json_of_number(fault_status(request->fault)) },
						{ "message",
						  json_of_string(fault_message(
							  request->fault, &request->error)) }) }));
	}
	return reply_json(request, 201, results);
}

int e2b_kill(struct request *request)
{
	return tool_run(request, call_new(request, "rm")) < 0 ? -1
							      : reply(request, 204, NULL, NULL);
}
