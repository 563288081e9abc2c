/* The loop devices behind the image of a store. */
#pragma once

#include "base/error.h"

/*
 * Creates the device node if it is missing, because a container's /dev has only the devices that
 * existed when the container started.
 */
int block_device_open(const char *name, int flags, struct error *err);

/* Opens the loop device whose backing file is IMAGE. Returns -1 if there is none. */
int loop_device_find(int image);

int loop_device_attach(int image, struct error *err);

/*
 * A loop device turns a discard into a hole in its backing file, and the mount option nodiscard
 * does not keep fstrim(8) from sending discards. Newer kernels keep this setting until the device
 * is removed. If /sys is read-only, the setting cannot be changed, and fill_holes() has to undo a
 * trim.
 */
void loop_device_refuse_discards(int loop);

/* Closes *LOOP and removes the device. The kernel keeps a device that is still in use. */
void loop_device_remove(int *loop);
