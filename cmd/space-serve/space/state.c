/*
 * The states of a sandbox as the API shows them, and the checks of whether a sandbox can be used in
 * its state.
 */
#include "routes.h"

#include <errno.h>

static const char *const transitional_states[][3] = {
	/* The operation, the state that it starts from (null for any), and the state meanwhile. */
	{ "delete_sandbox", NULL, "deleting" },
	{ "pause_sandbox", "running", "pausing" },
	{ "suspend_sandbox", "running", "suspending" },
	{ "suspend_sandbox", "paused", "suspending" },
	{ "checkpoint_sandbox", "running", "suspending" },
	{ "stop_sandbox", "running", "stopping" },
	{ "kill_sandbox", "running", "stopping" },
	{ "wake_sandbox", "paused", "resuming" },
	{ "resume_sandbox", "paused", "resuming" },
	{ "start_sandbox", "paused", "resuming" },
	{ "wake_sandbox", "suspended", "restoring" },
	{ "restore_sandbox", "suspended", "restoring" },
	{ "start_sandbox", "suspended", "restoring" },
	{ "start_sandbox", "stopped", "starting" },
};

const char *api_state_name(const char *state, const char *kind)
{
	for (size_t i = 0; state && kind && i < COUNT(transitional_states); i++)
		if (same(transitional_states[i][0], kind) &&
		    (!transitional_states[i][1] || same(transitional_states[i][1], state)))
			return transitional_states[i][2];
	return state ? state : "creating";
}

static int query_sandbox_status(struct request *request, struct sandbox_status *status)
{
	autojson struct json *result =
		monitor_call_or_refuse(request, VERB_SANDBOX_STATUS,
				       OBJECT({ "sandbox_id", json_of_string(request->sandbox) }));

	request->sandbox_absent = !result && request->fault == FAULT_NOT_FOUND;
	*status = (struct sandbox_status){ 0 };
	return result ? json_decode(sandbox_status_mapping, result, status, NULL) : -1;
}

int require_sandbox(struct request *request)
{
	return query_sandbox_status(request, &(struct sandbox_status){ 0 });
}

bool is_held_by_host(struct request *request)
{
	struct sandbox_status status;

	return query_sandbox_status(request, &status) == 0 && status.held_by_host;
}

int require_no_vm(struct request *request)
{
	struct sandbox_status status;

	if (query_sandbox_status(request, &status) < 0)
		return -1;
	if (!*status.operation_kind &&
	    (same(status.state, "running") || same(status.state, "paused")))
		return refuse(request, FAULT_CONFLICT,
			      "the sandbox is %s, so it cannot have a cold start; use :stop first",
			      status.state);
	return 0;
}

static int refuse_state(struct request *request, const struct sandbox_status *status,
			const char *state)
{
	autofree char *wake_route = format_string("POST /v1/sandboxes/%s:%s", request->sandbox,
						  starts_with(state, "stop") ? "start" : "wake");
	const bool lost = status->lost && same(state, "stopped");

	if (lost)
		refuse_reboot(request, REASON_PROCESSES_LOST, status->reason);
	else
		set_refusal(request, FAULT_CONFLICT, "the sandbox is %s", state);
	request->sandbox_absent = true;
	refusal_add_detail(request, "reason", "sandbox_not_running");
	refusal_add_detail(request, "state", state);
	if (!same(state, "deleting"))
		refusal_add_detail(request, "wake", wake_route);
	return lost ? refusal_add_detail(request, "cause", reason_name(REASON_PROCESSES_LOST)) : -1;
}

int require_running(struct request *request, bool for_command, bool later)
{
	struct sandbox_status status;

	if (query_sandbox_status(request, &status) < 0)
		return -1;

	const char *state = api_state_name(
		*status.state ? status.state : NULL,
		same(status.operation_kind, "checkpoint_sandbox") ? NULL : status.operation_kind);

	if (status.port_closed)
		return refuse(request, FAULT_FORBIDDEN, "the port has been closed");
	if (same(state, "creating"))
		return later ? 0
			     : refuse(request, FAULT_NOT_READY,
				      "the sandbox is still being created");
	/*
	 * For a sandbox that the host is holding back, the tool resumes it if it can, and otherwise
	 * names the resource that is short.
	 */
	if (same(state, "running") ||
	    (status.held_by_host && (same(state, "paused") || same(state, "suspended"))))
		return 0;
	if (same(state, "starting") || starts_with(state, "res") ||
	    ((starts_with(state, "paus") || starts_with(state, "suspend")) &&
	     wakes_on_use(&status, for_command)))
		return 1;
	return refuse_state(request, &status, state);
}

int refuse_guest_tool_error(struct request *request, const struct error *err)
{
	if (err->cause != ENOTCONN)
		return refuse_with_error(request, err);
	/* The sandbox's state has changed since it was checked. */
	if (require_running(request, false, false) < 0)
		return -1;
	return refuse(request, FAULT_NOT_READY,
		      "the sandbox was changing state; retry the request");
}

int guest_tool_begin(struct request *request, struct json *call)
{
	const int wake = require_running(request, false, false);

	if (wake < 0) {
		json_free(&call);
		return -1;
	}
	json_add_bool(call, "wake", wake);
	return tool_begin(request, call);
}

struct json *guest_tool_run_rows(struct request *request, struct json *call)
{
	struct error err;

	if (guest_tool_begin(request, call) < 0)
		return NULL;

	struct json *rows = tool_collect(request, &err);

	if (!rows)
		refuse_guest_tool_error(request, &err);
	return rows;
}
