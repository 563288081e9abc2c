#include "tenant/capacity.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/io.h"
#include "base/lock.h"
#include "base/text.h"
#include "base/units.h"
#include "layout/layout.h"
#include "store/tenant.h"

#define BOOT_ID "/proc/sys/kernel/random/boot_id"
/* The distance between slots in the file, in bytes. The file itself does not grow. */
#define SLOT_SIZE (1 << 20)
/* A tenant may hold this many times what it leaves free, so a lone tenant gets seven eighths. */
#define HELD_PER_FREE 7

/*
 * Returns the length of a lock in the first LENGTH bytes of SLOT, or 0 if there is none. A LENGTH
 * of 0 searches from SLOT to the end of the file.
 */
static uint64_t find_lock(int file, off_t slot, off_t length)
{
	struct lock_range lock = { slot * SLOT_SIZE, length };

	return range_find_lock(file, lock, F_WRLCK, &lock) > 0 ? (uint64_t)lock.length : 0;
}

/*
 * Returns the byte that identifies TENANT in a slot. The byte is in the second half of
 * the slot, which no VM's memory lock reaches.
 */
static struct lock_range tenant_byte(off_t slot, const struct scope *tenant)
{
	const off_t byte = SLOT_SIZE / 2 + (off_t)(text_hash(tenant->path) % (SLOT_SIZE / 2));

	return LOCK_BYTE(slot * SLOT_SIZE + byte);
}

/* Adds up the slots that TENANT holds, or all slots if TENANT is null. */
static struct capacity sum_slots(int file, const struct scope *tenant)
{
	struct capacity used = { 0 };

	for (off_t slot = 0;; slot++) {
		const uint64_t mebibytes = find_lock(file, slot, 1);

		if (!mebibytes && !find_lock(file, slot, 0))
			return used;
		if (tenant && !range_is_locked(file, tenant_byte(slot, tenant)))
			continue;
		used.sandboxes += mebibytes > 0;
		used.memory_bytes += mebibytes * MIB;
	}
}

struct capacity capacity_in_use(const struct store *store)
{
	autoclose int file = file_open(store->dir, CAPACITY_FILE, O_RDONLY, NULL);

	return sum_slots(file, NULL);
}

/* The cause is EAGAIN if the request would fit once other VMs have exited. */
static int check_totals(const struct capacity *max, const struct capacity *used,
			const struct capacity *wanted, struct error *err)
{
	const bool too_many =
		max->sandboxes && used->sandboxes + wanted->sandboxes > max->sandboxes;
	const bool too_large =
		max->memory_bytes && used->memory_bytes + wanted->memory_bytes > max->memory_bytes;
	const bool could_ever_fit = (!too_many || wanted->sandboxes <= max->sandboxes) &&
				    (!too_large || wanted->memory_bytes <= max->memory_bytes);
	const char *cure = could_ever_fit ? "suspend or remove some sandboxes"
					  : "ask for less, or raise the limit in space.conf";

	if (too_many)
		return fail_with_cause(err, could_ever_fit ? EAGAIN : 0, STATUS_NO_CAPACITY,
				       "%" PRIu64 " sandboxes are running or paused, and %" PRIu64
				       " more would exceed max_sandboxes (%" PRIu64 "); %s",
				       used->sandboxes, wanted->sandboxes, max->sandboxes, cure);
	if (too_large)
		return fail_with_cause(
			err, could_ever_fit ? EAGAIN : 0, STATUS_NO_CAPACITY,
			"VMs have %s of memory, and %s more would exceed max_memory (%s); %s",
			format_size(used->memory_bytes).text,
			format_size(wanted->memory_bytes).text, format_size(max->memory_bytes).text,
			cure);
	return 0;
}

static bool leaves_too_little(uint64_t max, uint64_t used, uint64_t held, uint64_t wanted)
{
	return max && held + wanted > HELD_PER_FREE * (max - used - wanted);
}

static int refuse_share(const struct scope *tenant, const char *setting, const char *max,
			const char *held, struct error *err)
{
	error_set(err, STATUS_NO_CAPACITY,
		  "tenant %s has %s, and more would exceed its share of %s (%s); the rest is kept "
		  "for other scopes, so suspend or remove some sandboxes",
		  scope_text(tenant), held, setting, max);
	error_set_cause(err, EDQUOT);
	error_set_reason(err, REASON_SHARE_USED);
	return -1;
}

/* Enforces HELD_PER_FREE. The caller has checked that WANTED fits in addition to USED. */
static int check_share(int file, const struct scope *tenant, const struct capacity *max,
		       const struct capacity *used, const struct capacity *wanted,
		       struct error *err)
{
	/* Fast path: usually the rule would be met even if the tenant held every VM. */
	if (!*tenant->path || (!leaves_too_little(max->sandboxes, used->sandboxes, used->sandboxes,
						  wanted->sandboxes) &&
			       !leaves_too_little(max->memory_bytes, used->memory_bytes,
						  used->memory_bytes, wanted->memory_bytes)))
		return 0;

	const struct capacity held = sum_slots(file, tenant);
	autofree char *max_count = format_string("%" PRIu64, max->sandboxes);
	autofree char *holding =
		format_string("%" PRIu64 " VM%s with %s of memory", held.sandboxes,
			      held.sandboxes == 1 ? "" : "s", format_size(held.memory_bytes).text);

	if (held.sandboxes + wanted->sandboxes == 1)
		return 0;
	if (leaves_too_little(max->sandboxes, used->sandboxes, held.sandboxes, wanted->sandboxes))
		return refuse_share(tenant, "max_sandboxes", max_count, holding, err);
	if (leaves_too_little(max->memory_bytes, used->memory_bytes, held.memory_bytes,
			      wanted->memory_bytes))
		return refuse_share(tenant, "max_memory", format_size(max->memory_bytes).text,
				    holding, err);
	return 0;
}

static int take_slot(const struct store *store, const struct scope *tenant, uint64_t memory_bytes,
		     off_t *next, struct error *err)
{
	autoclose int file = file_open(store->dir, CAPACITY_FILE, O_RDWR, err);
	struct lock_range memory = { .length = (off_t)(memory_bytes / MIB) };

	while (file >= 0) {
		memory.start = (*next)++ * SLOT_SIZE;
		if (range_try_lock(file, memory, F_WRLCK) == 0)
			break;
		if (errno != EAGAIN)
			return fail_errno(err, "cannot lock " CAPACITY_FILE);
	}
	if (file >= 0 && *tenant->path &&
	    range_try_lock(file, tenant_byte(*next - 1, tenant), F_WRLCK) < 0)
		return fail_errno(err, "cannot lock " CAPACITY_FILE);
	return take_fd(&file);
}

/*
 * Serializes claims, so that of two processes that want the last slot exactly one gets it. The lock
 * is held only for microseconds.
 */
static int lock_capacity_file(const struct store *store, struct error *err)
{
	return file_lock(store->dir, CAPACITY_FILE, O_RDWR | O_CREAT, LOCK_EX, err);
}

int capacity_set_closed(const struct store *store, bool closed, struct error *err)
{
	autoclose int file = lock_capacity_file(store, err);
	autofree char *boot = closed ? file_read_value(AT_FDCWD, BOOT_ID) : NULL;

	if (file >= 0 &&
	    (ftruncate(file, 0) < 0 || (boot && write_all(file, boot, strlen(boot)) < 0)))
		return fail_errno(err, "cannot write " CAPACITY_FILE);
	return file < 0 ? -1 : 0;
}

/* A closed store has the host's current boot ID in the file. */
static bool is_closed(const struct store *store)
{
	autofree char *closed_boot_id = file_read_value(store->dir, CAPACITY_FILE);
	autofree char *boot =
		closed_boot_id && *closed_boot_id ? file_read_value(AT_FDCWD, BOOT_ID) : NULL;

	return boot && same(boot, closed_boot_id);
}

static int check_for_tenant(const struct store *store, const struct scope *tenant,
			    const struct capacity *max, const struct capacity *wanted,
			    struct error *err)
{
	if (is_closed(store))
		return fail_try_later(
			err, "the host is shutting down; if it is not, run space-wake --boot");

	autoclose int file = file_open(store->dir, CAPACITY_FILE, O_RDONLY, NULL);
	const struct capacity used = sum_slots(file, NULL);

	return check_totals(max, &used, wanted, err) < 0
		       ? -1
		       : check_share(file, tenant, max, &used, wanted, err);
}

int capacity_check(const struct store *store, const struct capacity *max, const struct scope *scope,
		   const struct capacity *wanted, struct error *err)
{
	const struct scope tenant = tenant_find(store, scope);

	return check_for_tenant(store, &tenant, max, wanted, err);
}

int capacity_claim(const struct store *store, const struct capacity *max, const struct scope *scope,
		   uint64_t memory_bytes, int *slots, size_t count, struct error *err)
{
	const struct scope tenant = tenant_find(store, scope);
	autoclose int file = lock_capacity_file(store, err);
	off_t next = 0;

	if (file < 0 ||
	    check_for_tenant(store, &tenant, max, &(struct capacity){ count, count * memory_bytes },
			     err) < 0)
		return -1;
	for (size_t i = 0; i < count; i++) {
		slots[i] = take_slot(store, &tenant, memory_bytes, &next, err);
		if (slots[i] < 0) {
			while (i--)
				close_fd(&slots[i]);
			return -1;
		}
	}
	return 0;
}

bool capacity_is_slot(const struct store *store, int fd)
{
	return file_matches_fd(store->dir, CAPACITY_FILE, fd);
}
