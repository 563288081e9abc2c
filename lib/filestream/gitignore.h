/* Asks git(1) which files of a directory tree are not ignored. */
#pragma once

#include "base/list.h"

/* Whether the directory PATH, or a directory above it, has an entry called .git. */
bool path_is_in_git_repository(const char *path);

/*
 * Adds to PATHS, in sorted order, the files below the directory TOP that git tracks or does not
 * ignore. Each path is relative to TOP. TOP need not be in a repository, and a repository inside
 * TOP has its own rules.
 */
int gitignore_list_files(const char *top, struct list *paths, struct error *err);
/* Whether PATH is one of those files, or a directory that contains one. */
bool gitignore_keeps(const struct list *paths, const char *path);
