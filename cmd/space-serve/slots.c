#include "slots.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "base/io.h"
#include "base/lock.h"
#include "base/text.h"
#include "base/units.h"
#include "store/runtime_dir.h"
#include "store/settings.h"

/* A release that changes the layout must change this name. */
#define TABLE_FILE "connections-1"
#define MAX_SLOTS (1 << 18)
#define SWEEP_INTERVAL_US 2000000
#define MIN_ANONYMOUS_LIMIT 8
#define MIN_REQUEST_MEMORY GIB

struct slot_entry {
	_Atomic uint64_t slot_class;
	_Atomic uint64_t tenant, payer; /* hashes of the tenant's scope and of the payer's ID */
	_Atomic uint64_t anonymous_since_us;
	_Atomic uint64_t memory;
};

struct shared_slots {
	struct server_counters counters;
	_Atomic uint64_t swept_at_us;
	_Atomic uint64_t count; /* how many entries the file has storage for */
	struct slot_entry entries[MAX_SLOTS];
};

/* The amounts in use in one slot class, including the claim that is being checked. */
struct usage {
	uint64_t all, tenant, payer;
};

/* Writing to a part of the mapping that has no storage would raise SIGBUS. */
static int allocate_entries(int file, uint64_t count, struct error *err)
{
	errno = posix_fallocate(file, 0,
				(off_t)(offsetof(struct shared_slots, entries) +
					count * sizeof(struct slot_entry)));
	return errno ? fail_errno(err, "cannot extend the connection table") : 0;
}

int slots_open(struct slot_table *table, const struct store *store, uint64_t max_connections,
	       struct error *err)
{
	autoclose int file = runtime_dir_open_file(store, TABLE_FILE, err);

	if (file < 0 || allocate_entries(file, 0, err) < 0)
		return -1;

	struct shared_slots *shared =
		mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);

	if (shared == MAP_FAILED)
		return fail_errno(err, "cannot map the connection table");
	*table = (struct slot_table){ take_fd(&file), shared, &shared->counters, max_connections };
	return 0;
}

int slots_unmap(const struct slot_table *table, struct error *err)
{
	return munmap(table->shared, sizeof *table->shared) < 0
		       ? fail_errno(err, "cannot unmap the connection table")
		       : 0;
}

/* A lock belongs to an open file description, so each holder needs its own. */
static int reopen(const struct slot_table *table, struct error *err)
{
	return file_open(AT_FDCWD, fd_path(table->file).text, O_RDWR, err);
}

void slots_sweep(const struct slot_table *table)
{
	struct shared_slots *shared = table->shared;
	autoclose int file = reopen(table, NULL);

	shared->swept_at_us = monotonic_us();
	for (uint64_t i = 0; i < shared->count; i++) {
		if (shared->entries[i].slot_class == SLOT_FREE ||
		    range_try_lock(file, LOCK_BYTE(i), F_WRLCK) < 0)
			continue;
		shared->entries[i].slot_class = SLOT_FREE;
		range_try_lock(file, LOCK_BYTE(i), F_UNLCK);
	}
}

static void sweep_if_due(const struct slot_table *table)
{
	if (monotonic_us() - table->shared->swept_at_us >= SWEEP_INTERVAL_US)
		slots_sweep(table);
}

static uint64_t count_anonymous_after(const struct slot_table *table, uint64_t time_us)
{
	const uint64_t entries = table->shared->count;
	uint64_t count = 0;

	items_each(entry, &table->shared->entries[0], entries)
		count += entry->slot_class == SLOT_ANONYMOUS && entry->anonymous_since_us > time_us;
	return count;
}

uint64_t slots_count_anonymous(const struct slot_table *table)
{
	sweep_if_due(table);
	return count_anonymous_after(table, 0);
}

uint64_t slots_anonymous_limit(const struct slot_table *table)
{
	const uint64_t eighth = table->max_connections / 8;

	return eighth > MIN_ANONYMOUS_LIMIT ? eighth : MIN_ANONYMOUS_LIMIT;
}

int slot_take(const struct slot_table *table, struct slot *slot, struct error *err)
{
	struct shared_slots *shared = table->shared;
	autoclose int lock = reopen(table, err);

	if (lock < 0)
		return -1;
	sweep_if_due(table);
	for (uint64_t i = 0; i < MAX_SLOTS; i++) {
		uint64_t count = shared->count;

		if ((i < count && shared->entries[i].slot_class != SLOT_FREE) ||
		    range_try_lock(lock, LOCK_BYTE(i), F_WRLCK) < 0)
			continue;
		if (i >= count && allocate_entries(table->file, i + 1, err) < 0)
			return -1;
		while (i >= count && !atomic_compare_exchange_weak(&shared->count, &count, i + 1))
			;
		*slot = (struct slot){ table, &shared->entries[i], take_fd(&lock) };
		slot_make_anonymous(slot);
		return 0;
	}
	return fail_try_later(err, "the connection table is full");
}

void slot_release(struct slot *slot)
{
	if (slot->entry)
		take(slot->entry)->slot_class = SLOT_FREE;
	close_fd(&slot->lock);
}

enum slot_class slot_get_class(const struct slot *slot)
{
	return (enum slot_class)slot->entry->slot_class;
}

void slot_make_anonymous(struct slot *slot)
{
	slot->entry->memory = 0;
	slot->entry->anonymous_since_us = monotonic_us();
	slot->entry->slot_class = SLOT_ANONYMOUS;
}

bool slot_should_evict(const struct slot *slot, bool was_answered)
{
	const uint64_t since_us = slot->entry->anonymous_since_us;
	const uint64_t newer = count_anonymous_after(slot->table, since_us);
	const uint64_t limit = slots_anonymous_limit(slot->table);
	const uint64_t grace_ms = newer >= 2 * limit ? ANONYMOUS_GRACE_MS / 2 : ANONYMOUS_GRACE_MS;

	return newer >= limit && (was_answered || (monotonic_us() - since_us) / 1000 >= grace_ms);
}

/* Adds up the connections in the slot's class or, if OF_MEMORY, their reserved memory. */
static struct usage sum_usage(const struct slot *slot, bool of_memory)
{
	const uint64_t slot_class = slot->entry->slot_class, tenant = slot->entry->tenant,
		       payer = slot->entry->payer, entries = slot->table->shared->count;
	struct usage usage = { 0 };

	items_each(entry, &slot->table->shared->entries[0], entries) {
		const uint64_t amount = entry->slot_class != slot_class ? 0
					: of_memory			? entry->memory
									: 1;

		usage.all += amount;
		usage.tenant += entry->tenant == tenant ? amount : 0;
		usage.payer += entry->payer == payer ? amount : 0;
	}
	return usage;
}

static char *describe_limit(enum slot_class slot_class, bool of_memory, uint64_t amount)
{
	if (of_memory)
		return format_string("%s of request memory", format_size(amount).text);
	return format_string("%" PRIu64 " %sconnection%s", amount,
			     slot_class == SLOT_PREVIEW ? "preview " : "", amount == 1 ? "" : "s");
}

/*
 * A payer may use a quarter of the CAPACITY, and its tenant may use half of what the other tenants
 * leave. One tenant therefore cannot take everything, and each further greedy tenant gets less.
 */
static int check_shares(const struct slot *slot, bool of_memory, uint64_t capacity,
			const struct payer *payer, struct error *err)
{
	const struct usage usage = sum_usage(slot, of_memory);
	const uint64_t others = usage.all - usage.tenant;
	const uint64_t payer_limit = (capacity + 3) / 4;
	const uint64_t tenant_limit = others < capacity ? (capacity - others + 1) / 2 : 0;

	if (usage.payer <= payer_limit && usage.tenant <= tenant_limit)
		return 0;

	const bool payer_over_limit = usage.payer > payer_limit;
	autofree char *limit = describe_limit(slot_get_class(slot), of_memory,
					      payer_over_limit ? payer_limit : tenant_limit);

	if (!payer_over_limit && !tenant_limit)
		return fail_try_later(err, "the server is at its limit of %s",
				      of_memory ? "request memory" : "connections");
	if (slot_get_class(slot) == SLOT_FORWARDED || slot_get_class(slot) == SLOT_PEER)
		return fail_with_cause(err, EBUSY, STATUS_NO_CAPACITY,
				       "the request would exceed the limit of %s for %s; "
				       "close a connection or retry later",
				       limit, payer->name);
	if (payer_over_limit)
		return fail_with_cause(err, EBUSY, STATUS_NO_CAPACITY,
				       "the request would exceed the limit of %s for %s in the "
				       "scope %s; close a connection or retry later",
				       limit, payer->name, scope_text(&payer->scope));
	return fail_with_cause(
		err, EBUSY, STATUS_NO_CAPACITY,
		"the request would exceed the limit of %s for the scope %s, which is half of "
		"what other tenants leave free; close a connection or retry later",
		limit, scope_text(&payer->tenant));
}

int slot_charge(struct slot *slot, enum slot_class slot_class, const struct payer *payer,
		struct error *err)
{
	struct slot_entry *entry = slot->entry;
	const uint64_t old_class = entry->slot_class, old_tenant = entry->tenant,
		       old_payer = entry->payer;
	const uint64_t max_connections = slot->table->max_connections, hash = text_hash(payer->id);

	if (old_class == slot_class && old_payer == hash)
		return 0;
	sweep_if_due(slot->table);
	/*
	 * This node does not know the scope of a forwarded request, so the payer is its own tenant.
	 */
	entry->tenant = slot_class == SLOT_FORWARDED ? hash : text_hash(payer->tenant.path);
	entry->payer = hash;
	entry->slot_class = slot_class;
	if (check_shares(slot, false,
			 slot_class == SLOT_PREVIEW ? (max_connections + 1) / 2 : max_connections,
			 payer, err) == 0)
		return 0;
	entry->slot_class = old_class;
	entry->tenant = old_tenant;
	entry->payer = old_payer;
	slot->table->counters->refused++;
	return -1;
}

int slot_set_memory(struct slot *slot, uint64_t bytes, const struct payer *payer, struct error *err)
{
	const uint64_t before = atomic_exchange(&slot->entry->memory, bytes);

	if (bytes <= before)
		return 0;

	const uint64_t quarter = host_memory() / 4;

	sweep_if_due(slot->table);
	if (check_shares(slot, true, quarter > MIN_REQUEST_MEMORY ? quarter : MIN_REQUEST_MEMORY,
			 payer, err) == 0)
		return 0;
	slot->entry->memory = before;
	return -1;
}
