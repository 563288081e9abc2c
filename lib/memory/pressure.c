#include "memory/pressure.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/units.h"
#include "ipc/supervisor.h"
#include "layout/layout.h"
#include "store/tenant.h"

#define ADMISSION_TIMEOUT SECONDS(20)
#define ADMISSION_RETRY_MS 250

/* If the VMs hold this little, the shortage is caused by other programs. */
static bool is_negligible(const struct host_memory *host, uint64_t bytes)
{
	return bytes < host->low;
}

bool pressure_is_over_share(const struct store *store, const struct host_memory *host,
			    const struct memory_users *users, const struct scope *scope,
			    uint64_t more)
{
	const struct scope tenant = tenant_find(store, scope);

	return !is_negligible(host, memory_users_total(users) + more) &&
	       memory_users_over_share(users, &tenant, more);
}

static void send_relieve(const struct store *store, const struct memory_user *user, bool if_idle)
{
	autojson struct json *request = supervisor_new_request("relieve");
	autoclose int dir = dir_open(store->dir, user->path, NULL);
	autoclose int connection =
		dir < 0 ? -1 : unix_connect(dir, SUPERVISOR_SOCKET, SOCK_SEQPACKET | SOCK_NONBLOCK);

	json_add_bool(request, "idle", if_idle);
	if (connection >= 0)
		json_send(connection, request, -1);
}

static bool is_idle_within(const struct memory_user *user, const struct scope *within)
{
	return user->prewarmed || (user->idle && scope_contains(within, scope_text(&user->scope)));
}

static uint64_t idle_bytes(const struct memory_users *users, const struct scope *within)
{
	uint64_t bytes = 0;

	items_each(user, users->items, users->count)
		bytes += is_idle_within(user, within) ? user->memory.anonymous : 0;
	return bytes;
}

static bool evict_idle_within(const struct store *store, const struct memory_users *users,
			      const struct scope *within, uint64_t wanted)
{
	uint64_t freed = 0;

	items_each(user, users->items, users->count) {
		if (freed >= wanted || !is_idle_within(user, within))
			continue;
		send_relieve(store, user, true);
		freed += user->memory.anonymous;
	}
	return freed >= wanted;
}

bool pressure_evict_idle(const struct store *store, const struct memory_users *users,
			 uint64_t wanted)
{
	return evict_idle_within(store, users, &(struct scope){ "" }, wanted);
}

const struct memory_user *pressure_next_victim(const struct host_memory *host,
					       const struct memory_users *users)
{
	/* The memory of a VMM that is exiting is about to become available, and may be enough. */
	items_each(user, users->items, users->count)
		if (!user->memory.resident)
			return NULL;
	if (host->available >= host->critical && is_negligible(host, memory_users_total(users)))
		return NULL;
	return memory_users_top_consumer(users);
}

void pressure_notify_victim(const struct store *store, const struct memory_user *user)
{
	send_relieve(store, user, false);
}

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

int pressure_admit(const struct store *store, const struct scope *scope, uint64_t bytes,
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

		if ((over_share && idle_bytes(&users, within) < lacking) ||
		    !deadline_left(deadline))
			return refuse(&host, &tenant, over_share, needed, err);
		evict_idle_within(store, &users, within, lacking);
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

int pressure_admit_restore(const struct store *store, const struct scope *scope, int dir,
			   struct error *err)
{
	const struct host_memory host = host_memory_read(store);
	struct stat info = { 0 };

	fstatat(dir, MEMORY_FILE, &info, 0);

	const uint64_t saved = (uint64_t)info.st_blocks * S_BLKSIZE;

	if (host.available >= host.enough + saved)
		return 0;
	if (pressure_admit(store, scope, has_other_tenants(store, scope) ? saved : NEW_VM_BYTES,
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

int pressure_admit_prewarmed(const struct store *store, struct error *err)
{
	const struct host_memory host = host_memory_read(store);
	const uint64_t needed = 2 * host.low + NEW_VM_BYTES;

	return host.available < needed ? refuse(&host, &(struct scope){ "" }, false, needed, err)
				       : 0;
}
