/* Mounts, unmounts and flushes the volumes that the host puts on the guest's spare drives. */
#pragma once

#include "guest/protocol.h"

/*
 * Serves FRAME_MOUNT_VOLUME, FRAME_UNMOUNT_VOLUME or FRAME_FREEZE_VOLUMES in a child process, which
 * takes over the connection SOCKET.
 */
int volumes_serve(int socket, const struct frame *request, struct error *err);
/* Returns the root directory of the volume on DRIVE, or -1 if it is not mounted where it was put.
 */
int volume_open(uint64_t drive);
/* Returns a mount of the volume that a service's REQUEST names, without the mounts below it. */
int volume_open_alone(const struct frame *request, struct error *err);
bool volume_has_errors(uint64_t drive);
/* Leaves every writable volume clean on its drive. Any later write to it blocks. */
void volumes_freeze(void);
