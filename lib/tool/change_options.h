/*
 * The options that set fields of a sandbox's record, shared by space-create, space-run, space-fork
 * and space-set.
 */
#pragma once

#include "cli/cli.h"
#include "tool/spec.h"

/* A zeroed struct changes nothing. */
struct change_options {
	struct list labels, secrets, removed_labels, removed_secrets, removed_volumes;
	struct list env, env_overrides; /* -e overrides --env-file, in either order */
	struct json *lifecycle;
	struct json *volumes; /* an array of mount specs */
	const char *spec_path;
};

/*
 * In order: the options for all four tools, for the tools that create a sandbox, and for space-set.
 */
extern const struct option_spec change_option_specs[], env_option_specs[], removal_option_specs[];
/* The option --volume, for every tool but space-fork. A tool must list it as repeatable. */
extern const struct option_spec volume_option_specs[];

/*
 * Returns the checked contents of the --spec file, or an empty object if there is no --spec. The
 * caller frees the result.
 */
struct json *spec_from_options(const struct change_options *options, enum spec_use use,
			       struct error *err);
/* Returns the options as a new JSON object for sandbox_apply_changes(), and empties OPTIONS. That
 * function ignores the fields `volumes` and `remove_volumes`. */
struct json *changes_from_options(struct change_options *options);
