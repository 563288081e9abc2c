/* Sets up what programs expect from an init system or a container runtime. */
#pragma once

#include "base/error.h"

struct filesystem {
	const char *path, *type;
	unsigned long flags;
	const char *options;
};

/* Creates the mount point if it is missing. */
int filesystem_mount(const char *source, const struct filesystem *filesystem, struct error *err);
/*
 * Sets up the mounts, device nodes, kernel settings and resource limits. Call it once the root file
 * system is in place.
 */
int system_set_up(struct error *err);
