#include "cell.h"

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
/* No number of commands can take the first from the agent, and no one command the second. */
#define AGENT_RESERVE (16 * MIB)
#define NEXT_COMMAND_RESERVE (24 * MIB)
#define MEMORY_PER_PROCESS (256 * KIB)

static struct {
	int parent;
	uint64_t made, memory, processes;
	struct list released;
} cells;

static int set_number(int dir, const char *name, uint64_t number, struct error *err)
{
	char text[24];

	snprintf(text, sizeof text, "%" PRIu64, number);
	return file_set(dir, name, text, err);
}

int cells_start(int cgroups, struct error *err)
{
	struct sysinfo about;

	sysinfo(&about);

	const uint64_t spare = (uint64_t)about.freeram * about.mem_unit;

	if (spare < AGENT_RESERVE + 2 * NEXT_COMMAND_RESERVE)
		return fail(err, STATUS_FAILED, "too little memory is left beside the kernel");
	cells.memory = spare - AGENT_RESERVE;
	cells.processes = (uint64_t)about.totalram * about.mem_unit / MEMORY_PER_PROCESS;
	if (file_set(cgroups, "cgroup.subtree_control", CONTROLLERS, err) < 0 ||
	    dir_make(cgroups, "commands", 0755, err) < 0)
		return -1;
	cells.parent = dir_open(cgroups, "commands", err);
	return cells.parent < 0 ? -1 : cells_restore(err);
}

/* Files in memory stay when their writer is killed, so they come off what a command may add. */
static uint64_t memory_limit(void)
{
	struct sysinfo about;

	sysinfo(&about);

	const uint64_t pinned = (uint64_t)about.sharedram * about.mem_unit;
	const uint64_t left = cells.memory > pinned ? cells.memory - pinned : 0;

	return left > 2 * NEXT_COMMAND_RESERVE ? left - NEXT_COMMAND_RESERVE : left / 2;
}

void cell_relax(struct cell *cell)
{
	const uint64_t limit = memory_limit();

	if (cell->dir >= 0 && limit > cell->memory) {
		cell->memory = limit;
		set_number(cell->dir, "memory.max", limit, NULL);
	}
}

int cells_restore(struct error *err)
{
	if (file_set(cells.parent, "cgroup.subtree_control", CONTROLLERS, err) < 0 ||
	    file_set(cells.parent, "pids.max", "max", err) < 0)
		return -1;
	return set_number(cells.parent, "memory.max", cells.memory, err);
}

int cell_make(struct cell *cell, bool counted, struct error *err)
{
	*cell = (struct cell){ .dir = -1 };
	snprintf(cell->name, sizeof cell->name, "%" PRIu64, counted ? ++cells.made : 0);
	if (dir_make(cells.parent, cell->name, 0755, err) < 0)
		return fail_in(err, "the command's cgroup");
	cell->dir = dir_open(cells.parent, cell->name, err);
	if (cell->dir < 0)
		return -1;
	/* A workload that has taken the controllers away gets its commands without limits. */
	cell_relax(cell);
	set_number(cell->dir, "pids.max", cells.processes, NULL);
	return 0;
}

static void signal_tree(int parent, const char *name, int number)
{
	autoclose int dir = dir_open(parent, name, NULL);
	autofree char *text = file_value(dir, "cgroup.procs");
	autolist struct list pids = { 0 };
	autolist struct list names = { 0 };

	if (!text || (number == SIGKILL && file_set(dir, "cgroup.kill", "1", NULL) == 0))
		return;
	list_split(&pids, text, "\n");
	for (size_t i = 0; i < pids.count; i++)
		if (strtol(pids.items[i], NULL, 10) > 1)
			kill((pid_t)strtol(pids.items[i], NULL, 10), number);
	dir_list(dir, ".", &names, NULL);
	for (size_t i = 0; i < names.count; i++)
		signal_tree(dir, names.items[i], number);
}

void cell_signal(const struct cell *cell, int number)
{
	if (*cell->name)
		signal_tree(cells.parent, cell->name, number);
}

static uint64_t read_counter(const struct cell *cell, const char *file, const char *key)
{
	autofree char *text = file_value(cell->dir, file);
	const char *found = text ? strstr(text, key) : NULL;

	return found ? strtoull(found + strlen(key), NULL, 10) : 0;
}

struct cell_usage cell_measure(const struct cell *cell)
{
	return (struct cell_usage){
		.cpu_us = read_counter(cell, "cpu.stat", "usage_usec "),
		.peak_bytes = read_counter(cell, "memory.peak", ""),
	};
}

bool cell_ran_out_of_memory(const struct cell *cell)
{
	return read_counter(cell, "memory.events", "\noom_kill ") > 0;
}

void cell_release(struct cell *cell)
{
	if (cell->dir >= 0)
		list_add(&cells.released, cell->name);
	close_fd(&cell->dir);
}

void cells_sweep(void)
{
	struct list busy = { 0 };

	for (size_t i = 0; i < cells.released.count; i++)
		if (unlinkat(cells.parent, cells.released.items[i], AT_REMOVEDIR) < 0 &&
		    errno == EBUSY)
			list_add(&busy, cells.released.items[i]);
	list_free(&cells.released);
	cells.released = busy;
}
