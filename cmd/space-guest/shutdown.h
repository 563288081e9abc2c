/* Syncs the guest's files to disk, on request or for a shutdown. */
#pragma once

#include <stdbool.h>

#include "base/buf.h"

/* Terminates every other process, and leaves the root file system and the volumes clean. */
void shut_down(void);
/*
 * Starts a child process that syncs the file systems and then accepts the request on SOCKET, so
 * that a slow disk or a hung mount delays no command. Returns false if no process can be started.
 */
bool sync_in_background(int socket);
/* Sends REPLY and exits. This is for a child process that has taken over a request. */
_Noreturn void reply_and_exit(int connection, struct buf *reply);
