/* The patterns of a .dockerignore. All zeros ignores nothing. */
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

/* LINES are as text_lines() gives them. Errors start with "NAME:LINE". */
int ignore_parse(const char *name, const struct list *lines, struct ignore *ignore,
		 struct error *err);
void ignore_free(struct ignore *ignore);
/* PATH is clean, and relative to the context. A pattern for a directory covers what is in it. */
bool ignore_matches(const struct ignore *ignore, const char *path);

/* Returns PATH with no empty, "." or ".." component, as if it started at the root; no first '/'. */
char *path_clean(const char *path);
