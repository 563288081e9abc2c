#include "balloon.h"

#include "base/file.h"
#include "base/units.h"
#include "modules.h"

#define CACHE_IDLE_MS SECONDS(120)
/* A smaller page cache is mostly shared with the other guests of the same base snapshot. */
#define LARGEST_KEPT_CACHE (64 * MIB)

void balloon_load_driver(void)
{
	/*
	 * Free pages on a per-CPU list are not reported to the host, and by default such a list may
	 * hold an eighth of the memory.
	 */
	file_write_value(AT_FDCWD, "/proc/sys/vm/percpu_pagelist_high_fraction", "256", NULL);
	modules_load("virtio_balloon");
}

deadline_t balloon_cache_drop_due(const struct agent *agent)
{
	if (agent->cache_checked_for_us == agent->last_busy_us)
		return NEVER;
	for (const struct command *command = agent->commands; command; command = command->next)
		if (command_is_activity(command))
			return NEVER;
	return (deadline_t)(agent->last_busy_us / 1000 + CACHE_IDLE_MS);
}

static uint64_t meminfo_bytes(const char *key)
{
	return file_read_number(AT_FDCWD, "/proc/meminfo", key) * KIB;
}

void balloon_drop_cache_if_due(struct agent *agent)
{
	if (deadline_left(balloon_cache_drop_due(agent)))
		return;
	agent->cache_checked_for_us = agent->last_busy_us;
	if (meminfo_bytes("\nActive(file):") + meminfo_bytes("\nInactive(file):") >
	    LARGEST_KEPT_CACHE + meminfo_bytes("\nMapped:"))
		file_write_value(AT_FDCWD, "/proc/sys/vm/drop_caches", "1", NULL);
}
