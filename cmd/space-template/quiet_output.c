#include "quiet_output.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/io.h"
#include "base/units.h"

#define MAX_BUFFERED MIB

/*
 * The child process. A byte on CONTROL means "show the output", and end of file means "discard it".
 */
static _Noreturn void buffer_output(int input, int control)
{
	/*
	 * CONTROL is polled first, so output that was written before it is seen in the same poll.
	 */
	struct pollfd fds[] = { { control, POLLIN, 0 }, { input, POLLIN, 0 } };
	struct buf buffered = { 0 };
	char show;

	do {
		poll(fds, COUNT(fds), -1);
		if (fds[1].revents && buf_read(&buffered, input, MAX_BUFFERED) <= 0)
			fds[1].fd = -1;
		if (buffered.size > MAX_BUFFERED)
			buf_consume(&buffered, buffered.size - MAX_BUFFERED);
	} while (!fds[0].revents);
	_exit(read(control, &show, 1) == 1 &&
	      write_all(STDERR_FILENO, buffered.data, buffered.size) < 0);
}

int quiet_output_begin(struct quiet_output *quiet_output, struct error *err)
{
	int input[2] = { -1, -1 }, control[2] = { -1, -1 };
	const pid_t process =
		pipe2(input, O_CLOEXEC) < 0 || pipe2(control, O_CLOEXEC) < 0 ? -1 : fork();

	if (process == 0) {
		close(input[1]);
		close(control[1]);
		buffer_output(input[0], control[0]);
	}
	if (process < 0) {
		error_set_errno(err, "cannot buffer the build's output for --quiet");
		close_fd(&input[1]);
		close_fd(&control[1]);
	}
	close_fd(&input[0]);
	close_fd(&control[0]);
	*quiet_output = (struct quiet_output){ input[1], control[1], process };
	return process < 0 ? -1 : 0;
}

void quiet_output_end(struct quiet_output *quiet_output, bool show)
{
	close_fd(&quiet_output->input);
	if (show)
		write_all(quiet_output->control, "", 1);
	close_fd(&quiet_output->control);
	waitpid(quiet_output->process, NULL, 0);
}
