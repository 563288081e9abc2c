#include "sandbox/fork.h"

#include <errno.h>
#include <string.h>

#include "base/text.h"
#include "base/warning.h"
#include "layout/layout.h"
#include "memory/admission.h"
#include "policy/policy.h"
#include "record/annotations.h"
#include "record/names.h"
#include "sandbox/update.h"
#include "snapshot/checkpoint.h"
#include "store/emulation.h"
#include "store/restorable.h"
#include "vmm/memory_checksums.h"
#include "volume/attach.h"

#define MAX_ATTEMPTS 8

static int load_model(const struct sandbox_ref *parent, const struct fork_params *params,
		      struct sandbox *model, struct error *err)
{
	if (sandbox_load(parent->dir, model, err) < 0 ||
	    (file_read(parent->dir, POLICY_FILE, JSON_MAX_SIZE, &model->policy, err) < 0 &&
	     err->cause != ENOENT))
		return -1;
	if (annotations_drop_uninherited(&model->annotations, err) < 0)
		return -1;
	COPY_INTO(model->parent, parent->id);
	model->ephemeral = false;
	/* An expired TTL would end the forks as soon as they start. */
	if (lifecycle_policy_expired(&model->lifecycle))
		model->lifecycle.expires_at = 0;
	return sandbox_apply_changes(parent->store, model, params->changes, err);
}

static int assign_identity(struct sandbox *child, size_t index, const char *id,
			   const struct store *store, const struct fork_params *params,
			   struct error *err)
{
	autofree char *index_env = format_string(FORK_INDEX_ENV "=%zu", index);
	autofree char *name = params->name && params->count > 1
				      ? format_string("%s-%zu", params->name, index)
				      : copy_optional(params->name);

	if (name && name_check(name, err) < 0)
		return -1;
	COPY_INTO(child->id, id);
	COPY_INTO(child->name, name ? name : "");
	pairs_set(&child->env, index_env);
	return name_check_free(store, child, err);
}

/*
 * The snapshot goes into our own staging directory TO, so that deleting the parent or its
 * checkpoint cannot affect the forks. NAME is the checkpoint, or null.
 */
static int save_parent_memory_and_disk(const struct sandbox_ref *parent, const char *name, int to,
				       struct snapshot *snapshot, struct error *err)
{
	if (!name)
		return sandbox_snapshot(parent, to, err) < 0 ? -1
							     : snapshot_load(to, snapshot, err);

	autofree char *found = NULL;
	autoclose int checkpoint = checkpoint_open(parent->dir, name, &found, err);

	if (checkpoint >= 0 && snapshot_load(checkpoint, snapshot, err) == 0 &&
	    snapshot_clone(checkpoint, to, snapshot->has_memory, err) == 0)
		return snapshot->has_memory ? checksums_verify(to, err) : 0;
	if (checkpoint < 0 || err->cause != ENOENT)
		return -1;

	autofree char *path = format_string(CHECKPOINTS_DIR "/%s", found);

	return file_matches_fd(parent->dir, path, checkpoint)
		       ? -1
		       : fail(err, STATUS_NOT_FOUND, "the checkpoint has just been deleted");
}

/* Adds advice to the error for saved memory that does not restore. Returns -1. */
static int suggest_cold(bool of_checkpoint, struct error *err)
{
	return fail_with_reason(
		err, REASON_RESTORE_FAILED, STATUS_FAILED, "%s; %s, then fork the sandbox",
		err->text,
		of_checkpoint ? "boot from the checkpoint's disk with space-rollback --cold"
			      : "boot from the disk with space-wake --cold");
}

/*
 * A changed host is only a warning: the forks run on a copy, so the parent or its checkpoint
 * remains as a fallback.
 */
static int check_host(const struct store *store, const struct sandbox *parent,
		      const struct vm_assets *vm_assets, bool of_checkpoint, struct error *err)
{
	autofree char *change = restorable_host_change(vm_assets);

	if (restorable_check(store, vm_assets, err) < 0)
		return suggest_cold(of_checkpoint, err);
	if (change)
		warning_report(REASON_HOST_CHANGED, "%s: %s", sandbox_display_name(parent), change);
	return 0;
}

static int open_if_exists(int dir, const char *name)
{
	return file_open(dir, name, O_RDONLY, NULL);
}

static bool is_unchanged(int dir, const char *name, int held)
{
	return held < 0 ? !file_exists(dir, name) : file_matches_fd(dir, name, held);
}

/*
 * Fails with the cause EINTR if the parent's record or policy changed between being read and the
 * snapshot. It also does so if the snapshot needs other sizes than those for which capacity was
 * claimed. SIZES is zero at first, and passes the right sizes to the next attempt.
 */
static int try_fork(const struct sandbox_ref *parent, const struct fork_params *params,
		    struct resources *sizes, struct sandbox_batch *batch, struct error *err)
{
	const struct store *store = parent->store;
	autosandbox struct sandbox model = { 0 };
	autostaging struct staging staging = { 0 };
	autolist struct list ids = { 0 };
	struct supervisor_limits limits;
	struct snapshot snapshot;
	autoclose int record = open_if_exists(parent->dir, SANDBOX_RECORD_FILE);
	autoclose int policy = open_if_exists(parent->dir, POLICY_FILE);

	if (supervisor_limits_load(&limits, err) < 0 || load_model(parent, params, &model, err) < 0)
		return -1;

	struct sandbox claimed = model;

	claimed.resources = sizes->cpus ? *sizes : model.resources;
	if (batch_open(batch, store, &claimed, params->count, &limits, err) < 0 ||
	    memory_admit(store, &model.scope, params->count * NEW_VM_BYTES, err) < 0)
		return -1;
	/*
	 * IDs from the same millisecond are unordered. They are sorted so that listings show the
	 * forks in the order of their indexes.
	 */
	for (char id[ID_SIZE]; ids.count < batch->count; list_add(&ids, id))
		id_generate(id, SANDBOX_ID_PREFIX);
	list_sort(&ids);
	for (size_t i = 0; i < batch->count; i++)
		if (assign_identity(&batch->members[i].sandbox, i, ids.items[i], store, params,
				    err) < 0)
			return -1;
	if (staging_open(&staging, store, NULL, err) < 0 ||
	    save_parent_memory_and_disk(parent, params->checkpoint, staging.dir, &snapshot, err) <
		    0 ||
	    (!snapshot.has_memory && vm_assets_load(store, &snapshot.vm_assets, NULL, err) < 0) ||
	    emulation_check(store, &snapshot.vm_assets, err) < 0 ||
	    (snapshot.has_memory &&
	     check_host(store, &model, &snapshot.vm_assets, params->checkpoint, err) < 0))
		return -1;
	snapshot_apply_to_record(&snapshot, &model);
	if (!snapshot.has_memory)
		sandbox_take_boot_sizes(&model);
	*sizes = model.resources;
	if (memcmp(sizes, &claimed.resources, sizeof *sizes) != 0 ||
	    (!params->checkpoint && !(is_unchanged(parent->dir, SANDBOX_RECORD_FILE, record) &&
				      is_unchanged(parent->dir, POLICY_FILE, policy))))
		return fail_with_cause(
			err, EINTR, STATUS_CONFLICT,
			"the sandbox's settings kept changing during the fork; try again");
	if (volume_make_private(staging.dir, batch->count > 1 ? "each fork" : "the fork", err) < 0)
		return -1;

	const struct resources at_boot = sandbox_sizes_at_boot(&model);

	items_each(member, batch->members, batch->count) {
		member->sandbox.vm_assets = snapshot.vm_assets;
		sandbox_set_sizes(&member->sandbox, sizes, &at_boot);
	}
	if (batch_launch(batch, store, staging.dir, snapshot.has_memory, &limits, err) == 0)
		return !snapshot.has_memory;
	/* A cold boot is not suggested for a parent that is running, as it would not help. */
	if (err->cause == ESTALE && snapshot.has_memory &&
	    (params->checkpoint || state_read(parent->dir).state == STATE_SUSPENDED))
		return suggest_cold(params->checkpoint, err);
	return -1;
}

int sandbox_fork(const struct sandbox_ref *parent, const struct fork_params *params,
		 struct sandbox_batch *batch, struct error *err)
{
	struct resources sizes = { 0 };

	for (int attempt = 1;; attempt++) {
		const int result = try_fork(parent, params, &sizes, batch, err);

		if (result >= 0 || err->cause != EINTR || attempt == MAX_ATTEMPTS)
			return result;
		batch_free(batch);
	}
}
