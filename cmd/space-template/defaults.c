/* What a template's sandboxes get unless they ask otherwise. */
#include "verbs.h"

#include <stdio.h>
#include <sys/file.h>

#include "json/make.h"

int template_show(struct job *job, struct error *err)
{
	autoclose int folder = template_open(&job->store, job->operands[0], err);
	autojson struct json *defaults = folder < 0 ? NULL : template_defaults(folder, err);
	autobuf struct buf text = { 0 };

	if (!defaults)
		return -1;
	(tool_wants_json() ? json_write : json_write_indented)(&text, defaults);
	puts(buf_string(&text));
	return 0;
}

static void set_size_member(struct json *defaults, const char *key, uint64_t value)
{
	if (value)
		json_put(defaults, key, json_of_count(value));
}

/* A reset keeps the scope, or it would show the template to everyone. */
static struct json *start_defaults(const struct job *job, int folder, struct error *err)
{
	autojson struct json *old = template_defaults(folder, err);
	const char *kept = json_string(old, "scope", "/");
	struct scope scope;

	if ((!old && !job->reset) || set_scope(&scope, job->scope ? job->scope : kept, err) < 0)
		return NULL;

	struct json *defaults = job->reset ? json_new(JSON_OBJECT) : take(old);

	json_remove(defaults, "scope");
	if (*scope.path)
		json_add_string(defaults, "scope", scope.path);
	return defaults;
}

int template_set(struct job *job, struct error *err)
{
	const struct resources *size = &job->machine.wishes.resources;
	autoclose int folder = template_open(&job->store, job->operands[0], err);
	autoclose int lock = folder < 0 ? -1 : dir_lock(folder, ".", LOCK_EX, err);
	autojson struct json *defaults = lock < 0 ? NULL : start_defaults(job, folder, err);
	autobuf struct buf policy = { 0 };

	if (!defaults || template_require_own(folder, err) < 0 || resources_check(size, err) < 0 ||
	    policy_from_options(&job->machine, json_get(defaults, "policy"), &policy, err) < 0)
		return -1;
	set_size_member(defaults, "cpus", size->cpus);
	set_size_member(defaults, "memory_bytes", size->memory_bytes);
	set_size_member(defaults, "disk_bytes", size->disk_bytes);
	if (policy.size) {
		struct json *parsed = json_parse(policy.data, policy.size, err);

		if (!parsed)
			return -1;
		json_put(defaults, "policy", parsed);
	}
	return json_save(folder, TEMPLATE_DEFAULTS, defaults, DURABLE, err);
}
