/* The verbs show and set: the sizes, the policy and the start-up of a template's sandboxes. */
#include "verbs.h"

#include <stdio.h>

#include "base/lock.h"
#include "layout/layout.h"
#include "store/caller.h"
#include "json/build.h"

int template_show(struct job *job, struct error *err)
{
	autoclose int dir_path = template_open(&job->store, job->operands[0], err);
	autojson struct json *defaults = dir_path < 0 ? NULL : template_defaults(dir_path, err);
	autobuf struct buf text = { 0 };

	if (!defaults)
		return -1;
	(cli_wants_json() ? json_write : json_write_indented)(&text, defaults);
	puts(buf_string(&text));
	return 0;
}

static void set_size_field(struct json *defaults, const char *key, uint64_t value)
{
	if (value)
		json_put(defaults, key, json_of_number(value));
}

/*
 * Returns the defaults that the options are applied to. --reset keeps the template's scope. If the
 * scope cannot be read, the template might belong to any tenant, so it becomes private.
 */
static struct json *start_defaults(const struct job *job, int dir_path, struct error *err)
{
	autojson struct json *old = template_defaults(dir_path, err);
	struct template_scope scope;

	if (!old || template_scope_load(old, &scope, err) < 0) {
		if (!job->reset)
			return NULL;
		scope = (struct template_scope){ .private = true };
	}
	if (caller_require_scope(&scope.owner, err) < 0 ||
	    (job->scope && set_scope(&scope.owner, job->scope, err) < 0))
		return NULL;
	scope.private = job->private || (scope.private && !job->scope);

	struct json *defaults = job->reset ? json_new(JSON_OBJECT) : take(old);

	template_scope_save(&scope, defaults);
	return defaults;
}

int template_set(struct job *job, struct error *err)
{
	const struct resources *size = &job->vm_options.params.resources;
	autoclose int dir_path = template_open(&job->store, job->operands[0], err);
	autoclose int lock = dir_path < 0 ? -1 : dir_lock(dir_path, ".", LOCK_EX, err);
	autojson struct json *defaults = lock < 0 ? NULL : start_defaults(job, dir_path, err);
	autobuf struct buf policy = { 0 };

	if (!defaults || resources_check(size, err) < 0 ||
	    startup_options_apply(&job->startup, &job->store, job->operands[0], defaults, err) <
		    0 ||
	    policy_from_options(&job->vm_options, json_get(defaults, "policy"), &policy, err) < 0)
		return -1;
	set_size_field(defaults, "cpus", size->cpus);
	set_size_field(defaults, "memory_bytes", size->memory_bytes);
	set_size_field(defaults, "disk_bytes", size->disk_bytes);
	if (policy.size) {
		struct json *parsed = json_parse(policy.data, policy.size, err);

		if (!parsed)
			return -1;
		json_put(defaults, "policy", parsed);
		if (json_first(json_get(parsed, HEADER_RULES)))
			return fail(err, STATUS_INVALID,
				    "a template's policy cannot have " HEADER_RULES);
	}
	return json_save(dir_path, TEMPLATE_DEFAULTS_FILE, defaults, DURABLE, err);
}
