#include "shutdown.h"

#include <poll.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/io.h"
#include "base/process.h"
#include "guest/protocol.h"
#include "volumes.h"

static void wait_for_children(uint64_t timeout_ms)
{
	const deadline_t deadline = deadline_in(timeout_ms);

	for (pid_t pid; (pid = waitpid(-1, NULL, WNOHANG)) >= 0 && deadline_left(deadline);)
		poll(NULL, 0, pid ? 0 : 10);
}

void shut_down(void)
{
	kill(-1, SIGTERM);
	/* A stopped process cannot act on SIGTERM until it is continued. */
	kill(-1, SIGCONT);
	wait_for_children(SECONDS(10));
	kill(-1, SIGKILL);
	wait_for_children(SECONDS(2));
	sync();
	volumes_freeze();
	mount(NULL, "/", NULL, MS_REMOUNT | MS_RDONLY, NULL);
}

void reply_and_exit(int connection, struct buf *reply)
{
	/* Closing resets the connection, so the host must be the first to close. */
	if (send_all(connection, reply, -1, NEVER) == 0)
		wait_fd(connection, POLLIN, -1, deadline_in(SECONDS(5)));
	_exit(0);
}

bool sync_in_background(int socket)
{
	const pid_t child = process_clone(0, -1, NULL);

	if (child)
		return child > 0;

	struct buf reply = { 0 };
	const int connection = dup2(socket, STREAMS);

	close_range(STREAMS + 1, ~0U, 0);
	sync();
	protocol_add_acceptance(&reply, 0);
	reply_and_exit(connection, &reply);
}
