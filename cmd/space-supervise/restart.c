/*
 * Replaces the VMM process of a running guest, for a VMM that can resize the root disk only before
 * the guest runs. The network namespace and the gateway stay, and the guest gets no handshake, so
 * its connections survive.
 */
#include "supervisor.h"

#include <unistd.h>

#include "layout/layout.h"
#include "snapshot/snapshot.h"

/* The sandbox is suspended on disk when this starts, and remains so if it fails. */
static int restore_in_new_vmm(struct supervisor *self, struct error *err)
{
	rate_limit_end(self);
	if (drives_configure(self, err) < 0 || vmm_restart(&self->vmm, err) < 0 ||
	    watchdog_watch_vmm(&self->disk_watch.watchdog, &self->vmm, err) < 0 ||
	    rate_limit_begin(self, err) < 0)
		return -1;
	memory_pressure_begin(self);
	return snapshot_drop_memory(self->dir, err);
}

int vm_restart_vmm(struct supervisor *self, struct error *err)
{
	if (save_in_place(self, err) < 0)
		return -1;
	if (restore_in_new_vmm(self, err) < 0) {
		error_prefix(err, "cannot restart the VMM");
		vm_request_end(self, err->text, END_KEEP);
		return -1;
	}
	log_message(self, "restarted the VMM as pid %d, to grow the disk", self->vmm.process.pid);
	self->clock_needs_sync = true;
	self->rates.disk = (struct disk_rate){ 0 };
	vm_publish_status(self);
	if (drives_extend_root(self, err) < 0 || rate_limit_enforce(self, err) < 0) {
		vm_request_end(self, err->text, END_LOST);
		return -1;
	}
	return vm_paused(self) ? 0 : vm_set_vmm_paused(self, false, err);
}
