/* From the initramfs to the template's root filesystem. */
#pragma once

#include "base/error.h"

/* Directories that stay reachable whatever a workload mounts or unmounts. */
struct anchors {
	int drivers; /* the initramfs's kernel modules */
	int sys;
	int pts;
	int cgroups;
};

int boot(struct anchors *anchors, struct error *err);

/* Loads the initramfs's modules, in order. Those that are already there are no error. */
int boot_load_drivers(int drivers, struct error *err);
