#include "memory/admission.h"

#include <errno.h>
#include <poll.h>
#include <sys/stat.h>

#include "base/io.h"
#include "layout/layout.h"
#include "memory/pressure.h"
#include "store/tenant.h"

#define ADMISSION_TIMEOUT SECONDS(20)
#define ADMISSION_RETRY_MS 250

static int refuse(const struct host_memory *host, const struct scope *tenant, bool over_share,
		  uint64_t needed, struct error *err)
{
	const bool tenant_at_fault = over_share && *tenant->path;
	autofree char *share_note =
		format_string("; the rest is kept for scopes that use less than %s", tenant->path);

	error_set(err, STATUS_NO_CAPACITY,
		  "the host is low on memory: at least %s of its %s must be available%s; "
		  "suspend or remove some sandboxes, or try again later",
		  format_size(needed).text, format_size(host->limit).text,
		  tenant_at_fault ? share_note : "");
	error_set_cause(err, tenant_at_fault ? EDQUOT : EAGAIN);
	error_set_reason(err, tenant_at_fault ? REASON_SHARE_USED : REASON_MEMORY_LOW);
	return -1;
}

int memory_admit(const struct store *store, const struct scope *scope, uint64_t bytes,
		 struct error *err)
{
	for (const deadline_t deadline = deadline_in(ADMISSION_TIMEOUT);;) {
		const struct host_memory host = host_memory_read(store);

		if (host.available >= host.enough + bytes)
			return 0;

		automemoryusers struct memory_users users = memory_users_list(store);
		const struct scope tenant = tenant_find(store, scope), everyone = { "" };
		const bool over_share = pressure_is_over_share(store, &host, &users, scope, bytes);
		const uint64_t needed = over_share ? host.enough + bytes : host.critical;

		if (host.available >= needed)
			return 0;

		/*
		 * A tenant that is over its share may evict only its own sandboxes and pre-warmed
		 * VMs, however often it asks.
		 */
		const struct scope *within = over_share ? &tenant : &everyone;
		const uint64_t lacking = needed - host.available;

		if ((over_share && pressure_idle_bytes(&users, within) < lacking) ||
		    !deadline_left(deadline))
			return refuse(&host, &tenant, over_share, needed, err);
		pressure_evict_idle(store, &users, within, lacking);
		poll(NULL, 0, ADMISSION_RETRY_MS);
	}
}

static bool has_other_tenants(const struct store *store, const struct scope *scope)
{
	automemoryusers struct memory_users users = memory_users_list(store);
	const struct scope tenant = tenant_find(store, scope);

	items_each(user, users.items, users.count)
		if (!user->prewarmed && !tenant_owns(store, &tenant, &user->scope))
			return true;
	return false;
}

int memory_admit_restore(const struct store *store, const struct scope *scope, int dir,
			 struct error *err)
{
	const struct host_memory host = host_memory_read(store);
	struct stat info = { 0 };

	fstatat(dir, MEMORY_FILE, &info, 0);

	const uint64_t saved = (uint64_t)info.st_blocks * S_BLKSIZE;

	if (host.available >= host.enough + saved)
		return 0;
	if (memory_admit(store, scope, has_other_tenants(store, scope) ? saved : NEW_VM_BYTES,
			 err) == 0)
		return 0;

	const struct error refusal = *err;

	error_set(err, refusal.status,
		  "%s; to discard the saved memory, use space-stop --now or space-wake --cold",
		  refusal.text);
	error_set_cause(err, refusal.cause);
	error_set_reason(err, refusal.reason);
	return -1;
}

int memory_admit_prewarmed(const struct store *store, struct error *err)
{
	const struct host_memory host = host_memory_read(store);
	const uint64_t needed = 2 * host.low + NEW_VM_BYTES;

	return host.available < needed ? refuse(&host, &(struct scope){ "" }, false, needed, err)
				       : 0;
}
