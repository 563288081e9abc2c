#include "command_cgroup.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "base/units.h"

#define CONTROLLERS "+cpu +memory +pids"
/*
 * All commands together cannot take AGENT_RESERVE from the agent, and no single command can take
 * NEXT_COMMAND_RESERVE from the next command.
 */
#define AGENT_RESERVE (16 * MIB)
#define NEXT_COMMAND_RESERVE (24 * MIB)
#define MEMORY_PER_PROCESS (256 * KIB)

static struct {
	int parent;
	uint64_t created, memory, processes;
	struct list released;
} state;

static int set_number(int dir, const char *name, uint64_t number, struct error *err)
{
	char text[24];

	snprintf(text, sizeof text, "%" PRIu64, number);
	return file_write_value(dir, name, text, err);
}

int command_cgroups_init(int cgroups, struct error *err)
{
	struct sysinfo st;

	sysinfo(&st);

	const uint64_t free_memory = (uint64_t)st.freeram * st.mem_unit;

	if (free_memory < AGENT_RESERVE + 2 * NEXT_COMMAND_RESERVE)
		return fail(err, STATUS_FAILED,
			    "the guest has too little free memory to run commands");
	state.memory = free_memory - AGENT_RESERVE;
	state.processes = (uint64_t)st.totalram * st.mem_unit / MEMORY_PER_PROCESS;
	if (file_write_value(cgroups, "cgroup.subtree_control", CONTROLLERS, err) < 0 ||
	    dir_create(cgroups, "commands", 0755, err) < 0)
		return -1;
	state.parent = dir_open(cgroups, "commands", err);
	return state.parent < 0 ? -1 : command_cgroups_reset_limits(err);
}

/*
 * Returns the memory limit for one command. Files in tmpfs stay when their writer is killed, so
 * their size is subtracted from what a command may use.
 */
static uint64_t memory_limit(void)
{
	struct sysinfo st;

	sysinfo(&st);

	const uint64_t tmpfs_bytes = (uint64_t)st.sharedram * st.mem_unit;
	const uint64_t left = state.memory > tmpfs_bytes ? state.memory - tmpfs_bytes : 0;

	return left > 2 * NEXT_COMMAND_RESERVE ? left - NEXT_COMMAND_RESERVE : left / 2;
}

void command_cgroup_raise_limit(struct command_cgroup *cgroup)
{
	const uint64_t limit = memory_limit();

	if (cgroup->dir >= 0 && limit > cgroup->memory_limit) {
		cgroup->memory_limit = limit;
		set_number(cgroup->dir, "memory.max", limit, NULL);
	}
}

int command_cgroups_reset_limits(struct error *err)
{
	if (file_write_value(state.parent, "cgroup.subtree_control", CONTROLLERS, err) < 0 ||
	    file_write_value(state.parent, "pids.max", "max", err) < 0)
		return -1;
	return set_number(state.parent, "memory.max", state.memory, err);
}

int command_cgroup_create(struct command_cgroup *cgroup, bool counted, struct error *err)
{
	*cgroup = (struct command_cgroup){ .dir = -1 };
	snprintf(cgroup->name, sizeof cgroup->name, "%" PRIu64, counted ? ++state.created : 0);
	if (dir_create(state.parent, cgroup->name, 0755, err) < 0)
		return fail_context(err, "cannot create the command's cgroup");
	cgroup->dir = dir_open(state.parent, cgroup->name, err);
	if (cgroup->dir < 0)
		return -1;
	/*
	 * Errors are ignored: if a workload has disabled the controllers, commands run without
	 * limits.
	 */
	command_cgroup_raise_limit(cgroup);
	set_number(cgroup->dir, "pids.max", state.processes, NULL);
	return 0;
}

static void signal_tree(int parent, const char *name, int number)
{
	autoclose int dir = dir_open(parent, name, NULL);
	autofree char *text = file_read_value(dir, "cgroup.procs");
	autolist struct list pids = { 0 };
	autolist struct list names = { 0 };

	if (!text || (number == SIGKILL && file_write_value(dir, "cgroup.kill", "1", NULL) == 0))
		return;
	list_split(&pids, text, "\n");
	for (size_t i = 0; i < pids.count; i++)
		if (strtol(pids.items[i], NULL, 10) > 1)
			kill((pid_t)strtol(pids.items[i], NULL, 10), number);
	dir_list(dir, ".", &names, NULL);
	for (size_t i = 0; i < names.count; i++)
		signal_tree(dir, names.items[i], number);
}

void command_cgroup_signal(const struct command_cgroup *cgroup, int number)
{
	if (*cgroup->name)
		signal_tree(state.parent, cgroup->name, number);
}

struct command_cgroup_usage command_cgroup_measure(const struct command_cgroup *cgroup)
{
	return (struct command_cgroup_usage){
		.cpu_us = file_read_number(cgroup->dir, "cpu.stat", "usage_usec "),
		.peak_bytes = file_read_number(cgroup->dir, "memory.peak", ""),
	};
}

bool command_cgroup_oom_killed(const struct command_cgroup *cgroup)
{
	return file_read_number(cgroup->dir, "memory.events", "\noom_kill ") > 0;
}

void command_cgroup_release(struct command_cgroup *cgroup)
{
	if (cgroup->dir >= 0)
		list_add(&state.released, cgroup->name);
	close_fd(&cgroup->dir);
}

void command_cgroups_remove_empty(void)
{
	struct list busy = { 0 };

	for (size_t i = 0; i < state.released.count; i++)
		if (unlinkat(state.parent, state.released.items[i], AT_REMOVEDIR) < 0 &&
		    errno == EBUSY)
			list_add(&busy, state.released.items[i]);
	list_free(&state.released);
	state.released = busy;
}
