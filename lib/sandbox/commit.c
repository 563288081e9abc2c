#include "sandbox/commit.h"

#include "base/extent.h"
#include "ipc/supervisor.h"
#include "layout/layout.h"
#include "sandbox/guest_call.h"
#include "sandbox/network_policy.h"
#include "snapshot/snapshot.h"
#include "store/staging.h"

/* The clone captures a single instant, so the guest's filesystem journal makes it consistent. */
static int capture_disk(const struct sandbox_ref *target, int to, struct error *err)
{
	autoguestcall struct guest_call guest = GUEST_CALL_INIT;
	uint64_t flags;

	frame_end(&guest.call.out, protocol_begin_request(&guest.call.out, FRAME_SYNC));
	if (state_read(target->dir).state != STATE_STOPPED &&
	    guest_call_begin_waking(&guest, target, &flags, err) < 0)
		return -1;
	supervisor_reclaim(target->dir);
	return extent_clone(target->dir, DISK_FILE, to, DISK_FILE, err);
}

static int capture_live_vm(const struct sandbox_ref *target, const struct sandbox *sandbox, int to,
			   struct json *config, struct error *err)
{
	struct snapshot snapshot;

	if (sandbox_snapshot(target, to, err) < 0 || snapshot_load(to, &snapshot, err) < 0)
		return -1;
	if (!snapshot.has_memory)
		return fail(err, STATUS_CONFLICT,
			    "the sandbox is stopped, so it has no memory for --live to save");

	if (file_exists(to, ATTACHMENTS_DIR))
		return fail_with_reason(
			err, REASON_VOLUME_IN_USE, STATUS_CONFLICT,
			"a live template cannot have volumes; detach them with space-set --remove-volume");

	struct json *live = json_add(config, "live", json_new(JSON_OBJECT));

	json_add_number(live, "cpus", snapshot.cpus ? snapshot.cpus : sandbox->resources.cpus);
	json_add_number(live, "memory_bytes",
			snapshot.memory_bytes ? snapshot.memory_bytes
					      : sandbox->resources.memory_bytes);
	vm_assets_to_json(&snapshot.vm_assets, json_add(live, "machine", json_new(JSON_OBJECT)));
	return 0;
}

/* By default, the template is visible to exactly the callers who can see the sandbox. */
static int plan_tag(const struct store *store, const struct sandbox *sandbox,
		    const struct commit_options *options, struct template_target *tag,
		    struct error *err)
{
	if (template_target_init(tag, options->reference, options->scope, false, err) < 0)
		return -1;
	template_target_add_source(tag, &(struct template_scope){ sandbox->scope, true });
	tag->release_is_private = options->private;
	return template_check_target(store, tag, err);
}

static int capture_policy(const struct sandbox_ref *target, struct json *config, struct error *err)
{
	autopolicy struct policy policy = { 0 };

	if (network_policy_load(target->dir, &policy, err) < 0)
		return -1;
	/* They may hold credentials, and would send the secrets of whoever uses the template. */
	header_rules_free(&policy.headers);
	json_add(config, "policy", policy_to_json(&policy));
	return 0;
}

int sandbox_commit(const struct sandbox_ref *target, const struct commit_options *options,
		   char digest[DIGEST_SIZE], struct error *err)
{
	const struct store *store = target->store;
	autojson struct json *config = json_new(JSON_OBJECT);
	autosandbox struct sandbox sandbox = { 0 };
	autostaging struct staging staging = { 0 };
	struct template_target tag;

	if (sandbox_load(target->dir, &sandbox, err) < 0 ||
	    plan_tag(store, &sandbox, options, &tag, err) < 0 ||
	    require_free_space_for(store, &sandbox.scope, 0, err) < 0 ||
	    sandbox_audit(store, &sandbox, "sandbox.commit", options->reference, err) < 0 ||
	    staging_open(&staging, store, NULL, err) < 0)
		return -1;
	pairs_unset(&sandbox.env, FORK_INDEX_ENV);
	json_add_pairs(config, "env", &sandbox.env);
	json_add_optional(config, "user", sandbox.user);
	json_add_optional(config, "workdir", sandbox.workdir);
	json_add_bool(config, "grown", true);
	json_add_string(config, "sandbox", sandbox.id);
	if (startup_is_set(&sandbox.startup))
		json_add(config, "startup", startup_to_json(&sandbox.startup));
	if (options->private)
		json_add_string(config, "private_to", scope_text(&sandbox.scope));
	if ((options->keep_policy && capture_policy(target, config, err) < 0) ||
	    (options->live ? capture_live_vm(target, &sandbox, staging.dir, config, err)
			   : capture_disk(target, staging.dir, err)) < 0)
		return -1;
	return template_publish(store, &tag, staging.dir, config, false, digest, err);
}
