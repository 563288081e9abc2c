/*
 * Checkpoints: the named snapshots in a sandbox's checkpoints/ directory. They are removed with the
 * sandbox. A parameter DIR is the sandbox's directory. For the sandbox lock, see sandbox/lock.h.
 */
#pragma once

#include "record/state.h"
#include "snapshot/snapshot.h"
#include "store/staging.h"

#define LATEST_CHECKPOINT "latest"
#define ROLLING_PREFIX "auto-" /* starts the names of periodic checkpoints */

/* The names of the checkpoints that are kept automatically as a fallback. */
#define BEFORE_CRASH ROLLING_PREFIX "before-crash"
#define BEFORE_ROLLBACK "before-rollback"
#define BEFORE_HOST_CHANGE "before-host-change"
#define BEFORE_REPAIR "before-repair"
#define BEFORE_RESCUE "before-rescue"

/*
 * Checks the name for a new checkpoint, which must not be reserved. The second function fails with
 * STATUS_CONFLICT if the name is taken.
 */
int checkpoint_check_name(const char *name, struct error *err);
int checkpoint_check_free(int dir, const char *name, struct error *err);
/* Returns PREFIX followed by the current time and a random suffix. The caller frees the result. */
char *checkpoint_new_name(const char *prefix);

/*
 * Publishes the snapshot in STAGING as the checkpoint NAME. The snapshot's files must already be
 * synced to disk, and the caller must hold the sandbox lock.
 */
int checkpoint_publish(struct staging *staging, int dir, const char *id, const char *name,
		       struct error *err);

/*
 * Keeps the saved state in FROM, which is the sandbox's directory or a copy of it, as the automatic
 * checkpoint NAME. The name must be free, and the caller must hold the sandbox lock.
 */
int checkpoint_preserve_as_new(const struct sandbox_ref *target, int from, const char *name,
			       struct error *err);
/*
 * Renames the checkpoint SUCCESSOR to NAME. If NAME is taken by an automatic checkpoint, that
 * checkpoint is deleted. If NAME is taken by a user's checkpoint, that checkpoint gets the time
 * added to its name.
 */
int checkpoint_replace(const struct sandbox_ref *target, const char *name, const char *successor,
		       struct error *err);
/* Does checkpoint_preserve_as_new() under a temporary name, and then checkpoint_replace(). */
int checkpoint_preserve(const struct sandbox_ref *target, int from, const char *name,
			struct error *err);

/*
 * Returns the name of a checkpoint that holds exactly the state in which the sandbox is suspended,
 * or NULL. The caller frees the name.
 */
char *checkpoint_of_saved_state(int dir);

/*
 * Takes the newest periodic checkpoint out of the rotation, by renaming it to BEFORE_CRASH. The
 * caller must hold the sandbox lock.
 */
int checkpoint_pin_before_crash(const struct store *store, int dir, const char *id,
				struct error *err);
/*
 * Returns the creation time for a new checkpoint: the current time, or just after the newest
 * checkpoint if the clock has been set back.
 */
uint64_t checkpoint_next_time(int dir);

/*
 * Writes SIZES into the checkpoints that record none. Call it with the sandbox's sizes before those
 * change.
 */
int checkpoints_record_sizes(int dir, const struct resources *sizes, struct error *err);

/* Appends the names of the sandbox's checkpoints, oldest first. */
int checkpoint_list(int dir, struct list *names, struct error *err);
/*
 * Opens a checkpoint's directory, and sets *FOUND to its name, which the caller frees. NAME may be
 * LATEST_CHECKPOINT, for the newest checkpoint that is not marked `automatic`.
 */
int checkpoint_open(int dir, const char *name, char **found, struct error *err);
int checkpoint_delete(const struct store *store, int dir, const char *id, const char *name,
		      struct error *err);
