#include "redacted_output.h"

#include <fcntl.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/io.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"

/* A shorter line, such as a lone brace, would only garble the output. */
#define MIN_SECRET_LENGTH 4
#define CHUNK (64 * KIB)

void redacted_output_add(struct redacted_output *output, const struct buf *value)
{
	CLEANUP(buf_wipe) struct buf lines = { 0 };

	buf_add(&lines, value->data, value->size);
	for (size_t i = 0; i < lines.size; i++)
		if ((unsigned char)lines.data[i] < ' ')
			lines.data[i] = '\0';
	for (char *line = buf_string(&lines), *next; line < lines.data + lines.size; line = next) {
		next = line + strlen(line) + 1;
		line = trim(line);
		if (strlen(line) >= MIN_SECRET_LENGTH)
			redactor_add_pattern(&output->redactor, line);
	}
}

/* The child process. It ends when its input does, so it outlasts a signal to the process group. */
static _Noreturn void redact(struct redactor *redactor, int input)
{
	struct buf in = { 0 }, out = { 0 };
	sigset_t all;

	sigfillset(&all);
	sigdelset(&all, SIGTSTP);
	sigprocmask(SIG_BLOCK, &all, NULL);
	if (process_arrange_fds((const int[]){ input, STDERR_FILENO }, 2) < 0 ||
	    close_range(2, ~0U, 0) < 0)
		_exit(STATUS_FAILED);
	for (bool more = true; more; buf_consume(&out, out.size)) {
		more = buf_read(&in, STDIN_FILENO, CHUNK) > 0;
		redactor_feed(redactor, &in, in.size);
		redactor_flush(redactor, more ? REDACTOR_FLUSH_UNMATCHED : REDACTOR_FLUSH_ALL,
			       &out);
		if (write_all(STDOUT_FILENO, out.data, out.size) < 0)
			_exit(STATUS_FAILED);
	}
	_exit(0);
}

int redacted_output_begin(struct redacted_output *output, struct error *err)
{
	int ends[2];

	if (!output->redactor.patterns.count)
		return 0;
	if (pipe2(ends, O_CLOEXEC) < 0)
		return fail_errno(err, "cannot redact the command's output");

	autoclose int reader = ends[0], writer = ends[1];

	output->process = fork();
	if (output->process == 0)
		redact(&output->redactor, reader);
	if (output->process < 0)
		return fail_errno(err, "cannot redact the command's output");
	output->saved_stdout = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	output->saved_stderr = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	if (output->saved_stdout < 0 || output->saved_stderr < 0 ||
	    dup2(writer, STDOUT_FILENO) < 0 || dup2(writer, STDERR_FILENO) < 0)
		return fail_errno(err, "cannot redact the command's output");
	return 0;
}

void redacted_output_end(struct redacted_output *output)
{
	if (output->process > 0) {
		dup2(output->saved_stdout, STDOUT_FILENO);
		dup2(output->saved_stderr, STDERR_FILENO);
		close_fd(&output->saved_stdout);
		close_fd(&output->saved_stderr);
		waitpid(output->process, NULL, 0);
	}
	redactor_free(&output->redactor);
	*output = (struct redacted_output){ 0 };
}
