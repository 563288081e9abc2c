/*
 * A backup of a suspended sandbox's state, taken when the sandbox is woken. It consists of hard
 * links in the subdirectory `previous`. It exists from the start of the wake until the guest has
 * run for a while, so that no failure, kill or power cut in that time loses the saved memory.
 */
#pragma once

#include "record/state.h"

/* The caller of these functions must hold the sandbox lock. */
int wake_backup_create(int dir, struct error *err);
void wake_backup_discard(int dir);
/* Puts the disk image and the volumes from before the wake back, for wake_backup_recover(). It
 * writes no data. */
void wake_backup_restore_disk(int dir);
/*
 * Call this when the VM has exited unexpectedly. If the wake never replaced the disk image, the
 * sandbox becomes suspended again. Otherwise the backup becomes the checkpoint BEFORE_CRASH, and
 * the function returns true. The backup is then discarded, unless the sandbox
 * could not be made suspended.
 */
bool wake_backup_recover(const struct sandbox_ref *target);
