/* Tracks when the sandbox was last used, and runs the idle stages that count from that time. */
#include "supervisor.h"

#include "record/idle.h"

#define REPLY_TIMEOUT SECONDS(10)
/* This timeout is short because a tool may be waiting for the guest to be paused. */
#define SHORT_REPLY_TIMEOUT SECONDS(2)
/* The minimum interval between queries to a guest that has a command running. */
#define RECHECK_MS 200
#define WAS_IDLE "the sandbox was idle"

void idle_restart(struct supervisor *self)
{
	const deadline_t now = deadline_in(0);

	if (self->idle.beyond_limits)
		return;
	self->idle = (struct idle_state){ .connections = self->idle.connections,
					  .last_used = now,
					  .last_connected = now };
}

void idle_load_previous(struct supervisor *self)
{
	const struct status_report report = state_read(self->dir);

	self->idle.stopping = report.stopping;
	self->idle.beyond_limits = report.stopping && !capacity_is_slot(&self->store, self->slot);
	self->idle.use_before_wake = report.use;
}

void idle_begin(struct supervisor *self)
{
	self->idle.last_used = self->idle.last_connected = deadline_in(0);
	vm_publish_status(self);
}

void idle_add_connection(struct supervisor *self)
{
	idle_restart(self);
	if (self->idle.connections++ == 0)
		vm_publish_status(self);
}

void idle_remove_connection(struct supervisor *self)
{
	idle_restart(self);
	if (--self->idle.connections == 0)
		vm_publish_status(self);
}

static uint64_t time_of_day(deadline_t past)
{
	return realtime_ms() - (uint64_t)(deadline_in(0) - past);
}

struct last_use idle_last_use(const struct supervisor *self)
{
	const struct idle_state *idle = &self->idle;

	if (idle->stopping)
		return idle->use_before_wake;
	if (idle->connections || !idle->last_used)
		return (struct last_use){ 0 };
	return (struct last_use){ time_of_day(idle->last_used), time_of_day(idle->last_connected) };
}

/* Updates last_used from the guest agent, because only the agent knows about detached commands. */
static int query_guest_idle(struct supervisor *self, uint64_t timeout_ms)
{
	uint64_t idle_ms;
	struct error err;

	if (agent_request(self, FRAME_IDLE, timeout_ms, &idle_ms, &err) < 0)
		return -1;

	const deadline_t now = deadline_in(0);

	if (idle_ms < (uint64_t)(now - self->idle.last_used))
		self->idle.last_used = now - (deadline_t)idle_ms;
	return 0;
}

void idle_assume_busy(struct supervisor *self)
{
	if (self->idle.last_used && !vm_paused(self))
		self->idle.last_used = deadline_in(0);
}

void idle_query_before_pause(struct supervisor *self)
{
	if (self->sandbox.lifecycle.stages.count && !vm_paused(self) && !self->idle.stopping &&
	    query_guest_idle(self, SHORT_REPLY_TIMEOUT) < 0)
		idle_assume_busy(self);
}

static bool has_been_idle(const struct supervisor *self, uint64_t idle_ms)
{
	return !self->idle.connections &&
	       !deadline_left(self->idle.last_used + (deadline_t)idle_ms);
}

bool idle_confirm(struct supervisor *self, uint64_t idle_ms)
{
	if (self->sandbox.ephemeral || self->mode == START_RESCUE || !has_been_idle(self, idle_ms))
		return false;
	if (!vm_paused(self) && query_guest_idle(self, SHORT_REPLY_TIMEOUT) < 0)
		idle_assume_busy(self);
	vm_publish_status(self);
	return has_been_idle(self, idle_ms);
}

static struct idle_plan current_plan(const struct supervisor *self)
{
	if (self->idle.connections || self->paused_for_disk_space || self->paused_for_memory)
		return (struct idle_plan){ .count = 0 };
	return idle_plan_for(&self->sandbox.lifecycle,
			     self->pause_reason ? STATE_PAUSED : STATE_RUNNING);
}

static bool needs_guest_query(const struct supervisor *self, const struct idle_stage *stage)
{
	return !stage->despite_commands && !vm_paused(self);
}

static deadline_t stage_due(const struct supervisor *self, const struct idle_stage *stage)
{
	const struct idle_state *idle = &self->idle;
	const deadline_t since = stage->despite_commands ? idle->last_connected : idle->last_used;

	return deadline_later(
		deadline_later(since + (deadline_t)stage->after_ms, idle->retry[stage->action]),
		needs_guest_query(self, stage) ? idle->next_query : 0);
}

/* Whether space-gc has woken the sandbox only so that it can be stopped. */
static bool is_to_be_stopped(const struct supervisor *self)
{
	return self->idle.stopping &&
	       idle_overdue_action(&self->sandbox.lifecycle, STATE_SUSPENDED,
				   &self->idle.use_before_wake, realtime_ms()) == ACTION_STOP;
}

deadline_t idle_due(const struct supervisor *self)
{
	const struct idle_plan plan = current_plan(self);
	deadline_t due = NEVER;

	if (is_to_be_stopped(self))
		return self->idle.retry[ACTION_STOP];
	for (size_t i = 0; i < plan.count; i++)
		due = deadline_earlier(due, stage_due(self, &plan.stages[i]));
	return due;
}

static void apply_action(struct supervisor *self, enum lifecycle_action action)
{
	vm_set_origin(self, CAUSE_IDLE, NULL);
	if (timers_apply_action(self, action, WAS_IDLE) < 0)
		self->idle.retry[action] = deadline_in(TIMER_RETRY);
}

/* A guest that does not answer is left alone. */
static void try_stage(struct supervisor *self, const struct idle_stage *stage)
{
	if (needs_guest_query(self, stage) && query_guest_idle(self, REPLY_TIMEOUT) < 0) {
		self->idle.next_query = deadline_in(TIMER_RETRY);
	} else if (deadline_left(stage_due(self, stage))) {
		self->idle.next_query = deadline_in(RECHECK_MS);
	} else {
		apply_action(self, stage->action);
	}
}

void idle_run(struct supervisor *self)
{
	const struct idle_plan plan = current_plan(self);
	size_t first = 0;

	while (first < plan.count && deadline_left(stage_due(self, &plan.stages[first])))
		first++;
	if (is_to_be_stopped(self))
		apply_action(self, ACTION_STOP);
	else if (first < plan.count)
		try_stage(self, &plan.stages[first]);
}
