#include "hush.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/io.h"
#include "base/units.h"

#define MOST_HELD MIB

/* The verdict is a byte, which means "show", or its end. */
static _Noreturn void hold(int input, int verdict)
{
	/* In this order, so that what was written before the verdict is seen with it. */
	struct pollfd fds[] = { { verdict, POLLIN, 0 }, { input, POLLIN, 0 } };
	struct buf held = { 0 };
	char show;

	do {
		poll(fds, COUNT(fds), -1);
		if (fds[1].revents && buf_read(&held, input, MOST_HELD) <= 0)
			fds[1].fd = -1;
		if (held.size > MOST_HELD)
			buf_consume(&held, held.size - MOST_HELD);
	} while (!fds[0].revents);
	_exit(read(verdict, &show, 1) == 1 && write_all(STDERR_FILENO, held.data, held.size) < 0);
}

int hush_begin(struct hush *hush, struct error *err)
{
	int input[2] = { -1, -1 }, verdict[2] = { -1, -1 };
	const pid_t process =
		pipe2(input, O_CLOEXEC) < 0 || pipe2(verdict, O_CLOEXEC) < 0 ? -1 : fork();

	if (process == 0) {
		close(input[1]);
		close(verdict[1]);
		hold(input[0], verdict[0]);
	}
	if (process < 0) {
		error_set_errno(err, "hold the output back");
		close_fd(&input[1]);
		close_fd(&verdict[1]);
	}
	close_fd(&input[0]);
	close_fd(&verdict[0]);
	*hush = (struct hush){ input[1], verdict[1], process };
	return process < 0 ? -1 : 0;
}

void hush_end(struct hush *hush, bool show)
{
	close_fd(&hush->input);
	if (show)
		write_all(hush->verdict, "", 1);
	close_fd(&hush->verdict);
	waitpid(hush->process, NULL, 0);
}
