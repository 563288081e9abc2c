/*
 * space-supervise: the parent process of one VM, and the only process that talks to its VMM. It
 * starts the VM, and then runs a poll loop that serves the tools' requests (lib/ipc/supervisor.h),
 * starts the gateway on demand, and enforces the sandbox's timers and limits. It exits when the VM
 * ends.
 *
 * The arguments are the store, the sandbox ID, the start timeout in milliseconds, min_free, the
 * settings directory and an enum start_mode. lib/ipc/supervisor.h lists the inherited descriptors.
 */
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/io.h"
#include "base/process.h"
#include "base/text.h"
#include "clock_timer.h"
#include "jail/cpu_share.h"
#include "jail/detach.h"
#include "layout/layout.h"
#include "policy/policy.h"
#include "pool/refill.h"
#include "sandbox/remove.h"
#include "store/audit.h"
#include "supervisor.h"

#define MAX_CONNECTIONS 2048
/* Reading the console and the gateway's log in batches limits what a noisy guest can cost us. */
#define LOG_BATCH_MS 20

enum {
	OWNER,
	VMM,
	VMM_EVENTS,
	SIGNALS,
	CONSOLE,
	TPROXY_TCP,
	TPROXY_UDP,
	TPROXY_RAW,
	GATEWAY,
	KEEPER,
	GATEWAY_LOG,
	FLUSHER,
	CLOCK_TIMER,
	LISTENER,
	FIRST_CONNECTION
};

struct loop {
	struct pollfd *fds;
	size_t count;
	int listener;
	deadline_t logs_resume;
	bool *uses_guest;  /* for each descriptor, whether its tool is calling the guest */
	int end_requester; /* the connection that asked for the VM to end, or -1 */
};

static struct loop *loop_new(void)
{
	struct loop *loop = allocate(sizeof *loop);

	*loop = (struct loop){ .fds = allocate(FIRST_CONNECTION * sizeof *loop->fds),
			       .count = FIRST_CONNECTION,
			       .end_requester = -1 };
	return loop;
}

static void add_connection(struct loop *loop, int fd)
{
	loop->fds = reallocate(loop->fds, loop->count + 1, sizeof *loop->fds);
	loop->uses_guest = reallocate(loop->uses_guest, loop->count + 1, sizeof *loop->uses_guest);
	loop->uses_guest[loop->count] = false;
	loop->fds[loop->count++] = (struct pollfd){ .fd = fd, .events = POLLIN };
}

static bool accept_connection(struct loop *loop)
{
	const int connection = loop->count < MAX_CONNECTIONS ? accept4(loop->listener, NULL, NULL,
								       SOCK_CLOEXEC | SOCK_NONBLOCK)
							     : -1;

	if (connection >= 0)
		add_connection(loop, connection);
	return connection >= 0;
}

/* This is called in the middle of a loop iteration, and may reallocate loop->fds. */
bool loop_has_pending_kill(struct loop *loop, bool with_removals)
{
	while (accept_connection(loop))
		;
	for (size_t i = FIRST_CONNECTION; i < loop->count; i++)
		if (request_would_kill(loop->fds[i].fd, with_removals))
			return true;
	return false;
}

/*
 * The process that started the sandbox has finished or died. No request is served until this
 * function returns.
 */
static void on_owner_closed(struct supervisor *self)
{
	static const char *const files[] = { DISK_FILE, SANDBOX_RECORD_FILE, POLICY_FILE, ".",
					     "..",	("../../" NAMES_DIR) };
	struct error err;

	close_fd(&self->owner_fd);
	if (self->sandbox.prewarmed)
		return;
	if (self->sandbox.ephemeral || !is_confirmed()) {
		vm_set_origin(self, CAUSE_REQUEST, NULL);
		remove_and_end(self, "the process that created the sandbox exited");
		return;
	}
	for (size_t i = 0; i < COUNT(files); i++)
		if (file_sync(self->dir, files[i], &err) < 0 && err.cause != ENOENT)
			log_message(self, "%s", err.text);
	self->trial.ready_at = deadline_in(0);
}

static void handle_signals(struct supervisor *self, int signals)
{
	for (int number; (number = signals_next(signals));) {
		if (number == SIGIO) {
			disk_space_on_write(self);
			reclaim_on_write(self);
			continue;
		}
		if (number == PRESSURE_SIGNAL) {
			if (!self->end_reason)
				memory_pressure_check_growth(self);
			continue;
		}
		if (!self->end_reason)
			agent_sync(self, SHORT_FLUSH_TIMEOUT);
		vm_request_end(self, "the supervisor received a termination signal", END_LOST);
	}
}

static void close_connection(struct supervisor *self, struct loop *loop, size_t index)
{
	if (loop->uses_guest[index])
		idle_remove_connection(self);
	close_fd(&loop->fds[index].fd);
	loop->fds[index] = loop->fds[--loop->count];
	loop->uses_guest[index] = loop->uses_guest[loop->count];
}

static void serve_connections(struct supervisor *self, struct loop *loop)
{
	for (size_t i = loop->count; i-- > FIRST_CONNECTION && !self->end_reason;) {
		const enum request_outcome outcome =
			loop->fds[i].revents ? request_serve(self, loop->fds[i].fd) : REQUEST_DONE;

		if (outcome == REQUEST_CLOSED) {
			close_connection(self, loop, i);
		} else if (outcome == REQUEST_CLAIMED) {
			self->owner_fd = take_fd(&loop->fds[i].fd);
			close_connection(self, loop, i);
		} else if (outcome == REQUEST_REPLY_AT_END) {
			loop->end_requester = loop->fds[i].fd;
		} else if (outcome == REQUEST_USES_GUEST && !loop->uses_guest[i]) {
			loop->uses_guest[i] = true;
			idle_add_connection(self);
		}
	}
	if (loop->fds[LISTENER].revents)
		accept_connection(loop);
}

static void handle_gateway_events(struct supervisor *self, struct loop *loop)
{
	const struct pollfd *fds = loop->fds;
	const pid_t before = self->gateway.pid;

	if (fds[GATEWAY_LOG].revents) {
		gateway_read_log(self);
		loop->logs_resume = deadline_in(LOG_BATCH_MS);
	}
	if (fds[KEEPER].revents && !fds[GATEWAY].revents)
		log_message(self, "the secret keeper has ended, so the gateway is stopped too");
	if (fds[GATEWAY].revents || fds[KEEPER].revents)
		gateway_stop(self);
	else if (!self->end_reason &&
		 (fds[TPROXY_TCP].revents || fds[TPROXY_UDP].revents || fds[TPROXY_RAW].revents))
		gateway_start(self);
	if (self->gateway.pid != before)
		vm_publish_status(self);
}

static bool has_no_clients(const struct supervisor *self, const struct loop *loop)
{
	return self->owner_fd < 0 && loop->count == FIRST_CONNECTION &&
	       wait_fd(loop->listener, POLLIN, -1, 0) < 0;
}

static void run_loop_once(struct supervisor *self, struct loop *loop)
{
	const bool logs_deferred = deadline_left(loop->logs_resume) > 0;
	/* The traffic of a pre-warmed VM waits for the policy of the sandbox that claims it. */
	const bool awaits_traffic = !self->gateway.pid && !self->sandbox.prewarmed;
	const deadline_t housekeeping =
		deadline_earlier(deadline_earlier(self->disk_watch.next_check, self->refill_at),
				 deadline_earlier(self->trial.kept_until, reclaim_due(self)));
	struct pollfd *fds = loop->fds;

	for (size_t i = 0; i < FIRST_CONNECTION; i++)
		fds[i].events = POLLIN;
	fds[OWNER].fd = self->owner_fd;
	fds[VMM].fd = self->vmm.process.pidfd;
	fds[VMM_EVENTS].fd = logs_deferred ? -1 : self->vmm.api;
	fds[CONSOLE].fd = logs_deferred ? -1 : self->vmm.output;
	fds[TPROXY_TCP].fd = awaits_traffic ? self->gateway.tproxy.tcp : -1;
	fds[TPROXY_UDP].fd = awaits_traffic ? self->gateway.tproxy.udp : -1;
	fds[TPROXY_RAW].fd = awaits_traffic ? self->gateway.tproxy.raw : -1;
	fds[GATEWAY].fd = self->gateway.pidfd;
	fds[KEEPER].fd = self->gateway.keeper_pidfd;
	fds[GATEWAY_LOG].fd = logs_deferred ? -1 : self->gateway.log_pipe;
	fds[FLUSHER].fd = rate_limit_event_fd(self);
	fds[LISTENER].fd = loop->count < MAX_CONNECTIONS ? loop->listener : -1;
	/*
	 * An idle guest's first write wakes poll(), so the watchdog can sleep during the wait. It
	 * must run while we are busy and cannot react.
	 */
	watchdog_enable(&self->disk_watch.watchdog, self->disk_watch.writing);
	poll(fds, loop->count,
	     deadline_left(deadline_earlier(
		     deadline_earlier(deadline_earlier(housekeeping,
						       deadline_earlier(self->pressure.next_check,
									shutdown_due(self))),
				      deadline_earlier(timers_due(self), self->rates.next_update)),
		     logs_deferred ? loop->logs_resume : NEVER)));
	watchdog_enable(&self->disk_watch.watchdog, true);
	if (fds[OWNER].revents)
		on_owner_closed(self);
	if (fds[VMM].revents)
		vm_request_end(self, "the VMM exited", END_LOST);
	if (fds[VMM_EVENTS].revents) {
		vmm_read_events(&self->vmm);
		loop->logs_resume = deadline_in(LOG_BATCH_MS);
	}
	if (self->vmm.write_failed && !vm_paused(self))
		disk_space_on_write(self);
	if (fds[CONSOLE].revents) {
		vmm_read_output(&self->vmm);
		vm_report_out_of_memory(self);
		if (vmm_guest_halted(&self->vmm)) {
			vm_set_origin(self, CAUSE_GUEST, NULL);
			vm_request_end(self, "the guest shut down", END_LOST);
		}
		loop->logs_resume = deadline_in(LOG_BATCH_MS);
	}
	if (fds[CLOCK_TIMER].revents) {
		clock_timer_restart(fds[CLOCK_TIMER].fd);
		self->clock_needs_sync = true;
	}
	/* From here on `fds` may be stale, because loop->fds can be reallocated. */
	if (fds[SIGNALS].revents)
		handle_signals(self, fds[SIGNALS].fd);
	handle_gateway_events(self, loop);
	vm_record_disk_error(self, self->vmm.disk_error);
	if (!self->end_reason && deadline_left(self->trial.kept_until) == 0)
		trial_discard_previous(self);
	if (!self->end_reason && deadline_left(self->disk_watch.next_check) == 0)
		disk_space_check_if_written(self);
	if (!self->end_reason)
		memory_pressure_run(self);
	serve_connections(self, loop);
	rate_limit_run(self);
	if (!self->end_reason)
		timers_run(self);
	if (!self->end_reason)
		shutdown_run(self);
	if (!self->end_reason)
		reclaim_run(self);
	if (!self->end_reason)
		drives_run(self);
	agent_correct_clock(self);
	/*
	 * Check in this order, because a claimer connects before it takes the VM out of the pool.
	 */
	if (self->sandbox.prewarmed && !prewarmed_is_in_pool(self) && has_no_clients(self, loop))
		prewarmed_abandon(self);
	if (!self->end_reason)
		refill_run(self);
}

static int prepare(struct supervisor *self, char **argv, struct loop *loop, struct error *err)
{
	uint64_t mode;

	if (parse_number(argv[6], START_NORMAL, START_RESCUE, &mode, err) < 0 ||
	    parse_number(argv[3], 1, INT64_MAX, &self->limits.start_timeout_ms, err) < 0 ||
	    parse_number(argv[4], 0, INT64_MAX, &self->limits.min_free, err) < 0 ||
	    store_open(&self->store, argv[1], err) < 0 ||
	    sandbox_load(self->dir, &self->sandbox, err) < 0 ||
	    state_mark_supervised(self->dir, err) < 0)
		return -1;
	self->mode = (enum start_mode)mode;
	loop->fds[SIGNALS].fd =
		signals_open((const int[]){ SIGHUP, SIGINT, SIGTERM, SIGIO, PRESSURE_SIGNAL, 0 });
	loop->listener = unix_listen(self->dir, SUPERVISOR_SOCKET, SOCK_SEQPACKET | SOCK_NONBLOCK);
	if (loop->listener < 0 || loop->fds[SIGNALS].fd < 0)
		return fail_errno(err, "cannot listen on the supervisor's socket");
	loop->fds[CLOCK_TIMER].fd = clock_timer_open();
	if (loop->fds[CLOCK_TIMER].fd < 0)
		return fail_errno(err, "cannot create a timer");

	const struct cgroup_location cgroup = { self->store.cgroup,
						self->sandbox.prewarmed ? NULL
									: self->sandbox.scope.path,
						sandbox_cgroup_name(self->dir) };

	vmm_init(&self->vmm, &(struct vmm_config){ .dir = self->dir, .cgroup = cgroup });
	return 0;
}

/* Ends the VM, and reports how it ended to every process that is still connected. */
static void finish(struct supervisor *self, const struct loop *loop)
{
	struct error failure, ending;

	if (self->sandbox.ephemeral || self->sandbox.prewarmed)
		self->end_action = END_REMOVE;
	if (self->sandbox.prewarmed)
		prewarmed_leave_pool(self);

	/* A volume can be checked in only when the VMM has exited. */
	const bool answered = self->end_action == END_REMOVE && loop->end_requester >= 0 &&
			      !attachments_have_mode(&self->volumes, VOLUME_RW) &&
			      vm_kill_and_unpublish(self, &failure) == 0;

	if (answered)
		send_reply(self, loop->end_requester, NULL, -1);
	if (self->end_action == END_LOST)
		idle_assume_busy(self);

	const bool failed = vm_end(self, &failure) < 0;

	error_set(&ending, STATUS_FAILED, "%s", self->end_reason);
	ending.cause = self->guest_failed ? ESTALE : 0;
	ending.reason = self->start_failure;
	supervisor_reply(self->owner_fd, &ending, NULL, -1);
	if (self->end_action == END_KEEP && file_exists(self->dir, VMSTATE_FILE)) {
		error_set(&ending, STATUS_CONFLICT, "the sandbox was suspended (%s)",
			  self->end_reason);
		ending.reason = REASON_SUSPENDED;
	} else {
		error_set(&ending, STATUS_CONFLICT, "%s", self->end_reason);
		ending.reason = self->end_action == END_LOST ? REASON_PROCESSES_LOST : REASON_NONE;
	}
	ending.cause = EPIPE;
	for (size_t i = FIRST_CONNECTION; i < loop->count; i++) {
		const int connection = loop->fds[i].fd;

		if (connection != loop->end_requester)
			supervisor_reply(connection, &ending, NULL, -1);
		else if (!answered)
			send_reply(self, connection, failed ? &failure : NULL,
				   self->end_action == END_ROLL_BACK ? self->dir : -1);
	}
	/* The freed capacity may allow a pool to start another pre-warmed VM. */
	if (is_confirmed())
		pools_request_refill(&self->store);
}

/*
 * The last process of a scope removes the scope's cgroups. Close all descriptors first, so that
 * nobody waits for our locks meanwhile.
 */
static void leave_cpu_share(const struct supervisor *self)
{
	close_range(OWNER_FD, ~0U, 0);
	if (self->store.path && !self->sandbox.prewarmed)
		cpu_share_leave(self->store.cgroup, self->sandbox.scope.path);
}

static struct supervisor the_supervisor = { .dir = SANDBOX_DIR_FD,
					    .owner_fd = OWNER_FD,
					    .slot = CAPACITY_SLOT_FD,
					    .netns = -1,
					    .trial = { .dir = -1, .kept_until = NEVER },
					    .rates = { .next_update = NEVER,
						       .exempt_until = NEVER },
					    .reclaim.due = NEVER,
					    .disk_watch = { .purpose = PURPOSE_GUEST_WRITE,
							    .max_allocated = UINT64_MAX,
							    .volumes_dir = -1,
							    .watchdog = WATCHDOG_INIT },
					    .pressure = { .next_check = NEVER, .low_since = NEVER },
					    .refill_at = NEVER };

static void forward_warning(enum reason reason, const char *text)
{
	add_reply_warning(&the_supervisor, reason, "%s", text);
}

int main(int argc, char **argv)
{
	struct supervisor *const self = &the_supervisor;
	struct error err;

	if (argc != 7 || fcntl(CONFIRM_FD, F_GETFD) < 0 ||
	    close_range(OWNER_FD, ~0U, CLOSE_RANGE_CLOEXEC) < 0) {
		fputs("space-supervise: this program is not meant to be run by hand; see space-supervise(8)\n",
		      stderr);
		return STATUS_INVALID;
	}
	detach_from_caller();
	audit_set_actor("space-supervise");
	warning_set_handler(forward_warning);

	struct loop *loop = loop_new();

	self->loop = loop;
	self->log = logfile_init(self->dir, SUPERVISOR_LOG_FILE, 128 * KIB);
	self->argv_id = argv[2];
	setenv("SPACE_ETC", argv[5], true);
	gateway_init(self);
	if (prepare(self, argv, loop, &err) < 0) {
		send_reply(self, self->owner_fd, &err, -1);
		leave_cpu_share(self);
		return STATUS_FAILED;
	}
	idle_load_previous(self);

	/* The tool that wakes a sandbox has recorded who asked for that. */
	const struct event_origin origin = state_read(self->dir).origin;

	events_set_origin(origin.cause, origin.actor);
	self->reclaim.has_own_blocks = is_confirmed();
	if (vm_start(self, &err) < 0 || rate_limit_begin(self, &err) < 0) {
		self->start_failure = err.reason;
		vm_request_end(self, err.text, is_confirmed() ? END_LOST : END_REMOVE);
	} else {
		vm_record_disk_error(self, self->vmm.disk_error);
		send_reply(self, self->owner_fd, NULL, -1);
		memory_pressure_begin(self);
		timers_restart(self);
		idle_begin(self);
		refill_schedule(self);
	}
	while (!self->end_reason)
		run_loop_once(self, loop);
	finish(self, loop);
	rate_limit_end(self);
	leave_cpu_share(self);
	return 0;
}
