#include "memory/pressure.h"

#include <sys/socket.h>

#include "base/io.h"
#include "ipc/supervisor.h"
#include "layout/layout.h"
#include "store/tenant.h"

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

uint64_t pressure_idle_bytes(const struct memory_users *users, const struct scope *within)
{
	uint64_t bytes = 0;

	items_each(user, users->items, users->count)
		bytes += is_idle_within(user, within) ? user->memory.anonymous : 0;
	return bytes;
}

bool pressure_evict_idle(const struct store *store, const struct memory_users *users,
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
