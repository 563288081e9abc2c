/* space-wait: waits for a command in a sandbox to end, or for a TCP port to start listening. */
#include "guest/relay.h"
#include "guest/stream.h"
#include "sandbox/guest_service.h"
#include "tool/exec.h"
#include "tool/for_each.h"

struct job {
	const char *port, *command;
	uint64_t timeout_ms;
	struct command_result result;
};

static int set_port(void *field, const char *text, struct error *err)
{
	uint64_t port;

	return parse_number(text, 1, UINT16_MAX, &port, err) < 0 ? -1 : set_text(field, text, err);
}

static const struct option_spec specs[] = {
	{ 0, "port", "PORT", set_port, offsetof(struct job, port),
	  "wait until a process listens on this TCP port" },
	{ 0, "timeout", "DURATION", set_duration, offsetof(struct job, timeout_ms),
	  "stop waiting after DURATION, and leave the command running" },
	{ 0 },
};

static int wait_in_guest(const struct sandbox_ref *target, void *context, struct error *err)
{
	struct job *job = context;
	const deadline_t deadline = job->timeout_ms ? deadline_in(job->timeout_ms) : NEVER;
	autoguestcall struct guest_call guest = GUEST_CALL_INIT;
	struct buf *out = &guest.call.out;
	struct frame frame = { 0 };
	uint64_t flags;

	/*
	 * The call gets more time than the wait, so that even a timeout too short for any reply
	 * still finds a command that has already ended.
	 */
	guest.call.timeout_ms = job->timeout_ms ? job->timeout_ms + TIMEOUT_GRACE : 0;
	if (job->port)
		return guest_service_begin(
			       &guest, target,
			       &(struct guest_service_request){ .service = SERVICE_WAIT_FOR_PORT,
								.operands = { job->port } },
			       err) < 0
			       ? -1
			       : guest_service_wait(&guest, deadline, NULL, err);

	const size_t frame_start = protocol_begin_request(out, FRAME_ATTACH);

	field_add_string(out, FIELD_ID, job->command);
	field_add_number(out, FIELD_FLAGS, COMMAND_NO_OUTPUT);
	frame_end(out, frame_start);
	if (guest_call_begin_waking(&guest, target, &flags, err) < 0)
		return -1;
	if (stream_next(&guest.call, &frame, deadline, err) < 0)
		return guest_call_explain_error(&guest, err);
	return frame.type == FRAME_ENDED && command_result_read(&frame, &job->result)
		       ? 0
		       : protocol_violation(err);
}

int main(int argc, char **argv)
{
	struct job job = { 0 };
	const struct cli_tool tool = {
		.name = "space-wait",
		.operands = "SANDBOX [COMMAND]",
		.summary = "Wait for a command to finish, and exit with its exit status.\n"
			   "With --port, wait for a TCP port to open in the sandbox.",
		.example = "space-wait --timeout 30s web --port 80",
		.groups = { { specs, &job } },
		.min_operands = 1,
		.max_operands = 2,
		.runs_command = true,
	};
	char **operands = cli_parse(&tool, argc, argv);

	if (!job.port == !operands[1])
		cli_usage_error("expected either a COMMAND or --port");
	job.command = job.port ? NULL : require_command_id(operands[1]);

	const int status = for_one_sandbox(operands[0], wait_in_guest, &job);

	return status ? status : job.result.status;
}
