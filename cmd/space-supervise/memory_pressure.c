/*
 * Keeps the guest from using up the host's memory, by the rules of lib/memory/pressure.h. A guest
 * cannot touch memory without using CPU time, so a timer on the VMM's CPU clock notices growth at
 * once and costs an idle guest almost nothing.
 */
#include "supervisor.h"

#include <signal.h>

#include "base/text.h"
#include "memory/pressure.h"

#define CPU_TICK_NS 25000000
#define GROWTH_STEP (8 * MIB)
/*
 * Other programs may use up the memory while no guest grows. The one supervisor that holds this
 * lock polls the host for that case.
 */
#define WATCH_LOCK "memory watch"
#define QUIET_CHECK_MS SECONDS(10)
#define LOW_CHECK_MS 250
/* How long idle sandboxes get to free their memory before a sandbox in use is suspended anyway. */
#define IDLE_FIRST_MS SECONDS(5)
#define SUSPEND_RETRY_MS SECONDS(5)
/* How long the sandbox of a space-run, which cannot be suspended, waits for memory. */
#define EPHEMERAL_WAIT_MS SECONDS(60)

/*
 * Also updates the watchdog's limit, which stops a guest that grows while we are too busy to check.
 */
static struct host_memory read_host_memory(struct supervisor *self)
{
	const struct host_memory host = host_memory_read(&self->store);

	watchdog_limit_memory_growth(&self->disk_watch.watchdog,
				     subtract_or_zero(host.available, host.critical) / 2);
	return host;
}

/* The lock is kept until we exit. Another supervisor takes over when its guest next runs. */
static void try_to_become_watcher(struct supervisor *self)
{
	struct memory_pressure *pressure = &self->pressure;

	if (self->sandbox.prewarmed || pressure->watches_host ||
	    deadline_left(pressure->next_lock_attempt))
		return;
	pressure->next_lock_attempt = deadline_in(QUIET_CHECK_MS);
	pressure->watches_host = store_try_lock(&self->store, WATCH_LOCK) >= 0;
	if (pressure->watches_host)
		pressure->next_check =
			deadline_earlier(pressure->next_check, pressure->next_lock_attempt);
}

void memory_pressure_begin(struct supervisor *self)
{
	const struct timespec tick = { .tv_nsec = CPU_TICK_NS };
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = PRESSURE_SIGNAL };
	struct memory_pressure *pressure = &self->pressure;
	clockid_t clock;

	if (pressure->has_cpu_timer)
		timer_delete(pressure->cpu_timer);
	self->pressure.started = true;
	try_to_become_watcher(self);
	watchdog_watch_memory(&self->disk_watch.watchdog, self->vmm.process.pid);
	read_host_memory(self);
	pressure->has_cpu_timer = clock_getcpuclockid(self->vmm.process.pid, &clock) == 0 &&
				  timer_create(clock, &event, &pressure->cpu_timer) == 0;
	if (!pressure->has_cpu_timer ||
	    timer_settime(pressure->cpu_timer, 0, &(struct itimerspec){ tick, tick }, NULL) < 0)
		log_message(
			self,
			"cannot set a timer on the VMM's CPU clock, so the VM's memory use is checked less often");
}

/*
 * Whether the VM appears in memory_users_list(). A VM that boots for a base snapshot does not, and
 * neither does a sandbox whose creator has not finished.
 */
static bool is_listed(const struct supervisor *self)
{
	return self->pressure.started && !self->sandbox.prewarmed && is_confirmed();
}

static void set_paused(struct supervisor *self, bool paused)
{
	const bool was_paused = vm_paused(self);
	struct error err;

	if (self->paused_for_memory == paused)
		return;
	self->paused_for_memory = paused;
	self->pressure.paused_at = deadline_in(0);
	self->unsynced |= paused && !was_paused;
	vm_apply_pause_state(self, was_paused, &err);
}

void memory_pressure_check_growth(struct supervisor *self)
{
	const uint64_t resident = process_memory_read(self->vmm.process.pid).resident;
	struct memory_pressure *pressure = &self->pressure;

	if (pressure->started)
		try_to_become_watcher(self);
	if (resident < pressure->resident)
		pressure->resident = resident;
	if (resident < pressure->resident + GROWTH_STEP || vm_paused(self) || !is_listed(self))
		return;
	pressure->resident = resident;

	const struct host_memory host = read_host_memory(self);

	if (host.available >= (pressure->shutting_down ? host.critical : host.low))
		return;
	pressure->next_check = deadline_in(0);
	/* Pause first, because the guest would keep growing while the other VMs are measured. */
	set_paused(self, true);

	automemoryusers struct memory_users users = memory_users_list(&self->store);

	if (host.available >= host.critical &&
	    !pressure_is_over_share(&self->store, &host, &users, &self->sandbox.scope, 0))
		set_paused(self, false);
}

static void suspend(struct supervisor *self, const char *reason)
{
	struct error err;

	if (deadline_left(self->pressure.suspend_retry))
		return;
	vm_set_origin(self, CAUSE_MEMORY_PRESSURE, NULL);
	if (suspend_for_memory(self, reason, &err) == 0) {
		self->suspended_for_memory = !self->pause_reason;
		sandbox_audit(&self->store, &self->sandbox, "sandbox.suspend", reason, NULL);
		return;
	}
	log_message(self, "%s, but the suspend failed: %s", reason, err.text);
	self->pressure.suspend_retry = deadline_in(SUSPEND_RETRY_MS);
	vm_publish_status(self);
}

static void evict_self(struct supervisor *self, const struct host_memory *host)
{
	autofree char *reason =
		format_string(MEMORY_IS_LOW ", and the scope %s used the most memory",
			      scope_text(&self->sandbox.scope));

	vm_set_origin(self, CAUSE_MEMORY_PRESSURE, NULL);
	set_paused(self, true);
	if (self->end_reason)
		return;
	if (!self->sandbox.ephemeral)
		suspend(self, reason);
	else if (host->available < host->critical / 2 ||
		 !deadline_left(self->pressure.paused_at + (deadline_t)EPHEMERAL_WAIT_MS))
		vm_request_end(self, reason, END_REMOVE);
}

static void free_memory(struct supervisor *self, const struct host_memory *host,
			const struct memory_users *users)
{
	autofree char *own_path = sandbox_path(self->sandbox.id);
	const bool idle_suffice = pressure_evict_idle(&self->store, users, &(struct scope){ "" },
						      host->enough - host->available);

	if (self->pressure.low_since == NEVER)
		self->pressure.low_since = deadline_in(0);
	if (idle_suffice && deadline_left(self->pressure.low_since + (deadline_t)IDLE_FIRST_MS))
		return;

	const struct memory_user *victim = pressure_next_victim(host, users);

	if (victim && same(victim->path, own_path))
		evict_self(self, host);
	else if (victim)
		pressure_notify_victim(&self->store, victim);
}

/* Returns whether memory is still short. */
static bool relieve(struct supervisor *self, bool asked)
{
	const bool involved = asked || self->paused_for_memory;
	struct host_memory host = read_host_memory(self);

	if (host.available >= (involved ? host.enough : host.low))
		return false;

	automemoryusers struct memory_users users = memory_users_list(&self->store);

	/*
	 * Read again, or the memory of a VM that has just ended would count as used although the VM
	 * is missing from the list.
	 */
	host = host_memory_read(&self->store);
	if (host.available >= host.enough)
		return false;
	if (host.available >= host.critical &&
	    !pressure_is_over_share(&self->store, &host, &users, &self->sandbox.scope, 0))
		set_paused(self, false);
	free_memory(self, &host, &users);
	return true;
}

static void check(struct supervisor *self, bool asked)
{
	const bool is_short = (self->sandbox.prewarmed || is_listed(self)) && relieve(self, asked);
	struct memory_pressure *pressure = &self->pressure;

	if (!is_short)
		set_paused(self, false);
	if (is_short && (self->paused_for_memory || pressure->watches_host)) {
		pressure->next_check = deadline_in(LOW_CHECK_MS);
		return;
	}
	pressure->next_check = pressure->watches_host ? deadline_in(QUIET_CHECK_MS) : NEVER;
	pressure->low_since = NEVER;
}

static void end_prewarmed(struct supervisor *self)
{
	if (prewarmed_is_in_pool(self))
		vm_request_end(self, MEMORY_IS_LOW, END_REMOVE);
}

void memory_pressure_run(struct supervisor *self)
{
	if (!deadline_left(self->pressure.next_check))
		check(self, false);
}

bool memory_pressure_allow_shutdown(struct supervisor *self, bool may_stay_paused)
{
	const struct host_memory host = read_host_memory(self);

	self->pressure.shutting_down = true;
	if (host.available >= host.critical || !may_stay_paused)
		set_paused(self, false);
	return host.available < host.critical + self->sandbox.resources.memory_bytes;
}

void memory_pressure_relieve(struct supervisor *self, bool if_idle)
{
	if (self->sandbox.prewarmed) {
		end_prewarmed(self);
	} else if (!if_idle) {
		/* The requester has already given the idle sandboxes their IDLE_FIRST_MS. */
		self->pressure.low_since = 0;
		check(self, true);
	} else if (!deadline_left(self->pressure.suspend_retry) && is_listed(self) &&
		   !self->paused_for_memory && idle_confirm(self, MEMORY_IDLE_MS)) {
		suspend(self, MEMORY_IS_LOW ", and the sandbox was idle");
	}
}
