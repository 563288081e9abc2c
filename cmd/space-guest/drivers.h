/*
 * The drivers of the virtual devices. Firecracker cannot reset a device, so one that lost its
 * driver would be gone for good, and the control channel with it. Hence they cannot be unloaded or
 * unbound.
 */
#pragma once

#include "base/error.h"

/* Loads the initramfs's modules, in order. */
int drivers_load(struct error *err);
/* Call once /sys is mounted. */
void drivers_forbid_unbinding(void);
