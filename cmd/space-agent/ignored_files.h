/*
 * Protects the files that git ignores on the host, such as .env. A checkout or a merge overwrites
 * them without asking, if the commit has a file of the same name.
 */
#pragma once

#include "repository.h"

/*
 * Returns COMMIT, or a commit on top of it that removes such files, with a warning. BASE is what
 * the guest was sent. The caller frees the result.
 */
char *ignored_files_protect(const struct repository *repository, const char *base,
			    const char *commit, struct error *err);
