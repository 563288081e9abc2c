/* The store: the directory that holds all persistent state. space-store(5) describes its layout. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/cleanup.h"
#include "store/scope.h"

#define STORE_FORMAT 1

struct store {
	char *path; /* absolute and resolved; null if the store is not open */
	int dir;
	char cgroup[24]; /* the name of the store's top cgroup, unique to the store */
};

#define autostore CLEANUP(store_close)

/* Returns $SPACE_ROOT, or /var/lib/space if it is unset or empty. */
const char *store_default_path(void);
/* Fails unless this process is root and is meant to act on this machine. */
int require_root(struct error *err);

/*
 * Opens the store at PATH, or at the default path if PATH is null. This needs root, mounts the
 * store image if necessary, and checks the store's format version.
 */
int store_open(struct store *store, const char *path, struct error *err);
void store_close(struct store *store);

/*
 * Waits for the exclusive lock called NAME, and returns a descriptor that holds the lock until it
 * is closed. Locks with different names are independent.
 */
int store_lock(const struct store *store, const char *name, struct error *err);
/* Like store_lock(), but returns -1 at once if the lock is held. */
int store_try_lock(const struct store *store, const char *name);
/*
 * These hold several named locks on one descriptor, and closing it releases them all.
 * store_open_locks() returns the descriptor. store_set_lock() waits until it can set the lock
 * called NAME to TYPE, which is F_RDLCK, F_WRLCK or F_UNLCK.
 */
int store_open_locks(const struct store *store, struct error *err);
int store_set_lock(int locks, const char *name, short type, struct error *err);

/*
 * Creates any parts of the store that are missing. If PATH is not on btrfs, this creates a store
 * image of IMAGE_SIZE bytes. With ENCRYPTED, it fails unless the store is in an encrypted image.
 */
int store_create(const char *path, uint64_t image_size, uint64_t reserve, bool encrypted,
		 struct error *err);
/* Removes and closes a store. Nothing may be running in it. */
int store_destroy(struct store *store, struct error *err);
/* Like store_destroy(), but keeps the store's empty directory. */
int store_clear(struct store *store, struct error *err);
/* Returns true if the store holds anything that space-init did not create. */
bool store_has_user_data(const struct store *store);
/*
 * Removes a store image that store_open() has mounted and found empty. A killed space-init can
 * leave such an image.
 */
int store_destroy_unfinished(const char *path, struct error *err);

/*
 * Checks that NEEDED bytes are free, for data that is charged to no scope. Grows the store image
 * well ahead of need, leaving RESERVE bytes free on the host file system. Fails with
 * STATUS_NO_CAPACITY.
 */
int store_ensure_free_space(const struct store *store, uint64_t needed, uint64_t reserve,
			    struct error *err);
/*
 * Fails as free_space_check() does unless SCOPE may add BYTES to the store. require_free_space()
 * does the same for the caller's scope.
 */
int require_free_space_for(const struct store *store, const struct scope *scope, uint64_t bytes,
			   struct error *err);
int require_free_space(const struct store *store, uint64_t bytes, struct error *err);
