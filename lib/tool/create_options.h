/* The options that describe a new sandbox, and creating a sandbox from them. */
#pragma once

#include "sandbox/create.h"
#include "sandbox/policy_request.h"
#include "tool/capacity_wait.h"
#include "tool/change_options.h"

struct create_options {
	struct create_params params;
	struct change_options changes;
	struct wait_options wait;
	const char *policy_path;
	struct list allowed, denied, exempt; /* hosts and host sets to add to the policy */
	uint64_t ask_seconds;
};

option_setter set_ask_timeout; /* uint64_t, in seconds */

/* The first table has --name and --scope. The second has the sizes and the network options. */
extern const struct option_spec create_option_specs[], vm_option_specs[];
/* Only the size options, for a new and for an existing sandbox. Their target is a struct resources.
 */
extern const struct option_spec size_option_specs[], resize_option_specs[];

/* All option groups of a struct create_options, for the `groups` of a struct cli_tool. */
#define CREATE_GROUPS(options) \
	{ create_option_specs, (options) }, { vm_option_specs, (options) }, \
		{ env_option_specs, &(options)->changes }, \
		{ change_option_specs, &(options)->changes }, \
		{ volume_option_specs, &(options)->changes }, \
	{ \
		wait_option_specs, &(options)->wait \
	}

/*
 * Applies --policy, --allow and --deny to DEFAULT_POLICY, which may be null, and serializes the
 * result into TEXT. Leaves TEXT empty if none of those options was given.
 */
int policy_from_options(const struct create_options *options, const struct json *default_policy,
			struct buf *text, struct error *err);

/*
 * Fills in the empty POLICY from the options, the template's policy, and ASKED, which is the policy
 * in the spec or null.
 */
int policy_for_new_sandbox(const struct create_options *options, struct policy_request request,
			   const struct json *asked, struct policy *policy, struct error *err);

/*
 * Prints the new sandboxes and returns the exit status. If the output cannot be written, it removes
 * the sandboxes, because nobody has learned their IDs.
 */
int print_new_sandboxes(const struct store *store, const struct list *ids);

/*
 * As sandbox_create(), and retries for as long as --wait allows. TEMPLATE may be null. Empties the
 * lists in OPTIONS.
 */
int create_from_options(const struct store *store, struct create_options *options,
			const char *template, struct sandbox *sandbox, struct error *err);
