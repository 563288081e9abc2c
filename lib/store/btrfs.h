/* What the store asks of btrfs beyond plain files. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

bool btrfs_holds(const char *path);
bool is_mount_point(const char *path);
/* The bytes that can still be written on the filesystem of PATH, of any type; 0 if unknown. */
uint64_t free_bytes(const char *path);
/* Extends the filesystem to the whole of its device. */
int btrfs_fill_device(const char *path, struct error *err);
