/* Scans a whole directory tree. The scans skip submounts and do not follow symlinks. */
#pragma once

#include <stdint.h>
#include <sys/stat.h>

#include "store/digest.h"

#define MAX_IMPORT_DEPTH 256
#define ROOTFS_BLOCK_SIZE 4096
#define LONGEST_TICK_MS 20 /* of the clock that the times of files come from */

/* Calls CALLBACK for everything below the root of the tree. PATH starts with '/'. */
int scan_each(int tree, void (*callback)(const char *path, const struct stat *info, void *context),
	      void *context, struct error *err);
/* Adds to BYTES and FILES what the tree would need on a disk, in whole blocks and without holes. */
int scan_size(int tree, uint64_t *bytes, uint64_t *files, struct error *err);
/* Computes a digest of the tree's names, inodes and ctimes, which any change to the tree alters. */
int scan_fingerprint(int tree, char fingerprint[DIGEST_SIZE], struct error *err);
/* Fails if the tree's programs are for a CPU architecture other than x86. */
int scan_check_architecture(int tree, struct error *err);
