#include "transfer/cleanup_process.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/io.h"
#include "base/pidfd.h"
#include "base/process.h"
#include "sandbox/remove.h"

static pid_t cleanup_pid;

static void stop_cleanup_process(void)
{
	kill(cleanup_pid, SIGKILL);
	waitpid(cleanup_pid, NULL, 0);
}

/* Runs in its own session, so that it survives a signal to the whole pipeline. */
static _Noreturn void clean_up_after(int pidfd)
{
	struct store store;
	struct error err;

	/* Close all other descriptors, so that this process does not keep the stream open. */
	if (setsid() < 0 || dup2(pidfd, 0) < 0 || close_range(1, ~0U, 0) < 0 ||
	    wait_fd(0, POLLIN, -1, NEVER) < 0 || store_open(&store, NULL, &err) < 0)
		_exit(STATUS_FAILED);
	sandbox_sweep_abandoned(&store);
	_exit(0);
}

int cleanup_process_start(struct error *err)
{
	autoclose int self = sys_pidfd_open(getpid());

	cleanup_pid = self < 0 ? -1 : fork();
	if (cleanup_pid < 0)
		return fail_errno(err, "cannot start the cleanup process");
	if (cleanup_pid == 0)
		clean_up_after(self);
	atexit(stop_cleanup_process);
	return 0;
}
