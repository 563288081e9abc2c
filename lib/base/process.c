#include "base/process.h"

#include <errno.h>
#include <linux/sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/child.h"
#include "base/file.h"
#include "base/text.h"

#define SYSTEM_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
/* Our release archive ships programs here that some distributions do not package. */
#define FALLBACK_PROGRAMS "libexec/space/fallback"

char *process_find(const char *program)
{
	autolist struct list dirs = { 0 };
	const char *path = getenv("PATH");

	if (strchr(program, '/'))
		return access(program, X_OK) == 0 ? copy_string(program) : NULL;
	list_split(&dirs, path ? path : "", ":");
	list_split(&dirs, SYSTEM_PATH, ":");
	list_adopt(&dirs, installed_path(FALLBACK_PROGRAMS));
	for (size_t i = 0; i < dirs.count; i++) {
		autofree char *candidate = format_string("%s/%s", dirs.items[i], program);

		if (access(candidate, X_OK) == 0)
			return take(candidate);
	}
	return NULL;
}

static void use_default_umask(void)
{
	umask(022);
}

int process_run(const char *const *argv, struct buf *output, struct error *err)
{
	return child_run(argv, &(struct child_options){ .prepare = use_default_umask }, output,
			 err);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the kernel writes through it */
pid_t process_clone(uint64_t flags, int cgroup, int *pidfd)
{
	struct clone_args args = {
		.flags = flags | (pidfd ? CLONE_PIDFD : 0) | (cgroup >= 0 ? CLONE_INTO_CGROUP : 0),
		.pidfd = (uintptr_t)pidfd,
		.exit_signal = SIGCHLD,
		.cgroup = cgroup >= 0 ? (unsigned)cgroup : 0U,
	};

	return (pid_t)syscall(SYS_clone3, &args, sizeof args);
}

int process_arrange_fds(const int *fds, int count)
{
	int moved[16];

	if (count > (int)COUNT(moved)) {
		errno = E2BIG;
		return -1;
	}
	/* Move the sources out of the way first, as one source may be another's target. */
	for (int i = 0; i < count; i++) {
		moved[i] = fcntl(fds[i], F_DUPFD_CLOEXEC, count);
		if (moved[i] < 0)
			return -1;
	}
	for (int i = 0; i < count; i++)
		if (dup2(moved[i], i) < 0)
			return -1;
	return close_range((unsigned)count, ~0U, CLOSE_RANGE_CLOEXEC);
}

void process_reset_signals(void)
{
	/*
	 * This is the kernel's struct sigaction. The raw system call is needed because glibc
	 * refuses to change the two signals that it reserves.
	 */
	static const uint64_t default_action[4] = { 0 };
	sigset_t none;

	for (int number = 1; number < NSIG; number++)
		syscall(SYS_rt_sigaction, number, default_action, NULL, sizeof(uint64_t));
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
}

int signals_open(const int *signals)
{
	sigset_t set;

	sigemptyset(&set);
	while (*signals)
		sigaddset(&set, *signals++);
	sigprocmask(SIG_BLOCK, &set, NULL);
	return signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
}

int signals_next(int fd)
{
	struct signalfd_siginfo info;

	return read(fd, &info, sizeof info) == sizeof info ? (int)info.ssi_signo : 0;
}

char *describe_wait_status(int status)
{
	if (WIFEXITED(status))
		return format_string("exited with status %d", WEXITSTATUS(status));

	const char *name = sigabbrev_np(WTERMSIG(status));

	return format_string("was killed by SIG%s", name ? name : "RT");
}

char *installed_path(const char *relative)
{
	autofree char *self = link_target(AT_FDCWD, "/proc/self/exe");
	char *slash = self ? strrchr(self, '/') : NULL;

	if (!slash)
		return format_string("/usr/%s", relative);
	*slash = '\0';
	return format_string("%s/%s/%s", self, ends_with(self, "/libexec/space") ? "../.." : "..",
			     relative);
}
