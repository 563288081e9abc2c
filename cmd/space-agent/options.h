/* The command line of space-agent. */
#pragma once

#include "cli/listing.h"

struct agent_options {
	const char *name;
	uint64_t count;
	/* These only shape a new sandbox. Like the next group, they are passed on as text. */
	const char *template, *cpus, *memory, *disk;
	struct list volumes;
	/* These are also applied to a sandbox that is resumed. */
	struct list allowed, denied, exempt, secrets, env;
	const char *ask, *timeout;

	struct list build_arguments;
	bool rebuild, lfs_pointers, force;
	char **arguments; /* for the agent */
	struct listing listing;
};
