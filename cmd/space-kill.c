/*
 * space-kill: sends a signal to a command in a sandbox, and to every process that it has started.
 */
#include <signal.h>
#include <string.h>
#include <strings.h>

#include "sandbox/guest_call.h"
#include "tool/exec.h"
#include "tool/for_each.h"

struct job {
	uint64_t signal;
	const char *command;
};

static int set_signal(void *field, const char *text, struct error *err)
{
	const char *name = text + (strncasecmp(text, "SIG", 3) == 0 ? 3 : 0);

	for (int number = 1; number < NSIG; number++) {
		if (sigabbrev_np(number) && strcasecmp(sigabbrev_np(number), name) == 0) {
			*(uint64_t *)field = (uint64_t)number;
			return 0;
		}
	}
	return parse_number(text, 1, NSIG - 1, field, NULL) < 0
		       ? fail(err, STATUS_INVALID, "'%.40s' is not a signal name or number", text)
		       : 0;
}

static const struct option_spec specs[] = {
	{ 's', "signal", "SIGNAL", set_signal, offsetof(struct job, signal),
	  "signal to send, by name or number (default TERM)" },
	{ 0 },
};

static int send_signal(const struct sandbox_ref *target, void *context, struct error *err)
{
	const struct job *job = context;
	autoguestcall struct guest_call guest = GUEST_CALL_INIT;
	struct buf *out = &guest.call.out;
	const size_t frame_start = protocol_begin_request(out, FRAME_KILL);
	uint64_t flags;

	field_add_string(out, FIELD_ID, job->command);
	field_add_number(out, FIELD_SIGNAL, job->signal);
	frame_end(out, frame_start);
	if (sandbox_audit_dir(target->store, target->dir, "sandbox.kill", job->command, err) < 0)
		return -1;
	return guest_call_begin_waking(&guest, target, &flags, err);
}

int main(int argc, char **argv)
{
	struct job job = { .signal = SIGTERM };
	const struct cli_tool tool = {
		.name = "space-kill",
		.operands = "SANDBOX COMMAND",
		.summary = "Send a signal to a command in a sandbox, and to every process that the "
			   "command started.",
		.example = "space-kill -s KILL build \"$command\"",
		.groups = { { specs, &job } },
		.min_operands = 2,
		.max_operands = 2,
	};
	char **operands = cli_parse(&tool, argc, argv);

	job.command = require_command_id(operands[1]);
	return for_one_sandbox(operands[0], send_signal, &job);
}
