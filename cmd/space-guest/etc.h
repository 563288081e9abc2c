/*
 * Writes configuration files in the guest. Failures are ignored, because the workload controls the
 * disk and may have made it unwritable.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

bool etc_has_contents(const char *path, const void *bytes, size_t size);
/*
 * Overwrites the file in place, so that it keeps its owner and mode, and a full disk seldom
 * matters. A file that already has these contents is left untouched.
 */
void etc_write(const char *path, const void *bytes, size_t size);
void etc_write_text(const char *path, const char *text);
/*
 * Appends TEXT, on a line of its own, unless the file already contains it. Returns false, and
 * creates nothing, if the file cannot be read.
 */
bool etc_append(const char *path, const char *text);
