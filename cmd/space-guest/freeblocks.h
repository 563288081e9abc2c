/* Reports the free blocks of the root file system, so that the host can punch holes there. */
#pragma once

#include "base/frame.h"
#include "boot.h"

/* Answers a FRAME_FIND_FREE on SOCKET from a child process, as it may have to wait for the disk. */
int freeblocks_reply(const struct pinned_fds *pinned, int socket, const struct frame *request,
		     struct error *err);
