/*
 * Loads the drivers of the virtual devices, and prevents them from being unloaded or unbound.
 * Firecracker cannot reset a device, so a device that lost its driver would be gone permanently,
 * and the control channel with it.
 */
#pragma once

#include "base/error.h"

/* Loads the initramfs's modules, in order. */
int drivers_load(struct error *err);
/* Call once /sys is mounted. */
void drivers_forbid_unbinding(void);
