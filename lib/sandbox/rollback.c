#include "sandbox/rollback.h"

#include <stdio.h>

#include "base/warning.h"
#include "layout/layout.h"
#include "sandbox/lock.h"
#include "sandbox/volume_request.h"
#include "snapshot/checkpoint.h"
#include "store/restorable.h"
#include "vmm/memory_checksums.h"
#include "volume/attach.h"
#include "volume/rollback.h"

/* Another process may wake the sandbox between two attempts to lock it. */
#define MAX_ATTEMPTS 8

/* Adds advice to an error about the checkpoint's memory. Always returns -1. */
static int suggest_cold(struct error *err)
{
	const enum reason reason = err->reason;

	if (reason != REASON_MEMORY_DAMAGED && reason != REASON_RESTORE_FAILED)
		return -1;
	return fail_with_reason(err, reason, STATUS_FAILED,
				"%s; use space-rollback --cold to restore only the disk",
				err->text);
}

/*
 * Clones the checkpoint into a staging directory, after which the checkpoint itself can safely be
 * deleted or replaced.
 */
static int stage_checkpoint(const struct store *store, int checkpoint,
			    const struct rollback_params *rollback, int staging,
			    struct snapshot *snapshot, struct error *err)
{
	if (snapshot_load(checkpoint, snapshot, err) < 0)
		return -1;
	snapshot->has_memory &= !rollback->cold;
	if (snapshot_clone(checkpoint, staging, snapshot->has_memory, err) < 0)
		return -1;
	if (snapshot->has_memory &&
	    ((rollback->will_wake && restorable_check(store, &snapshot->vm_assets, err) < 0) ||
	     checksums_verify(staging, err) < 0))
		return suggest_cold(err);
	if ((rollback->copy_volumes && volume_make_private(staging, "the sandbox", err) < 0) ||
	    snapshot_sync_disks(staging, err) < 0)
		return -1;
	return snapshot_save(staging, snapshot, UNSYNCED, err);
}

/* Stops the VM if DISCARD is set, and otherwise suspends it. Returns the sandbox lock. */
static int stop_vm_and_lock(const struct sandbox_ref *target, bool discard, struct error *err)
{
	autojson struct json *request =
		supervisor_new_request(event_names[discard ? EVENT_STOP : EVENT_SUSPEND]);
	int lock = -1;

	json_add_bool(request, "rollback", true);
	json_add_bool(request, "now", true);
	for (int attempt = 0; attempt < MAX_ATTEMPTS && lock < 0; attempt++)
		if (sandbox_request_or_lock(target->store, target->dir, target->id, request, -1,
					    &lock, err) < 0)
			return discard || err->status == STATUS_CONFLICT
				       ? -1
				       : fail_context(
						 err,
						 "cannot keep the current state (--discard rolls back without keeping it)");
	return lock < 0 ? fail(err, STATUS_CONFLICT, "another process keeps waking the sandbox")
			: lock;
}

static int install(const struct sandbox_ref *target, int next, struct error *err)
{
	autosandbox struct sandbox sandbox;
	autoclose int lock = sandbox_load(target->dir, &sandbox, err) < 0
				     ? -1
				     : volumes_lock(target->store, &sandbox.scope, err);

	return lock < 0 || volume_rollback_prepare(target->store, target->id, target->dir, next,
						   err) < 0
		       ? -1
		       : snapshot_install(target->dir, next, err);
}

int sandbox_roll_back(const struct sandbox_ref *target, const struct rollback_params *rollback,
		      struct error *err)
{
	autofree char *found = NULL;
	autoclose int checkpoint = checkpoint_open(target->dir, rollback->checkpoint, &found, err);
	autostaging struct staging staging = { 0 };
	struct snapshot snapshot;

	if (checkpoint < 0 || staging_open(&staging, target->store, NULL, err) < 0 ||
	    stage_checkpoint(target->store, checkpoint, rollback, staging.dir, &snapshot, err) <
		    0 ||
	    volume_rollback_check(target->store, target->id, staging.dir, err) < 0 ||
	    sandbox_audit_dir(target->store, target->dir, "sandbox.rollback", found, err) < 0)
		return -1;
	if (volume_rollback_releases_any(target->dir, staging.dir))
		sandbox_sync_if_running(target->dir, target->id);

	autoclose int lock = stop_vm_and_lock(target, !rollback->keep_as, err);

	if (lock < 0 ||
	    (rollback->keep_as &&
	     checkpoint_preserve_as_new(target, target->dir, rollback->keep_as, err) < 0) ||
	    install(target, staging.dir, err) < 0)
		return -1;
	if (!snapshot.has_memory && !rollback->cold)
		warning_report(
			REASON_PROCESSES_LOST,
			"checkpoint %s has no saved memory, so the sandbox boots from its disk",
			found);
	return state_publish(target->store, target->dir,
			     &(struct status_report){ .state = snapshot.has_memory ? STATE_SUSPENDED
										   : STATE_STOPPED,
						      .reason = "the sandbox was rolled back" },
			     err);
}
