#include "command.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#include "base/io.h"
#include "base/text.h"

/*
 * How long to wait after the process exits for a child that is still forwarding its output, as in
 * `exec > >(tee log)`.
 */
#define LINGER_MS 250
#define MAX_SUMMARY_USER 1024
#define MAX_SUMMARY_ARGS (8 << 10)
#define MAX_SUMMARY_ENV (8 << 10)
/* More than a terminal can buffer. Unlike a pipe, a terminal gives no exact count of its bytes. */
#define MAX_TERMINAL_BUFFER (128 << 10)

void command_free(struct command *command)
{
	for (enum stream i = 0; i < STREAMS; i++)
		close_fd(&command->child.streams[i]);
	close_fd(&command->child.status_pipe);
	command_cgroup_release(&command->cgroup);
	buf_free(&command->input);
	output_buffer_clear(&command->output);
	buf_free(&command->summary);
	buf_free(&command->final_frame);
	free(command->tag);
	free(command);
}

static void summarize_env(struct buf *out, const struct frame *request)
{
	const uint64_t own = field_number(request, FIELD_OWN_ENV);
	const size_t limit = out->size + MAX_SUMMARY_ENV;
	autolist struct list env = { 0 };

	field_list(request, FIELD_ENV, &env);
	for (size_t i = own < env.count ? env.count - own : 0; i < env.count; i++)
		if (out->size + FRAME_HEADER_SIZE + strlen(env.items[i]) <= limit)
			field_add_string(out, FIELD_ENV, env.items[i]);
}

static void summarize(struct command *command, const struct frame *request)
{
	autofree char *user = field_string(request, FIELD_USER);
	autolist struct list argv = { 0 };
	struct buf *out = &command->summary;

	field_add_string(out, FIELD_ID, command->id);
	field_add_number(out, FIELD_PID, (uint64_t)command->child.pid);
	field_add_number(out, FIELD_TIME, realtime_ns());
	field_add_number(out, FIELD_FLAGS, command->flags);
	field_add_string(out, FIELD_USER, user && strlen(user) < MAX_SUMMARY_USER ? user : "root");
	field_add_string(out, FIELD_TAG, command->tag);
	summarize_env(out, request);
	field_list(request, FIELD_ARG, &argv);
	for (size_t i = 0, left = MAX_SUMMARY_ARGS; i < argv.count && left; i++) {
		const size_t size = strnlen(argv.items[i], left);

		frame_add(out, FIELD_ARG, argv.items[i], size);
		left -= size < left ? size + 1 : size;
	}
}

struct command *command_start(const struct frame *request, int pts, struct error *err)
{
	const uint64_t timeout = field_number(request, FIELD_TIMEOUT);
	autofree char *id = field_string(request, FIELD_ID);
	struct command *command = allocate(sizeof *command);

	COPY_INTO(command->id, id ? id : "");
	command->tag = field_string(request, FIELD_TAG);
	command->flags = field_number(request, FIELD_FLAGS);
	command->child = (struct child){ .streams = { -1, -1, -1 }, .status_pipe = -1 };
	command->started_us = monotonic_us();
	command->deadline = timeout ? deadline_in(timeout) : NEVER;
	if (command_cgroup_create(&command->cgroup, !(command->flags & COMMAND_WARM_UP), err) < 0 ||
	    spawn(request, pts, command->cgroup.dir, &command->child, err) < 0) {
		command_free(command);
		return NULL;
	}
	command->pid = command->child.pid;
	summarize(command, request);
	if (command->flags & COMMAND_NO_INPUT)
		command_end_input(command);
	return command;
}

void command_check_start(struct command *command)
{
	struct error err;
	ssize_t got;

	while ((got = read(command->child.status_pipe, &err, sizeof err)) == sizeof err &&
	       !err.status)
		field_add_string(&command->summary, FIELD_DIRECTORY, err.text);
	if (got < 0 && errno_is_transient())
		return;
	close_fd(&command->child.status_pipe);
	command->phase = got == sizeof err ? PHASE_EXEC_FAILED : PHASE_RUNNING;
	if (command->phase == PHASE_RUNNING)
		return;
	protocol_add_refusal(&command->final_frame, &err);
	for (enum stream i = 0; i < STREAMS; i++)
		close_fd(&command->child.streams[i]);
}

static void close_input(struct command *command)
{
	close_fd(&command->child.streams[STREAM_IN]);
	buf_free(&command->input);
}

static void end_if_drained(struct command *command)
{
	const int *streams = command->child.streams;

	if (command->phase == PHASE_LINGERING
		    ? streams[STREAM_OUT] >= 0 || streams[STREAM_ERR] >= 0
		    : command->phase != PHASE_DRAINING || command->unread[STREAM_OUT] ||
			      command->unread[STREAM_ERR])
		return;
	command->ended_at = deadline_in(0);
	command->phase = PHASE_ENDED;
	command->deadline = NEVER;
}

static void record_exit(struct command *command, int status)
{
	const struct command_cgroup_usage usage = command_cgroup_measure(&command->cgroup);
	const int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
	const int code = signal ? 128 + signal : WEXITSTATUS(status);
	struct buf *out = &command->final_frame;
	const size_t frame_start = frame_begin(out, FRAME_ENDED);
	enum exit_kind kind = signal ? EXIT_KIND_SIGNAL : EXIT_KIND_NORMAL;

	/* A shell whose child was killed reports that as the exit status 128 + SIGKILL. */
	if (command->timed_out && code == 128 + SIGKILL)
		kind = EXIT_KIND_TIMEOUT;
	else if (code == 128 + SIGKILL && command_cgroup_oom_killed(&command->cgroup))
		kind = EXIT_KIND_OUT_OF_MEMORY;
	field_add_number(out, FIELD_EXIT_KIND, kind);
	field_add_number(out, FIELD_STATUS, (uint64_t)code);
	field_add_number(out, FIELD_SIGNAL, (uint64_t)signal);
	field_add_number(out, FIELD_WALL_TIME, monotonic_us() - command->started_us);
	field_add_number(out, FIELD_CPU_TIME, usage.cpu_us);
	field_add_number(out, FIELD_PEAK_MEMORY, usage.peak_bytes);
	frame_end(out, frame_start);
	buf_add(&command->summary, out->data + FRAME_HEADER_SIZE, out->size - FRAME_HEADER_SIZE);
	field_add_number(&command->summary, FIELD_END_TIME, realtime_ns());
}

void command_exited(struct command *command, int status)
{
	if (command->phase == PHASE_STARTING)
		command_check_start(command);
	close_fd(&command->child.status_pipe);
	command->child.pid = 0;
	command->deadline = NEVER;
	close_input(command);
	if (command->phase != PHASE_EXEC_FAILED) {
		record_exit(command, status);
		command->phase = PHASE_LINGERING;
		command->deadline = deadline_in(LINGER_MS);
	}
	command_cgroup_release(&command->cgroup);
	end_if_drained(command);
}

/*
 * The command's children may keep the streams open forever, so wait only for the bytes that are in
 * the streams now.
 */
static void stop_lingering(struct command *command)
{
	command->phase = PHASE_DRAINING;
	for (enum stream i = STREAM_OUT; i < STREAMS; i++) {
		int size = MAX_TERMINAL_BUFFER;

		if (command->child.streams[i] < 0)
			continue;
		if (!(command->flags & COMMAND_TERMINAL))
			ioctl(command->child.streams[i], FIONREAD, &size);
		command->unread[i] = (size_t)size;
	}
	end_if_drained(command);
}

void command_deadline_passed(struct command *command)
{
	command->deadline = NEVER;
	if (command->phase == PHASE_LINGERING) {
		stop_lingering(command);
		return;
	}
	command->timed_out = true;
	command_signal_all(command, SIGKILL);
}

void command_add_input(struct command *command, const char *bytes, size_t size)
{
	if (command->child.streams[STREAM_IN] < 0 || !size)
		return;
	buf_add(&command->input, bytes, size);
	command->mid_line = bytes[size - 1] != '\n';
}

void command_end_input(struct command *command)
{
	struct termios mode;

	if (!(command->flags & COMMAND_TERMINAL)) {
		command->input_ended = true;
		command_write_input(command);
	} else if (tcgetattr(command->child.streams[STREAM_IN], &mode) == 0) {
		/* In mid-line, the first end-of-file character only delivers the line. */
		for (int count = command->mid_line ? 2 : 1; count > 0; count--)
			buf_add(&command->input, &mode.c_cc[VEOF], 1);
	}
}

size_t command_write_input(struct command *command)
{
	const ssize_t written =
		command->input.size ? buf_write(&command->input, command->child.streams[STREAM_IN])
				    : 0;

	if ((written < 0 && !errno_is_transient()) ||
	    (command->input_ended && !command->input.size))
		close_input(command);
	return written > 0 ? (size_t)written : 0;
}

void command_close_output(struct command *command, enum stream stream)
{
	close_fd(&command->child.streams[stream]);
	if ((command->flags & COMMAND_TERMINAL) && stream == STREAM_OUT)
		close_input(command);
	command->unread[stream] = 0;
	end_if_drained(command);
}

void command_read_output(struct command *command, enum stream stream)
{
	/*
	 * Read one frame at a time. A second frame could be left without credit, and block the
	 * other stream.
	 */
	static char bytes[MAX_OUTPUT_CHUNK];
	const ssize_t got = read(command->child.streams[stream], bytes, sizeof bytes);
	size_t *unread = &command->unread[stream];

	if (got == 0 || (got < 0 && !errno_is_transient())) {
		/*
		 * Close only this descriptor, and not the terminal's other one: a process may close
		 * its streams and keep running.
		 */
		close_fd(&command->child.streams[stream]);
	} else if (got > 0 && command->phase != PHASE_ENDED) {
		output_buffer_add(&command->output, stream, bytes, (size_t)got);
	}
	*unread = got > 0 && (size_t)got < *unread ? *unread - (size_t)got : 0;
	end_if_drained(command);
}

void command_signal(const struct command *command, int number)
{
	/* The process group does not exist until the child has called setsid(). */
	if (command->child.pid > 0 && kill(-command->child.pid, number) < 0)
		kill(command->child.pid, number);
}

void command_signal_all(const struct command *command, int number)
{
	command_cgroup_signal(&command->cgroup, number);
	/*
	 * The process may have moved itself to another cgroup. Only SIGKILL is safe to send twice.
	 */
	if (number == SIGKILL)
		command_signal(command, number);
}

bool command_is_activity(const struct command *command)
{
	return command->child.pid && !(command->flags & COMMAND_START_UP);
}

void command_describe(const struct command *command, struct buf *out)
{
	frame_add(out, FRAME_COMMAND, command->summary.data, command->summary.size);
}
