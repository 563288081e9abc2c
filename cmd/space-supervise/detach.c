#include "supervisor.h"

#include <sched.h>
#include <string.h>
#include <sys/personality.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/process.h"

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

	/* Without CAP_SYS_RESOURCE a hard limit cannot go up, and is the best to be had. */
	if (setrlimit(limit->resource, &(struct rlimit){ limit->value, limit->value }) < 0 &&
	    getrlimit(limit->resource, &old) == 0)
		setrlimit(limit->resource, &(struct rlimit){ old.rlim_max, old.rlim_max });
}

/* supervisor_start() has seen to the descriptors, the environment and the version 2 cgroup. */
void detach_from_caller(void)
{
	cpu_set_t every_cpu;

	setsid();
	process_reset_signals();
	signal(SIGPIPE, SIG_IGN);
	umask(022);
	(void)!chdir("/");
	cgroup_leave_version_1();
	for (size_t i = 0; i < COUNT(limits); i++)
		reset_limit(&limits[i]);
	memset(&every_cpu, 0xff, sizeof every_cpu);
	sched_setaffinity(0, sizeof every_cpu, &every_cpu);
	sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){ 0 });
	setpriority(PRIO_PROCESS, 0, 0);
	syscall(SYS_ioprio_set, IOPRIO_WHO_PROCESS, 0, 0);
	personality(PER_LINUX);
	file_set(AT_FDCWD, "/proc/self/oom_score_adj", "0", NULL);
}
