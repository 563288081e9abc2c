/* Creates ext4 disk images from directories, with mke2fs(8) in a confined child. */
#pragma once

#include <stdbool.h>

#include "store/store.h"

/* Returns the size of a disk image for files that scan_size() counts as BYTES. */
uint64_t ext4_size(uint64_t bytes, bool writable);
/*
 * Creates the disk image NAME in the directory TO, just large enough for the files in TREE. Fails
 * if the store lacks the disk space. A WRITABLE disk image gets a journal.
 */
int ext4_create(const struct store *store, int tree, int to, const char *name, bool writable,
		struct error *err);
