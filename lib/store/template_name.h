/*
 * Maps the names of templates to their directories.
 *
 * Most names are shared by the whole store. But the users below USERS_SCOPE know nothing of each
 * other, so each of them has names of their own, which hide the shared names. Anyone else who can
 * see such a template calls it /users/USER/NAME.
 */
#pragma once

#include "store/store.h"

/* Returns whether NAME is valid, and sets *USER to its prefix, which is "/" if it has none. */
bool template_name_parse(const char *name, struct scope *user);
/*
 * Returns the directory of the template that the caller means by the valid NAME, relative to the
 * store. For a template that does not exist, that is where it would be created. The caller frees
 * it.
 */
char *template_name_to_path(const struct store *store, const char *name);
/*
 * Returns the directory of the template that a sandbox in SCOPE was created from, whoever the
 * caller is. NAME and DIGEST are from the sandbox record. Returns NULL if the template is gone.
 */
char *template_name_to_path_for_sandbox(const struct store *store, const char *name,
					const char *digest, const struct scope *scope);
/* Returns the caller's name for the directory FILE of TEMPLATES_DIR, or NULL if it is hidden. */
char *template_name_from_file(const struct store *store, const char *file);
