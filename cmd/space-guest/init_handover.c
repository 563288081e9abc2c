#include "init_handover.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/io.h"
#include "base/process.h"
#include "guest/protocol.h"

#define STOP_TIMEOUT_SECONDS 15

/* An init system sends SIGTERM to every remaining process as the last step of a shutdown. */
static void on_terminate(int number, siginfo_t *info, void *context)
{
	if (info->si_pid == 1)
		_exit(0);
}

static void continue_as_agent(void)
{
	setsid();
	prctl(PR_SET_NAME, "space-guest");
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	signal(SIGHUP, SIG_IGN);
	sigaction(SIGTERM,
		  &(struct sigaction){ .sa_sigaction = on_terminate,
				       .sa_flags = SA_SIGINFO | SA_RESTART },
		  NULL);
}

/* Returns only on failure, with the signals as they were. */
static void execute_init(const char *program)
{
	sigset_t blocked;

	sigprocmask(SIG_BLOCK, NULL, &blocked);
	process_reset_signals();
	execle(program, program, NULL, ARGV("PATH=" DEFAULT_PATH, "HOME=/", "TERM=dumb"));
	signal(SIGPIPE, SIG_IGN);
	sigprocmask(SIG_SETMASK, &blocked, NULL);
}

int init_hand_over(const char *program, struct error *err)
{
	autoclose int parent_end = -1, child_end = -1;

	if (getpid() != 1)
		return fail(err, STATUS_CONFLICT, "an init system is already running");

	const pid_t child = message_socketpair(&parent_end, &child_end) < 0 ? -1 : fork();

	if (child < 0)
		return fail_errno(err, "cannot start a process in the sandbox");
	if (child == 0) {
		/* The parent's end is closed by a successful exec. */
		close_fd(&parent_end);
		(void)!read(child_end, &(char){ 0 }, 1);
		continue_as_agent();
		return 0;
	}
	execute_init(program);
	error_set_errno(err, "cannot execute %.400s", program);
	kill(child, SIGKILL);
	waitpid(child, NULL, 0);
	return -1;
}

void init_stop_services(void)
{
	sigset_t terminate;

	if (getpid() == 1)
		return;
	sigemptyset(&terminate);
	sigaddset(&terminate, SIGTERM);
	sigprocmask(SIG_BLOCK, &terminate, NULL);
	/* Every init system has this command. The host ends the VM before the halt is complete. */
	if (process_clone(0, -1, NULL) == 0) {
		process_reset_signals();
		execl("/sbin/halt", "halt", NULL);
		kill(getppid(), SIGTERM);
		_exit(STATUS_NO_COMMAND);
	}
	/* systemd stops every process before it signals them, which interrupts the wait. */
	while (sigtimedwait(&terminate, NULL, &(struct timespec){ STOP_TIMEOUT_SECONDS, 0 }) < 0 &&
	       errno == EINTR)
		;
}
