/* Finds the container image that a repository's devcontainer.json names. */
#pragma once

#include "base/error.h"

/*
 * Sets *IMAGE, which the caller frees, unless the directory TOP has no such file or the file names
 * no image. Warns of the settings that would have changed the toolchain, but are not applied.
 */
int devcontainer_find_image(const char *top, char **image, struct error *err);
