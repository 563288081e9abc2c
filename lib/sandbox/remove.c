#include "sandbox/remove.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/socket.h>

#include "base/io.h"
#include "base/pidfd.h"
#include "base/sync.h"
#include "base/text.h"
#include "base/warning.h"
#include "ipc/supervisor.h"
#include "jail/cgroup.h"
#include "layout/layout.h"
#include "record/names.h"
#include "sandbox/lifecycle.h"
#include "sandbox/removed_logs.h"
#include "store/api_record_files.h"
#include "store/audit.h"
#include "store/reserve.h"
#include "volume/attach.h"

#define SUPERVISOR_TIMEOUT SECONDS(10)
/* This is longer than a supervisor waits for its guest to flush. */
#define FLUSH_TIMEOUT SECONDS(700)
#define LOCK_TIMEOUT SECONDS(60)

int sandbox_remove_cgroups(const struct store *store, int dir, struct error *err)
{
	autofree char *vmm = sandbox_cgroup_name(dir);
	autofree char *gateway = gateway_cgroup_name(dir);

	return cgroup_remove(store->cgroup, gateway, err) < 0
		       ? -1
		       : cgroup_remove(store->cgroup, vmm, err);
}

static char *removed_path(int dir)
{
	return format_string(TMP_DIR "/" REMOVED_SANDBOX_PREFIX "%" PRIu64, file_inode(dir));
}

/*
 * Returns 1 if the directory DIR was at PATH and has been moved. From then on, another sandbox may
 * take its ID.
 */
static int move_to_removed(const struct store *store, const char *path, int dir, struct error *err)
{
	autofree char *removed = removed_path(dir);

	if (!file_matches_fd(store->dir, path, dir))
		return 0;
	if (renameat(store->dir, path, store->dir, removed) == 0)
		return 1;
	return errno == ENOENT ? 0 : fail_errno(err, "cannot remove %s/%s", store->path, path);
}

/* Failures are ignored, because removing sandboxes is how a full store regains disk space. */
static void audit_removal(const struct store *store, const struct sandbox *sandbox)
{
	autojson struct json *record = sandbox_audit_record(sandbox, "sandbox.remove", NULL);
	/*
	 * The audit log's size is checked here because a create skips that check, to answer sooner.
	 */
	struct audit_receipt receipt = { .check_size = true };

	json_add_optional(record, "detail", NULL);

	const bool recorded = audit_append(store, record, &receipt, NULL) == 0;
	/*
	 * An ephemeral sandbox needs no sync: if it came back after a power cut, it would only be
	 * removed again.
	 */
	const struct sync_target targets[] = {
		{ store->dir, sandbox->ephemeral ? NULL : SANDBOXES_DIR },
		{ store->dir, recorded ? receipt.path : NULL },
	};

	sync_together(targets, COUNT(targets), NULL);
	audit_apply_retention(store, &receipt);
}

int sandbox_unpublish(const struct store *store, int dir, const char *id, struct error *err)
{
	autofree char *staged = format_string(TMP_DIR "/%s", id);
	autofree char *path = sandbox_path(id);

	if (file_matches_fd(store->dir, path, dir) && volume_check_in_all(store, dir, id, err) < 0)
		return -1;

	/*
	 * The staged path is tried first, because the sandbox's creator may be publishing it right
	 * now.
	 */
	const int published = move_to_removed(store, staged, dir, err) < 0
				      ? -1
				      : move_to_removed(store, path, dir, err);
	autosandbox struct sandbox sandbox;

	sandbox_load(dir, &sandbox, NULL);
	COPY_INTO(sandbox.id, id);
	name_release(store, &sandbox);
	if (published > 0) {
		reserve_release_if_full(store);
		removed_logs_keep(store, dir, &sandbox);
		sandbox_event(store, &sandbox, "removed", events_origin(), NULL, NULL);
		audit_removal(store, &sandbox);
	}
	return published < 0 ? -1 : 0;
}

int sandbox_remove_locked(const struct store *store, int dir, const char *id, struct error *err)
{
	autofree char *removed = removed_path(dir);
	autosandbox struct sandbox sandbox = { 0 };

	if (sandbox_remove_cgroups(store, dir, err) < 0 ||
	    sandbox_unpublish(store, dir, id, err) < 0)
		return -1;
	sandbox_load(dir, &sandbox, NULL);
	api_record_remove_for_sandbox(store, &sandbox.scope, id);
	return tree_remove(store->dir, removed, err);
}

/*
 * Returns a pidfd for the peer of CONNECTION, or -1. If the connection is still open afterwards,
 * the peer's pid cannot have been reused.
 */
static int open_peer(int connection)
{
	struct ucred peer = { 0 };

	getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof peer });

	autoclose int process = sys_pidfd_open(peer.pid);
	struct pollfd hung_up = { .fd = connection };

	return poll(&hung_up, 1, 0) == 0 ? take_fd(&process) : -1;
}

static bool is_volume_writer(int dir)
{
	struct attachments volumes;

	return attachments_load(dir, &volumes, NULL) == 0 &&
	       attachments_have_mode(&volumes, VOLUME_RW);
}

/*
 * Returns 1 if the supervisor has removed the sandbox, and 0 if there is no supervisor any more. A
 * supervisor that does not answer in time is killed.
 */
static int ask_supervisor(int dir, bool wait_for_exit, struct error *err)
{
	autojson struct json *request = supervisor_new_request("remove");
	autoclose int connection = supervisor_connect(dir);
	autoclose int process = connection < 0 ? -1 : open_peer(connection);
	struct error answer;

	if (connection < 0)
		return 0;

	const uint64_t timeout = is_volume_writer(dir) ? FLUSH_TIMEOUT : SUPERVISOR_TIMEOUT;
	const int result =
		supervisor_call(connection, request, -1, NULL, deadline_in(timeout), &answer);

	if (result < 0 && !answer.cause)
		return fail(err, answer.status, "%s", answer.text);
	if (result < 0 && answer.cause == ETIMEDOUT)
		sys_pidfd_send_signal(process, SIGKILL);
	if (process >= 0 && (wait_for_exit || result < 0))
		wait_fd(process, POLLIN, -1, deadline_in(SUPERVISOR_TIMEOUT));
	return result == 0;
}

static int remove_sandbox(const struct store *store, int dir, const char *id, bool wait_for_exit,
			  struct error *err)
{
	const deadline_t deadline = deadline_in(LOCK_TIMEOUT);

	/*
	 * A process that holds the lock without listening on the socket is about to listen or to
	 * release the lock, so poll.
	 */
	do {
		const int done = ask_supervisor(dir, wait_for_exit, err);

		if (done)
			return done < 0 ? -1 : 0;
		if (flock(dir, LOCK_EX | LOCK_NB) == 0)
			return sandbox_remove_locked(store, dir, id, err);
		poll(NULL, 0, 5);
	} while (deadline_left(deadline));
	return fail(err, STATUS_CONFLICT, "the sandbox is locked by another process");
}

int sandbox_remove(const struct store *store, int dir, const char *id, struct error *err)
{
	return remove_sandbox(store, dir, id, true, err);
}

bool sandbox_has_unflushed_volumes(int dir)
{
	if (!is_volume_writer(dir))
		return false;

	const struct status_report status = state_read(dir);

	return status.state == STATE_SUSPENDED && !status.synced;
}

static void wake_to_flush_volumes(const struct sandbox_ref *target)
{
	struct error err;

	if (sandbox_has_unflushed_volumes(target->dir) &&
	    sandbox_wake(target, WAKE_WARM, &err) < 0 && err.status != STATUS_NOT_FOUND)
		warning_report(REASON_NOT_SYNCED,
			       "%s: the latest writes to the sandbox's volumes may be lost: %s",
			       target->id, err.text);
}

int sandbox_remove_nowait(const struct store *store, int dir, const char *id, struct error *err)
{
	wake_to_flush_volumes(&(struct sandbox_ref){ store, dir, id });
	return remove_sandbox(store, dir, id, false, err);
}

static void clean_up_abandoned(const struct store *store, const char *id)
{
	autofree char *path = format_string(TMP_DIR "/%s", id);
	autoclose int dir = dir_open(store->dir, path, NULL);
	autosandbox struct sandbox sandbox;

	sandbox_load(dir, &sandbox, NULL);
	sandbox_remove_cgroups(store, dir, NULL);
	name_release(store, &sandbox);
}

void sandbox_sweep_abandoned(const struct store *store)
{
	staging_remove_abandoned(store, clean_up_abandoned);
}
