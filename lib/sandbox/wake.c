#include "sandbox/wake.h"

#include <errno.h>
#include <poll.h>

#include "base/warning.h"
#include "layout/layout.h"
#include "memory/admission.h"
#include "memory/host_memory.h"
#include "sandbox/readiness.h"
#include "sandbox/remove.h"
#include "snapshot/checkpoint.h"
#include "store/emulation.h"
#include "store/free_space.h"
#include "store/restorable.h"
#include "store/tenant.h"
#include "tenant/quota.h"
#include "vmm/memory_checksums.h"

#define FREE_SPACE_TO_START (16 * MIB)
#define STOP_QUEUE_POLL_MS 50
#define COLD_BOOT_HINT "use space-wake --cold to boot from the disk and discard the saved memory"

bool sandbox_is_due_for_removal(const struct sandbox *sandbox)
{
	return sandbox->ephemeral || (lifecycle_policy_expired(&sandbox->lifecycle) &&
				      sandbox->lifecycle.ttl_action == ACTION_DELETE);
}

/* Appends HINT to the message, and keeps the status and the reason code. */
static int fail_with_hint(struct error *err, const char *hint)
{
	const enum reason reason = err->reason;

	return fail_with_reason(err, reason, err->status, "%s; %s", err->text, hint);
}

static int check_vm_assets(const struct sandbox_ref *target, const struct sandbox *sandbox,
			   bool boots, struct error *err)
{
	struct vm_assets current;

	if (boots)
		return vm_assets_load(target->store, &current, NULL, err) < 0
			       ? -1
			       : emulation_check(target->store, &current, err);
	if (emulation_check(target->store, &sandbox->vm_assets, err) < 0 ||
	    restorable_check(target->store, &sandbox->vm_assets, err) < 0 ||
	    checksums_verify(target->dir, err) < 0)
		return fail_with_hint(err, COLD_BOOT_HINT);
	return 0;
}

static int publish_wake_status(const struct store *store, int dir, struct wake_params wake,
			       struct error *err)
{
	struct status_report report = state_read(dir);

	report.stopping = true;
	return wake.only_to_stop ? state_publish(store, dir, &report, err)
				 : state_record_use(store, dir, err);
}

static int prepare(const struct sandbox_ref *target, struct wake_params wake, bool boots,
		   struct sandbox *sandbox, struct error *err)
{
	const char *detail = wake.mode == START_RESCUE ? "rescue" : boots ? "boot" : NULL;

	if (check_vm_assets(target, sandbox, boots, err) < 0 ||
	    (!wake.only_to_stop &&
	     sandbox_audit(target->store, sandbox, "sandbox.wake", detail, err) < 0))
		return -1;
	if (state_read(target->dir).lost &&
	    checkpoint_pin_before_crash(target->store, target->dir, target->id, err) < 0)
		return -1;
	if (publish_wake_status(target->store, target->dir, wake, err) < 0)
		return -1;
	if (wake.only_to_stop || !lifecycle_policy_expired(&sandbox->lifecycle))
		return 0;
	sandbox->lifecycle.expires_at = 0;
	return sandbox_save(target->dir, sandbox, DURABLE, err);
}

static int reserve_quota(const struct store *store, const struct scope *scope,
			 const struct resources *sizes, int lock, struct error *err)
{
	const struct quota_usage more = { 0, sizes->memory_bytes, sizes->cpus };
	autoclose int quota_lock = -1;

	return quota_check_scope(store, scope, more, &quota_lock, err) < 0
		       ? -1
		       : state_reserve(lock, err);
}

/* A stop neither waits for memory nor has other sandboxes suspended. */
static int admit_memory(const struct sandbox_ref *target, const struct scope *scope,
			struct wake_params wake, bool boots, struct error *err)
{
	if (!wake.only_to_stop)
		return boots ? memory_admit(target->store, scope, NEW_VM_BYTES, err)
			     : memory_admit_restore(target->store, scope, target->dir, err);

	const struct host_memory host = host_memory_read(target->store);

	return host.available < host.enough + NEW_VM_BYTES
		       ? fail_try_later(err, "the host is low on memory")
		       : 0;
}

/*
 * Fails unless the scope's quotas, the host's memory and the store's capacity allow the sandbox a
 * VM. Sets *SLOT to its capacity slot.
 */
static int admit(const struct sandbox_ref *target, const struct sandbox *sandbox,
		 struct wake_params wake, bool boots, int lock,
		 const struct supervisor_limits *limits, int *slot, struct error *err)
{
	const struct store *store = target->store;
	const struct resources sizes = boots ? sandbox_sizes_at_boot(sandbox) : sandbox->resources;

	if (reserve_quota(store, &sandbox->scope, &sizes, lock, err) < 0 ||
	    admit_memory(target, &sandbox->scope, wake, boots, err) < 0)
		return -1;
	return capacity_claim(store, &limits->capacity, &sandbox->scope, sizes.memory_bytes, slot,
			      1, err);
}

/*
 * A stop must work beyond the limits that admit() enforces, so each tenant may have one more VM for
 * that purpose. The lock takes the place of the VM's capacity slot.
 */
static int admit_to_stop(const struct store *store, const struct scope *scope, uint64_t timeout_ms,
			 int *slot, struct error *err)
{
	const struct scope tenant = tenant_find(store, scope);
	autofree char *name = scoped_name("wake to stop", &tenant);
	const deadline_t deadline = deadline_in(timeout_ms);

	while ((*slot = store_try_lock(store, name)) < 0 && deadline_left(deadline))
		poll(NULL, 0, STOP_QUEUE_POLL_MS);
	if (*slot >= 0)
		return 0;
	error_set(
		err, STATUS_NO_CAPACITY,
		"tenant %s has no capacity left, and is still stopping another sandbox; try again later",
		scope_text(&tenant));
	error_set_cause(err, EAGAIN);
	error_set_reason(err, REASON_ANOTHER_STOP);
	return -1;
}

/* Adds advice to the error when the VMM has started but the guest has not answered. */
static int explain_failure(const struct sandbox_ref *target, struct wake_params wake, bool boots,
			   struct error *err)
{
	if (boots && wake.mode != START_RESCUE)
		return fail(err, STATUS_FAILED,
			    "cannot boot the sandbox (space-wake --rescue can reach its files): %s",
			    err->text);
	if (!boots && file_exists(target->dir, VMSTATE_FILE))
		return fail_with_reason(
			err, REASON_RESTORE_FAILED, STATUS_FAILED,
			"cannot restore the saved memory (space-wake --cold boots without it): %s",
			err->text);
	return -1;
}

int sandbox_start_existing(const struct sandbox_ref *target, struct wake_params wake, int *lock,
			   struct error *err)
{
	const struct store *store = target->store;
	const struct status_report before = state_read(target->dir);
	const bool boots = wake.mode != START_NORMAL || before.state != STATE_SUSPENDED;
	struct supervisor_limits limits;
	autosandbox struct sandbox sandbox = { 0 };
	autoclose int slot = -1;

	if (supervisor_limits_load(&limits, err) < 0 ||
	    sandbox_load(target->dir, &sandbox, err) < 0)
		return -1;
	if (sandbox_is_due_for_removal(&sandbox) && !sandbox_has_unflushed_volumes(target->dir))
		return sandbox_remove_locked(store, target->dir, target->id, err) < 0
			       ? -1
			       : fail(err, STATUS_NOT_FOUND, "the sandbox was removed because %s",
				      sandbox.ephemeral ? "its space-run has ended"
							: "its TTL has expired");

	const struct free_space_request space_request = {
		&sandbox.scope, wake.only_to_stop ? PURPOSE_VM_SHUTDOWN : PURPOSE_GUEST_CLEANUP,
		FREE_SPACE_TO_START, limits.min_free, false
	};

	if (free_space_check(store, &space_request, NULL, err) < 0 ||
	    (admit(target, &sandbox, wake, boots, *lock, &limits, &slot, err) < 0 &&
	     (!wake.only_to_stop ||
	      admit_to_stop(store, &sandbox.scope, wake.stop_queue_ms, &slot, err) < 0)) ||
	    prepare(target, wake, boots, &sandbox, err) < 0)
		return -1;

	autoclose int owner_fd =
		supervisor_start_existing(store, target->id, *lock, slot, wake.mode, &limits, err);

	close_fd(lock);
	close_fd(&slot);
	if (owner_fd < 0 || supervisor_wait_ready(owner_fd, err) < 0)
		return err->cause == ESTALE ? explain_failure(target, wake, boots, err) : -1;
	if (wake.mode == START_NORMAL && (before.lost || before.automatic))
		warning_report(
			REASON_PROCESSES_LOST,
			"%s: the sandbox's processes were lost, so it booted from its disk: %s",
			sandbox_display_name(&sandbox), before.reason);
	close_fd(&owner_fd);
	if (boots && wake.mode != START_RESCUE)
		readiness_wait_or_warn(target->dir, &sandbox);
	return 0;
}
