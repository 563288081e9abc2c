/* Changes the sizes in a sandbox's record. */
#pragma once

#include "record/record.h"

/* Whether CHANGES, as for sandbox_apply_changes(), has a size. */
bool resize_is_requested(const struct json *changes);
/*
 * Sets the disk size, which the supervisor then gives the disk, and the vCPU count and memory size
 * for the next boot.
 */
int resize_apply_changes(struct sandbox *sandbox, const struct json *changes, struct error *err);
