/* Imports a sandbox. Everything in the stream is untrusted, including the sandbox record. */
#include "transfer/import.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/text.h"
#include "base/warning.h"
#include "layout/layout.h"
#include "record/names.h"
#include "sandbox/create.h"
#include "sandbox/imported_base.h"
#include "sandbox/network_policy.h"
#include "sandbox/update.h"
#include "snapshot/checkpoint.h"
#include "store/caller.h"
#include "store/pin.h"
#include "store/template.h"
#include "tenant/policy_check.h"
#include "tenant/quota.h"
#include "transfer/signature.h"
#include "transfer/trial_run.h"
#include "vault/vault.h"
#include "json/build.h"

static bool is_valid_record(const struct store *store, struct sandbox *sandbox)
{
	autojson struct json *no_changes = OBJECT({ "notes", json_new(JSON_OBJECT) });
	const struct resources at_boot = sandbox_sizes_at_boot(sandbox);
	struct error err;

	for (size_t i = 0; i < sandbox->secrets.count; i++)
		if (i == MAX_SECRETS || secret_check_name(sandbox->secrets.items[i], &err) < 0)
			return false;
	return import_sizes_valid(&sandbox->resources) && import_sizes_valid(&at_boot) &&
	       sandbox->resources.disk_bytes && is_hex(sandbox->digest, DIGEST_SIZE - 1) &&
	       timestamp_parse(sandbox->created_at) &&
	       consists_of(sandbox->template, ALPHANUMERICS "._-:@/", sizeof sandbox->template) &&
	       (!*sandbox->name || name_check(sandbox->name, &err) == 0) &&
	       (!*sandbox->parent || id_valid(sandbox->parent, SANDBOX_ID_PREFIX)) &&
	       !sandbox->lifecycle.ttl_ms &&
	       sandbox_apply_changes(store, sandbox, no_changes, &err) == 0;
}

static int read_policy(const struct json *given, struct policy *policy, struct buf *text,
		       struct error *err)
{
	if (policy_from_json(given, policy, err) < 0 ||
	    network_policy_serialize(policy, text, err) < 0)
		return fail_stream_damaged(err, "invalid network policy: %s", err->text);
	return 0;
}

/*
 * Validates the policy before anything enters the store. import_policy() applies it later, under
 * the lock that protects the policy ceilings.
 */
static int check_policy(const struct json *given, struct error *err)
{
	autopolicy struct policy policy = { 0 };
	autobuf struct buf text = { 0 };

	return given ? read_policy(given, &policy, &text, err) : 0;
}

/* The record must not lead the caller to the disk or the policy of another tenant's release. */
static void forget_hidden_release(const struct store *store, struct sandbox *sandbox)
{
	autofree char *path = template_release_path(sandbox->digest);

	if (file_exists(store->dir, path) && !transfer_may_use_release(store, sandbox))
		memset(sandbox->digest, '0', DIGEST_SIZE - 1);
}

static bool may_keep_id(const struct store *store, const struct json *description,
			const struct sandbox *sandbox)
{
	return !caller_is_confined() || (caller_can_see(scope_text(&sandbox->scope)) &&
					 signature_proves_identity(store, sandbox, description));
}

static int read_record(const struct store *store, const struct json *description,
		       const struct import_params *params, struct sandbox *sandbox,
		       struct error *err)
{
	if (sandbox_from_json(json_get(description, "record"), sandbox, err) < 0 ||
	    !is_valid_record(store, sandbox))
		return fail_stream_damaged(err, "invalid sandbox record");
	sandbox->ephemeral = sandbox->prewarmed = sandbox->background = false;
	if (params->new_id || !may_keep_id(store, description, sandbox))
		id_generate(sandbox->id, SANDBOX_ID_PREFIX);
	if (params->scope)
		sandbox->scope = *params->scope;
	else if (!caller_can_see(scope_text(&sandbox->scope)))
		sandbox->scope = caller_scope();
	if (caller_require_scope(&sandbox->scope, err) < 0)
		return -1;
	forget_hidden_release(store, sandbox);
	if (pin_add(store, sandbox->digest, err) < 0 ||
	    (params->name && name_check(params->name, err) < 0))
		return -1;
	if (params->name)
		COPY_INTO(sandbox->name, params->name);
	return 0;
}

static int open_references(const struct store *store, const struct json *description,
			   const struct sandbox *sandbox, struct delta_references *references,
			   struct error *err)
{
	const struct json *base = json_get(description, "needs_base");
	autofree char *release = format_string(RELEASES_DIR "/%s/" DISK_FILE, sandbox->digest);
	char digest[DIGEST_SIZE];

	if (base && (!imported_base_key_valid(json_string(base, "key", "")) ||
		     !COPY_INTO(digest, json_string(base, "digest", "")) ||
		     !is_hex(digest, DIGEST_SIZE - 1)))
		return fail_stream_damaged(err, "invalid base snapshot key or digest");

	const bool is_own_base = !caller_is_confined() ||
				 (transfer_may_use_release(store, sandbox) &&
				  strncmp(json_string(base, "key", ""), sandbox->digest, 16) == 0);
	autoclose int base_dir =
		base && is_own_base
			? imported_base_find(store, json_string(base, "key", ""), digest)
			: -1;

	if (json_true(description, "needs_release"))
		references->disk =
			(struct delta_reference){ REFERENCE_RELEASE,
						  file_open(store->dir, release, O_RDONLY, NULL) };
	if (base)
		references->memory = (struct delta_reference){
			REFERENCE_BASE_SNAPSHOT, file_open(base_dir, MEMORY_FILE, O_RDONLY, NULL)
		};
	if (references->disk.fd >= 0 && references->memory.fd >= 0)
		return 0;
	return fail(
		err, STATUS_NOT_FOUND,
		"this store lacks the %s that the thin export needs; first import the output of "
		"space-export --template NAME@" DIGEST_PREFIX "%.12s from the source host",
		references->disk.fd < 0 ? "template release" : "base snapshot", sandbox->digest);
}

static int receive_checkpoint(struct importer *importer, const struct json *description,
			      int staging, struct error *err)
{
	const char *name = json_string(description, "checkpoint", "");
	autofree char *path = format_string(CHECKPOINTS_DIR "/%s", name);
	struct snapshot snapshot;

	if ((!starts_with(name, ROLLING_PREFIX) && checkpoint_check_name(name, err) < 0) ||
	    !consists_of(name, ALPHANUMERICS "._-", MAX_NAME) || file_exists(staging, path))
		return fail_stream_damaged(err, "invalid or duplicate checkpoint name");

	autoclose int dir =
		dir_create(staging, path, 0700, err) < 0 ? -1 : dir_open(staging, path, err);

	if (dir < 0 || snapshot_receive(importer, description, dir, &snapshot, err) < 0)
		return -1;
	return snapshot_save(dir, &snapshot, UNSYNCED, err);
}

static int receive_snapshots(struct importer *importer, int staging, struct snapshot *current,
			     struct error *err)
{
	for (size_t count = 0; count <= MAX_CHECKPOINTS; count++) {
		autojson struct json *description =
			reader_take_json(importer->reader, EXPORT_FRAME_SNAPSHOT, err);

		if (description && !json_string(description, "checkpoint", NULL))
			return snapshot_receive(importer, description, staging, current, err);
		if (!description || receive_checkpoint(importer, description, staging, err) < 0)
			return -1;
	}
	return fail(err, STATUS_INVALID, "the stream has more than %d checkpoints",
		    MAX_CHECKPOINTS);
}

/* Fails if the policy allows more than the caller could allow in a new sandbox. */
static int check_caller_may_allow(const struct store *store, const struct scope *scope,
				  struct policy *policy, struct error *err)
{
	autolimitschain struct limits_chain chain = { 0 };

	if (!caller_is_confined())
		return 0;
	return limits_chain_load(store, scope, &chain, err) < 0
		       ? -1
		       : policy_impose_ceilings(&chain, policy, err);
}

/* Clips the policy to this store's policy ceilings, as if the sandbox had always been here. */
static int import_policy(const struct store *store, const struct json *given,
			 struct sandbox *sandbox, bool *was_clipped, struct error *err)
{
	autopolicy struct policy policy = { 0 };
	autobuf struct buf before = { 0 };

	if (!given)
		return 0;
	if (read_policy(given, &policy, &before, err) < 0 ||
	    policy_clip_to_ceilings(store, &sandbox->scope, &policy, err) < 0 ||
	    check_caller_may_allow(store, &sandbox->scope, &policy, err) < 0 ||
	    network_policy_serialize(&policy, &sandbox->policy, err) < 0)
		return -1;
	*was_clipped = !same(buf_string(&before), buf_string(&sandbox->policy));
	return 0;
}

static void warn_of_missing_secrets(const struct store *store, const struct sandbox *sandbox)
{
	struct error err;

	for (size_t i = 0; i < sandbox->secrets.count; i++) {
		autovaultentry struct vault_entry entry = { 0 };

		if (vault_find(store, sandbox->secrets.items[i], &sandbox->scope, &entry, &err) < 0)
			warning_report(
				REASON_NONE,
				"the sandbox uses the secret %s, which is missing from scope %s; add it with space-secret set",
				sandbox->secrets.items[i], scope_text(&sandbox->scope));
	}
}

/*
 * Tests the saved memory, because the user is likely to remove the original once the import
 * succeeds.
 */
static int trial_restore(const struct importer *importer, int dir, const struct sandbox *sandbox,
			 struct error *err)
{
	if (trial_run(importer->assets->store, dir, sandbox, err) == 0)
		return 0;
	if (err->status == STATUS_NO_CAPACITY)
		return -1;
	if (err->cause != ESTALE)
		return fail_context(err, "cannot test the saved memory");
	if (!importer->cold)
		return fail_with_reason(
			err, REASON_RESTORE_FAILED, STATUS_CONFLICT,
			"the saved memory failed the trial restore (use --cold to import it anyway): %s",
			err->text);
	warning_report(REASON_RESTORE_FAILED,
		       "the saved memory was imported but failed the trial restore "
		       "(space-wake --cold discards it): %s",
		       err->text);
	return 0;
}

/*
 * If the sandbox's processes were lost, either before the export or because its memory was dropped,
 * the status says so, and the loss is reported when the sandbox next boots.
 */
static struct status_report initial_status(const struct importer *importer,
					   const struct json *description, bool has_memory)
{
	const char *lost = importer->memory_dropped
				   ? "the saved memory was dropped during an export or import"
			   : has_memory ? NULL
					: json_string(description, "lost", NULL);
	const char *timer = has_memory ? NULL : json_string(description, "stopped_by_timer", NULL);
	struct status_report report = { .state = has_memory ? STATE_SUSPENDED : STATE_STOPPED,
					.lost = lost != NULL,
					.automatic = timer != NULL };

	snprintf(report.reason, sizeof report.reason, "%s",
		 lost	 ? lost
		 : timer ? timer
			 : "the sandbox was imported");
	COPY_INTO(report.disk_error, json_string(description, "disk_error", ""));
	return report;
}

static int publish(const struct importer *importer, const struct json *description,
		   struct staging *staging, struct sandbox *sandbox, bool *was_clipped,
		   struct error *err)
{
	const struct store *store = staging->store;
	const struct status_report report =
		initial_status(importer, description, file_exists(staging->dir, VMSTATE_FILE));
	autoclose int limits_lock = scope_limits_lock(store, &sandbox->scope, LOCK_SH, err);
	autoclose int quota_lock = -1;

	/* Root may exceed a quota: a sandbox that has left another host must not be turned away. */
	if (limits_lock < 0 ||
	    import_policy(store, json_get(description, "policy"), sandbox, was_clipped, err) < 0 ||
	    (caller_is_confined() &&
	     quota_check_scope(store, &sandbox->scope, (struct quota_usage){ .sandboxes = 1 },
			       &quota_lock, err) < 0) ||
	    sandbox_save(staging->dir, sandbox, UNSYNCED, err) < 0 ||
	    state_publish(store, staging->dir, &report, err) < 0 ||
	    name_check_free(store, sandbox, err) < 0 ||
	    sandbox_audit(store, sandbox, "sandbox.import", NULL, err) < 0)
		return -1;
	close_fd(&quota_lock);
	if (syncfs(staging->dir) < 0)
		return fail_errno(err, "cannot sync %s", store->path);
	if (name_publish(staging, sandbox, err) < 0)
		return -1;
	sandbox_event(store, sandbox, "imported", events_origin(), NULL, NULL);
	return syncfs(staging->dir) < 0 ? fail_errno(err, "cannot sync %s", store->path) : 0;
}

int import_sandbox(struct importer *importer, const struct json *description,
		   const struct import_params *params, struct import_result *imported,
		   struct error *err)
{
	const struct store *store = importer->assets->store;
	autosandbox struct sandbox sandbox = { 0 };
	struct snapshot current;
	bool was_clipped = false;

	if (read_record(store, description, params, &sandbox, err) < 0 ||
	    check_policy(json_get(description, "policy"), err) < 0)
		return -1;

	autoclose int reserved = sandbox_reserve_id(store, sandbox.id, err);
	autostaging struct staging staging = { 0 };

	if (reserved < 0 && err->status == STATUS_CONFLICT)
		return fail(err, STATUS_CONFLICT, "%s; use --new-id to import with a new ID",
			    err->text);
	if (reserved >= 0 && name_check_free(store, &sandbox, err) < 0)
		return fail(err, STATUS_CONFLICT, "%s; use --name to choose another name",
			    err->text);
	importer->size = sandbox.resources;
	importer->scope = &sandbox.scope;
	if (reserved < 0 ||
	    open_references(store, description, &sandbox, &importer->references, err) < 0 ||
	    staging_open(&staging, store, sandbox.id, err) < 0 ||
	    receive_snapshots(importer, staging.dir, &current, err) < 0 ||
	    reader_end(importer->reader, err) < 0)
		return -1;
	sandbox.vm_assets = current.vm_assets;
	if (received_assets_install(importer->assets, err) < 0 ||
	    (params->with_trial && current.has_memory &&
	     trial_restore(importer, staging.dir, &sandbox, err) < 0) ||
	    publish(importer, description, &staging, &sandbox, &was_clipped, err) < 0)
		return -1;
	/* Warnings wait until no lock is held, because a client can block them. */
	if (!params->new_id &&
	    !same(sandbox.id, json_string(json_get(description, "record"), "id", "")))
		warning_report(
			REASON_NONE,
			"the sandbox gets a new ID, because it comes from another scope or from a store with another CA");
	if (was_clipped)
		warning_report(
			REASON_NONE,
			"the sandbox's network policy was reduced to fit the policy ceilings of scope %s",
			scope_text(&sandbox.scope));
	warn_of_missing_secrets(store, &sandbox);
	if (lifecycle_policy_expired(&sandbox.lifecycle))
		warning_report(
			REASON_NONE,
			"the sandbox's TTL has expired; set a new TTL with space-set --ttl before using the sandbox");
	COPY_INTO(imported->id, sandbox.id);
	return 0;
}
