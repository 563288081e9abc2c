/*
 * /run is a tmpfs, as on a VM, so that no stale socket or PID file survives a reboot. It starts as
 * a copy of the image's /run, which a container would see.
 */
#pragma once

#include "base/error.h"

int run_directory_mount(struct error *err);
/* Exposes the disk's own /run, so that what a build step writes there becomes part of the image. */
int run_directory_unmount(struct error *err);
