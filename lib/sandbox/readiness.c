#include "sandbox/readiness.h"

#include <poll.h>
#include <string.h>

#include "base/text.h"
#include "base/warning.h"
#include "guest/relay.h"
#include "guest/stream.h"
#include "ipc/supervisor.h"
#include "sandbox/guest_call.h"

#define READY_TIMEOUT GUEST_START_TIMEOUT
#define RETRY_MS 200
/* Without a ready command, a start command has this long to fail. */
#define START_GRACE SECONDS(1)
#define OUTPUT_TIMEOUT SECONDS(2)
#define MAX_SHOWN_OUTPUT 160

/* systemd's boot is over in the states "running" and "degraded". Other init systems cannot tell. */
#define INIT_IS_READY \
	"case $(readlink /proc/1/exe) in */systemd) ;; *) exit 0;; esac; " \
	"state=$(systemctl is-system-running); " \
	"echo $state; [ \"$state\" = running ] || [ \"$state\" = degraded ]"

struct outcome {
	bool ended;
	struct command_result result;
	struct buf output; /* only its end */
	size_t credit_owed;
};

static void outcome_free(struct outcome *outcome)
{
	buf_free(&outcome->output);
}

static int keep_output(struct guest_call *guest, const struct frame *frame, struct outcome *outcome,
		       struct error *err)
{
	struct buf *output = &outcome->output;

	buf_add(output, frame->data, frame->size);
	if (output->size > MAX_SHOWN_OUTPUT)
		buf_consume(output, output->size - MAX_SHOWN_OUTPUT);
	protocol_return_credit(&guest->call.out, STREAM_OUT, &outcome->credit_owed, frame->size);
	return stream_send(&guest->call, true, err);
}

/* Sends the request in GUEST, and follows its command until it ends or TIMEOUT_MS have passed. */
static int follow(struct guest_call *guest, int dir, uint64_t timeout_ms, struct outcome *outcome,
		  struct error *err)
{
	struct frame frame = { 0 };
	uint64_t flags;

	if (guest_call_begin(guest, dir, &flags, err) < 0)
		return -1;
	guest->call.started_at = deadline_in(0);
	guest->call.timeout_ms = timeout_ms;
	while (frame.type != FRAME_ENDED)
		if (stream_next(&guest->call, &frame, NEVER, err) < 0 ||
		    (frame.type == FRAME_STDOUT && keep_output(guest, &frame, outcome, err) < 0))
			return err->status == STATUS_TIMED_OUT
				       ? 0
				       : guest_call_explain_error(guest, err);
	outcome->ended = true;
	return command_result_read(&frame, &outcome->result) ? 0 : protocol_violation(err);
}

static int follow_start_command(int dir, uint64_t flags, uint64_t timeout_ms,
				struct outcome *outcome, struct error *err)
{
	autoguestcall struct guest_call guest = GUEST_CALL_INIT;
	const size_t frame_start = protocol_begin_request(&guest.call.out, FRAME_ATTACH);

	field_add_string(&guest.call.out, FIELD_ID, START_COMMAND_ID);
	field_add_number(&guest.call.out, FIELD_FLAGS, flags);
	frame_end(&guest.call.out, frame_start);
	return follow(&guest, dir, timeout_ms, outcome, err);
}

static int run_ready_command(int dir, const struct startup *startup, const char *command,
			     deadline_t deadline, struct outcome *outcome, struct error *err)
{
	const uint64_t timeout_ms = (uint64_t)deadline_left(deadline) + 1;
	autoguestcall struct guest_call guest = GUEST_CALL_INIT;
	struct buf *out = &guest.call.out;
	const size_t frame_start = protocol_begin_request(out, FRAME_EXEC);

	field_add_number(out, FIELD_FLAGS,
			 COMMAND_WARM_UP | COMMAND_NO_INPUT | COMMAND_MERGE_STDERR);
	field_add_number(out, FIELD_TIMEOUT, timeout_ms);
	startup_add_context(startup, out);
	field_add_string(out, FIELD_ARG, "/bin/sh");
	field_add_string(out, FIELD_ARG, "-c");
	field_add_string(out, FIELD_ARG, command);
	frame_end(out, frame_start);
	if (follow(&guest, dir, timeout_ms + TIMEOUT_GRACE, outcome, err) < 0)
		return fail_context(err, "cannot run the ready command");
	return 0;
}

/* Appends the end of a command's output to an error message, on the same line. */
static void add_output(struct buf *message, const char *command, struct buf *output)
{
	const char *text = trim(buf_string(output));

	if (!*text)
		return;
	buf_printf(message, "; the %s command's last output: ", command);
	text_escape(message, text, strlen(text));
}

/* CAUSE says what went wrong. READY_OUTPUT is from the last run of the ready command. */
static int fail_not_ready(int dir, const struct startup *startup, const char *cause,
			  struct buf *ready_output, struct error *err)
{
	CLEANUP(outcome_free) struct outcome start = { 0 };
	autobuf struct buf message = { 0 };

	if (startup->argv.count)
		follow_start_command(dir, 0, OUTPUT_TIMEOUT, &start, err);
	buf_add_string(&message, cause);
	add_output(&message, "start", &start.output);
	add_output(&message, "ready", ready_output);
	return fail_with_reason(err, REASON_START_FAILED, STATUS_FAILED, "%s",
				buf_string(&message));
}

/* Waits for WAIT_MS. A start command may exit with status 0, after it has started a daemon. */
static int watch_start_command(int dir, const struct startup *startup, uint64_t wait_ms,
			       struct error *err)
{
	const deadline_t deadline = deadline_in(wait_ms);
	CLEANUP(outcome_free) struct outcome start = { 0 };

	if (startup->argv.count &&
	    follow_start_command(dir, COMMAND_NO_OUTPUT, wait_ms, &start, err) < 0)
		return fail_context(err, "cannot follow the start command");
	if (start.ended && start.result.status) {
		autofree char *cause = format_string("the start command exited with status %d",
						     start.result.status);

		return fail_not_ready(dir, startup, cause, &start.output, err);
	}
	poll(NULL, 0, deadline_left(deadline));
	return 0;
}

static int repeat_until_ready(int dir, const struct startup *startup, const char *command,
			      deadline_t deadline, struct error *err)
{
	for (;;) {
		CLEANUP(outcome_free) struct outcome ready = { 0 };

		if (watch_start_command(dir, startup, RETRY_MS, err) < 0 ||
		    run_ready_command(dir, startup, command, deadline, &ready, err) < 0)
			return -1;
		if (ready.ended && !ready.result.status)
			return 0;
		if (deadline_left(deadline) > RETRY_MS)
			continue;

		autofree char *cause = format_string("the service was not ready within %d seconds",
						     (int)(READY_TIMEOUT / 1000));

		return fail_not_ready(dir, startup, cause, &ready.output, err);
	}
}

int readiness_wait(int dir, const struct startup *startup, struct error *err)
{
	const deadline_t deadline = deadline_in(READY_TIMEOUT);
	const struct startup as_root = { 0 };

	if (startup->init && repeat_until_ready(dir, &as_root, INIT_IS_READY, deadline, err) < 0)
		return -1;
	if (startup->ready)
		return repeat_until_ready(dir, startup, startup->ready, deadline, err);
	return startup->argv.count ? watch_start_command(dir, startup, START_GRACE, err) : 0;
}

void readiness_wait_or_warn(int dir, const struct sandbox *sandbox)
{
	struct error err;

	if (readiness_wait(dir, &sandbox->startup, &err) < 0)
		warning_report(REASON_START_FAILED, "%s: %s", sandbox_display_name(sandbox),
			       err.text);
}
