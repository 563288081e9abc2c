/* Does the part of udev's work that a guest with no hardware needs. */
#pragma once

/*
 * Creates the device nodes that load their modules when they are first opened, and gives devices
 * their usual modes. Call it once /dev and the modules disk are mounted.
 */
void devices_set_up(void);
