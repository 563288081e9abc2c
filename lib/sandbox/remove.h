/* Removing sandboxes, and what killed tools left behind. */
#pragma once

#include "store/store.h"

/* Removes the sandbox whose directory is DIR, in any state, published or staged. */
int sandbox_remove(const struct store *store, int dir, const char *id, struct error *err);

/* The last step of that, for whoever holds the directory's lock once no VM runs. */
int sandbox_erase(const struct store *store, int dir, const char *id, struct error *err);

/* Waits for the processes in them to have ended. */
int sandbox_remove_cgroups(const struct store *store, const char *id, struct error *err);

void sandbox_sweep(const struct store *store);
