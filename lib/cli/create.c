#include "cli/create.h"

#include <signal.h>
#include <stdio.h>

#include "sandbox/network.h"
#include "sandbox/remove.h"
#include "sandbox/state.h"

#define FIELD(member) offsetof(struct create_options, member)

static int set_cpus(void *field, const char *text, struct error *err)
{
	return parse_number(text, 1, MAX_CPUS, field, err);
}

#define SIZE_OPTIONS(at) \
	{ 0, \
	  "cpus", \
	  "COUNT", \
	  set_cpus, \
	  (at) + offsetof(struct resources, cpus), \
	  "virtual processors (1)" }, \
		{ 0, \
		  "memory", \
		  "SIZE", \
		  set_size, \
		  (at) + offsetof(struct resources, memory_bytes), \
		  "memory (512M)" }, \
	{ \
		0, "disk", "SIZE", set_size, (at) + offsetof(struct resources, disk_bytes), \
			"the whole disk (8G more than the template)" \
	}

const struct option_spec size_option_specs[] = { SIZE_OPTIONS(0), { 0 } };

const struct option_spec machine_option_specs[] = {
	SIZE_OPTIONS(FIELD(wishes.resources)),
	{ 0, "allow", "HOST", add_text, FIELD(allowed), "let it reach a host; see space-net(1)" },
	{ 0, "deny", "HOST", add_text, FIELD(denied), "keep it from a host that would be allowed" },
	{ 0, "policy", "FILE", set_text, FIELD(policy_path), "start from this network policy" },
	{ 0 },
};

const struct option_spec create_option_specs[] = {
	{ 0, "name", "NAME", set_text, FIELD(wishes.name), "name the sandbox" },
	{ 0, "scope", "PATH", set_scope, FIELD(wishes.scope),
	  "where its name and its secrets are (/)" },
	{ 0 },
};

static bool has_policy_options(const struct create_options *options)
{
	return options->policy_path || options->allowed.count || options->denied.count;
}

static int render_policy(const struct create_options *options, const struct json *usual,
			 struct buf *text, struct error *err)
{
	autopolicy struct policy policy = { 0 };

	if (usual && !options->policy_path && policy_from_json(usual, &policy, err) < 0)
		return fail_in(err, "the template's policy");
	if (options->policy_path && policy_load(AT_FDCWD, options->policy_path, &policy, err) < 0)
		return -1;
	for (size_t i = 0; i < options->allowed.count; i++)
		if (rules_add_host(&policy.allow, options->allowed.items[i], err) < 0)
			return fail_in(err, "--allow");
	for (size_t i = 0; i < options->denied.count; i++)
		if (policy_deny_host(&policy, options->denied.items[i], err) < 0)
			return fail_in(err, "--deny");
	return network_render(&policy, text, err);
}

int policy_from_options(const struct create_options *options, const struct json *usual,
			struct buf *text, struct error *err)
{
	return has_policy_options(options) ? render_policy(options, usual, text, err) : 0;
}

static void take_number(uint64_t *wish, const struct json *spec, const char *key)
{
	*wish = *wish ? *wish : json_number(spec, key, 0);
}

/* Fills in what the options have left open. The wishes then point into SPEC. */
static void take_wishes(struct wishes *wishes, const struct json *spec)
{
	wishes->id = json_string(spec, "id", NULL);
	wishes->user = json_string(spec, "user", NULL);
	wishes->name = wishes->name ? wishes->name : json_string(spec, "name", NULL);
	take_number(&wishes->resources.cpus, spec, "cpus");
	take_number(&wishes->resources.memory_bytes, spec, "memory_bytes");
	take_number(&wishes->resources.disk_bytes, spec, "disk_bytes");
}

int create_from_options(const struct store *store, struct create_options *options,
			const char *template, struct sandbox *sandbox, struct error *err)
{
	autojson struct json *changes = changes_from_options(&options->changes);
	autojson struct json *spec = spec_from_options(&options->changes, SPEC_CREATE, err);

	if (json_true(spec, "clip") && spec_clip(store, &options->wishes.scope, spec, err) < 0)
		return -1;

	const struct json *policy = json_get(spec, "policy");
	struct wishes wished = options->wishes, *wishes = &wished;
	autorelease struct release release = { 0 };
	int leash = -1;

	spec_add_changes(spec, changes);
	take_wishes(wishes, spec);
	template = template ? template : json_string(spec, "template", NULL);
	/* If there is no such template, the create says so. */
	if (has_policy_options(options))
		template_find(store, template ? template : DEFAULT_TEMPLATE, &release, NULL);
	wishes->template = template;
	wishes->progress = tool_progress;
	wishes->changes = changes;
	if (spec && (policy ? render_policy(options, policy, &wishes->policy, err)
			    : policy_from_options(options, json_get(release.defaults, "policy"),
						  &wishes->policy, err)) == 0)
		while ((leash = sandbox_create(store, wishes, sandbox, err)) < 0 &&
		       wait_for_capacity(&options->wait, err))
			sandbox_free(sandbox);
	buf_free(&wishes->policy);
	list_free(&options->allowed);
	list_free(&options->denied);
	return leash;
}

int print_new_sandboxes(const struct store *store, const struct list *ids)
{
	signal(SIGPIPE, SIG_IGN);
	for (size_t i = 0; i < ids->count; i++) {
		autoclose int dir =
			tool_wants_json() ? sandbox_dir(store, ids->items[i], NULL) : -1;
		autojson struct json *description =
			dir < 0 ? NULL : sandbox_describe(dir, ids->items[i]);

		if (description)
			print_json_line(description);
		else
			puts(ids->items[i]);
	}

	const int status = tool_finish(0);

	for (size_t i = 0; i < ids->count && status; i++) {
		autoclose int dir = sandbox_dir(store, ids->items[i], NULL);

		if (dir >= 0)
			sandbox_remove(store, dir, ids->items[i], NULL);
	}
	return status;
}
