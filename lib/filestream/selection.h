/* Decides which files of a tree a build copies, on the host or in a guest. */
#pragma once

#include "dockerfile/ignore.h"

struct tree_selection {
	const char *top; /* the path of the tree */
	/* These patterns are relative to the top, and each may be null. */
	const char *only;	       /* COPY --parents: nothing else is selected */
	const struct ignore *excluded; /* --exclude */
	/* A .dockerignore or null, and the path of the top within its build context. */
	const struct ignore *ignored;
	const char *path_in_context;
};

/*
 * The function `includes` of a struct tree_filter, whose context is a struct tree_selection. A
 * directory that is not selected is still included if something in it is selected. An empty PATH
 * stands for the top.
 */
bool tree_selection_includes(const void *selection, const char *path);
/* Fails if `only` has no wildcard, and does not name a file that can be selected. */
int tree_selection_check(const struct tree_selection *selection, struct error *err);
