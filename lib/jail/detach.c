#include "jail/detach.h"

#include <errno.h>
#include <sched.h>
#include <string.h>
#include <sys/personality.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/process.h"
#include "base/units.h"
#include "jail/cgroup.h"
#include "jail/cpu_share.h"

#define IOPRIO_WHO_PROCESS 1

static const struct limit {
	__rlimit_resource_t resource;
	rlim_t value;
} limits[] = {
	{ RLIMIT_AS, RLIM_INFINITY },	 { RLIMIT_CPU, RLIM_INFINITY },
	{ RLIMIT_DATA, RLIM_INFINITY },	 { RLIMIT_FSIZE, RLIM_INFINITY },
	{ RLIMIT_NPROC, RLIM_INFINITY }, { RLIMIT_NOFILE, 8192 },
	{ RLIMIT_STACK, 8 * MIB },	 { RLIMIT_CORE, 0 },
};

static void reset_limit(const struct limit *limit)
{
	struct rlimit old;

	/* Without CAP_SYS_RESOURCE a hard limit cannot be raised, so settle for that limit. */
	if (setrlimit(limit->resource, &(struct rlimit){ limit->value, limit->value }) < 0 &&
	    getrlimit(limit->resource, &old) == 0)
		setrlimit(limit->resource, &(struct rlimit){ old.rlim_max, old.rlim_max });
}

/*
 * Like fork(2). Under cgroup v1 the calling process changes its own cgroups, and the child inherits
 * them.
 */
static pid_t fork_outside_caller_cgroups(const char *group, const char *scope, int detach_cgroup)
{
	if (scope && cgroup_is_unified())
		return cpu_share_fork(group, scope, CPU_SHARE_SUPERVISORS, NULL);
	cgroup_leave_v1();
	if (scope && cpu_share_join(group, scope, CPU_SHARE_SUPERVISORS, 0, NULL) < 0)
		return -1;
	return process_clone(0, detach_cgroup, NULL);
}

/*
 * The intermediate process of a double fork. It starts the program and exits at once, with 0 or an
 * errno value, so that init adopts the program.
 */
static _Noreturn void spawn_orphan(const char *group, const char *scope, int detach_cgroup,
				   const char *const *argv, const int *fds, int count)
{
	const int dev_null = open("/dev/null", O_RDWR | O_CLOEXEC);
	int *given = allocate((size_t)count * sizeof *given);

	for (int i = 0; i < count; i++)
		given[i] = fds[i] < 0 ? dev_null : fds[i];

	const pid_t pid =
		setsid() < 0 ? -1 : fork_outside_caller_cgroups(group, scope, detach_cgroup);

	if (pid == 0 && process_arrange_fds(given, count) == 0)
		execve(argv[0], (char *const *)argv, (char *const[]){ NULL });
	_exit(pid > 0 ? 0 : errno);
}

int detach_program(const char *group, const char *scope, const char *const *argv, const int *fds,
		   int count, struct error *err)
{
	autoclose int detach_cgroup = -1;
	int status = 0;

	if (cgroup_open_for_detach(group, &detach_cgroup, err) < 0)
		return -1;

	const pid_t child = access(argv[0], X_OK) < 0 ? -1 : fork();

	if (child == 0)
		spawn_orphan(group, scope, detach_cgroup, argv, fds, count);
	if (child > 0 && waitpid(child, &status, 0) > 0)
		errno = WIFEXITED(status) ? WEXITSTATUS(status) : EINTR;
	return child < 0 || status ? fail_errno(err, "cannot run %s", argv[0]) : 0;
}

void detach_from_caller(void)
{
	cpu_set_t every_cpu;

	setsid();
	process_reset_signals();
	signal(SIGPIPE, SIG_IGN);
	umask(022);
	(void)!chdir("/");
	for (size_t i = 0; i < COUNT(limits); i++)
		reset_limit(&limits[i]);
	memset(&every_cpu, 0xff, sizeof every_cpu);
	sched_setaffinity(0, sizeof every_cpu, &every_cpu);
	sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){ 0 });
	setpriority(PRIO_PROCESS, 0, 0);
	syscall(SYS_ioprio_set, IOPRIO_WHO_PROCESS, 0, 0);
	personality(PER_LINUX);
	file_write_value(AT_FDCWD, "/proc/self/oom_score_adj", "0", NULL);
}
