/* Chooses the template of a new sandbox, and builds it at its first use. */
#pragma once

#include "options.h"
#include "profile.h"

/*
 * Returns the name of a template with the profile's agent and with the toolchain for the repository
 * in the directory TOP. SCOPE is the user's scope. The caller frees the result.
 */
char *template_prepare(const struct agent_options *options, const struct profile *profile,
		       const char *top, const char *scope, struct error *err);
