/* Starts the VM: by a restore, by a boot, or by resuming a pre-warmed VM that has been claimed. */
#include "supervisor.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "base/text.h"
#include "ipc/gateway.h"
#include "jail/privilege.h"
#include "layout/layout.h"
#include "net/netns.h"
#include "net/routing.h"
#include "snapshot/checkpoint.h"

#define BOOT_CHECK_MS 100
#define REPAIR_TIMEOUT SECONDS(3600)

static int open_assets(struct supervisor *self, struct error *err)
{
	const struct vm_assets *assets = &self->sandbox.vm_assets;
	struct vmm_config *config = &self->vmm.config;

	config->runtime_dir = asset_open(&self->store, assets->runtime, err);
	config->kernel_dir = asset_open(&self->store, assets->kernel, err);
	config->initrd_dir = asset_open(&self->store, assets->initrd, err);
	if (config->runtime_dir < 0 || config->kernel_dir < 0 || config->initrd_dir < 0)
		return fail_context(err, "the store is damaged; run space-init");
	config->initrd = self->mode == START_RESCUE ? RESCUE_INITRD_FILE : DEFAULT_INITRD_FILE;
	if (self->mode == START_RESCUE && !file_exists(config->initrd_dir, RESCUE_INITRD_FILE))
		return fail(err, STATUS_FAILED,
			    "the store has no rescue system yet; run space-init");
	return 0;
}

static int configure(struct supervisor *self, struct error *err)
{
	const struct vm_assets *assets = &self->sandbox.vm_assets;
	struct vmm_config *config = &self->vmm.config;

	config->driver = vmm_driver_find(assets->vmm);
	if (!config->driver)
		return fail(err, STATUS_FAILED, "this release of space does not support the VMM %s",
			    assets->vmm);
	config->kvm = assets->kvm;
	config->background = self->sandbox.background;
	config->cpus = self->sandbox.resources.cpus;
	config->memory_bytes = self->sandbox.resources.memory_bytes;
	if (drives_configure(self, err) < 0)
		return -1;
	config->netns = self->netns = netns_create(err);
	if (self->netns < 0 || privilege_uid_for(self->netns, &config->uid, err) < 0)
		return -1;
	if (netns_add_tap(self->netns, &control_link, config->uid, err) < 0 ||
	    netns_add_tap(self->netns, &egress_link, config->uid, err) < 0)
		return -1;
	return tproxy_open(&self->gateway.tproxy, self->netns, err);
}

struct attempt {
	deadline_t deadline; /* for the guest to answer */
	bool repairs;	     /* the guest has found its file system damaged */
	bool grew_disk;
};

/* Returns true once the guest has reported that its agent is ready. */
static bool read_boot_report(struct supervisor *self, int reports, struct attempt *attempt)
{
	uint8_t report = BOOT_READY;

	if (recv(reports, &report, sizeof report, 0) < 0)
		return false;
	if (report == BOOT_REPAIRING && !attempt->repairs) {
		log_message(self, "the guest is repairing its filesystem");
		attempt->repairs = true;
		attempt->deadline += (deadline_t)REPAIR_TIMEOUT;
	}
	return report == BOOT_READY;
}

static int boot(struct supervisor *self, struct attempt *attempt, struct error *err)
{
	const struct sockaddr_in address =
		ipv4_address(control_link.host_address, BOOT_REPORT_PORT);
	const deadline_t started_at = deadline_in(0);
	autoclose int reports = netns_socket(self->netns, AF_INET, SOCK_DGRAM, 0, err);

	if (reports < 0)
		return -1;
	if (bind(reports, (const struct sockaddr *)&address, sizeof address) < 0)
		return fail_errno(err, "cannot listen for the guest's boot report");
	if (vmm_boot(&self->vmm, err) < 0)
		return -1;
	while (deadline_left(attempt->deadline)) {
		struct pollfd fds[] = {
			{ .fd = reports, .events = POLLIN },
			{ .fd = self->vmm.process.pidfd, .events = POLLIN },
			{ .fd = is_confirmed() ? -1 : self->owner_fd },
			{ .fd = self->vmm.output, .events = POLLIN },
		};

		poll(fds, COUNT(fds), BOOT_CHECK_MS);

		const bool given_up = !agent_should_keep_waiting(self, started_at);

		if (fds[3].revents)
			vmm_read_output(&self->vmm);
		if (fds[0].revents && read_boot_report(self, reports, attempt))
			return 0;
		if (fds[1].revents || fds[2].revents || given_up)
			return fail(err, STATUS_FAILED, "the boot was interrupted");
	}
	return fail(
		err, STATUS_FAILED, "the guest did not boot within %.4g seconds",
		(double)(self->limits.start_timeout_ms + (attempt->repairs ? REPAIR_TIMEOUT : 0)) /
			1000);
}

static int restore(struct supervisor *self, struct error *err)
{
	if (vmm_restore(&self->vmm, err) < 0)
		return -1;
	/* A new sandbox has no state of its own to go back to. */
	if (self->trial.dir < 0 && unlinkat(self->dir, VMSTATE_FILE, 0) < 0)
		return fail_errno(err, "cannot remove the file vmstate");
	return 0;
}

static void log_start(struct supervisor *self, const char *how)
{
	const struct vm_assets *assets = &self->sandbox.vm_assets;

	log_message(self, "%s by %s %s (%s), pid %d, uid %u", how, assets->vmm, assets->vmm_version,
		    assets->kvm ? "KVM" : "emulation", self->vmm.process.pid, self->vmm.config.uid);
}

static int apply_limits(struct supervisor *self, struct error *err)
{
	const uint64_t quota = self->sandbox.lifecycle.cpu_percent;

	if (quota && vmm_limit_cpu(&self->vmm, quota, err) < 0)
		return -1;
	return rate_limit_enforce(self, err);
}

/* Marks the failure as the guest's, unless the guest never had a chance to answer. Returns -1. */
static int fail_as_guest_fault(struct supervisor *self)
{
	self->guest_failed =
		self->vmm.process.pid && !self->paused_for_disk_space && !self->gave_up_waiting;
	return -1;
}

/*
 * A base snapshot can have a smaller disk than a new sandbox, and a suspended sandbox a smaller one
 * than its record. A failure here is not the saved VM's fault.
 */
static int extend_disk(struct supervisor *self, struct attempt *attempt, struct error *err)
{
	const int extended = drives_extend_root(self, err);

	attempt->grew_disk = extended > 0;
	return extended < 0 ? -1 : 0;
}

/*
 * A saved VM cannot start without its own copy of the VMM and its other assets, so a missing or
 * unusable asset counts as a failure of the guest. Returns -1.
 */
static int fail_as_asset_fault(struct supervisor *self, const struct error *err)
{
	static const int causes[] = { ENOENT, ENOEXEC, ELIBBAD, EACCES };

	items_each(cause, causes, COUNT(causes))
		self->guest_failed |= err->cause == *cause;
	return -1;
}

/*
 * A VM with no template is booting for a base snapshot, which is useless without the service. Any
 * other sandbox keeps running, so that its user can repair it.
 */
static int begin_startup(struct supervisor *self, deadline_t deadline, struct error *err)
{
	if (!startup_is_set(&self->sandbox.startup) || self->mode == START_RESCUE ||
	    agent_begin_startup(self, deadline, err) == 0)
		return 0;
	if (!*self->sandbox.template)
		return -1;
	add_reply_warning(self, REASON_START_FAILED, "%s", err->text);
	return 0;
}

/* Returns once the guest has answered. */
static int run_guest(struct supervisor *self, bool restoring, struct attempt *attempt,
		     struct error *err)
{
	/*
	 * A guest that was saved with connections must not open new ones until the handshake has
	 * reset the old ones, so its routes are added only afterwards.
	 */
	const bool was_online = restoring && file_exists(self->dir, RESOLVED_NAMES_FILE);
	/* A guest that is woken or forked with its memory has its volumes mounted already. */
	const bool needs_mounts = !restoring || (self->trial.dir < 0 && !*self->sandbox.parent);

	if (open_assets(self, err) < 0)
		return restoring ? fail_as_asset_fault(self, err) : -1;
	if (configure(self, err) < 0 || (!restoring && drives_extend_root(self, err) < 0) ||
	    (!was_online && route_add_local_default(self->netns, err) < 0))
		return -1;
	if ((restoring ? restore(self, err) : boot(self, attempt, err)) < 0)
		return restoring && !self->vmm.process.pid ? fail_as_asset_fault(self, err)
							   : fail_as_guest_fault(self);
	if (restoring && extend_disk(self, attempt, err) < 0)
		return -1;
	if (restoring && vmm_resume(&self->vmm, err) < 0)
		return fail_as_guest_fault(self);
	log_start(self, restoring ? "restored" : "booted");
	rate_limit_allow_handshake(self);
	/* The repair has made the disk errors that the guest's kernel reported obsolete. */
	if (attempt->repairs)
		self->vmm.disk_error = NULL;
	if (agent_handshake(self, !restoring, was_online ? HANDSHAKE_RESET_TCP : 0,
			    attempt->deadline, err) < 0)
		return fail_as_guest_fault(self);
	if ((was_online && route_add_local_default(self->netns, err) < 0) ||
	    (needs_mounts && volumes_mount_all(self, err) < 0) ||
	    (!restoring && begin_startup(self, attempt->deadline, err) < 0))
		return -1;
	vm_disable_vmm_timeout(self);
	return 0;
}

/*
 * Keeps a checkpoint from before a rescue or a repair. The boot ran on a trial copy, so the
 * sandbox's own files are still unchanged.
 */
static int keep_state_before_boot(struct supervisor *self, bool repaired, struct error *err)
{
	const struct sandbox_ref target = { &self->store, self->dir, self->sandbox.id };

	if (self->mode == START_RESCUE) {
		/* An earlier rescue may have done harm, so the state from before it stays too. */
		autofree char *name = checkpoint_check_free(self->dir, BEFORE_RESCUE, NULL) == 0
					      ? copy_string(BEFORE_RESCUE)
					      : checkpoint_new_name(BEFORE_RESCUE "-");

		return checkpoint_preserve_as_new(&target, self->dir, name, err);
	}
	if (!repaired)
		return 0;
	if (checkpoint_preserve(&target, self->dir, BEFORE_REPAIR, err) < 0)
		return -1;
	add_reply_warning(
		self, REASON_DISK_REPAIRED,
		"the guest's filesystem was damaged and has been repaired (see space-logs); the damaged disk is kept as the checkpoint " BEFORE_REPAIR);
	return 0;
}

static int record_boot(struct supervisor *self, const struct status_report *before,
		       struct error *err)
{
	self->sandbox.rebooted_at = realtime_ms();
	COPY_INTO(self->sandbox.reboot_reason,
		  before->state == STATE_SUSPENDED   ? "the saved memory was discarded on request"
		  : same(before->reason, ON_REQUEST) ? "the sandbox was stopped on request"
						     : before->reason);
	return sandbox_save(self->dir, &self->sandbox, DURABLE, err);
}

/* The record on disk changes only once the boot has succeeded, as saved memory needs the old sizes.
 */
static int take_boot_sizes(struct supervisor *self, struct error *err)
{
	struct sandbox *sandbox = &self->sandbox;

	if ((sandbox->next_cpus || sandbox->next_memory_bytes) &&
	    checkpoints_record_sizes(self->dir, &sandbox->resources, err) < 0)
		return -1;
	sandbox_take_boot_sizes(sandbox);
	return 0;
}

static int start_existing(struct supervisor *self, struct attempt *attempt, struct error *err)
{
	const struct status_report before = state_read(self->dir);
	const bool restoring = self->mode == START_NORMAL && before.state == STATE_SUSPENDED;

	if (restoring)
		COPY_INTO(self->disk_error, before.disk_error);
	/* The guest may have ended before it could record the error on the disk. */
	if (*before.disk_error)
		self->vmm.config.init_env = CHECK_DISK_VARIABLE "=1";
	disk_space_grant_exception(self,
				   before.stopping ? PURPOSE_VM_SHUTDOWN : PURPOSE_GUEST_CLEANUP);
	if (before.state == STATE_STOPPED) {
		self->status_before_boot = allocate(sizeof before);
		*self->status_before_boot = before;
	}
	if (!restoring && take_boot_sizes(self, err) < 0)
		return -1;
	/* A boot uses the store's current VM assets, including any updates. */
	if ((!restoring && vm_assets_load(&self->store, &self->sandbox.vm_assets, NULL, err) < 0) ||
	    trial_begin(self, restoring, err) < 0 || run_guest(self, restoring, attempt, err) < 0 ||
	    apply_limits(self, err) < 0) {
		COPY_INTO(self->disk_error, attempt->repairs
						    ? "the guest's filesystem could not be repaired"
						    : before.disk_error);
		return -1;
	}
	if (attempt->grew_disk && agent_grow_disk(self, attempt->deadline, err) < 0)
		add_reply_warning(self, REASON_NEXT_BOOT, GROWS_AT_NEXT_BOOT_FORMAT, err->text);
	if (!restoring && keep_state_before_boot(self, attempt->repairs, err) < 0)
		return -1;
	/* Publish first, or the sandbox would appear lost when its `vmstate` is removed. */
	vm_publish_status(self);
	if (trial_commit(self, restoring, err) < 0)
		return -1;
	free_pointer(&self->status_before_boot);
	return restoring ? 0 : record_boot(self, &before, err);
}

/* A fork or an import may still run the guest agent of release 0.1.0, which cannot grow a disk. */
static int grow_new_disk(struct supervisor *self, deadline_t deadline, struct error *err)
{
	if (agent_grow_disk(self, deadline, err) == 0)
		return 0;
	if (self->sandbox.vm_assets.volume_drives)
		return -1;
	add_reply_warning(self, REASON_NEXT_BOOT, GROWS_AT_NEXT_BOOT_FORMAT, err->text);
	return 0;
}

static int start_new(struct supervisor *self, struct attempt *attempt, struct error *err)
{
	if (run_guest(self, file_exists(self->dir, VMSTATE_FILE), attempt, err) < 0 ||
	    (attempt->grew_disk && grow_new_disk(self, attempt->deadline, err) < 0) ||
	    apply_limits(self, err) < 0)
		return -1;
	if (attempt->repairs)
		add_reply_warning(
			self, REASON_DISK_REPAIRED,
			"the sandbox was created from a damaged filesystem; the sandbox's copy has been repaired");
	vm_publish_status(self);
	return 0;
}

int vm_start(struct supervisor *self, struct error *err)
{
	struct attempt attempt = { .deadline = deadline_in(self->limits.start_timeout_ms) };

	if ((is_confirmed() ? start_existing : start_new)(self, &attempt, err) < 0)
		return -1;
	return disk_space_begin(self, err);
}

int vm_resume_claimed(struct supervisor *self, struct error *err)
{
	self->pause_reason = NULL;
	self->paused_for_disk_space = self->clock_needs_sync = false;
	/*
	 * Do this first: the creator is about to make the store's file system commit, which blocks
	 * every write to it.
	 */
	idle_begin(self);
	log_start(self, "restored for the pool");
	if (vmm_resume(&self->vmm, err) < 0 ||
	    agent_handshake(self, false, 0, deadline_in(self->limits.start_timeout_ms), err) < 0 ||
	    volumes_reload(self, err) < 0 || volumes_mount_all(self, err) < 0)
		return -1;
	return apply_limits(self, err);
}
