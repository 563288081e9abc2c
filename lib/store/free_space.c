#include "store/free_space.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/lock.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "layout/layout.h"
#include "store/btrfs.h"
#include "store/caller.h"
#include "store/disk_usage.h"
#include "store/loop_image.h"
#include "store/reserve.h"
#include "store/settings.h"
#include "store/tenant.h"

/* How far the store image is grown ahead of need, so that a guest on a fast disk never waits. */
#define HEADROOM GIB
/* With less than this to spare, an upper bound on a scope's usage is too rough to rely on. */
#define SAFE_MARGIN (256 * MIB)
#define DELETION_TIMEOUT_MS SECONDS(10)
#define COMMIT_INTERVAL SECONDS(4)
#define DROP_INTERVAL SECONDS(60)

/* The working state of one free_space_check(). */
struct space_check {
	const struct store *store;
	const struct free_space_request *request;
	struct scope tenant;
	struct btrfs_space_reader reader;
	struct disk_quota *quotas; /* the scope's own quota first, then its ancestors' */
	struct disk_stats stats;
	uint64_t usage_within;
	/* The measured scopes' usage from the cache (0 if there is none), and as measured now. */
	uint64_t cached_usage, measured_usage;
};

static void space_check_free(struct space_check *check)
{
	btrfs_space_reader_close(&check->reader);
	free(check->quotas);
}

static bool is_being_deleted(const struct store *store, const char *name)
{
	autofree char *path = format_string(TMP_DIR "/%s", name);
	autoclose int lock = dir_lock(store->dir, path, LOCK_SH | LOCK_NB, NULL);

	return lock < 0 && file_exists(store->dir, path);
}

/*
 * Waits until removed sandboxes have been deleted, and then commits. Deleted or overwritten data is
 * free only once btrfs has committed the change.
 */
static void wait_for_deletions(const struct store *store)
{
	const deadline_t deadline = deadline_in(DELETION_TIMEOUT_MS);
	autolist struct list names = { 0 };

	dir_list(store->dir, TMP_DIR, &names, NULL);
	for (size_t i = 0; i < names.count; i++)
		while (starts_with(names.items[i], REMOVED_SANDBOX_PREFIX) &&
		       is_being_deleted(store, names.items[i]) && deadline_left(deadline))
			poll(NULL, 0, 2);
	btrfs_commit(store->dir);
}

static void grow_ahead(const struct store *store, uint64_t free, uint64_t needed, uint64_t min_free)
{
	const uint64_t minimum = MAX(needed, min_free);

	if (free < minimum + HEADROOM && loop_image_exists(store->path) &&
	    (free < minimum || !loop_image_was_shrunk(store->path)))
		loop_image_grow(store->path, minimum + HEADROOM, min_free, NULL);
}

bool free_space_provide(const struct store *store, uint64_t needed, uint64_t min_free)
{
	grow_ahead(store, free_bytes(store->path), needed, min_free);
	return free_bytes(store->path) >= needed;
}

static int refuse_as_full(const struct store *store, uint64_t free, uint64_t needed,
			  struct error *err)
{
	return fail_try_later(
		err,
		"%s: the store is full (%s free, %s needed); remove a sandbox or free up disk space",
		store->path, format_size(free).text, format_size(needed).text);
}

int store_ensure_free_space(const struct store *store, uint64_t needed, uint64_t reserve,
			    struct error *err)
{
	if (!free_space_provide(store, needed, reserve))
		wait_for_deletions(store);

	const uint64_t left = free_bytes(store->path);

	return left >= needed ? 0 : refuse_as_full(store, left, needed, err);
}

/* A damaged limits file gives no quota here, but scope_limits_load() then lets nothing start. */
static void load_quotas(struct space_check *check)
{
	struct scope scope = *check->request->scope;
	size_t count = 0;

	do {
		autofree char *path = scope_limits_path(&scope);
		autojson struct json *limits = json_load(check->store->dir, path, NULL);
		const uint64_t limit = json_number(limits, "max_disk_bytes", NO_LIMIT);

		if (limit == NO_LIMIT)
			continue;
		check->quotas = reallocate(check->quotas, count + 1, sizeof *check->quotas);
		check->quotas[count++] = (struct disk_quota){ scope, limit, 0 };
	} while (scope_to_parent(&scope));
	check->stats.quotas = check->quotas;
	check->stats.quota_count = count;
}

static uint64_t growth_left(const struct store *store, uint64_t min_free)
{
	autofree char *image = format_string("%s.img", store->path);

	return subtract_or_zero(free_bytes(image), min_free);
}

/* Until the scope is measured, everything in the store is assumed to be the scope's. */
static void read_store_stats(struct space_check *check)
{
	const struct free_space_request *request = check->request;
	struct disk_stats *stats = &check->stats;
	const uint64_t needed = request->min_free + request->bytes;
	struct btrfs_space space = btrfs_space_read(&check->reader);

	if (space.free < needed + HEADROOM) {
		grow_ahead(check->store, space.free, needed, request->min_free);
		space = btrfs_space_read(&check->reader);
	}
	/* If the store image should have grown and has not, it cannot grow any further. */
	stats->available = space.free;
	if (space.free >= needed)
		stats->available += growth_left(check->store, request->min_free);
	stats->usage = stats->store_used = check->usage_within = space.used;
	stats->has_other_scopes = true;
	items_each(quota, check->quotas, stats->quota_count)
		quota->usage = space.used;
}

/*
 * Updates the statistics from a measurement of GROUP. All growth of the store since the measurement
 * is assumed to be the scope's. Returns that growth.
 */
static uint64_t apply_usage(struct space_check *check, const struct scope *group,
			    const struct disk_usage *usage)
{
	const struct scope *scope = check->request->scope;
	struct disk_stats *stats = &check->stats;
	const uint64_t growth = subtract_or_zero(stats->store_used, usage->store_used);

	items_each(quota, check->quotas, stats->quota_count)
		quota->usage = disk_usage_within(usage, &quota->scope) + growth;
	check->usage_within = disk_usage_within(usage, scope) + growth;
	if (scope_contains(group, check->tenant.path))
		stats->usage = disk_usage_weighted(usage, &check->tenant, scope) + growth;
	stats->has_other_scopes = *scope->path || usage->has_tenants;
	return growth;
}

/*
 * Returns the smallest subtree of scopes that must be measured: the scopes under the quotas, or
 * else the whole tenant.
 */
static struct scope group_to_measure(const struct space_check *check)
{
	const struct free_space_request *request = check->request;
	const size_t count = check->stats.quota_count;
	struct disk_stats without_quotas = check->stats;

	if (!count)
		return check->tenant;

	const struct scope *highest = &check->quotas[count - 1].scope;

	without_quotas.quota_count = 0;
	return scope_contains(highest, check->tenant.path) ||
			       disk_allowance_for(&without_quotas, request->purpose).bytes >=
				       request->bytes + SAFE_MARGIN
		       ? *highest
		       : check->tenant;
}

static bool fits(const struct space_check *check, uint64_t margin)
{
	return disk_allowance_for(&check->stats, check->request->purpose).bytes >
	       check->request->bytes + margin;
}

static bool fits_by_cached_usage(struct space_check *check)
{
	const struct scope group = group_to_measure(check);
	autousage struct disk_usage usage = { 0 };

	if (!disk_usage_load_cached(check->store, &group, &usage))
		return false;
	check->cached_usage = disk_usage_within(&usage, &group);
	/* Space freed since the measurement would hide what the scope has written. */
	return check->stats.store_used + MIB > usage.store_used &&
	       fits(check, apply_usage(check, &group, &usage));
}

static bool fits_by_measurement(struct space_check *check)
{
	read_store_stats(check);

	const struct scope group = group_to_measure(check);
	autousage struct disk_usage usage = disk_usage_measure(check->store, &group);

	apply_usage(check, &group, &usage);
	check->measured_usage = disk_usage_within(&usage, &group);
	if (check->stats.available > check->stats.min_free / 2)
		disk_usage_save_cached(check->store, &group, &usage);
	return fits(check, 0);
}

/* The message must not reveal what other scopes use, which a tenant may not know. */
static int refuse(const struct space_check *check, struct error *err)
{
	const struct free_space_request *request = check->request;
	const struct disk_stats *stats = &check->stats;
	const struct disk_allowance allowance = disk_allowance_for(stats, request->purpose);

	if (allowance.limit == LIMIT_QUOTA)
		return fail_with_cause(
			err, EDQUOT, STATUS_NO_CAPACITY,
			"the disk quota of scope %s (%s) %s; remove sandboxes, checkpoints or templates",
			scope_text(&allowance.quota->scope),
			format_size(allowance.quota->limit).text,
			allowance.bytes < MIB ? "is used up" : "would be exceeded");
	if (allowance.limit == LIMIT_STORE)
		return refuse_as_full(check->store, stats->available,
				      allowance.kept_free + request->bytes, err);
	error_set(
		err, STATUS_NO_CAPACITY,
		"the store is full for scope %s, which has used up its share of the disk (%s is kept for scopes that use less, %s is free); remove sandboxes, checkpoints or templates",
		scope_text(request->scope), format_size(allowance.kept_free).text,
		format_size(stats->available).text);
	error_set_cause(err, EDQUOT);
	error_set_reason(err, REASON_SHARE_USED);
	return -1;
}

/*
 * Returns true at most about once per interval, across all processes. The modification time of
 * STAMP records the last time.
 */
static bool is_due(const struct store *store, const char *stamp, uint64_t interval_ms)
{
	struct stat st = { 0 };

	fstatat(store->dir, stamp, &st, 0);
	if (realtime_ms() - SECONDS((uint64_t)st.st_mtime) < interval_ms)
		return false;
	dir_create(store->dir, stamp, 0700, NULL);
	utimensat(store->dir, stamp, NULL, 0);
	return true;
}

/*
 * This runs space-gc as a separate process, which must see the whole store whoever the caller is.
 */
static void drop_caches(const struct store *store)
{
	autofree char *root = format_string("SPACE_ROOT=%s", store->path);
	autofree char *program = installed_path("bin/space-gc");

	if (is_due(store, CACHES_DROPPED_STAMP_DIR, DROP_INTERVAL))
		process_run(ARGV("env", "--unset=SPACE_SCOPE", root, program, "--caches"), NULL,
			    NULL);
}

/*
 * Returns true if the request fits. The cheapest test comes first: an upper bound on the scope's
 * usage, then a cached measurement, then a new measurement, and finally another measurement after
 * trying to free space.
 */
static bool decide(struct space_check *check)
{
	const struct free_space_request *request = check->request;

	load_quotas(check);
	read_store_stats(check);
	if (!request->exact && fits(check, SAFE_MARGIN))
		return true;
	check->tenant = tenant_find(check->store, request->scope);
	if ((!request->exact && fits_by_cached_usage(check)) || fits_by_measurement(check))
		return true;

	const struct disk_allowance allowance = disk_allowance_for(&check->stats, request->purpose);
	const enum disk_limit limit = allowance.limit;

	if (limit == LIMIT_QUOTA)
		return false;
	/* A scope that keeps asking beyond its share must not keep the disk busy for the others. */
	if (limit == LIMIT_SHARE && check->measured_usage + MIB > check->cached_usage &&
	    !is_due(check->store, COMMITTED_STAMP_DIR, COMMIT_INTERVAL))
		return false;
	if (limit == LIMIT_STORE) {
		if (request->purpose == PURPOSE_VM_SHUTDOWN)
			reserve_release_for_shutdown(
				check->store, subtract_or_zero(allowance.kept_free + request->bytes,
							       check->stats.available));
		else
			reserve_release_for_status(check->store);
		drop_caches(check->store);
	}
	wait_for_deletions(check->store);
	return fits_by_measurement(check);
}

int free_space_check(const struct store *store, const struct free_space_request *request,
		     struct free_space *result, struct error *err)
{
	CLEANUP(space_check_free)
	struct space_check check = { .store = store,
				     .request = request,
				     .reader = btrfs_space_reader_open(store->path),
				     .stats.min_free = request->min_free };
	const bool granted = decide(&check);

	if (granted)
		reserve_restore(store, request->min_free, NULL);
	if (result)
		*result = (struct free_space){
			disk_allowance_for(&check.stats, request->purpose).bytes,
			disk_allowance_for(&check.stats, PURPOSE_GUEST_WRITE).bytes,
			check.stats.store_used, check.usage_within
		};
	return granted ? 0 : refuse(&check, err);
}

int require_free_space_for(const struct store *store, const struct scope *scope, uint64_t bytes,
			   struct error *err)
{
	autosettings struct settings settings = { 0 };

	if (settings_load(&settings, err) < 0)
		return -1;
	return free_space_check(store,
				&(struct free_space_request){ scope, PURPOSE_CREATE, bytes,
							      settings.min_free, false },
				NULL, err);
}

int require_free_space(const struct store *store, uint64_t bytes, struct error *err)
{
	const struct scope scope = caller_scope();

	return require_free_space_for(store, &scope, bytes, err);
}
