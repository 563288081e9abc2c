#include "base/child.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/io.h"
#include "base/pidfd.h"
#include "base/process.h"
#include "base/units.h"

#define DEFAULT_MAX_OUTPUT (16 * MIB)
#define MAX_MESSAGES (64 * KIB)
#define READ_SIZE (64 * KIB)
#define TAIL_BYTES 400
#define TAIL_LINES 4

pid_t child_start(const char *const *argv, const int fds[3], const struct child_options *options,
		  struct error *err)
{
	autofree char *program = process_find(argv[0]);

	if (!program)
		return fail(err, STATUS_FAILED, "%s is not installed, or cannot be run", argv[0]);

	const pid_t child = fork();

	if (child != 0)
		return child < 0 ? fail_errno(err, "cannot run %s", argv[0]) : child;
	process_reset_signals();
	prctl(PR_SET_PDEATHSIG, SIGTERM);
	/* Given a name without '=', the putenv() of glibc removes the variable. */
	for (const char *const *pair = options->environment; pair && *pair; pair++)
		putenv((char *)*pair);
	if (options->prepare)
		options->prepare();
	if (process_arrange_fds(fds, 3) == 0)
		execv(program, (char *const *)argv);
	_exit(STATUS_CANNOT_RUN);
}

struct capture {
	const struct child_options *options;
	int output_pipe, message_pipe; /* each is -1 once it has ended */
	struct buf *output, *messages;
	uint64_t output_size;
};

static int take_output(struct capture *capture, const char *program, struct error *err)
{
	const struct child_options *options = capture->options;
	const uint64_t limit = options->max_output ? options->max_output : DEFAULT_MAX_OUTPUT;
	autobuf struct buf piece = { 0 };

	if (buf_read(&piece, capture->output_pipe, READ_SIZE) <= 0)
		close_fd(&capture->output_pipe);
	capture->output_size += piece.size;
	if (capture->output_size > limit)
		return fail(err, STATUS_FAILED, "the output of %s is larger than %s", program,
			    format_size(limit).text);
	if (!options->output_file)
		buf_move(capture->output, &piece, piece.size);
	else if (write_all(*options->output_file, piece.data, piece.size) < 0)
		return fail_errno(err, "cannot save the output of %s", program);
	return 0;
}

static void take_messages(struct capture *capture)
{
	if (buf_read(capture->messages, capture->message_pipe, READ_SIZE) <= 0)
		close_fd(&capture->message_pipe);
	if (capture->messages->size > MAX_MESSAGES)
		buf_consume(capture->messages, capture->messages->size - MAX_MESSAGES);
}

/* Reads until the child has exited, as a daemon that it has started may keep the pipes open. */
static int read_until_exit(struct capture *capture, pid_t child, const char *program,
			   struct error *err)
{
	autoclose int pidfd = sys_pidfd_open(child);

	while (capture->output_pipe >= 0 || capture->message_pipe >= 0) {
		struct pollfd fds[] = { { .fd = pidfd, .events = POLLIN },
					{ .fd = capture->output_pipe, .events = POLLIN },
					{ .fd = capture->message_pipe, .events = POLLIN } };

		poll(fds, COUNT(fds), -1);
		if (fds[0].revents && !fds[1].revents && !fds[2].revents)
			break;
		if (fds[1].revents && take_output(capture, program, err) < 0)
			return -1;
		if (fds[2].revents)
			take_messages(capture);
	}
	return 0;
}

static int fail_with_messages(const char *program, int status, struct buf *messages,
			      struct error *err)
{
	autofree char *how = describe_wait_status(status);
	autolist struct list lines = { 0 };
	autobuf struct buf summary = { 0 };

	list_split(&lines, buf_string(messages) + subtract_or_zero(messages->size, TAIL_BYTES),
		   "\r\n");
	for (size_t i = subtract_or_zero(lines.count, TAIL_LINES); i < lines.count; i++)
		buf_printf(&summary, "%s%s", summary.size ? "; " : ": ", lines.items[i]);
	return fail(err, STATUS_FAILED, "%s %s%s", program, how, buf_string(&summary));
}

static pid_t start_captured(const char *const *argv, struct capture *capture, struct error *err)
{
	const struct child_options *options = capture->options;
	autoclose int input = options->input ? memfd_from_buf(options->input, err)
					     : file_open(AT_FDCWD, "/dev/null", O_RDONLY, err);
	int output[2] = { -1, -1 }, messages[2] = { -1, -1 };
	const bool has_pipes = pipe2(messages, O_CLOEXEC) == 0 && pipe2(output, O_CLOEXEC) == 0;
	autoclose int output_writer = output[1];
	autoclose int message_writer = messages[1];
	const bool wants_output = capture->output || options->output_file;

	capture->output_pipe = output[0];
	capture->message_pipe = messages[0];
	if (input < 0)
		return -1;
	if (!has_pipes)
		return fail_errno(err, "cannot run %s", argv[0]);
	return child_start(argv,
			   (const int[]){ input, wants_output ? output_writer : message_writer,
					  message_writer },
			   options, err);
}

int child_run(const char *const *argv, const struct child_options *options, struct buf *output,
	      struct error *err)
{
	const char *program = basename(argv[0]);
	autobuf struct buf own_messages = { 0 };
	struct capture capture = { .options = options,
				   .output = output,
				   .messages =
					   options->messages ? options->messages : &own_messages };
	const pid_t child = start_captured(argv, &capture, err);
	const int captured = child < 0 ? -1 : read_until_exit(&capture, child, program, err);
	int status = 0;

	close_fd(&capture.output_pipe);
	close_fd(&capture.message_pipe);
	if (child < 0)
		return -1;
	if (captured < 0)
		kill(child, SIGKILL);
	if (waitpid(child, &status, 0) < 0)
		return fail_errno(err, "cannot run %s", program);
	return captured < 0 || !status ? captured
				       : fail_with_messages(program, status, capture.messages, err);
}
