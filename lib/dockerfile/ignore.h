/*
 * Parses and matches the patterns of a .dockerignore, of --exclude and of COPY --parents. A zeroed
 * struct ignore matches nothing.
 */
#pragma once

#include "base/list.h"

#define MAX_IGNORE_PATTERNS 4096

struct ignore {
	struct pattern {
		char *text;
		bool is_exception;
	} * patterns;
	size_t count;
	bool has_exceptions;
};

/* LINES come from text_lines(). Errors start with "NAME:LINE". */
int ignore_parse(const char *name, const struct list *lines, struct ignore *ignore,
		 struct error *err);
/* Adds one pattern, which is an exception if it starts with '!'. */
int ignore_add(struct ignore *ignore, const char *text, struct error *err);
void ignore_free(struct ignore *ignore);
/*
 * Returns whether PATH is ignored. PATH must be clean and relative to the build context. A pattern
 * that matches a directory also matches everything in it. The last matching pattern decides.
 */
bool ignore_matches(const struct ignore *ignore, const char *path);

/* The next two functions need a clean PATTERN that has passed this check. */
int pattern_check(const char *pattern, struct error *err);
/* Returns whether PATTERN matches PATH, or a directory that contains PATH. */
bool pattern_matches(const char *pattern, const char *path);
/* Returns false if PATTERN, which does not match the directory, matches nothing in it either. */
bool pattern_may_match_below(const char *pattern, const char *dir_path);

/*
 * Returns a new string: PATH without empty, "." or ".." components and without a leading '/'. PATH
 * is treated as starting at the root, so ".." never leads above it.
 */
char *path_clean(const char *path);
