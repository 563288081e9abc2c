/*
 * Lists a file's extents as btrfs records them. FIEMAP does not report the full size of an extent
 * that a file uses only in part.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct file_extent {
	uint64_t offset, size;	      /* the range within the file */
	uint64_t address, whole_size; /* of the extent on disk; 0 for a hole or inline data */
	bool is_inline;		      /* the data is stored in the metadata */
	bool is_unwritten;	      /* the space is allocated, and reads as zeros */
	uint64_t start;		      /* of the range within the uncompressed extent */
	uint64_t uncompressed_size;   /* of the whole extent */
};

/*
 * Calls VISIT for each extent of the file INODE in the subvolume of FD, until VISIT returns false.
 * This needs CAP_SYS_ADMIN. Returns -1 with errno set on failure.
 */
int file_extents_each(int fd, uint64_t inode,
		      bool (*visit)(const struct file_extent *extent, void *context),
		      void *context);
/*
 * Returns the number of the transaction that allocated the extent on disk, or 0 if it has no such
 * record. No two extents that have been committed ever have the same address and generation.
 */
uint64_t file_extent_generation(int fd, const struct file_extent *extent);
