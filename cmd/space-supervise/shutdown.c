/*
 * Shuts the guest down in order. The guest needs disk space and memory for that, and the host may
 * have to pause it for lack of either. A shutdown cannot be taken back once the guest's programs
 * have been signalled, so a stop that would lose their files is refused before that.
 */
#include "supervisor.h"

#include <errno.h>

#define SHUT_DOWN_TIMEOUT ((struct flush_timeout){ SECONDS(60), SECONDS(600) })
#define FREEZE_TIMEOUT ((struct flush_timeout){ SECONDS(10), SECONDS(600) })
/* How long a sandbox that was woken only to be stopped waits for the request. */
#define REQUEST_TIMEOUT SECONDS(10)

static bool is_paused_by_host(const struct supervisor *self)
{
	return self->paused_for_disk_space || self->paused_for_memory;
}

static const char *pause_cause(const struct supervisor *self)
{
	return self->paused_for_disk_space ? self->disk_watch.refusal.text : MEMORY_IS_LOW;
}

static int refuse(const struct supervisor *self, struct error *err)
{
	const bool for_disk = self->paused_for_disk_space;

	error_set(err, STATUS_NO_CAPACITY,
		  "cannot sync the guest's latest writes now (space-stop --now discards them): %s",
		  pause_cause(self));
	error_set_cause(err, for_disk ? self->disk_watch.refusal.cause : EAGAIN);
	error_set_reason(err, for_disk ? REASON_OUT_OF_DISK : REASON_MEMORY_LOW);
	return -1;
}

/*
 * A shutdown that runs out of memory is cut short, so the guest first syncs if that could happen.
 * This comes before the allowance of disk space, which its programs would otherwise use up.
 */
static int secure_memory(struct supervisor *self, bool may_refuse, struct error *err)
{
	/* A guest that will be refused stays paused, or each request would let it grow further. */
	if (!memory_pressure_allow_shutdown(self, may_refuse && self->unsynced))
		return 0;
	agent_sync(self, SHORT_FLUSH_TIMEOUT);
	return self->paused_for_memory && self->unsynced ? refuse(self, err) : 0;
}

/* A stop must work in a store that is full for everyone, so that is no reason for a refusal. */
static int secure_disk_space(struct supervisor *self, struct error *err)
{
	const bool was_synced = vm_paused(self) && !self->unsynced;

	disk_space_grant_exception(self, PURPOSE_VM_SHUTDOWN);
	disk_space_check(self);
	if (self->paused_for_disk_space && !was_synced &&
	    self->disk_watch.refusal.reason == REASON_SHARE_USED)
		return refuse(self, err);
	return 0;
}

static void handle_failure(struct supervisor *self, const struct error *failure)
{
	const char *cause = is_paused_by_host(self) ? pause_cause(self) : failure->text;

	if (is_paused_by_host(self) && trial_can_undo(self)) {
		self->trial.undo = self->unsynced = true;
		refuse(self, &self->trial.undo_cause);
		return;
	}
	log_message(self, "the guest did not shut down cleanly: %s", cause);
	add_reply_warning(
		self, REASON_NOT_SYNCED,
		"the guest did not shut down cleanly, so its latest writes may be lost: %s", cause);
}

static int try_shut_down(struct supervisor *self, const char *reason, bool may_refuse,
			 struct error *err)
{
	if ((secure_memory(self, may_refuse, err) < 0 && may_refuse) ||
	    (secure_disk_space(self, err) < 0 && may_refuse)) {
		self->pressure.shutting_down = false;
		self->disk_watch.purpose = PURPOSE_GUEST_WRITE;
		return -1;
	}
	if (vm_set_paused(self, NULL, err) < 0)
		return -1;
	if (is_paused_by_host(self) ||
	    agent_request_flush(self, FRAME_SHUT_DOWN, SHUT_DOWN_TIMEOUT, err) < 0)
		handle_failure(self, err);
	vm_request_end(self, reason, END_KEEP);
	return 0;
}

static int shut_down(struct supervisor *self, const char *reason, bool may_refuse,
		     struct error *err)
{
	if (refuse_if_ephemeral(self, err) < 0)
		return -1;
	rate_limit_exempt(self, true);

	const int result = try_shut_down(self, reason, may_refuse, err);

	rate_limit_exempt(self, false);
	return result;
}

/* A VM that was woken only to be stopped may be beyond the limits, and so must not stay. */
int shut_down_and_end(struct supervisor *self, const char *reason, struct error *err)
{
	return shut_down(self, reason, !self->idle.stopping, err);
}

int shut_down_with_host(struct supervisor *self, const char *reason, struct error *err)
{
	return shut_down(self, reason, false, err);
}

/* A guest cannot prevent its own removal, so a failure is only a warning. */
static void flush_volumes(struct supervisor *self)
{
	struct error err;

	self->removing = true;
	rate_limit_exempt(self, true);
	secure_memory(self, false, &err);
	secure_disk_space(self, &err);
	if (vm_set_paused(self, NULL, &err) == 0 && !is_paused_by_host(self) &&
	    agent_request_flush(self,
				self->mode == START_RESCUE ? FRAME_SYNC : FRAME_FREEZE_VOLUMES,
				FREEZE_TIMEOUT, &err) == 0)
		return;
	add_reply_warning(
		self, REASON_NOT_SYNCED,
		"the guest did not flush its volumes, so its latest writes to them may be lost: %s",
		is_paused_by_host(self) ? pause_cause(self) : err.text);
}

void remove_and_end(struct supervisor *self, const char *reason)
{
	const bool is_synced = vm_paused(self) && !self->unsynced;

	if (attachments_have_mode(&self->volumes, VOLUME_RW) && is_confirmed() && !is_synced &&
	    !self->end_reason)
		flush_volumes(self);
	vm_request_end(self, reason, END_REMOVE);
}

deadline_t shutdown_due(const struct supervisor *self)
{
	return self->idle.stopping && self->owner_fd < 0
		       ? self->trial.ready_at + (deadline_t)REQUEST_TIMEOUT
		       : NEVER;
}

void shutdown_run(struct supervisor *self)
{
	struct error err;

	if (!deadline_left(shutdown_due(self)) && shut_down_and_end(self, ON_REQUEST, &err) < 0)
		log_message(self, "%s", err.text);
}
