/*
 * Checksums of a saved VM, so that damage is found before a guest runs on it. The file `checksums`
 * lies beside `memory` and `vmstate`. It has a 64-bit word for each page of the memory, which is 0
 * for a page of zeros, and then one for the whole of `vmstate`.
 */
#pragma once

#include "base/file.h"

/* The memory of an earlier save, and its checksums. Either descriptor may be -1. */
struct previous_save {
	int memory, checksums;
};

/*
 * Writes TO/checksums for the descriptors MEMORY and STATE. Where MEMORY still shares its extents
 * with the PREVIOUS save, the previous checksums are kept and the pages are not read.
 */
int checksums_update(int memory, int state, const struct previous_save *previous, int to,
		     struct error *err);
/* Writes the checksums of the `memory` and `vmstate` in DIR, which has none. Does not sync them. */
int checksums_create(int dir, struct error *err);

/*
 * Reads all of the `memory` and `vmstate` in DIR, and fails with REASON_MEMORY_DAMAGED if a part is
 * missing, unreadable or changed. Release 0.1.0 wrote no checksums, so its saves are only read,
 * which makes btrfs verify its own checksums.
 */
int checksums_verify(int dir, struct error *err);
