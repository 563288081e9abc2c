/* Punches holes in a sandbox's disk image where the guest reports that the blocks are free. */
#pragma once

#include "supervisor.h"

struct hole_punch {
	int disk;     /* open for writing */
	size_t image; /* its index; see disk_images.h */
	uint64_t size_bytes;
	uint64_t min_bytes; /* a range with fewer free bytes is not worth pausing the VM */
	uint64_t offset;    /* where the next range starts */
	uint64_t punched_bytes;
	deadline_t started_at;
};

/*
 * Processes the next range of the disk in bounded time, and advances punch->offset. Returns 1, or 0
 * at the end of the disk, or -1. A failure whose err->cause is 0 means that the agent will never
 * answer this request.
 */
int hole_punch_next_range(struct supervisor *self, struct hole_punch *punch, struct error *err);
