/* Creates the sandboxes of new attempts, and applies the options to those that are resumed. */
#pragma once

#include "attempt.h"
#include "credentials.h"
#include "options.h"

struct plan {
	const struct agent_options *options;
	const struct profile *profile;
	const struct repository *repository;
	const char *scope;
	struct attempt *attempts;
	size_t count;
	struct access access; /* set by prepare_attempts() */
};

/* Afterwards every attempt has a sandbox with the repository in it. */
int prepare_attempts(struct plan *plan, struct error *err);
