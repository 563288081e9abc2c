/* Writing the workload's configuration files. A failure is passed over: the disk is the workload's.
 */
#pragma once

#include <stddef.h>

/* In place, so that a file keeps its owner and mode, and a full disk is seldom an obstacle. */
void etc_write(const char *path, const void *bytes, size_t size);
void etc_write_text(const char *path, const char *text);
