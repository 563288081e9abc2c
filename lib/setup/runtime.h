/*
 * A runtime is a VMM with its libraries and firmware, copied into the store. It is the root of the
 * jail, and it lets a saved VM outlive an upgrade of the host's packages.
 */
#pragma once

#include "setup/setup.h"

#define QEMU_PROGRAM "qemu-system-x86_64"

struct runtime {
	char name[ASSET_NAME_SIZE];
	char version[64];
	struct list sources, targets; /* on the host, and in the jail */
};

#define autoruntime CLEANUP(runtime_free)

/* Finds what PROGRAM, a VMM of that name, needs. Changes nothing. */
int runtime_survey(const char *vmm, const char *program, struct runtime *runtime,
		   struct error *err);
int runtime_install(const struct setup *setup, const struct runtime *runtime, struct error *err);
void runtime_free(struct runtime *runtime);
