/*
 * A sandbox that is woken or booted starts on a copy of its state, in the directory `trial`. Its
 * own files change only once the guest has answered, so a start that fails or is killed loses
 * nothing. After a restore, a backup of the previous state is kept for 30 more seconds, in case the
 * guest crashes soon after it has answered. If the host has changed, that state is kept as a
 * checkpoint.
 */
#include "supervisor.h"

#include "layout/layout.h"
#include "snapshot/checkpoint.h"
#include "snapshot/wake_backup.h"
#include "store/restorable.h"
#include "volume/drive_files.h"

#define KEEP_TIME SECONDS(30)

int trial_begin(struct supervisor *self, bool restoring, struct error *err)
{
	if (tree_remove(self->dir, TRIAL_DIR, err) < 0 ||
	    dir_create(self->dir, TRIAL_DIR, 0700, err) < 0 ||
	    (restoring && wake_backup_create(self->dir, err) < 0))
		return -1;
	self->trial.dir = dir_open(self->dir, TRIAL_DIR, err);
	if (self->trial.dir < 0)
		return -1;
	self->vmm.config.dir = self->trial.dir;

	const struct status_report before = state_read(self->dir);

	self->trial.only_to_stop = before.stopping;
	self->trial.was_synced = before.synced;
	return snapshot_clone(self->dir, self->trial.dir, restoring, err);
}

static void remove_copy(struct supervisor *self)
{
	if (self->trial.dir >= 0)
		tree_remove(self->dir, TRIAL_DIR, NULL);
	close_fd(&self->trial.dir);
}

/* Damage from a restore on a different kernel or CPU may show only much later. */
static int keep_if_host_changed(struct supervisor *self, struct error *err)
{
	const struct sandbox_ref target = { &self->store, self->dir, self->sandbox.id };
	autofree char *change = restorable_host_change(&self->sandbox.vm_assets);

	if (!change)
		return 0;

	autofree char *existing = checkpoint_of_saved_state(self->dir);
	const char *name = existing ? existing : BEFORE_HOST_CHANGE;

	if (!existing && checkpoint_preserve(&target, self->dir, name, err) < 0)
		return -1;
	log_message(
		self,
		"%s (Linux %s then, %s now); the state from before the wake is the checkpoint %s",
		change, self->sandbox.vm_assets.host.kernel, host_identity_current()->kernel, name);
	add_reply_warning(
		self, REASON_HOST_CHANGED,
		"%s; the sandbox was restored, and its state from before the wake is the checkpoint %s",
		change, name);
	return 0;
}

int trial_commit(struct supervisor *self, bool restored, struct error *err)
{
	const int trial = self->trial.dir;

	if (restored && !self->trial.only_to_stop && keep_if_host_changed(self, err) < 0)
		return -1;
	/*
	 * The order matters: after a crash, `vmstate` must never be found beside a `disk` that has
	 * changed since the save.
	 */
	if (snapshot_sync_disks(trial, err) < 0 ||
	    (file_exists(self->dir, VMSTATE_FILE) && snapshot_drop_memory(self->dir, err) < 0) ||
	    file_move(trial, self->dir, DISK_FILE, err) < 0 ||
	    drive_files_move(trial, self->dir, err) < 0 ||
	    file_move(trial, self->dir, SAVE_DIR, err) < 0)
		return -1;
	self->vmm.config.dir = self->dir;
	remove_copy(self);
	if (restored)
		self->trial.kept_until = deadline_in(KEEP_TIME);
	else
		snapshot_unlink_memory(self->dir);
	return file_sync(self->dir, ".", err);
}

void trial_discard_previous(struct supervisor *self)
{
	if (self->trial.kept_until != NEVER)
		wake_backup_discard(self->dir);
	self->trial.kept_until = NEVER;
}

bool trial_can_undo(const struct supervisor *self)
{
	return self->idle.stopping && self->trial.kept_until != NEVER && !self->trial.was_synced;
}

void trial_end(struct supervisor *self)
{
	remove_copy(self);
	if (self->trial.undo)
		wake_backup_restore_disk(self->dir);
	if (self->end_action != END_LOST && !self->trial.undo) {
		trial_discard_previous(self);
	} else if (wake_backup_recover(
			   &(struct sandbox_ref){ &self->store, self->dir, self->sandbox.id })) {
		autofree char *cause = take(self->end_reason);

		self->end_reason = format_string(
			"%.400s; the state from before the wake is the checkpoint " BEFORE_CRASH,
			cause);
	}
}
