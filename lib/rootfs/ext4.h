/* Creates ext4 disk images from directories, with mke2fs(8) in a confined child. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "store/store.h"

/* Returns the size of a disk image for files that scan_size() counts as BYTES. */
uint64_t ext4_size(uint64_t bytes, bool writable);
/*
 * Creates the disk image NAME in the directory TO, just large enough for the files in TREE. Fails
 * if the store lacks the disk space. A WRITABLE disk image gets a journal.
 */
int ext4_create(const struct store *store, int tree, int to, const char *name, bool writable,
		struct error *err);

struct file_owner {
	uid_t uid;
	gid_t gid;
};

struct ext4_volume {
	uint64_t size_bytes;
	uint64_t files;		 /* as scan_size() counts them */
	struct file_owner owner; /* of the top directory */
};

/* Returns the smallest volume that holds what scan_size() counts as BYTES and FILES. */
uint64_t ext4_volume_min_size(uint64_t bytes, uint64_t files);
/* Creates a volume's `disk` in the directory TO, with the files in TREE, or with none if TREE is
 * -1. */
int ext4_create_volume(const struct store *store, int tree, int to,
		       const struct ext4_volume *volume, struct error *err);
