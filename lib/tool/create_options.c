#include "tool/create_options.h"

#include <signal.h>
#include <stdio.h>

#include "base/text.h"
#include "base/units.h"
#include "cli/host_set.h"
#include "record/state.h"
#include "remote/user.h"
#include "sandbox/network_policy.h"
#include "sandbox/remove.h"
#include "tenant/policy_check.h"

#define FIELD(member) offsetof(struct create_options, member)

static int set_cpus(void *field, const char *text, struct error *err)
{
	return parse_number(text, 1, MAX_CPUS, field, err);
}

int set_ask_timeout(void *field, const char *text, struct error *err)
{
	uint64_t milliseconds;

	if (parse_duration(text, &milliseconds, err) < 0)
		return -1;
	*(uint64_t *)field = milliseconds / 1000;
	return milliseconds % 1000 || milliseconds > SECONDS(MAX_ASK_SECONDS)
		       ? fail(err, STATUS_INVALID,
			      "'%s' is not a whole number of seconds from 1s to 1h", text)
		       : 0;
}

#define SIZE_OPTIONS(at) \
	{ 0, \
	  "cpus", \
	  "COUNT", \
	  set_cpus, \
	  (at) + offsetof(struct resources, cpus), \
	  "number of vCPUs (default 1)" }, \
		{ 0, \
		  "memory", \
		  "SIZE", \
		  set_size, \
		  (at) + offsetof(struct resources, memory_bytes), \
		  "guest memory size (default 512M)" }, \
	{ \
		0, "disk", "SIZE", set_size, (at) + offsetof(struct resources, disk_bytes), \
			"total disk size (default the template's, +8G unless built or committed)" \
	}

const struct option_spec size_option_specs[] = { SIZE_OPTIONS(0), { 0 } };

const struct option_spec resize_option_specs[] = {
	{ 0, "cpus", "COUNT", set_cpus, offsetof(struct resources, cpus),
	  "number of vCPUs from the next boot on" },
	{ 0, "memory", "SIZE", set_size, offsetof(struct resources, memory_bytes),
	  "guest memory size from the next boot on" },
	{ 0, "disk", "SIZE", set_size, offsetof(struct resources, disk_bytes),
	  "grow the disk to this total size, without a reboot" },
	{ 0 },
};

const struct option_spec vm_option_specs[] = {
	SIZE_OPTIONS(FIELD(params.resources)),
	{ 0, "allow", "HOST", add_host_or_set, FIELD(allowed),
	  "allow connections to HOST, or to the host set @NAME; see space-policy(5)" },
	{ 0, "deny", "HOST", add_host_or_set, FIELD(denied),
	  "block connections to HOST, even if another rule allows them" },
	{ 0, "no-intercept", "HOST", add_host_or_set, FIELD(exempt),
	  "relay TLS to HOST without decrypting it; this does not allow HOST" },
	{ 0, "ask", "DURATION", set_ask_timeout, FIELD(ask_seconds),
	  "let other connections wait DURATION for a decision; see space-net(1)" },
	{ 0, "policy", "FILE", set_input_file, FIELD(policy_path),
	  "read the network policy from FILE" },
	{ 0 },
};

const struct option_spec create_option_specs[] = {
	{ 0, "name", "NAME", set_text, FIELD(params.name), "name the sandbox" },
	{ 0, "scope", "PATH", set_scope, FIELD(params.scope),
	  "create the sandbox in this scope (default /)" },
	{ 0 },
};

static bool has_policy_options(const struct create_options *options)
{
	return options->policy_path || options->allowed.count || options->denied.count ||
	       options->exempt.count || options->ask_seconds;
}

static int add_hosts(struct policy *policy, const char *option, const struct list *arguments,
		     int (*add)(struct policy *, const char *, struct error *), struct error *err)
{
	autolist struct list hosts = { 0 };

	if (host_sets_expand(arguments, &hosts, err) < 0)
		return fail_context(err, "%s", option);
	items_each(host, hosts.items, hosts.count)
		if (add(policy, *host, err) < 0)
			return fail_context(err, "%s", option);
	return 0;
}

static int apply_options(const struct create_options *options, struct policy *policy,
			 struct error *err)
{
	if (options->policy_path) {
		policy_free(policy);
		if (policy_load_argument(options->policy_path, policy, err) < 0)
			return -1;
	}
	if (options->ask_seconds)
		policy->ask_seconds = options->ask_seconds;
	if (add_hosts(policy, "--allow", &options->allowed, policy_allow_host, err) < 0 ||
	    add_hosts(policy, "--deny", &options->denied, policy_deny_host, err) < 0)
		return -1;
	return add_hosts(policy, "--no-intercept", &options->exempt, policy_exempt_host, err);
}

int policy_from_options(const struct create_options *options, const struct json *default_policy,
			struct buf *text, struct error *err)
{
	autopolicy struct policy old = { 0 };

	if (!has_policy_options(options))
		return 0;
	if (default_policy && policy_from_json(default_policy, &old, err) < 0 &&
	    !options->policy_path)
		return fail_context(err, "the template's network policy");

	autopolicy struct policy policy = policy_copy(&old);

	if (apply_options(options, &policy, err) < 0 ||
	    policy_check_new_rules(&policy, &old, err) < 0)
		return -1;
	return network_policy_serialize(&policy, text, err);
}

int policy_for_new_sandbox(const struct create_options *options, struct policy_request request,
			   const struct json *asked, struct policy *policy, struct error *err)
{
	const struct json *start = asked ? asked : request.template_policy;

	if (start && policy_from_json(start, policy, err) < 0)
		return fail_context(err, asked ? "policy" : "the template's network policy");
	if (!asked && request.clip &&
	    policy_clip_to_ceilings(request.store, request.scope, policy, err) < 0)
		return -1;
	if (asked && !options->policy_path && policy_request_resolve(&request, policy, err) < 0)
		return -1;
	if (!has_policy_options(options))
		return 0;
	/*
	 * When the template's policy is a limit, nothing can be added to it, so --allow selects
	 * from it instead.
	 */
	if (!asked && options->allowed.count && policy_request_is_limited(&request))
		policy_allow_nothing(policy);
	request.clip = false;
	return apply_options(options, policy, err) < 0
		       ? -1
		       : policy_request_resolve(&request, policy, err);
}

/*
 * Sets params->policy. If neither the options nor the spec concern the policy, it stays empty,
 * which selects the template's policy.
 */
static int plan_policy(const struct store *store, const struct create_options *options,
		       const struct json *spec, struct create_params *params, struct error *err)
{
	const struct json *asked = json_get(spec, "policy");
	autorelease struct template_release release = { 0 };
	autopolicy struct policy policy = { 0 };

	if (!asked && !has_policy_options(options) && !json_true(spec, "clip"))
		return 0;
	if (template_find(store, params->template ? params->template : DEFAULT_TEMPLATE, &release,
			  err) < 0)
		return -1;

	const struct policy_request request = {
		.store = store,
		.scope = &params->scope,
		.template_policy = json_get(release.defaults, "policy"),
		.within_template = json_true(spec, "within_template"),
		.clip = json_true(spec, "clip"),
	};

	if (!asked && !has_policy_options(options) && !request.template_policy)
		return 0;
	return policy_for_new_sandbox(options, request, asked, &policy, err) < 0
		       ? -1
		       : network_policy_serialize(&policy, &params->policy, err);
}

static void fill_number(uint64_t *param, const struct json *spec, const char *key)
{
	*param = *param ? *param : json_number(spec, key, 0);
}

/* Fills in from SPEC what the options have left unset. PARAMS then points into SPEC. */
static void fill_params_from_spec(struct create_params *params, const struct json *spec)
{
	params->id = json_string(spec, "id", NULL);
	params->user = json_string(spec, "user", NULL);
	params->name = params->name ? params->name : json_string(spec, "name", NULL);
	fill_number(&params->resources.cpus, spec, "cpus");
	fill_number(&params->resources.memory_bytes, spec, "memory_bytes");
	fill_number(&params->resources.disk_bytes, spec, "disk_bytes");
}

/* The volumes are opened for each attempt, so that a sandbox that has waited gets their latest
 * versions. */
static int create_with_volumes(const struct store *store, struct create_params params,
			       struct sandbox *sandbox, struct error *err)
{
	autovolumerequests struct volume_requests volumes = { 0 };

	params.volumes = &volumes;
	return volume_requests_add_all(&volumes, store, &params.scope,
				       json_get(params.changes, "volumes"), err) < 0
		       ? -1
		       : sandbox_create(store, &params, sandbox, err);
}

int create_from_options(const struct store *store, struct create_options *options,
			const char *template, struct sandbox *sandbox, struct error *err)
{
	if (same_or_null(options->policy_path, "-") &&
	    same_or_null(options->changes.spec_path, "-"))
		return fail(err, STATUS_INVALID,
			    "cannot read both the spec and the policy from standard input");

	autojson struct json *changes = changes_from_options(&options->changes);
	autojson struct json *spec = spec_from_options(&options->changes, SPEC_CREATE, err);
	struct create_params params_copy = options->params, *params = &params_copy;
	int owner_fd = -1;

	spec_add_changes(spec, changes);
	fill_params_from_spec(params, spec);
	params->template = template ? template : json_string(spec, "template", NULL);
	params->progress = cli_progress;
	params->changes = changes;
	if (spec && plan_policy(store, options, spec, params, err) == 0)
		while ((owner_fd = create_with_volumes(store, *params, sandbox, err)) < 0 &&
		       wait_for_capacity(&options->wait, err))
			sandbox_free(sandbox);
	buf_free(&params->policy);
	list_free(&options->allowed);
	list_free(&options->denied);
	list_free(&options->exempt);
	return owner_fd;
}

int print_new_sandboxes(const struct store *store, const struct list *ids)
{
	signal(SIGPIPE, SIG_IGN);
	for (size_t i = 0; i < ids->count; i++) {
		autoclose int dir =
			cli_wants_json() ? sandbox_open_dir(store, ids->items[i], NULL) : -1;
		autojson struct json *description =
			dir < 0 ? NULL : sandbox_describe(dir, ids->items[i]);

		if (description)
			cli_print_json(description);
		else
			puts(ids->items[i]);
	}

	int status = cli_finish(0);

	/* The client reports why it could not write the IDs. */
	if (!status && user_is_served() && user_confirm_output() < 0)
		status = STATUS_FAILED;
	for (size_t i = 0; i < ids->count && status; i++) {
		autoclose int dir = sandbox_open_dir(store, ids->items[i], NULL);

		if (dir >= 0)
			sandbox_remove(store, dir, ids->items[i], NULL);
	}
	return status;
}
