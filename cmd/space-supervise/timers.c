/* Runs the sandbox's timers: the TTL, the idle stages and the rolling checkpoints. */
#include "supervisor.h"

#include "base/text.h"
#include "snapshot/checkpoint.h"

static void schedule_checkpoint(struct supervisor *self)
{
	const uint64_t interval = self->sandbox.lifecycle.checkpoint_ms;

	self->timers.checkpoint = interval ? deadline_in(interval) : NEVER;
}

void timers_restart(struct supervisor *self)
{
	self->timers.ttl_retry = 0;
	schedule_checkpoint(self);
}

static deadline_t ttl_due(const struct supervisor *self)
{
	const uint64_t expires_at = self->sandbox.lifecycle.expires_at, now = realtime_ms();

	return expires_at ? deadline_later(deadline_in(expires_at > now ? expires_at - now : 0),
					   self->timers.ttl_retry)
			  : NEVER;
}

deadline_t timers_due(const struct supervisor *self)
{
	/*
	 * No timer runs until the creator has closed owner_fd, except for the sandbox of a
	 * space-run, whose creator never closes it.
	 */
	if (self->owner_fd >= 0 && !self->sandbox.ephemeral)
		return NEVER;
	return deadline_earlier(deadline_earlier(idle_due(self), ttl_due(self)),
				self->timers.checkpoint);
}

int timers_apply_action(struct supervisor *self, enum lifecycle_action action, const char *reason)
{
	autofree char *name = format_string("sandbox.%s", action_names[action]);
	struct error err;
	int result = 0;

	if (action == ACTION_DELETE || (self->sandbox.ephemeral && action != ACTION_PAUSE)) {
		remove_and_end(self, reason);
		return 0;
	}
	idle_query_before_pause(self);
	if (action == ACTION_PAUSE)
		result = vm_set_paused(self, reason, &err);
	else if (action == ACTION_SUSPEND && self->mode != START_RESCUE)
		result = suspend_and_end(self, reason, SUSPEND_NORMAL, &err);
	else
		result = shut_down_and_end(self, reason, &err);
	if (self->trial.undo) {
		err = self->trial.undo_cause;
		result = -1;
	}
	self->ended_by_timer = result == 0 && action != ACTION_PAUSE;
	if (result < 0)
		log_message(self, "%s, but the %s action failed: %s", reason, action_names[action],
			    err.text);
	else
		sandbox_audit(&self->store, &self->sandbox, name, reason, NULL);
	return result;
}

static void expire(struct supervisor *self)
{
	struct lifecycle_policy *lifecycle = &self->sandbox.lifecycle;

	vm_set_origin(self, CAUSE_TTL, NULL);
	if (timers_apply_action(self, lifecycle->ttl_action, "the sandbox's TTL expired") < 0) {
		self->timers.ttl_retry = deadline_in(TIMER_RETRY);
	} else if (self->end_action != END_REMOVE) {
		lifecycle->expires_at = 0;
		sandbox_save(self->dir, &self->sandbox, DURABLE, NULL);
	}
}

static void drop_old_checkpoints(struct supervisor *self)
{
	autolist struct list names = { 0 };
	uint64_t seen = 0;
	struct error err;

	checkpoint_list(self->dir, &names, &err);
	for (size_t i = names.count; i-- > 0;)
		if (starts_with(names.items[i], ROLLING_PREFIX) &&
		    !same(names.items[i], BEFORE_CRASH) &&
		    ++seen > self->sandbox.lifecycle.checkpoints_kept)
			checkpoint_delete(&self->store, self->dir, self->sandbox.id, names.items[i],
					  &err);
}

static void roll_checkpoints(struct supervisor *self)
{
	autofree char *name = checkpoint_new_name(ROLLING_PREFIX);
	struct error err;

	if (vm_paused(self) || self->mode == START_RESCUE)
		return;
	if (save_checkpoint(self, name, &err) < 0)
		log_message(self, "the rolling checkpoint failed: %s", err.text);
	else
		drop_old_checkpoints(self);
}

void timers_run(struct supervisor *self)
{
	if (deadline_left(timers_due(self)))
		return;
	if (lifecycle_policy_expired(&self->sandbox.lifecycle) &&
	    deadline_left(ttl_due(self)) == 0) {
		expire(self);
	} else if (deadline_left(idle_due(self)) == 0) {
		idle_run(self);
	} else if (deadline_left(self->timers.checkpoint) == 0) {
		roll_checkpoints(self);
		schedule_checkpoint(self);
	}
}
