/* Patterns for paths. */
#pragma once

#include <stdbool.h>

/*
 * Whether PATTERN matches the relative PATH or a directory that it is in. Each component is as for
 * fnmatch(3), and one that is two stars stands for any number. A pattern of one component matches
 * at any depth, unless it starts with '/'.
 */
bool glob_covers(const char *pattern, const char *path);
