/*
 * Moves a sandbox between the states running, paused, suspended and stopped, and takes snapshots of
 * it. State changes and checkpoints are written to the audit log. Each function works whether or
 * not the sandbox has a supervisor; see lock.h.
 */
#pragma once

#include "ipc/supervisor.h"
#include "record/state.h"

enum wake_mode {
	WAKE_ANY,    /* resumes, restores or boots, as the state requires */
	WAKE_COLD,   /* discards any saved memory, and boots */
	WAKE_WARM,   /* fails with the cause ENOTCONN instead of booting */
	WAKE_RESCUE, /* boots the rescue system, with the sandbox's disk attached */
};

int sandbox_pause(const struct sandbox_ref *target, struct error *err);
int sandbox_suspend(const struct sandbox_ref *target, enum suspend_mode mode, struct error *err);
/*
 * Shuts the guest down cleanly. A suspended sandbox is woken for that, if the store has space for
 * it.
 */
int sandbox_stop(const struct sandbox_ref *target, struct error *err);
/* Stops the sandbox as a power cut would, and discards any saved memory. */
int sandbox_stop_now(const struct sandbox_ref *target, struct error *err);
int sandbox_wake(const struct sandbox_ref *target, enum wake_mode wake_mode, struct error *err);

/* Takes a snapshot into the directory TO, without syncing it to disk. */
int sandbox_snapshot(const struct sandbox_ref *target, int to, struct error *err);
/*
 * As sandbox_snapshot(), but waits only briefly for a guest to sync, and does not check the memory
 * of a suspended sandbox for damage.
 */
int sandbox_snapshot_quickly(const struct sandbox_ref *target, int to, struct error *err);
int sandbox_checkpoint(const struct sandbox_ref *target, const char *name, struct error *err);

/*
 * Applies to a sandbox with no VM the action that its TTL or an idle stage calls for. An ephemeral
 * sandbox with no VM is removed, because no other process is left to do that. Returns 1 if it has
 * acted, and 0 if nothing was due or another process holds the sandbox lock.
 */
int sandbox_expire(const struct sandbox_ref *target, struct error *err);
