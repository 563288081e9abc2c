/*
 * A sandbox that is woken or booted starts on a copy of its state, in the directory `trial`. Its
 * own files change only once the guest has answered, so a start that fails or is killed costs
 * nothing. After a restore, the state from before it is kept a while longer, in case the guest
 * crashes soon after it has answered.
 */
#include "supervisor.h"

#include <stdio.h>

#include "base/text.h"
#include "sandbox/checkpoint.h"

#define KEEP_TIME SECONDS(30)

int trial_begin(struct supervisor *self, bool restoring, struct error *err)
{
	if (tree_remove(self->dir, TRIAL_DIR, err) < 0 ||
	    dir_make(self->dir, TRIAL_DIR, 0700, err) < 0)
		return -1;
	self->trial.dir = dir_open(self->dir, TRIAL_DIR, err);
	if (self->trial.dir < 0)
		return -1;
	self->vmm.config.dir = self->trial.dir;
	return snapshot_share(self->dir, self->trial.dir, restoring, err);
}

/* The order matters: `vmstate` must never be on the host's disk beside a disk that has moved on. */
static int exchange_disks(struct supervisor *self, struct error *err)
{
	const int trial = self->trial.dir;

	if (file_sync(trial, "disk", err) < 0 ||
	    (file_exists(self->dir, "vmstate") && snapshot_drop_memory(self->dir, err) < 0))
		return -1;
	if (renameat2(trial, "disk", self->dir, "disk", RENAME_EXCHANGE) < 0)
		return fail_errno(err, "replace the disk");
	if (file_move(trial, self->dir, "save", err) < 0)
		return -1;
	self->vmm.config.dir = self->dir;
	return file_sync(self->dir, ".", err);
}

int trial_commit(struct supervisor *self, struct error *err)
{
	if (exchange_disks(self, err) < 0)
		return -1;
	if (file_exists(self->trial.dir, "vmstate")) {
		self->trial.kept_until = deadline_in(KEEP_TIME);
		return 0;
	}
	snapshot_unlink_memory(self->dir);
	trial_discard(self);
	return 0;
}

void trial_discard(struct supervisor *self)
{
	if (self->trial.dir >= 0)
		tree_remove(self->dir, TRIAL_DIR, NULL);
	close_fd(&self->trial.dir);
	self->trial.kept_until = NEVER;
}

void trial_keep_after_crash(struct supervisor *self)
{
	const struct target target = { &self->store, self->dir, self->sandbox.id };
	struct error err;

	if (self->trial.kept_until == NEVER)
		return;
	if (checkpoint_keep(&target, self->trial.dir, BEFORE_CRASH, &err) < 0) {
		note(self, "the state from before the wake was not kept: %s", err.text);
		return;
	}

	autofree char *cause = take(self->ending);

	self->ending = format_string(
		"%.400s; its state from before the wake is the checkpoint " BEFORE_CRASH, cause);
}
