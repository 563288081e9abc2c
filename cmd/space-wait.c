/* space-wait: waits for a command to end, or for a port to listen. */
#include "cli/each.h"
#include "cli/exec.h"
#include "guest/relay.h"
#include "guest/stream.h"
#include "sandbox/errand.h"

struct job {
	const char *port, *command;
	uint64_t timeout_ms;
	struct outcome outcome;
};

static int set_port(void *field, const char *text, struct error *err)
{
	uint64_t port;

	return parse_number(text, 1, UINT16_MAX, &port, err) < 0 ? -1 : set_text(field, text, err);
}

static const struct option_spec specs[] = {
	{ 0, "port", "PORT", set_port, offsetof(struct job, port),
	  "wait until this TCP port listens" },
	{ 0, "timeout", "DURATION", set_duration, offsetof(struct job, timeout_ms),
	  "then give up, and leave the command be" },
	{ 0 },
};

static int await(const struct target *target, void *context, struct error *err)
{
	struct job *job = context;
	const deadline_t deadline = job->timeout_ms ? deadline_in(job->timeout_ms) : NEVER;
	autosession struct session session = SESSION_INIT;
	struct buf *out = &session.call.out;
	struct frame frame = { 0 };
	uint64_t flags;

	/* A timeout that is too short for any answer must still find what has ended already. */
	session.call.timeout_ms = job->timeout_ms ? job->timeout_ms + TIMEOUT_GRACE : 0;
	if (job->port)
		return errand_begin(
			       &session, target,
			       &(struct errand_request){
				       SERVICE_AWAIT_PORT, 0, NULL, { job->port }, NULL, NULL },
			       err) < 0
			       ? -1
			       : errand_await(&session, deadline, NULL, err);

	const size_t begun = protocol_begin_request(out, FRAME_ATTACH);

	field_add_string(out, FIELD_ID, job->command);
	field_add_number(out, FIELD_FLAGS, COMMAND_NO_OUTPUT);
	frame_end(out, begun);
	if (session_use(&session, target, &flags, err) < 0)
		return -1;
	if (stream_next(&session.call, &frame, deadline, err) < 0)
		return session_explain(&session, err);
	return frame.type == FRAME_ENDED && outcome_read(&frame, &job->outcome)
		       ? 0
		       : protocol_broken(err);
}

int main(int argc, char **argv)
{
	struct job job = { 0 };
	const struct tool tool = {
		.name = "space-wait",
		.operands = "SANDBOX [COMMAND]",
		.summary =
			"Wait for a command to end, and exit with its status; or for a port to listen.",
		.example = "space-wait --timeout 30s web --port 80",
		.groups = { { specs, &job } },
		.least = 1,
		.most = 2,
		.runs_command = true,
	};
	char **operands = tool_start(&tool, argc, argv);

	if (!job.port == !operands[1])
		tool_usage_error("expected either a COMMAND or --port");
	job.command = job.port ? NULL : require_command_id(operands[1]);

	const int status = one_sandbox(operands[0], await, &job);

	return status ? status : job.outcome.status;
}
