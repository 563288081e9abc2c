/* A cell is the cgroup of one command: it bounds, measures and kills all that the command starts.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

struct cell {
	int dir;
	char name[24];
	uint64_t memory; /* its limit */
};

struct cell_usage {
	uint64_t cpu_us, peak_bytes;
};

int cells_start(int cgroups, struct error *err);
/* Sets the limits on all commands together again, in case a workload has changed them. */
int cells_restore(struct error *err);

/* One that is not COUNTED has the number 0. */
int cell_make(struct cell *cell, bool counted, struct error *err);
/* Raises its memory limit, if files that were in memory have gone since it was set. */
void cell_relax(struct cell *cell);
/* To all that is in it, even once it has been released. */
void cell_signal(const struct cell *cell, int number);
struct cell_usage cell_measure(const struct cell *cell);
bool cell_ran_out_of_memory(const struct cell *cell);
/* Gives a cell up. It is removed once its last process has gone. */
void cell_release(struct cell *cell);
/* Removes the released cells that have emptied. */
void cells_sweep(void);
