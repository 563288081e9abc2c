#include "sandbox/lock.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "base/lock.h"
#include "base/text.h"
#include "layout/layout.h"
#include "record/state.h"
#include "sandbox/remove.h"
#include "snapshot/snapshot.h"
#include "snapshot/wake_backup.h"

#define LOCK_TIMEOUT SECONDS(300)

/* Cleans up after a previous holder of the lock that was killed. */
static int recover_from_crash(const struct store *store, int dir, const char *id, struct error *err)
{
	autolist struct list names = { 0 };

	/* This also waits for a VMM that is still exiting, and could write to the disk image. */
	if (sandbox_remove_cgroups(store, dir, err) < 0 || dir_list(dir, ".", &names, err) < 0)
		return -1;
	for (size_t i = 0; i < names.count; i++) {
		const char *name = names.items[i];

		if (starts_with(name, TEMP_FILE_PREFIX) || same(name, SAVE_DIR) ||
		    same(name, NEXT_STATE_DIR) || same(name, TRIAL_DIR) ||
		    same(name, SUPERVISOR_SOCKET))
			tree_remove(dir, name, NULL);
	}
	wake_backup_recover(&(struct sandbox_ref){ store, dir, id });
	if (!file_exists(dir, VMSTATE_FILE))
		snapshot_unlink_memory(dir);
	state_reconcile(store, dir);
	return 0;
}

/* Leaves *LOCK at -1 if another process holds the lock. */
static int try_lock(const struct store *store, int dir, const char *id, int *lock,
		    struct error *err)
{
	autofree char *path = sandbox_path(id);
	autoclose int held = dir_lock(dir, ".", LOCK_EX | LOCK_NB, NULL);

	if (!file_matches_fd(store->dir, path, dir))
		return fail(err, STATUS_NOT_FOUND, "the sandbox has just been removed");
	if (held >= 0 && recover_from_crash(store, dir, id, err) < 0)
		return -1;
	*lock = take_fd(&held);
	return 0;
}

int sandbox_request_or_lock(const struct store *store, int dir, const char *id,
			    const struct json *request, int fd, int *lock, struct error *err)
{
	const deadline_t deadline = deadline_in(LOCK_TIMEOUT);

	*lock = -1;
	/*
	 * A process that holds the lock without listening on the socket is about to listen or to
	 * release the lock, so poll.
	 */
	do {
		lseek(fd, 0, SEEK_SET);
		if (request && supervisor_ask_for_fd(dir, request, fd, lock, err) == 0)
			return 0;
		if ((request && err->cause != EPIPE) || try_lock(store, dir, id, lock, err) < 0)
			return -1;
		if (*lock >= 0 || !request)
			return 0;
		poll(NULL, 0, 2);
	} while (deadline_left(deadline));
	return fail(err, STATUS_CONFLICT, "the sandbox is locked by another process");
}
