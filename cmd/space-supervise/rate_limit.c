/* Limits the guest to its disk and network rates, and to its scope's share of a busy disk. */
#include "supervisor.h"

#include <string.h>
#include <sys/eventfd.h>

#define UPDATE_MS 100
/* Long enough to answer the handshake, which must not fail because of a low limit. */
#define GRACE_TIME SECONDS(2)
/* The largest request that Linux makes of a virtio disk. */
#define LARGEST_REQUEST (4 * MIB)

static struct disk_rate wanted_disk_limit(const struct supervisor *self)
{
	const struct rate_limit_state *rates = &self->rates;
	const struct rate_limits own = deadline_left(rates->exempt_until)
					       ? (struct rate_limits){ 0 }
					       : self->sandbox.lifecycle.rates;
	const uint64_t share = rates->throttle.limit;

	if (share && (!own.disk_bytes || share < own.disk_bytes))
		return (struct disk_rate){ share, own.disk_operations, 0 };
	return (struct disk_rate){ own.disk_bytes, own.disk_operations,
				   own.disk_bytes ? LARGEST_REQUEST : 0 };
}

static int limit_disk(struct supervisor *self, struct error *err)
{
	const struct disk_rate wanted = wanted_disk_limit(self);

	if (memcmp(&wanted, &self->rates.disk, sizeof wanted) == 0)
		return 0;
	self->rates.disk = wanted;
	return vmm_limit_disk(&self->vmm, &wanted, err);
}

/* Ends the VM on failure, because a guest must not keep running without its limits. */
static void limit_disk_or_end(struct supervisor *self)
{
	struct error err;

	if (!self->end_reason && limit_disk(self, &err) < 0)
		vm_request_end(self, err.text, END_LOST);
}

static int limit_network(struct supervisor *self, struct error *err)
{
	const uint64_t wanted = self->sandbox.lifecycle.rates.network_bytes;

	if (wanted != self->rates.network_bytes && tproxy_limit_rate(self->netns, wanted, err) < 0)
		return -1;
	self->rates.network_bytes = wanted;
	return 0;
}

void rate_limit_allow_handshake(struct supervisor *self)
{
	self->rates.exempt_until = deadline_in(GRACE_TIME);
}

int rate_limit_enforce(struct supervisor *self, struct error *err)
{
	self->rates.exempt_until = 0;
	return limit_network(self, err) < 0 ? -1 : limit_disk(self, err);
}

void rate_limit_exempt(struct supervisor *self, bool exempt)
{
	self->rates.exempt_until = exempt ? NEVER : 0;
	limit_disk_or_end(self);
}

int rate_limit_begin(struct supervisor *self, struct error *err)
{
	return flusher_start(&self->rates.flusher, self->dir, self->vmm.process.pid, err);
}

int rate_limit_event_fd(const struct supervisor *self)
{
	const struct rate_limit_state *rates = &self->rates;

	return rates->flusher.running && rates->next_update == NEVER ? rates->flusher.flush_event
								     : -1;
}

static void update_share(struct supervisor *self)
{
	struct rate_limit_state *rates = &self->rates;
	const char *name = self->vmm.config.cgroup.name;
	CLEANUP(disk_users_free)
	struct disk_users others = disk_bandwidth_others(&self->store, name);
	const struct throttle_sample sample = {
		.now = deadline_in(0),
		.vmm_bytes = flusher_vmm_bytes(&rates->flusher),
		.progress = flusher_progress(&rates->flusher),
		.scope = &self->sandbox.scope,
		.others = &others,
		.own_limit = deadline_left(rates->exempt_until)
				     ? 0
				     : self->sandbox.lifecycle.rates.disk_bytes,
	};

	if (rates->next_update == NEVER) {
		throttle_begin(&rates->throttle, &sample);
	} else if (!throttle_update(&rates->throttle, &sample) ||
		   (vm_paused(self) && !rates->throttle.limit)) {
		rates->next_update = NEVER;
		disk_bandwidth_withdraw(&self->store, name);
		return;
	}
	rates->next_update = deadline_in(UPDATE_MS);

	const struct disk_user own = throttle_describe(&rates->throttle, sample.scope);

	disk_bandwidth_publish(&self->store, name, &own);
}

void rate_limit_run(struct supervisor *self)
{
	const int wake = rate_limit_event_fd(self);
	eventfd_t flushes;

	if (wake >= 0 ? eventfd_read(wake, &flushes) == 0
		      : deadline_left(self->rates.next_update) == 0) {
		/* Clear the eventfd, so that only a later flush wakes us once the guest is idle. */
		eventfd_read(self->rates.flusher.flush_event, &flushes);
		update_share(self);
	}
	limit_disk_or_end(self);
}

void rate_limit_end(struct supervisor *self)
{
	if (self->rates.next_update != NEVER)
		disk_bandwidth_withdraw(&self->store, self->vmm.config.cgroup.name);
	self->rates.next_update = NEVER;
	flusher_stop(&self->rates.flusher);
}
