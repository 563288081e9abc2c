#include "sandbox/lifecycle.h"

#include <errno.h>
#include <unistd.h>

#include "base/text.h"
#include "base/warning.h"
#include "layout/layout.h"
#include "record/idle.h"
#include "sandbox/lock.h"
#include "sandbox/remove.h"
#include "sandbox/wake.h"
#include "snapshot/checkpoint.h"
#include "store/free_space.h"
#include "store/reserve.h"
#include "vmm/memory_checksums.h"

/* A stop can race with other processes that suspend and wake the sandbox. */
#define MAX_ATTEMPTS 8

static int request_or_lock(const struct sandbox_ref *target, const struct json *request, int fd,
			   int *lock, struct error *err)
{
	return sandbox_request_or_lock(target->store, target->dir, target->id, request, fd, lock,
				       err);
}

static int audit(const struct sandbox_ref *target, const char *action, const char *detail,
		 struct error *err)
{
	return sandbox_audit_dir(target->store, target->dir, action, detail, err);
}

/*
 * Sends EVENT to the supervisor. If this succeeds with *LOCK held, the sandbox has no VM and the
 * event is allowed in its state, so the caller must carry it out.
 */
static int send_event(const struct sandbox_ref *target, enum event event, enum suspend_mode mode,
		      int *lock, struct error *err)
{
	autojson struct json *request = supervisor_new_request(event_names[event]);
	enum state after;

	json_add_bool(request, "until_boot", mode != SUSPEND_NORMAL);
	json_add_bool(request, "may_stop", mode == SUSPEND_FOR_SHUTDOWN);
	if (request_or_lock(target, request, -1, lock, err) < 0)
		return -1;
	return *lock < 0 ? 0 : state_transition(state_read(target->dir).state, event, &after, err);
}

int sandbox_pause(const struct sandbox_ref *target, struct error *err)
{
	autoclose int lock = -1;

	/*
	 * As with a removal, an audit log that cannot be written is no reason to leave the sandbox
	 * running.
	 */
	audit(target, "sandbox.pause", NULL, err);
	return send_event(target, EVENT_PAUSE, SUSPEND_NORMAL, &lock, err);
}

int sandbox_suspend(const struct sandbox_ref *target, enum suspend_mode mode, struct error *err)
{
	autoclose int lock = -1;

	if (send_event(target, EVENT_SUSPEND, mode, &lock, err) < 0)
		return -1;
	if (lock < 0) {
		audit(target, "sandbox.suspend", NULL, err);
		return 0;
	}

	struct status_report report = state_read(target->dir);

	if (!report.for_low_memory)
		return 0;
	report.for_low_memory = false;
	return state_publish(target->store, target->dir, &report, err);
}

/* Both waits are shorter than a removal's wait for the sandbox lock, which they hold. */
static const struct wake_params wake_to_stop = { .only_to_stop = true,
						 .stop_queue_ms = SECONDS(50) };
static const struct wake_params wake_to_expire = { .only_to_stop = true,
						   .stop_queue_ms = SECONDS(3) };

static int refuse_to_boot(const struct status_report *report, struct error *err)
{
	if (report->lost || report->automatic) {
		error_set(err, STATUS_CONFLICT,
			  "the sandbox's processes were lost, so it would have to boot: %s",
			  report->reason);
		error_set_reason(err, REASON_PROCESSES_LOST);
	} else {
		error_set(err, STATUS_CONFLICT, "the sandbox is stopped, so it would have to boot");
	}
	error_set_cause(err, ENOTCONN);
	return -1;
}

static int wake_for_rescue(const struct sandbox_ref *target, struct error *err)
{
	/*
	 * "flush" only shows whether there is a supervisor. Unlike "wake", it does not resume a
	 * paused guest.
	 */
	autojson struct json *request = supervisor_new_request("flush");
	autoclose int lock = -1;

	if (request_or_lock(target, request, -1, &lock, err) < 0)
		return -1;
	if (lock >= 0)
		return sandbox_start_existing(target, (struct wake_params){ .mode = START_RESCUE },
					      &lock, err);
	if (state_read(target->dir).rescue)
		return sandbox_wake(target, WAKE_WARM, err);
	return fail(
		err, STATUS_CONFLICT,
		"the sandbox is running or paused; run space-stop or space-suspend before --rescue");
}

int sandbox_wake(const struct sandbox_ref *target, enum wake_mode wake_mode, struct error *err)
{
	const bool was_paused = state_read(target->dir).state == STATE_PAUSED;
	autoclose int lock = -1;

	if (wake_mode == WAKE_RESCUE)
		return wake_for_rescue(target, err);
	if (send_event(target, EVENT_WAKE, SUSPEND_NORMAL, &lock, err) < 0)
		return -1;
	if (lock < 0)
		return was_paused ? audit(target, "sandbox.wake", NULL, err) : 0;

	const struct status_report report = state_read(target->dir);
	const bool discards_memory = wake_mode == WAKE_COLD && report.state == STATE_SUSPENDED;

	if (wake_mode == WAKE_WARM && report.state != STATE_SUSPENDED)
		return refuse_to_boot(&report, err);
	return sandbox_start_existing(
		target, (struct wake_params){ .mode = discards_memory ? START_COLD : START_NORMAL },
		&lock, err);
}

/* Turns a suspended sandbox into a stopped one. The caller holds the sandbox lock. */
static int discard_saved_memory(const struct sandbox_ref *target, struct error *err)
{
	struct status_report report = state_read(target->dir);

	if (snapshot_drop_memory(target->dir, err) < 0)
		return -1;
	snapshot_unlink_memory(target->dir);
	reserve_release_if_full(target->store);
	report.state = STATE_STOPPED;
	COPY_INTO(report.reason, ON_REQUEST);
	return state_publish(target->store, target->dir, &report, err);
}

int sandbox_stop(const struct sandbox_ref *target, struct error *err)
{
	reserve_release_for_status(target->store);
	audit(target, "sandbox.stop", NULL, err);
	for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
		autoclose int lock = -1;

		if (send_event(target, EVENT_STOP, SUSPEND_NORMAL, &lock, err) < 0)
			return -1;
		if (lock < 0 || !file_exists(target->dir, VMSTATE_FILE))
			return 0;
		/*
		 * The sandbox is suspended. Wake it, so that its programs get their chance to exit
		 * cleanly.
		 */
		if (sandbox_start_existing(target, wake_to_stop, &lock, err) == 0)
			continue;
		if (err->status != STATUS_NO_CAPACITY || err->reason == REASON_ANOTHER_STOP ||
		    lock < 0)
			return -1;
		if (!state_read(target->dir).synced)
			return fail_context(
				err,
				"cannot wake the sandbox to sync its disk (--now stops it, but may lose its latest writes)");
		warning_report(REASON_PROCESSES_LOST,
			       "%s: the sandbox was stopped without a clean shutdown: %s",
			       target->id, err->text);
		return discard_saved_memory(target, err);
	}
	return fail(err, STATUS_CONFLICT, "another process keeps suspending the sandbox");
}

int sandbox_stop_now(const struct sandbox_ref *target, struct error *err)
{
	autojson struct json *request = supervisor_new_request(event_names[EVENT_STOP]);
	autoclose int lock = -1;

	json_add_bool(request, "now", true);
	reserve_release_for_status(target->store);
	audit(target, "sandbox.stop", "now", err);
	if (request_or_lock(target, request, -1, &lock, err) < 0)
		return -1;
	return lock < 0 || !file_exists(target->dir, VMSTATE_FILE)
		       ? 0
		       : discard_saved_memory(target, err);
}

/*
 * Fails if the VM was lost during the request, because a caller that asked to save a running VM
 * must not be given only its disk.
 */
static int request_save_or_lock(const struct sandbox_ref *target, const struct json *request,
				int fd, int *lock, struct error *err)
{
	const bool was_lost = state_read(target->dir).lost;

	if (request_or_lock(target, request, fd, lock, err) < 0)
		return -1;

	const struct status_report report = state_read(target->dir);

	if (*lock >= 0 && report.lost && !was_lost)
		return fail(err, STATUS_FAILED, "the sandbox stopped while being saved: %s",
			    report.reason);
	return 0;
}

static int take_snapshot(const struct sandbox_ref *target, int to, bool is_thorough,
			 struct error *err)
{
	autojson struct json *request = supervisor_new_request("save");
	autoclose int lock = -1;

	json_add_bool(request, "quickly", !is_thorough);
	if (request_save_or_lock(target, request, to, &lock, err) < 0)
		return -1;
	if (lock < 0)
		return 0;
	if (is_thorough && file_exists(target->dir, VMSTATE_FILE) &&
	    checksums_verify(target->dir, err) < 0)
		return -1;
	return snapshot_take_offline(target->dir, to, UNSYNCED, err);
}

int sandbox_snapshot(const struct sandbox_ref *target, int to, struct error *err)
{
	return take_snapshot(target, to, true, err);
}

int sandbox_snapshot_quickly(const struct sandbox_ref *target, int to, struct error *err)
{
	return take_snapshot(target, to, false, err);
}

int sandbox_checkpoint(const struct sandbox_ref *target, const char *name, struct error *err)
{
	autojson struct json *request = supervisor_new_request("checkpoint");
	autosandbox struct sandbox sandbox = { 0 };
	autostaging struct staging staging = { 0 };
	autoclose int lock = -1;

	json_add_string(request, "name", name);
	if (audit(target, "sandbox.checkpoint", name, err) < 0 ||
	    request_save_or_lock(target, request, -1, &lock, err) < 0)
		return -1;
	if (lock < 0)
		return 0;
	if (checkpoint_check_free(target->dir, name, err) < 0 ||
	    sandbox_load(target->dir, &sandbox, err) < 0 ||
	    require_free_space_for(target->store, &sandbox.scope, 0, err) < 0 ||
	    (file_exists(target->dir, VMSTATE_FILE) && checksums_verify(target->dir, err) < 0) ||
	    staging_open(&staging, target->store, NULL, err) < 0 ||
	    snapshot_take_offline(target->dir, staging.dir, DURABLE, err) < 0)
		return -1;
	return checkpoint_publish(&staging, target->dir, target->id, name, err);
}

static int expire(const struct sandbox_ref *target, struct error *err)
{
	autosandbox struct sandbox sandbox = { 0 };
	autoclose int lock = -1;

	if (request_or_lock(target, NULL, -1, &lock, err) < 0 ||
	    (lock >= 0 && sandbox_load(target->dir, &sandbox, err) < 0))
		return -1;
	if (lock < 0)
		return 0;

	const struct lifecycle_policy *lifecycle = &sandbox.lifecycle;
	const struct status_report report = state_read(target->dir);
	const enum lifecycle_action overdue =
		idle_overdue_action(lifecycle, report.state, &report.use, realtime_ms());
	const bool removes = sandbox_is_due_for_removal(&sandbox) || overdue == ACTION_DELETE;

	events_set_origin(lifecycle_policy_expired(lifecycle) ? CAUSE_TTL
			  : sandbox.ephemeral		      ? CAUSE_REQUEST
							      : CAUSE_IDLE,
			  NULL);
	if (removes && !sandbox_has_unflushed_volumes(target->dir))
		return sandbox_remove_locked(target->store, target->dir, target->id, err) < 0 ? -1
											      : 1;
	if (!removes && overdue != ACTION_STOP &&
	    !(lifecycle_policy_expired(lifecycle) && lifecycle->ttl_action == ACTION_STOP &&
	      report.state == STATE_SUSPENDED))
		return 0;
	/* The new supervisor will find the same action overdue, and carry it out. */
	if (sandbox_start_existing(target, wake_to_expire, &lock, err) == 0)
		return 1;
	return err->reason == REASON_ANOTHER_STOP ? 0 : -1;
}

int sandbox_expire(const struct sandbox_ref *target, struct error *err)
{
	const struct event_origin own = events_origin();
	const int result = expire(target, err);

	events_set_origin(own.cause, own.actor);
	return result;
}
