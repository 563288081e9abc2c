/* Scopes: hierarchical namespaces for sandboxes and secrets, written as paths such as /acme/web. */
#pragma once

#include <stdbool.h>

#include "base/cleanup.h"
#include "json/mapping.h"

#define MAX_SCOPE 128
/* Each member of the group `space` has the scope USERS_SCOPE/NAME. */
#define USERS_SCOPE "/users"

struct scope {
	char path[MAX_SCOPE + 1]; /* empty for the root scope, "/" */
};

extern const struct json_codec json_as_scope;

/* Validates TEXT and stores it in SCOPE. A trailing '/' is dropped. */
int scope_parse(const char *text, struct scope *scope, struct error *err);
/* Returns the scope's path for display, which is "/" for the root scope. */
const char *scope_text(const struct scope *scope);
/* Returns true if the scope path INNER is OUTER or one of its sub-scopes. */
bool scope_contains(const struct scope *outer, const char *inner);
/* Replaces SCOPE with its parent. Returns false if SCOPE is already the root scope. */
bool scope_to_parent(struct scope *scope);

/* Encodes a name and its scope as one file name, such as NAME+acme+web. The caller frees it. */
char *scoped_name(const char *name, const struct scope *scope);
/* Decodes such a file name: truncates FILE to NAME and sets SCOPE. False means a bad scope. */
bool scoped_name_split(char *file, struct scope *scope);

/*
 * Returns the path of the file with the limits that space-scope(1) has set, relative to the store.
 * The caller frees the result.
 */
char *scope_limits_path(const struct scope *scope);
