/* Finds what a process has written to its private mapping of a file. Private to lib/vmm. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

/*
 * Writes each page that PID has changed in its mapping of all SIZE bytes of MAPPED into TARGET,
 * unless SUMS says that it is there already. That has a word for each page, 0 if it is unknown.
 */
int pagemap_copy_changes(pid_t pid, int mapped, uint64_t size, uint64_t *sums, int target,
			 struct error *err);
