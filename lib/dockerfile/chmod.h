/* The value of --chmod, which is an octal or symbolic mode as for chmod(1). No umask applies. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/*
 * Changes the permissions in *MODE, which includes the file's type, as TEXT says. Returns false if
 * TEXT is not a mode.
 */
bool chmod_apply(const char *text, mode_t *mode);
