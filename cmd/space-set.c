/*
 * space-set: changes the labels, secrets, lifecycle policy, resource limits, sizes and volumes of
 * sandboxes, and their network policy if a spec has one.
 */
#include "base/text.h"

#include "base/warning.h"
#include "sandbox/network_policy.h"
#include "sandbox/policy_request.h"
#include "sandbox/update.h"
#include "sandbox/volume_change.h"
#include "tenant/policy_check.h"
#include "tool/change_options.h"
#include "tool/create_options.h"
#include "tool/for_each.h"
#include <inttypes.h>

struct job {
	const struct json *changes;
	const struct json *spec;
};

/* Replaces the sandbox's network policy, or removes it if POLICY is null. */
static int apply_policy(const struct sandbox_ref *target, struct policy *policy, const char *detail,
			struct error *err)
{
	if ((policy && network_policy_check(target->store, target->dir, policy, err) < 0) ||
	    sandbox_audit_dir(target->store, target->dir, "sandbox.net", detail, err) < 0)
		return -1;
	return policy ? network_policy_replace(target->store, target->dir, target->id, policy, err)
		      : network_policy_remove(target->store, target->dir, target->id, err);
}

/* Gives the sandbox the network policy of its template, or none if the template has none. */
static int reset_policy(const struct sandbox_ref *target, const struct sandbox *sandbox, bool clip,
			struct error *err)
{
	autojson struct json *template_policy =
		sandbox_template_policy(target->store, sandbox, err);
	autopolicy struct policy policy = { 0 };

	if (!template_policy)
		return -1;
	if (template_policy->type == JSON_NULL)
		return apply_policy(target, NULL, "reset", err);
	if (policy_from_json(template_policy, &policy, err) < 0 ||
	    (clip && policy_clip_to_ceilings(target->store, &sandbox->scope, &policy, err) < 0))
		return -1;
	return apply_policy(target, &policy, "reset", err);
}

/*
 * The other changes are first tried on a copy of the sandbox record, so that nothing is changed if
 * either they or the network policy are refused.
 */
static int set_policy(const struct sandbox_ref *target, const struct job *job, struct error *err)
{
	const struct json *requested = json_get(job->spec, "policy");
	const struct policy_request request = {
		.store = target->store,
		.within_template = json_true(job->spec, "within_template"),
		.clip = json_true(job->spec, "clip"),
	};
	autosandbox struct sandbox updated = { 0 };
	autopolicy struct policy policy = { 0 };
	autoclose int lock = network_policy_lock(target->dir, err);

	if (lock < 0 || sandbox_load(target->dir, &updated, err) < 0 ||
	    sandbox_apply_changes(target->store, &updated, job->changes, err) < 0)
		return -1;
	if (requested->type == JSON_NULL)
		return reset_policy(target, &updated, request.clip, err);
	if (policy_from_json(requested, &policy, err) < 0 ||
	    policy_request_resolve_sandbox(request, target->dir, &updated, &policy, err) < 0)
		return -1;
	return apply_policy(target, &policy, "set", err);
}

/* The other changes are tried first, as in set_policy(). */
static int change_volumes(const struct sandbox_ref *target, const struct json *changes,
			  struct error *err)
{
	autosandbox struct sandbox updated = { 0 };

	if (sandbox_load(target->dir, &updated, err) < 0 ||
	    sandbox_apply_changes(target->store, &updated, changes, err) < 0)
		return -1;
	json_each(volume, json_get(changes, "remove_volumes"))
		if (sandbox_detach_volume(target, volume->text, err) < 0)
			return -1;
	return sandbox_attach_volumes(target, json_get(changes, "volumes"), err);
}

/* Neither VMM, as space runs it, can change the vCPUs or the memory of a VM that has booted. */
static void report_sizes_at_boot(const struct sandbox_ref *target)
{
	autosandbox struct sandbox sandbox;
	struct error err;

	if (sandbox_load(target->dir, &sandbox, &err) < 0 ||
	    !(sandbox.next_cpus || sandbox.next_memory_bytes))
		return;

	const struct resources next = sandbox_sizes_at_boot(&sandbox);

	warning_report(REASON_NEXT_BOOT,
		       "%s: gets %" PRIu64 " vCPU%s and %s of memory at its next boot%s",
		       sandbox_display_name(&sandbox), next.cpus, next.cpus == 1 ? "" : "s",
		       format_size(next.memory_bytes).text,
		       state_read(target->dir).state == STATE_STOPPED
			       ? ""
			       : "; reboot it with space-stop and space-wake");
}

static void add_size(struct json *changes, const char *key, uint64_t option,
		     const struct json *spec)
{
	if (option || json_get(spec, key))
		json_add_number(changes, key, option ? option : json_number(spec, key, 0));
}

static int set_one(const struct sandbox_ref *target, void *context, struct error *err)
{
	const struct job *job = context;

	if (json_get(job->spec, "policy") && set_policy(target, job, err) < 0)
		return -1;
	if ((json_get(job->changes, "volumes") || json_get(job->changes, "remove_volumes")) &&
	    change_volumes(target, job->changes, err) < 0)
		return -1;
	if (sandbox_update(target->store, target->dir, target->id, job->changes, err) < 0)
		return -1;
	if (json_get(job->changes, "cpus") || json_get(job->changes, "memory_bytes"))
		report_sizes_at_boot(target);
	return 0;
}

int main(int argc, char **argv)
{
	struct change_options options = { 0 };
	struct resources sizes = { 0 };
	const struct cli_tool tool = {
		.name = "space-set",
		.operands = "SANDBOX...",
		.summary = "Change the labels, secrets, idle timeout, time to live (TTL), periodic "
			   "checkpoints,\n"
			   "CPU quota, rate limits, sizes or volumes of sandboxes, in any state.\n"
			   "If SANDBOX is -, read the sandboxes from stdin, one per line.",
		.example = "space-set build --ttl 2h -l stage=test",
		.groups = { { change_option_specs, &options },
			    { resize_option_specs, &sizes },
			    { volume_option_specs, &options },
			    { removal_option_specs, &options } },
		.repeatable = "volume",
		.min_operands = 1,
		.max_operands = ANY_NUMBER,
	};
	char **operands = cli_parse(&tool, argc, argv);
	autojson struct json *changes = changes_from_options(&options);
	struct error err;

	if (!changes->first && !options.spec_path && !sizes.cpus && !sizes.memory_bytes &&
	    !sizes.disk_bytes)
		cli_usage_error("expected an option that says what to change");
	for (char **operand = operands; *operand; operand++)
		if (same(*operand, "-") && same_or_null(options.spec_path, "-"))
			cli_usage_error("cannot read both the spec and the list of sandboxes from "
					"standard input");

	autojson struct json *spec = spec_from_options(&options, SPEC_SET, &err);
	struct job job = { changes, spec };

	if (!spec)
		return cli_report_error(&err);
	spec_add_changes(spec, changes);
	add_size(changes, "cpus", sizes.cpus, spec);
	add_size(changes, "memory_bytes", sizes.memory_bytes, spec);
	add_size(changes, "disk_bytes", sizes.disk_bytes, spec);
	return cli_finish(for_each_sandbox(operands, false, set_one, &job));
}
