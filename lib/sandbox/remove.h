/* Removes sandboxes, and cleans up after tools that were killed. */
#pragma once

#include "store/store.h"

/*
 * Removes the sandbox whose directory is DIR. It may be in any state, and published or still
 * staged.
 */
int sandbox_remove(const struct store *store, int dir, const char *id, struct error *err);
/*
 * As sandbox_remove(), but the VM may still be exiting when this returns. The sandbox's name, ID
 * and capacity are already free.
 */
int sandbox_remove_nowait(const struct store *store, int dir, const char *id, struct error *err);

/*
 * The caller of both must hold the sandbox lock. sandbox_unpublish() moves the sandbox out of
 * sandboxes/ and frees its name, once its VM has been killed. It first checks in the volumes in rw
 * mode, for which the VM must have exited. sandbox_remove_locked() does everything that is left to
 * do, once the VM has exited.
 */
int sandbox_unpublish(const struct store *store, int dir, const char *id, struct error *err);
int sandbox_remove_locked(const struct store *store, int dir, const char *id, struct error *err);

/* Removes the cgroups of the VMM and the gateway, and waits until their processes have exited. */
int sandbox_remove_cgroups(const struct store *store, int dir, struct error *err);

/* Removes the staging directories that killed tools have left, with their cgroups and names. */
void sandbox_sweep_abandoned(const struct store *store);
/*
 * Whether the sandbox's latest writes to a volume may be only in its saved memory, because it was
 * suspended without a sync. It must then run once more before it is removed.
 */
bool sandbox_has_unflushed_volumes(int dir);
