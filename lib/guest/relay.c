#include "guest/relay.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <linux/sockios.h>

#include "base/io.h"
#include "base/process.h"
#include "base/stdio_writer.h"
#include "remote/user.h"

/* This is more output than a killed command can leave in its pipes and in the agent's buffer. */
#define MAX_LATE_OUTPUT (4 << 20)
#define SIGNAL_ACK_TIMEOUT SECONDS(5)
#define BACKGROUND_RETRY_MS 250
#define SILENCE_INTERVAL SECONDS(3)

const char *const exit_kind_names[EXIT_KINDS] = { "exit", "signal", "timeout", "out_of_memory" };

struct output {
	struct stdio_writer writer;
	struct buf pending;
	size_t credit_owed; /* credit not yet returned */
};

struct relay {
	struct agent_call *call;
	const struct relay_options *options;
	struct command_result *result;
	struct output outputs[STREAMS]; /* the entry for STREAM_IN is unused */
	int signals;
	bool reading, ended;
	int64_t input_credit;
	deadline_t input_resumes, signal_check, silence_check;
	/*
	 * `overdue` is the command's timeout plus TIMEOUT_GRACE. `abort_at` starts at the same
	 * time, but is postponed while the reader of our output is blocking us.
	 */
	deadline_t overdue, abort_at;
	size_t late_output;   /* bytes of output received after `overdue` */
	struct error failure; /* reported once the output that did arrive has been written */
};

enum {
	WATCH_CALL = STREAMS,
	WATCH_SIGNALS,
	WATCH_CANCEL,
	WATCHES
};

void terminal_add_size(struct buf *out)
{
	const struct winsize size = user_terminal_size();

	field_add_number(out, FIELD_ROWS, size.ws_row);
	field_add_number(out, FIELD_COLUMNS, size.ws_col);
}

static void forward_signals(struct relay *relay)
{
	struct buf *out = &relay->call->out;

	for (int number; (number = signals_next(relay->signals));) {
		if (number == SIGWINCH && !relay->options->terminal)
			continue;
		if (relay->ended && number != SIGWINCH) {
			/* A local command would have died here, blocked on its output. */
			relay->result->status = 128 + number;
			buf_free(&relay->outputs[STREAM_OUT].pending);
			buf_free(&relay->outputs[STREAM_ERR].pending);
		}

		const size_t frame_start =
			frame_begin(out, number == SIGWINCH ? FRAME_RESIZE : FRAME_SIGNAL);

		if (number == SIGWINCH)
			terminal_add_size(out);
		else
			field_add_number(out, FIELD_SIGNAL, (uint64_t)number);
		frame_end(out, frame_start);
		if (number != SIGWINCH && relay->signal_check == NEVER)
			relay->signal_check = deadline_in(SIGNAL_ACK_TIMEOUT);
	}
}

static void read_input(struct relay *relay)
{
	char bytes[MAX_FRAME_DATA];
	const ssize_t got = read(STDIN_FILENO, bytes, sizeof bytes);

	if (got > 0) {
		frame_add(&relay->call->out, FRAME_STDIN, bytes, (size_t)got);
		relay->input_credit -= got;
	} else if (got < 0 && errno == EIO && isatty(STDIN_FILENO)) {
		/*
		 * We are a background job and cannot read the terminal until `fg`. No event
		 * announces that, so retry periodically.
		 */
		relay->input_resumes = deadline_in(BACKGROUND_RETRY_MS);
	} else if (relay->options->detach_when_closed && (got == 0 || errno == EIO)) {
		/* In raw mode, only a terminal that has been closed reports the end of its input.
		 */
		relay->result->status = 128 + SIGHUP;
		relay->ended = true;
	} else if (got == 0 || !errno_is_transient()) {
		if (got < 0 && errno != EBADF)
			error_set_errno(&relay->failure, "standard input");
		protocol_add_close(&relay->call->out, STREAM_IN);
		relay->reading = false;
	}
}

static void write_output(struct relay *relay, enum stream stream)
{
	struct output *output = &relay->outputs[stream];
	const ssize_t written = stdio_writer_write(&output->writer, &output->pending);

	if (written >= 0) {
		protocol_return_credit(&relay->call->out, stream, &output->credit_owed,
				       (size_t)written);
	} else if (!errno_is_transient()) {
		if (errno != EPIPE && errno != ECONNRESET)
			error_set_errno(&relay->failure, "standard %s",
					stream == STREAM_OUT ? "output" : "error");
		if (relay->options->detach_when_closed && !relay->ended) {
			relay->result->status = 128 + SIGPIPE;
			relay->ended = true;
		}
		protocol_add_close(&relay->call->out, stream);
		stdio_writer_close(&output->writer);
		buf_free(&output->pending);
	}
}

bool command_result_read(const struct frame *frame, struct command_result *result)
{
	const uint64_t kind = field_number(frame, FIELD_EXIT_KIND);
	const uint64_t status = field_number(frame, FIELD_STATUS);
	const uint64_t signal = field_number(frame, FIELD_SIGNAL);

	if (kind >= EXIT_KINDS || status > 255 || signal > 64)
		return false;
	result->exit_kind = (enum exit_kind)kind;
	result->signal = (int)signal;
	result->status = signal ? 128 + result->signal : (int)status;
	if (kind == EXIT_KIND_TIMEOUT)
		result->status = STATUS_TIMED_OUT;
	result->wall_us = field_number(frame, FIELD_WALL_TIME);
	result->cpu_us = field_number(frame, FIELD_CPU_TIME);
	result->peak_bytes = field_number(frame, FIELD_PEAK_MEMORY);
	return true;
}

/* Returns false for a frame that a correct agent never sends. */
static bool handle_frame(struct relay *relay, const struct frame *frame)
{
	switch (frame->type) {
	case FRAME_STDOUT:
	case FRAME_STDERR:
		if (relay->outputs[frame->type].pending.size >= CREDIT_WINDOW)
			return false;
		if (deadline_left(relay->overdue) == 0)
			relay->late_output += frame->size;
		if (relay->outputs[frame->type].writer.fd >= 0)
			buf_add(&relay->outputs[frame->type].pending, frame->data, frame->size);
		return true;
	case FRAME_CREDIT:
		if (field_number(frame, FIELD_COUNT) >
		    (uint64_t)(CREDIT_WINDOW - relay->input_credit))
			return false;
		relay->input_credit += (int64_t)field_number(frame, FIELD_COUNT);
		return true;
	case FRAME_CLOSE:
		/*
		 * Let the writer of our stdin see the broken pipe that a local command would cause.
		 */
		if (relay->reading && !isatty(STDIN_FILENO))
			close(STDIN_FILENO);
		relay->reading = false;
		return true;
	case FRAME_GAP:
		relay->result->output_dropped = true;
		return true;
	case FRAME_ENDED:
		relay->ended = true;
		return command_result_read(frame, relay->result);
	default:
		return false;
	}
}

static void handle_frames(struct relay *relay)
{
	struct buf *in = &relay->call->in;
	struct frame frame;
	int complete;

	while (!relay->ended &&
	       (complete = frame_peek(in->data, in->size, MAX_FRAME_DATA, &frame))) {
		if (complete < 0 || !handle_frame(relay, &frame)) {
			(void)protocol_violation(&relay->failure);
			relay->ended = true;
			return;
		}
		buf_consume(in, frame_total_size(&frame));
	}
}

static void connection_lost(struct relay *relay, int cause)
{
	errno = cause;
	error_set_errno(&relay->failure, "lost the connection to the command");
	relay->ended = true;
}

static void receive(struct relay *relay)
{
	const ssize_t got =
		buf_read(&relay->call->in, relay->call->socket, (size_t)2 * MAX_FRAME_DATA);

	if (got > 0)
		handle_frames(relay);
	else if (got == 0 || !errno_is_transient())
		connection_lost(relay, got ? errno : ECONNRESET);
}

static bool has_pending_output(const struct relay *relay)
{
	return relay->outputs[STREAM_OUT].pending.size || relay->outputs[STREAM_ERR].pending.size;
}

/* Waits for the next event or deadline. The revents in FDS show what is ready. */
static void wait_for_events(struct relay *relay, struct pollfd fds[WATCHES])
{
	const struct agent_call *call = relay->call;
	/* An agent that grants credit and reads nothing must not make our queue grow. */
	const bool wants_input = !relay->ended && relay->reading && relay->input_credit > 0 &&
				 call->out.size < CREDIT_WINDOW;
	const bool input_deferred = wants_input && deadline_left(relay->input_resumes) > 0;
	const bool listening = !relay->ended && call->out.size < (size_t)2 * CREDIT_WINDOW;
	const deadline_t abort_at =
		relay->ended || has_pending_output(relay) ? NEVER : relay->abort_at;

	fds[STREAM_IN] =
		(struct pollfd){ wants_input && !input_deferred ? STDIN_FILENO : -1, POLLIN, 0 };
	for (enum stream i = STREAM_OUT; i < STREAMS; i++) {
		const struct output *output = &relay->outputs[i];

		fds[i] = (struct pollfd){ output->pending.size ? output->writer.fd : -1, POLLOUT,
					  0 };
	}
	fds[WATCH_CALL] =
		(struct pollfd){ relay->ended ? -1 : call->socket,
				 (short)((listening ? POLLIN : 0) | (call->out.size ? POLLOUT : 0)),
				 0 };
	fds[WATCH_SIGNALS] = (struct pollfd){ relay->signals, POLLIN, 0 };
	fds[WATCH_CANCEL] = (struct pollfd){ relay->ended ? -1 : call->cancel_fd, POLLIN, 0 };

	const deadline_t checks =
		relay->ended ? NEVER : deadline_earlier(relay->signal_check, relay->silence_check);

	poll(fds, WATCHES,
	     deadline_left(deadline_earlier(deadline_earlier(abort_at, checks),
					    input_deferred ? relay->input_resumes : NEVER)));
}

/*
 * A command may ignore a signal, but a paused or hung guest must not make this process unkillable.
 * Ends the relay if the forwarded signal is stuck in the TCP connection.
 */
static void check_signal_arrived(struct relay *relay)
{
	const uint64_t stalled_ms = SIGNAL_ACK_TIMEOUT * 9 / 10;
	struct tcp_info tcp = { 0 };
	int unsent = 0;

	relay->signal_check = NEVER;
	getsockopt(relay->call->socket, IPPROTO_TCP, TCP_INFO, &tcp, &(socklen_t){ sizeof tcp });
	ioctl(relay->call->socket, SIOCOUTQNSD, &unsent);
	/* Either the guest's kernel acknowledges nothing, or the agent reads nothing. */
	if ((tcp.tcpi_unacked && tcp.tcpi_last_ack_recv >= stalled_ms) ||
	    (unsent && tcp.tcpi_last_data_sent >= stalled_ms)) {
		error_set(&relay->failure, STATUS_FAILED,
			  "the guest does not respond, so the signal did not reach the command");
		relay->ended = true;
	}
}

static void step(struct relay *relay)
{
	const bool output_blocked = has_pending_output(relay);
	const deadline_t before = deadline_in(0);
	struct pollfd fds[WATCHES];

	wait_for_events(relay, fds);
	/* Time spent waiting for the reader of our output does not count against the agent. */
	if (output_blocked && relay->abort_at != NEVER)
		relay->abort_at += deadline_in(0) - before;

	if (fds[WATCH_SIGNALS].revents)
		forward_signals(relay);
	if (fds[STREAM_IN].revents)
		read_input(relay);
	if (fds[WATCH_CALL].revents & ~POLLOUT)
		receive(relay);
	else if (fds[WATCH_CANCEL].revents)
		connection_lost(relay, ECANCELED);
	for (enum stream i = STREAM_OUT; i < STREAMS; i++)
		if (relay->outputs[i].pending.size)
			write_output(relay, i);
	if (relay->ended)
		return;
	if (relay->call->out.size)
		buf_send(&relay->call->out, relay->call->socket);
	if (fds[WATCH_CALL].revents & POLLIN) {
		relay->silence_check = deadline_in(SILENCE_INTERVAL);
	} else if (deadline_left(relay->silence_check) == 0) {
		if (relay->options->while_silent)
			relay->options->while_silent(relay->options->context);
		relay->silence_check = deadline_in(SILENCE_INTERVAL);
	}
	if (deadline_left(relay->signal_check) == 0)
		check_signal_arrived(relay);
	if (deadline_left(relay->abort_at) == 0 || relay->late_output > MAX_LATE_OUTPUT) {
		error_set(&relay->failure, STATUS_TIMED_OUT,
			  "timed out, and the guest did not confirm that the command ended");
		relay->ended = true;
	}
}

int relay_run(struct agent_call *call, const struct relay_options *options,
	      struct command_result *result, struct error *err)
{
	const deadline_t overdue =
		options->timeout_ms ? deadline_in(options->timeout_ms + TIMEOUT_GRACE) : NEVER;
	sigset_t before;

	sigprocmask(SIG_BLOCK, NULL, &before);

	struct relay relay = {
		.call = call,
		.options = options,
		.result = result,
		.signals = user_open_signals(),
		.reading = options->input,
		.input_credit = CREDIT_WINDOW,
		.signal_check = NEVER,
		.silence_check = deadline_in(SILENCE_INTERVAL),
		.overdue = overdue,
		.abort_at = overdue,
	};

	*result = (struct command_result){ 0 };
	if (relay.signals < 0)
		return fail_errno(err, "cannot set up signal handling");
	for (enum stream i = STREAM_OUT; i < STREAMS; i++)
		stdio_writer_open(&relay.outputs[i].writer, (int)i);
	user_set_raw_mode(options->terminal && options->input);
	if (options->input)
		user_input();

	handle_frames(&relay);
	while (!relay.ended || has_pending_output(&relay))
		step(&relay);

	user_set_raw_mode(false);
	for (enum stream i = STREAM_OUT; i < STREAMS; i++) {
		stdio_writer_close(&relay.outputs[i].writer);
		buf_free(&relay.outputs[i].pending);
	}
	/* Discard signals that arrived too late for the command: they were not meant for us. */
	while (signals_next(relay.signals))
		;
	close_fd(&relay.signals);
	sigprocmask(SIG_SETMASK, &before, NULL);
	if (relay.failure.status)
		*err = relay.failure;
	return relay.failure.status ? -1 : 0;
}
