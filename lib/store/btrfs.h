/* What the store asks of btrfs beyond plain files. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

bool btrfs_holds(const char *path);
bool is_mount_point(const char *path);
/* Extends the filesystem to the whole of its device. */
int btrfs_fill_device(const char *path, struct error *err);
