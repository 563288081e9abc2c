/* The guest's disks: finding them, and mounting the root file system whatever state it is in. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

struct disk {
	const char *device;
	uint64_t size;
};

/*
 * Finds the modules disk (READ_ONLY) or the root disk. VMMs number the disks differently, but only
 * the modules disk is read-only.
 */
int disk_find(bool read_only, struct disk *disk, struct error *err);

/*
 * Mounts the root file system on PATH and grows it to the size of the disk. If that fails, or the
 * file system has recorded an error, nothing is left mounted.
 */
int disk_mount(const struct disk *disk, const char *path, struct error *err);
/* Waits until the kernel has noticed that the host has resized the drive to disk->size. */
int disk_wait_for_size(const struct disk *disk, struct error *err);
/* Grows the file system that is mounted on PATH to disk->size. */
int disk_grow(const struct disk *disk, const char *path, struct error *err);
/* Grows the mounted root file system, once the host has extended its disk to SIZE. */
int disk_grow_root(uint64_t size, struct error *err);
/* Runs e2fsck on the disk, with its report on the console. */
int disk_repair(const struct disk *disk, struct error *err);
/* Mounts as much of a damaged file system on PATH as can be read. */
int disk_mount_for_rescue(const struct disk *disk, const char *path, struct error *err);

/* Returns a descriptor for disk_has_errors(), or -1 if the disk is not mounted. */
int disk_open_error_count(const struct disk *disk);
bool disk_has_errors(int error_count);
