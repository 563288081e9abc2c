#include "sandbox/lifecycle.h"

#include <errno.h>
#include <unistd.h>

#include "base/text.h"
#include "base/warning.h"
#include "sandbox/checkpoint.h"
#include "sandbox/idle.h"
#include "sandbox/reach.h"
#include "sandbox/remove.h"

/* Suspend and wake may be in a race, and we in it with them. */
#define ATTEMPTS 8

static int reach(const struct target *target, const struct json *request, int fd, int *lock,
		 struct error *err)
{
	return sandbox_reach(target->store, target->dir, target->id, request, fd, lock, err);
}

static int audit(const struct target *target, const char *action, const char *detail,
		 struct error *err)
{
	return sandbox_audit_in(target->store, target->dir, action, detail, err);
}

/* If *LOCK is then held, it has no VM, and the event is allowed in its state. */
static int send_event(const struct target *target, enum event event, bool until_boot, int *lock,
		      struct error *err)
{
	autojson struct json *request = supervisor_request(event_names[event]);
	enum state after;

	json_add_bool(request, "until_boot", until_boot);
	if (reach(target, request, -1, lock, err) < 0)
		return -1;
	return *lock < 0 ? 0 : state_after(state_read(target->dir).state, event, &after, err);
}

int sandbox_pause(const struct target *target, struct error *err)
{
	autoclose int lock = -1;

	/* As with a removal, a log that cannot be written is no reason to leave it running. */
	audit(target, "sandbox.pause", NULL, err);
	return send_event(target, EVENT_PAUSE, false, &lock, err);
}

int sandbox_suspend(const struct target *target, bool until_boot, struct error *err)
{
	autoclose int lock = -1;

	if (send_event(target, EVENT_SUSPEND, until_boot, &lock, err) < 0)
		return -1;
	if (lock < 0)
		audit(target, "sandbox.suspend", NULL, err);
	return 0;
}

static bool is_to_be_removed(const struct sandbox *sandbox)
{
	return sandbox->ephemeral ||
	       (terms_expired(&sandbox->terms) && sandbox->terms.ttl_action == ACTION_DELETE);
}

enum purpose {
	TO_RUN,
	TO_RUN_COLD,
	TO_STOP, /* which needs no capacity, and leaves its lifetime as it is */
};

static int announce(int dir, enum purpose purpose, struct error *err)
{
	struct status_report report = state_read(dir);

	report.stopping = true;
	return purpose == TO_STOP ? state_publish(dir, &report, err) : state_note_use(dir, err);
}

/* For a sandbox that is about to boot because its processes were lost. */
static int note_reboot(const struct target *target, struct sandbox *sandbox, struct error *err)
{
	sandbox->rebooted_at = realtime_ms();
	COPY_INTO(sandbox->reboot_reason, state_read(target->dir).reason);
	warning_report(REASON_PROCESSES_LOST,
		       "%s: its processes were lost, so it boots from its disk: %s",
		       *sandbox->name ? sandbox->name : sandbox->id, sandbox->reboot_reason);
	return checkpoint_set_aside(target->store, target->dir, target->id, err);
}

/* For its owner. A boot takes the store's current machine, with whatever updates that has had. */
static int prepare_start(const struct target *target, enum purpose purpose, struct sandbox *sandbox,
			 struct error *err)
{
	const bool boots = purpose == TO_RUN_COLD || !file_exists(target->dir, "vmstate");
	const bool expired = purpose != TO_STOP && terms_expired(&sandbox->terms);

	if (purpose != TO_STOP &&
	    sandbox_audit(target->store, sandbox, "sandbox.wake", boots ? "boot" : NULL, err) < 0)
		return -1;
	if (state_read(target->dir).lost && note_reboot(target, sandbox, err) < 0)
		return -1;
	if (announce(target->dir, purpose, err) < 0)
		return -1;
	if (expired)
		sandbox->terms.expires_at = 0;
	if (boots && (machine_load(target->store, &sandbox->machine, NULL, err) < 0 ||
		      snapshot_drop_memory(target->dir, err) < 0))
		return -1;
	if (boots)
		snapshot_unlink_memory(target->dir);
	return boots || expired ? sandbox_save(target->dir, sandbox, DURABLE, err) : 0;
}

/* Hands LOCK over to a new supervisor. */
static int start(const struct target *target, enum purpose purpose, int *lock, struct error *err)
{
	const struct store *store = target->store;
	struct supervisor_limits limits;
	autosandbox struct sandbox sandbox = { 0 };
	autoclose int slot = -1;

	if (limits_load(&limits, err) < 0 || sandbox_load(target->dir, &sandbox, err) < 0)
		return -1;
	if (is_to_be_removed(&sandbox))
		return sandbox_erase(store, target->dir, target->id, err) < 0
			       ? -1
			       : fail(err, STATUS_NOT_FOUND, "its lifetime is over");
	if (store_make_room(store, limits.min_free * 3 / 4, limits.min_free, err) < 0 ||
	    (purpose != TO_STOP &&
	     capacity_claim(store, &limits.capacity, sandbox.resources.memory_bytes, &slot, 1,
			    err) < 0) ||
	    prepare_start(target, purpose, &sandbox, err) < 0)
		return -1;

	autoclose int verdict = verdict_open(true, err);
	autoclose int leash =
		verdict < 0 ? -1
			    : supervisor_start(store,
					       &(struct charge){ target->id, *lock, slot, verdict },
					       &limits, err);

	close_fd(lock);
	close_fd(&slot);
	if (leash >= 0 && supervisor_await(leash, err) == 0)
		return 0;
	if (err->cause == ESTALE && file_exists(target->dir, "vmstate"))
		return fail(
			err, STATUS_FAILED,
			"its saved memory does not restore, and space-wake --cold would give that up: %s",
			err->text);
	return -1;
}

int sandbox_wake(const struct target *target, enum waking waking, struct error *err)
{
	const bool was_paused = state_read(target->dir).state == STATE_PAUSED;
	autoclose int lock = -1;

	if (send_event(target, EVENT_WAKE, false, &lock, err) < 0)
		return -1;
	if (lock >= 0 && waking == WAKE_WARM && !file_exists(target->dir, "vmstate"))
		return fail(err, STATUS_CONFLICT, "it is stopped, so it would have to boot");
	if (lock >= 0)
		return start(target, waking == WAKE_COLD ? TO_RUN_COLD : TO_RUN, &lock, err);
	return was_paused ? audit(target, "sandbox.wake", NULL, err) : 0;
}

int sandbox_stop(const struct target *target, struct error *err)
{
	audit(target, "sandbox.stop", NULL, err);
	for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
		autoclose int lock = -1;

		if (send_event(target, EVENT_STOP, false, &lock, err) < 0)
			return -1;
		if (lock < 0 || !file_exists(target->dir, "vmstate"))
			return 0;
		/* Its programs are due their chance to finish. */
		if (start(target, TO_STOP, &lock, err) < 0)
			return -1;
	}
	return fail(err, STATUS_CONFLICT, "another process keeps suspending it");
}

int sandbox_stop_now(const struct target *target, struct error *err)
{
	autojson struct json *request = supervisor_request(event_names[EVENT_STOP]);
	autoclose int lock = -1;

	json_add_bool(request, "now", true);
	audit(target, "sandbox.stop", "now", err);
	if (reach(target, request, -1, &lock, err) < 0)
		return -1;
	if (lock < 0 || !file_exists(target->dir, "vmstate"))
		return 0;

	struct status_report report = state_read(target->dir);

	if (snapshot_drop_memory(target->dir, err) < 0)
		return -1;
	snapshot_unlink_memory(target->dir);
	report.state = STATE_STOPPED;
	COPY_INTO(report.reason, "on request");
	return state_publish(target->dir, &report, err);
}

/* Whoever asked to save a running VM must not be given its bare disk. */
static int reach_to_save(const struct target *target, const struct json *request, int fd, int *lock,
			 struct error *err)
{
	const bool was_lost = state_read(target->dir).lost;

	if (reach(target, request, fd, lock, err) < 0)
		return -1;

	const struct status_report report = state_read(target->dir);

	if (*lock >= 0 && report.lost && !was_lost)
		return fail(err, STATUS_FAILED, "it stopped while it was being saved: %s",
			    report.reason);
	return 0;
}

int sandbox_snapshot(const struct target *target, int to, struct error *err)
{
	autojson struct json *request = supervisor_request("save");
	autoclose int lock = -1;

	if (reach_to_save(target, request, to, &lock, err) < 0)
		return -1;
	return lock < 0 ? 0 : snapshot_of_files(target->dir, to, UNSYNCED, err);
}

int sandbox_checkpoint(const struct target *target, const char *name, struct error *err)
{
	autojson struct json *request = supervisor_request("checkpoint");
	autostage struct stage stage = { 0 };
	autoclose int lock = -1;

	json_add_string(request, "name", name);
	if (audit(target, "sandbox.checkpoint", name, err) < 0 ||
	    reach_to_save(target, request, -1, &lock, err) < 0)
		return -1;
	if (lock < 0)
		return 0;
	if (checkpoint_check_free(target->dir, name, err) < 0 ||
	    require_room(target->store, 0, err) < 0 ||
	    stage_open(&stage, target->store, NULL, err) < 0 ||
	    snapshot_of_files(target->dir, stage.dir, DURABLE, err) < 0)
		return -1;
	return checkpoint_publish(&stage, target->dir, target->id, name, err);
}

int sandbox_roll_back(const struct target *target, const char *name, struct error *err)
{
	autojson struct json *request = supervisor_request("rollback");
	autofree char *found = NULL;
	autoclose int checkpoint = checkpoint_open(target->dir, name, &found, err);
	autoclose int lock = -1;

	if (checkpoint < 0 || audit(target, "sandbox.rollback", found, err) < 0 ||
	    reach(target, request, checkpoint, &lock, err) < 0)
		return -1;
	if (lock < 0)
		return 0;

	autoclose int next = snapshot_stage_next(target->dir, checkpoint, err);

	if (next < 0 || snapshot_adopt_next(target->dir, err) < 0)
		return -1;
	return state_publish(target->dir,
			     &(struct status_report){ .state = file_exists(target->dir, "vmstate")
								       ? STATE_SUSPENDED
								       : STATE_STOPPED,
						      .reason = "it was rolled back" },
			     err);
}

int sandbox_expire(const struct target *target, struct error *err)
{
	autosandbox struct sandbox sandbox = { 0 };
	autoclose int lock = -1;

	if (reach(target, NULL, -1, &lock, err) < 0 ||
	    (lock >= 0 && sandbox_load(target->dir, &sandbox, err) < 0))
		return -1;
	if (lock < 0)
		return 0;

	const struct terms *terms = &sandbox.terms;
	const struct status_report report = state_read(target->dir);
	const enum action overdue = idle_overdue(terms, report.state, &report.use, realtime_ms());

	if (is_to_be_removed(&sandbox) || overdue == ACTION_DELETE)
		return sandbox_erase(target->store, target->dir, target->id, err) < 0 ? -1 : 1;
	if (overdue != ACTION_STOP && !(terms_expired(terms) && terms->ttl_action == ACTION_STOP &&
					report.state == STATE_SUSPENDED))
		return 0;
	/* Its supervisor will find the same. */
	return start(target, TO_STOP, &lock, err) < 0 ? -1 : 1;
}
