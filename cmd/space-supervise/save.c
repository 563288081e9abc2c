/* Saving the VM, and the ways of ending it that need no shutdown of the guest. */
#include "supervisor.h"

#include <errno.h>
#include <poll.h>

#include "ipc/gateway.h"
#include "layout/layout.h"
#include "snapshot/checkpoint.h"
#include "volume/drive_files.h"

static int touch(int dir, const char *name, struct error *err)
{
	autoclose int file = file_open(dir, name, O_WRONLY | O_CREAT, err);

	return file < 0 ? -1 : 0;
}

/*
 * RESOLVED_NAMES_FILE also marks a saved guest that may have TCP connections. Create it if a
 * connection is waiting for a gateway that has not started yet.
 */
static int capture(struct supervisor *self, struct vmm_save *save, struct error *err)
{
	if (poll(&(struct pollfd){ self->gateway.tproxy.tcp, POLLIN, 0 }, 1, 0) > 0 &&
	    touch(self->dir, RESOLVED_NAMES_FILE, err) < 0)
		return -1;
	if (vmm_save_capture(&self->vmm, save, err) < 0)
		return -1;
	return save->with_disk ? drive_files_clone(self->dir, save->target_dir, err) : 0;
}

/* Compaction makes later saves faster, and is skipped if there is not enough disk space for it. */
static int publish(struct supervisor *self, const struct vmm_save *save, struct error *err)
{
	const uint64_t copy = vmm_save_compaction_bytes(&self->vmm, save);
	const bool compact = copy && disk_space_can_add(self, copy);

	if (save->durability == DURABLE &&
	    drive_files_sync(save->with_disk ? save->target_dir : self->dir, err) < 0)
		return -1;
	return vmm_save_publish(&self->vmm, save, compact, err);
}

/* Pauses or resumes the VM around a save. A VM that is paused for another reason stays paused. */
static int pause_for_save(struct supervisor *self, bool paused, struct error *err)
{
	return vm_paused(self) ? 0 : vm_set_vmm_paused(self, paused, err);
}

/*
 * Makes the guest sync, so that the saved disk has its files even if the saved memory is later
 * discarded. Returns the descriptor that claims the disk space for the save.
 */
static int prepare_guest(struct supervisor *self, enum write_purpose purpose,
			 struct flush_timeout timeout, struct error *err)
{
	if (self->mode == START_RESCUE)
		return fail(
			err, STATUS_CONFLICT,
			"the rescue system cannot be saved; stop the sandbox first with space-stop");

	autoclose int early_claim = disk_space_claim_for_save(self, purpose, err);

	if (early_claim < 0)
		return -1;
	close_fd(&early_claim);
	agent_sync(self, timeout);
	if (self->unsynced)
		add_reply_warning(
			self, REASON_NOT_SYNCED,
			"the guest did not sync its disk, so its latest writes are only in the saved memory");
	return disk_space_claim_for_save(self, purpose, err);
}

int save_snapshot(struct supervisor *self, int to, enum save_kind kind, enum durability durability,
		  struct flush_timeout timeout, struct error *err)
{
	CLEANUP(vmm_save_end) struct vmm_save save = { to, kind, true, durability, -1, NULL };
	autoclose int claim = prepare_guest(self, PURPOSE_CREATE, timeout, err);
	struct error ignored;

	if (claim < 0 || vmm_save_prepare(&self->vmm, &save, err) < 0)
		return -1;
	/* Cloning the volumes would otherwise write them back while the guest is paused. */
	if (self->volumes.count)
		disk_images_write_back(self->dir);

	const uint64_t paused_us = monotonic_us();

	if (pause_for_save(self, true, err) < 0)
		return -1;

	const int captured = capture(self, &save, err);

	if (pause_for_save(self, false, captured < 0 ? &ignored : err) < 0)
		return -1;
	self->clock_needs_sync = true;
	if (captured < 0)
		return -1;
	log_message(self, "paused for %.1f ms to save the VM",
		    (double)(monotonic_us() - paused_us) / 1000);
	if (publish(self, &save, err) < 0)
		return -1;

	struct sandbox saved = self->sandbox;

	vm_assets_record_host(&saved.vm_assets, host_identity_current());
	return snapshot_complete(self->dir, &saved, to, durability, err);
}

int save_checkpoint(struct supervisor *self, const char *name, struct error *err)
{
	autostaging struct staging staging = { 0 };

	if (checkpoint_check_free(self->dir, name, err) < 0 ||
	    staging_open(&staging, &self->store, NULL, err) < 0 ||
	    save_snapshot(self, staging.dir, SAVE_CHANGES, DURABLE, LONG_FLUSH_TIMEOUT, err) < 0)
		return -1;
	if (checkpoint_publish(&staging, self->dir, self->sandbox.id, name, err) < 0)
		return -1;
	/* The new checkpoint supersedes the backup from before the wake. */
	trial_discard_previous(self);
	return 0;
}

int refuse_if_ephemeral(const struct supervisor *self, struct error *err)
{
	if (self->sandbox.ephemeral)
		return fail(
			err, STATUS_CONFLICT,
			"the sandbox belongs to space-run and is removed when its VM ends; keep a copy with space-fork");
	return 0;
}

/* Call this before the save, so that `vmstate` is never on disk without a record of its host. */
static int record_host(struct supervisor *self, struct error *err)
{
	const struct host_identity before = self->sandbox.vm_assets.host;

	vm_assets_record_host(&self->sandbox.vm_assets, host_identity_current());
	if (host_identity_equal(&before, &self->sandbox.vm_assets.host) ||
	    sandbox_save(self->dir, &self->sandbox, DURABLE, err) == 0)
		return 0;
	self->sandbox.vm_assets.host = before;
	return -1;
}

/* Leaves the VM paused if it succeeds. */
static int save_as_next(struct supervisor *self, int next, struct error *err)
{
	CLEANUP(vmm_save_end)
	struct vmm_save save = { next, SAVE_CHANGES, false, DURABLE, -1, NULL };
	struct error ignored;

	if (vmm_save_prepare(&self->vmm, &save, err) < 0 || pause_for_save(self, true, err) < 0)
		return -1;
	if (capture(self, &save, err) == 0 && publish(self, &save, err) == 0)
		return 0;
	pause_for_save(self, false, &ignored);
	self->clock_needs_sync = true;
	return -1;
}

static int save_as_own_state(struct supervisor *self, bool until_boot, enum write_purpose purpose,
			     struct flush_timeout timeout, struct error *err)
{
	autoclose int claim = prepare_guest(self, purpose, timeout, err);

	if (claim < 0 || record_host(self, err) < 0 ||
	    dir_create(self->dir, NEXT_STATE_DIR, 0700, err) < 0)
		return -1;

	autoclose int next = dir_open(self->dir, NEXT_STATE_DIR, err);

	if (next < 0 || save_as_next(self, next, err) < 0) {
		tree_remove(self->dir, NEXT_STATE_DIR, NULL);
		return -1;
	}
	if (until_boot && !self->pause_reason)
		touch(self->dir, WAKE_AT_BOOT_FILE, NULL);
	file_sync(self->dir, RESOLVED_NAMES_FILE, NULL);

	/* From here on `vmstate` may be there, so the guest must never run again. */
	const int adopted = snapshot_install(self->dir, next, err);

	tree_remove(self->dir, NEXT_STATE_DIR, NULL);
	if (adopted < 0)
		vm_request_end(self, err->text, END_LOST);
	return adopted;
}

int save_in_place(struct supervisor *self, struct error *err)
{
	trial_discard_previous(self);
	return save_as_own_state(self, false, PURPOSE_CREATE, SHORT_FLUSH_TIMEOUT, err);
}

static int suspend(struct supervisor *self, const char *reason, bool until_boot,
		   enum write_purpose purpose, struct flush_timeout timeout, struct error *err)
{
	if (refuse_if_ephemeral(self, err) < 0)
		return -1;
	rate_limit_exempt(self, true);

	const int result = save_as_own_state(self, until_boot, purpose, timeout, err);

	if (result == 0)
		vm_request_end(self, reason, END_KEEP);
	rate_limit_exempt(self, false);
	return result;
}

int suspend_and_end(struct supervisor *self, const char *reason, enum suspend_mode mode,
		    struct error *err)
{
	const bool until_boot = mode != SUSPEND_NORMAL;

	if (suspend(self, reason, until_boot, until_boot ? PURPOSE_VM_SHUTDOWN : PURPOSE_CREATE,
		    LONG_FLUSH_TIMEOUT, err) == 0)
		return 0;
	if (mode != SUSPEND_FOR_SHUTDOWN || err->status != STATUS_NO_CAPACITY)
		return -1;

	/* The host is going down either way, and a shutdown at least saves the guest's files. */
	autofree char *cause =
		format_string("%s, and the VM's memory could not be saved: %s", reason, err->text);

	add_reply_warning(self, REASON_PROCESSES_LOST, "the sandbox was stopped because %s", cause);
	if (shut_down_with_host(self, cause, err) < 0)
		return -1;
	self->ended_by_timer = true;
	return 0;
}

int suspend_for_memory(struct supervisor *self, const char *reason, struct error *err)
{
	return suspend(self, reason, false, PURPOSE_VM_SHUTDOWN, SHORT_FLUSH_TIMEOUT, err);
}

int end_immediately(struct supervisor *self, const char *reason, struct error *err)
{
	if (refuse_if_ephemeral(self, err) < 0)
		return -1;
	idle_assume_busy(self);
	vm_request_end(self, reason, END_KEEP);
	return 0;
}

int end_for_rollback(struct supervisor *self, bool kept, struct error *err)
{
	static const char reason[] = "the sandbox is being rolled back";
	/* A guest that hangs is a common reason for a rollback, so the timeout is short. */
	const int result =
		!kept ? end_immediately(self, reason, err)
		: self->mode == START_RESCUE
			? shut_down_and_end(self, reason, err)
			: suspend(self, reason, false, PURPOSE_CREATE, SHORT_FLUSH_TIMEOUT, err);

	if (result < 0)
		return -1;
	vm_request_end(self, reason, END_ROLL_BACK);
	return 0;
}
