/*
 * A pin keeps something that nothing refers to yet from being pruned, while a build, an import or
 * an export uses it. Such a command can run for as long as its client likes, so it must not hold
 * template_releases_lock(), which would stop the pruning of everything.
 *
 * A pin is a shared lock on one byte of the store's directory, and lasts until store_close().
 */
#pragma once

#include "base/list.h"
#include "store/store.h"

/* The name of the pin that keeps all VM assets. */
#define PIN_ASSETS "assets"

/*
 * NAME is PIN_ASSETS, or the digest of a template release or a build step. This waits for any
 * pruning to end, so check afterwards that the thing exists.
 */
int pin_add(const struct store *store, const char *name, struct error *err);

/*
 * These report the pins of other processes. The caller must hold the lock on template releases
 * exclusively, so that no pin is added.
 */
bool pin_exists(const struct store *store, const char *name);
/* Adds the pinned names in FOLDER to NAMES. */
void pin_list(const struct store *store, const char *folder, struct list *names);
