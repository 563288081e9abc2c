/*
 * What a rollback does to volumes in rw mode. DIR is the sandbox's directory, and NEXT is the copy
 * of the checkpoint that is about to replace its state.
 */
#pragma once

#include "volume/attachment.h"

/*
 * Fails with REASON_VOLUME_CHANGED unless each volume that NEXT has in rw mode has stayed attached
 * since, and has been written to only by the sandbox.
 */
int volume_rollback_check(const struct store *store, const char *sandbox_id, int next,
			  struct error *err);
/* Whether the sandbox is the writer of a volume that it will not have in rw mode afterwards. */
bool volume_rollback_releases_any(int dir, int next);
/*
 * Checks again, and checks in the volumes that the sandbox releases. The sandbox must have no VM,
 * and the caller must hold volumes_lock() until NEXT is installed.
 */
int volume_rollback_prepare(const struct store *store, const char *sandbox_id, int dir, int next,
			    struct error *err);
