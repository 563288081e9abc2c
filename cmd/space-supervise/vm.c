/*
 * Pauses, resumes and ends the VM, publishes its status, and has the helpers for logs and replies.
 */
#include "supervisor.h"

#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/io.h"
#include "base/text.h"
#include "layout/layout.h"
#include "sandbox/remove.h"
#include "snapshot/snapshot.h"
#include "store/reserve.h"
#include "volume/drive_files.h"
#include "json/build.h"

/* How long a guest or a VMM can hold up its own removal. */
#define MIN_WAIT_TIME SECONDS(5)

bool is_confirmed(void)
{
	return wait_fd(CONFIRM_FD, POLLIN, -1, 0) == 0;
}

void log_message(struct supervisor *self, const char *format, ...)
{
	autobuf struct buf line = { 0 };
	char text[1024];
	va_list args;

	if (self->sandbox.prewarmed)
		return;
	va_start(args, format);
	vsnprintf(text, sizeof text, format, args);
	va_end(args);
	buf_printf(&line, "%s ", timestamp_now().text);
	text_escape(&line, text, strlen(text));
	buf_add_string(&line, "\n");
	logfile_write(&self->log, line.data, line.size, NULL);
}

void add_reply_warning(struct supervisor *self, enum reason reason, const char *format, ...)
{
	char text[768];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof text, format, args);
	va_end(args);
	if (!self->warnings)
		self->warnings = json_new(JSON_ARRAY);
	json_add(self->warnings, NULL,
		 OBJECT({ "reason", json_of_string(reason_name(reason)) },
			{ "message",
			  json_of_format("%s: %s", sandbox_display_name(&self->sandbox), text) }));
}

void send_reply(struct supervisor *self, int connection, const struct error *failure, int fd)
{
	supervisor_reply(connection, failure, self->warnings, fd);
	json_free(&self->warnings);
}

static bool has_pending_stop_signal(void)
{
	sigset_t pending;

	return sigpending(&pending) == 0 &&
	       (sigismember(&pending, SIGTERM) || sigismember(&pending, SIGINT) ||
		sigismember(&pending, SIGHUP));
}

bool vm_should_keep_waiting(struct supervisor *self, deadline_t started_at)
{
	const struct lifecycle_policy *lifecycle = &self->sandbox.lifecycle;

	self->gave_up_waiting =
		!deadline_left(started_at + (deadline_t)MIN_WAIT_TIME) &&
		(loop_has_pending_kill(self->loop, !self->removing) || has_pending_stop_signal() ||
		 (!self->removing && lifecycle_policy_expired(lifecycle) &&
		  lifecycle->ttl_action == ACTION_DELETE));
	return !self->gave_up_waiting;
}

static bool keep_waiting(void *self, deadline_t started_at)
{
	disk_space_unblock_vmm(self);
	return vm_should_keep_waiting(self, started_at);
}

void vm_disable_vmm_timeout(struct supervisor *self)
{
	self->vmm.keep_waiting = keep_waiting;
	self->vmm.context = self;
}

void vm_record_disk_error(struct supervisor *self, const char *meaning)
{
	if (!meaning || *self->disk_error)
		return;
	COPY_INTO(self->disk_error, meaning);
	log_message(self, "the sandbox's disk has failed: %s", meaning);
	vm_publish_status(self);
}

void vm_set_origin(const struct supervisor *self, enum event_cause cause, const char *actor)
{
	if (!self->end_reason)
		events_set_origin(cause, actor);
}

/* A guest can print what it likes, so it gets at most one such event in each interval. */
void vm_report_out_of_memory(struct supervisor *self)
{
	static deadline_t next_report;

	if (self->vmm.guest_ran_out_of_memory && !self->sandbox.prewarmed &&
	    !deadline_left(next_report)) {
		sandbox_event(&self->store, &self->sandbox, "out_of_memory",
			      (struct event_origin){ .cause = CAUSE_GUEST },
			      "the guest's kernel has killed a process", NULL);
		next_report = deadline_in(SECONDS(60));
	}
	self->vmm.guest_ran_out_of_memory = false;
}

static void publish(const struct supervisor *self, enum state state, const char *reason)
{
	struct status_report report = { .state = state, .use = idle_last_use(self) };

	/* For a rollback, the tool publishes a new status once it has finished. */
	report.lost = state == STATE_STOPPED && self->end_action != END_KEEP;
	report.synced = state == STATE_SUSPENDED && self->end_action != END_LOST && !self->unsynced;
	report.automatic = state == STATE_STOPPED && self->ended_by_timer;
	report.for_low_memory =
		self->suspended_for_memory ||
		(state == STATE_PAUSED && self->paused_for_memory && !self->pause_reason);
	COPY_INTO(report.disk_error, self->disk_error);
	if (state == STATE_RUNNING || state == STATE_PAUSED) {
		report.paused_for_disk_space = self->paused_for_disk_space;
		report.rescue = self->mode == START_RESCUE;
		if (!report.rescue)
			report.evictable_at = realtime_ms() +
					      (uint64_t)deadline_left(self->pressure.suspend_retry);
		report.supervisor = getpid();
		report.gateway = self->gateway.pid;
		report.vmm = self->vmm.process.pid;
	}
	snprintf(report.reason, sizeof report.reason, "%s", reason);
	state_publish(&self->store, self->dir, &report, NULL);
}

bool vm_paused(const struct supervisor *self)
{
	return self->pause_reason || self->paused_for_disk_space || self->paused_for_memory;
}

static const char *pause_reason(const struct supervisor *self)
{
	return self->paused_for_disk_space ? self->disk_watch.refusal.text
	       : self->pause_reason	   ? self->pause_reason
	       : self->paused_for_memory   ? MEMORY_IS_LOW
					   : "";
}

void vm_publish_status(const struct supervisor *self)
{
	publish(self, vm_paused(self) ? STATE_PAUSED : STATE_RUNNING, pause_reason(self));
}

int vm_set_vmm_paused(struct supervisor *self, bool paused, struct error *err)
{
	if ((paused ? vmm_pause : vmm_resume)(&self->vmm, err) == 0) {
		watchdog_cancel_kill(&self->disk_watch.watchdog);
		return 0;
	}
	/* After a failed pause or resume, the VMM's state is unknown. */
	vm_request_end(self, err->text, END_LOST);
	return -1;
}

int vm_apply_pause_state(struct supervisor *self, bool was_paused, struct error *err)
{
	const bool paused = vm_paused(self);

	if (paused != was_paused) {
		if (vm_set_vmm_paused(self, paused, err) < 0)
			return -1;
		self->clock_needs_sync = true;
		log_message(self, "%s%s", paused ? "paused: " : "resumed", pause_reason(self));
	}
	vm_publish_status(self);
	return 0;
}

int vm_set_paused(struct supervisor *self, const char *reason, struct error *err)
{
	/* Sync now, because a paused guest cannot be asked to sync when it is saved later. */
	if (reason)
		agent_sync(self, SHORT_FLUSH_TIMEOUT);
	if (reason && self->unsynced)
		add_reply_warning(
			self, REASON_NOT_SYNCED,
			"the guest did not sync its disk, so its latest writes are only in its memory");

	const bool was_paused = vm_paused(self);

	self->pause_reason = reason;
	return vm_apply_pause_state(self, was_paused, err);
}

void vm_request_end(struct supervisor *self, const char *reason, enum end_action action)
{
	if (!self->end_reason)
		self->end_reason = copy_string(reason);
	self->end_action = action > self->end_action ? action : self->end_action;
}

int vm_kill_and_unpublish(struct supervisor *self, struct error *err)
{
	gateway_kill(self);
	vmm_kill(&self->vmm);
	close_fd(&self->slot);
	return sandbox_unpublish(&self->store, self->dir, self->sandbox.id, err);
}

int vm_end(struct supervisor *self, struct error *err)
{
	gateway_stop(self);

	const bool overran = watchdog_end(&self->disk_watch.watchdog);
	autofree char *vmm_reason = vmm_stop(&self->vmm);

	if (overran) {
		free_pointer(&vmm_reason);
		vmm_reason = copy_string(
			"the VM was killed because it kept writing after its scope ran out of disk space");
	}
	if (vmm_reason && (self->end_action == END_LOST || self->owner_fd >= 0)) {
		free_pointer(&self->end_reason);
		self->end_reason = take(vmm_reason);
	}
	close_fd(&self->slot);
	state_release(self->dir);
	if (self->end_action == END_REMOVE)
		return sandbox_remove_locked(&self->store, self->dir, self->sandbox.id, err);
	reserve_release_if_full(&self->store);
	trial_end(self);
	drive_files_trim(self->dir);

	const enum state state =
		file_exists(self->dir, VMSTATE_FILE) ? STATE_SUSPENDED : STATE_STOPPED;

	unlinkat(self->dir, SUPERVISOR_SOCKET, 0);
	if (state == STATE_STOPPED)
		snapshot_unlink_memory(self->dir);
	log_message(self, "%s: %s", state_names[state], self->end_reason);
	if (!self->status_before_boot) {
		publish(self, state, self->end_reason);
		if (!self->trial.undo)
			return 0;
		*err = self->trial.undo_cause;
		return fail_context(
			err, state == STATE_SUSPENDED
				     ? "the sandbox stays suspended"
				     : "the sandbox could not stay suspended, and is stopped");
	}
	COPY_INTO(self->status_before_boot->disk_error, self->disk_error);
	state_publish(&self->store, self->dir, self->status_before_boot, NULL);
	return 0;
}
