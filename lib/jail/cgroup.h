/*
 * The cgroups of one store: GROUP/NAME for each VMM, under version 2, or under the memory, cpu and
 * pids hierarchies of version 1 where version 2 has no controllers.
 *
 * Moving a whole process between cgroups waits for a grace period of the kernel's, which takes
 * milliseconds. So a process is born into its version 2 cgroup, and joins those of version 1 as a
 * single thread.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

#define CGROUP_CONTROLLERS 3

struct cgroup_limits {
	uint64_t memory_bytes;
	uint64_t cpu_percent;
	uint64_t tasks;
};

struct cgroup {
	int unified; /* for process_clone(); -1 under version 1 */
	int dirs[CGROUP_CONTROLLERS];
};

/* 1 or 2. Fails if a controller is missing. */
int cgroup_version(struct error *err);

int cgroup_create(struct cgroup *cgroup, const char *group, const char *id,
		  const struct cgroup_limits *limits, struct error *err);
/* For a child with one thread. Does nothing under version 2. */
int cgroup_join(const struct cgroup *cgroup, struct error *err);
int cgroup_limit_cpu(const struct cgroup *cgroup, uint64_t percent, struct error *err);
/* In the background it gets what the other cgroups of its group leave of the processors. */
int cgroup_set_background(const struct cgroup *cgroup, bool background, struct error *err);
bool cgroup_oom_killed(const struct cgroup *cgroup);
void cgroup_close(struct cgroup *cgroup);

/* Reads a number such as "pids.current" from a cgroup. Gives 0 if there is none. */
uint64_t cgroup_tasks_figure(const char *group, const char *id, const char *name);

/* Both wait a little for dying processes. What is missing is no error. */
int cgroup_remove(const char *group, const char *id, struct error *err);
int cgroup_remove_group(const char *group, struct error *err);

/*
 * How a supervisor gets out of its caller's cgroups: it is born into the one that the first gives
 * (-1 where there is no version 2), and then calls the second.
 */
int cgroup_open_refuge(const char *group, int *refuge, struct error *err);
void cgroup_leave_version_1(void);
