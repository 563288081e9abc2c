/* The options of the verb set that choose what a template's sandboxes run after a boot. */
#pragma once

#include "cli/cli.h"
#include "store/store.h"
#include "json/json.h"

/* A text is null if its option was not given, and empty to remove the setting. */
struct startup_options {
	const char *start, *ready, *init;
	bool entrypoint;
};

extern const struct option_spec startup_option_specs[];

/* Applies OPTIONS to DEFAULTS, which belong to the template NAME. */
int startup_options_apply(const struct startup_options *options, const struct store *store,
			  const char *name, struct json *defaults, struct error *err);
