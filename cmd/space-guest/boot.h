/* From the initramfs to the template's root filesystem. */
#pragma once

#include "base/error.h"

/* Directories that stay reachable whatever a workload mounts or unmounts. */
struct anchors {
	int pts;
	int cgroups;
};

int boot(struct anchors *anchors, struct error *err);
