#include "shutdown.h"

#include <poll.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"

static void await_children(uint64_t patience)
{
	const deadline_t deadline = deadline_in(patience);

	for (pid_t pid; (pid = waitpid(-1, NULL, WNOHANG)) >= 0 && deadline_left(deadline);)
		poll(NULL, 0, pid ? 0 : 10);
}

void shut_down(void)
{
	kill(-1, SIGTERM);
	/* A stopped process heeds nothing else until it has had this. */
	kill(-1, SIGCONT);
	await_children(SECONDS(10));
	kill(-1, SIGKILL);
	await_children(SECONDS(2));
	sync();
	mount(NULL, "/", NULL, MS_REMOUNT | MS_RDONLY, NULL);
}
