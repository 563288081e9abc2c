/* Glob patterns for paths. */
#pragma once

#include "base/list.h"

/*
 * Returns true if PATTERN matches the relative PATH or a directory that contains PATH. Each
 * component of the pattern is matched with fnmatch(3), except that "**" matches any number of
 * components. A pattern with a single component matches at any depth, unless it starts with '/'.
 */
bool glob_covers(const char *pattern, const char *path);
bool glob_any_covers(const struct list *patterns, const char *path);
