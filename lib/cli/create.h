/* The options that space-create and space-run share. */
#pragma once

#include "cli/tool.h"
#include "sandbox/create.h"

struct create_options {
	struct wishes wishes;
	struct list overrides; /* -e, which beats --env-file in any order */
	const char *policy_path;
	struct list allowed, denied; /* added to that policy */
};

extern const struct option_spec create_option_specs[];

/* As sandbox_create(). TEMPLATE may be null. Empties the options' lists. */
int create_from_options(const struct store *store, struct create_options *options,
			const char *template, struct sandbox *sandbox, struct error *err);
