/* The life of the one VM. */
#include "supervisor.h"

#include <errno.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/io.h"
#include "base/text.h"
#include "jail/privilege.h"
#include "net/netns.h"
#include "net/routing.h"
#include "sandbox/gateway.h"
#include "sandbox/remove.h"
#include "sandbox/snapshot.h"

#define BOOT_CHECK_MS 100

bool has_verdict(void)
{
	return wait_fd(VERDICT_FD, POLLIN, -1, 0) == 0;
}

void note(struct supervisor *self, const char *format, ...)
{
	autobuf struct buf line = { 0 };
	char text[1024];
	va_list args;

	if (self->sandbox.spare)
		return;
	va_start(args, format);
	vsnprintf(text, sizeof text, format, args);
	va_end(args);
	buf_printf(&line, "%s ", timestamp_now().text);
	text_escape(&line, text, strlen(text));
	buf_add_string(&line, "\n");
	logfile_write(&self->log, line.data, line.size, NULL);
}

static void publish(const struct supervisor *self, enum state state, const char *reason)
{
	struct status_report report = { .state = state, .use = idle_last_use(self) };

	report.lost = state == STATE_STOPPED && self->fate == FATE_LOST;
	if (state == STATE_RUNNING || state == STATE_PAUSED) {
		report.paused_for_room = self->paused_for_room;
		report.supervisor = getpid();
		report.gateway = self->gateway.pid;
		report.vmm = self->vmm.process.pid;
	}
	snprintf(report.reason, sizeof report.reason, "%s", reason);
	state_publish(self->dir, &report, NULL);
}

static int configure(struct supervisor *self, struct error *err)
{
	const struct machine *machine = &self->sandbox.machine;
	struct vmm_config *config = &self->vmm.config;

	config->driver = vmm_driver_named(machine->vmm);
	if (!config->driver)
		return fail(err, STATUS_FAILED, "this release has no driver for %s", machine->vmm);
	config->kvm = machine->kvm;
	config->background = self->sandbox.background;
	config->cpus = self->sandbox.resources.cpus;
	config->memory_bytes = self->sandbox.resources.memory_bytes;
	config->disk_bytes = self->sandbox.resources.disk_bytes;
	config->runtime_dir = asset_open(&self->store, machine->runtime, err);
	config->kernel_dir = asset_open(&self->store, machine->kernel, err);
	config->initrd_dir = asset_open(&self->store, machine->initrd, err);
	if (config->runtime_dir < 0 || config->kernel_dir < 0 || config->initrd_dir < 0)
		return fail_in(err, "the store is damaged; run space-init");
	config->netns = self->netns = netns_create(err);
	if (self->netns < 0 || privilege_uid_for(self->netns, &config->uid, err) < 0)
		return -1;
	if (netns_add_tap(self->netns, &control_link, config->uid, err) < 0 ||
	    netns_add_tap(self->netns, &egress_link, config->uid, err) < 0)
		return -1;
	return trap_set(&self->gateway.trap, self->netns, err);
}

static int boot(struct supervisor *self, deadline_t deadline, struct error *err)
{
	const struct sockaddr_in address = ipv4_address(control_link.host_address, BOOTED_PORT);
	const deadline_t began = deadline_in(0);
	autoclose int booted = netns_socket(self->netns, AF_INET, SOCK_DGRAM, 0, err);

	if (booted < 0)
		return -1;
	if (bind(booted, (const struct sockaddr *)&address, sizeof address) < 0)
		return fail_errno(err, "listen for the guest");
	if (vmm_boot(&self->vmm, err) < 0)
		return -1;
	while (deadline_left(deadline)) {
		struct pollfd fds[] = {
			{ .fd = booted, .events = POLLIN },
			{ .fd = self->vmm.process.pidfd, .events = POLLIN },
			{ .fd = has_verdict() ? -1 : self->leash },
			{ .fd = self->vmm.output, .events = POLLIN },
		};

		poll(fds, COUNT(fds), BOOT_CHECK_MS);

		const bool given_up = !agent_worth_waiting_for(self, began);

		if (fds[0].revents)
			return 0;
		if (fds[1].revents || fds[2].revents || given_up)
			return fail(err, STATUS_FAILED, "the boot was cut short");
		if (fds[3].revents)
			vmm_read_output(&self->vmm);
	}
	return fail(err, STATUS_FAILED, "the guest did not boot within %.3g s",
		    (double)self->limits.start_ms / 1000);
}

static int restore(struct supervisor *self, struct error *err)
{
	if (vmm_restore(&self->vmm, err) < 0)
		return -1;
	vm_publish(self);
	/* Once the guest runs, the disk no longer goes with the saved memory. A new sandbox is not
	 * on the disk at all yet. */
	if (has_verdict() && snapshot_drop_memory(self->dir, err) < 0)
		return -1;
	if (unlinkat(self->dir, "vmstate", 0) < 0 && errno != ENOENT)
		return fail_errno(err, "remove vmstate");
	return vmm_resume(&self->vmm, err);
}

static void note_start(struct supervisor *self, const char *how)
{
	const struct machine *machine = &self->sandbox.machine;

	note(self, "%s by %s %s (%s), pid %d, uid %u", how, machine->vmm, machine->vmm_version,
	     machine->kvm ? "KVM" : "emulation", self->vmm.process.pid, self->vmm.config.uid);
}

static int limit_cpu(struct supervisor *self, struct error *err)
{
	const uint64_t quota = self->sandbox.terms.cpu_percent;

	return quota ? vmm_limit_cpu(&self->vmm, quota, err) : 0;
}

int vm_start(struct supervisor *self, struct error *err)
{
	const deadline_t deadline = deadline_in(self->limits.start_ms);
	const bool saved = file_exists(self->dir, "vmstate");
	/* Such a guest may make no connection until it has dropped its old ones. */
	const bool was_online = saved && file_exists(self->dir, NAMES_FILE);

	if (configure(self, err) < 0 ||
	    (!was_online && route_everything_home(self->netns, err) < 0) ||
	    (saved ? restore(self, err) : boot(self, deadline, err)) < 0)
		return -1;
	if (!saved)
		vm_publish(self);
	note_start(self, saved ? "restored" : "booted");
	if (agent_greet(self, !saved, was_online ? GREETING_RESET_TCP : 0, deadline, err) < 0 ||
	    (was_online && route_everything_home(self->netns, err) < 0))
		return -1;
	return limit_cpu(self, err);
}

int vm_take_over(struct supervisor *self, struct error *err)
{
	self->paused_for = NULL;
	self->paused_for_room = self->clock_behind = false;
	if (vmm_resume(&self->vmm, err) < 0)
		return -1;
	idle_begin(self);
	note_start(self, "restored for the pool");
	if (agent_greet(self, false, 0, deadline_in(self->limits.start_ms), err) < 0)
		return -1;
	return limit_cpu(self, err);
}

bool vm_paused(const struct supervisor *self)
{
	return self->paused_for || self->paused_for_room;
}

static const char *pause_reason(const struct supervisor *self)
{
	return self->paused_for_room ? "the store is full"
	       : self->paused_for    ? self->paused_for
				     : "";
}

void vm_publish(const struct supervisor *self)
{
	publish(self, vm_paused(self) ? STATE_PAUSED : STATE_RUNNING, pause_reason(self));
}

int vm_hold_still(struct supervisor *self, bool still, struct error *err)
{
	if ((still ? vmm_pause : vmm_resume)(&self->vmm, err) == 0)
		return 0;
	/* A VMM that fails at this is in a state that nobody knows. */
	vm_request_end(self, err->text, FATE_LOST);
	return -1;
}

int vm_settle(struct supervisor *self, bool was_paused, struct error *err)
{
	const bool paused = vm_paused(self);

	if (paused != was_paused) {
		if (vm_hold_still(self, paused, err) < 0)
			return -1;
		self->clock_behind = true;
		note(self, "%s%s", paused ? "paused: " : "resumed", pause_reason(self));
	}
	vm_publish(self);
	return 0;
}

int vm_set_paused(struct supervisor *self, const char *reason, struct error *err)
{
	const bool was_paused = vm_paused(self);

	self->paused_for = reason;
	return vm_settle(self, was_paused, err);
}

void vm_request_end(struct supervisor *self, const char *reason, enum fate fate)
{
	if (!self->ending)
		self->ending = copy_string(reason);
	self->fate = fate > self->fate ? fate : self->fate;
}

int vm_withdraw(struct supervisor *self, struct error *err)
{
	gateway_kill(self);
	vmm_kill(&self->vmm);
	close_fd(&self->slot);
	return sandbox_withdraw(&self->store, self->dir, self->sandbox.id, err);
}

int vm_end(struct supervisor *self, struct error *err)
{
	gateway_stop(self);

	autofree char *own_reason = vmm_stop(&self->vmm);

	if (own_reason && (self->fate == FATE_LOST || self->leash >= 0)) {
		free_pointer(&self->ending);
		self->ending = take(own_reason);
	}
	close_fd(&self->slot);
	if (self->fate == FATE_REMOVED)
		return sandbox_erase(&self->store, self->dir, self->sandbox.id, err);

	const int result = self->fate == FATE_ROLLED_BACK ? snapshot_adopt_next(self->dir, err) : 0;
	const enum state state =
		file_exists(self->dir, "vmstate") ? STATE_SUSPENDED : STATE_STOPPED;

	unlinkat(self->dir, SUPERVISOR_SOCKET, 0);
	if (state == STATE_STOPPED)
		snapshot_unlink_memory(self->dir);
	note(self, "%s: %s", state_names[state], self->ending);
	publish(self, state, self->ending);
	return result;
}
