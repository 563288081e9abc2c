#include "snapshot/base_eviction.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/lock.h"
#include "base/text.h"
#include "layout/layout.h"
#include "store/disk_accounting.h"
#include "store/staging.h"
#include "store/tenant.h"

/* A tenant's limits on base snapshots that no VM uses: for each template release, and in total. */
#define MAX_UNUSED_OF_RELEASE 4
#define MAX_UNUSED 32
#define MAX_EXPORTED 16

/* A base snapshot that is charged to no scope belongs to "/". */
static struct scope tenant_charged(const struct store *store, int base)
{
	autofree char *charged = file_read_value(base, CHARGED_TO_FILE);
	struct scope scope = { "" };

	if (charged)
		scope_parse(charged, &scope, NULL);
	return tenant_find(store, &scope);
}

static bool is_charged_to(const struct store *store, int base, const struct scope *tenant)
{
	return same(tenant_charged(store, base).path, tenant->path);
}

bool eviction_pin_for_export(const struct store *store, int base)
{
	if (file_exists(base, EXPORTED_FILE))
		return true;

	const struct scope tenant = tenant_charged(store, base);
	autoclose int bases = dir_open(store->dir, BASE_SNAPSHOTS_DIR, NULL);
	autolist struct list names = { 0 };
	size_t exported = 0;

	dir_list(bases, ".", &names, NULL);
	items_each(name, names.items, names.count) {
		autoclose int other = dir_open(bases, *name, NULL);

		exported +=
			file_exists(other, EXPORTED_FILE) && is_charged_to(store, other, &tenant);
	}
	/* The base snapshots of "/", the administrator's scope, have no limit. */
	return (exported < MAX_EXPORTED || !*tenant.path) &&
	       file_replace(base, EXPORTED_FILE, &(struct buf){ 0 }, DURABLE, NULL) == 0;
}

void eviction_record_use(const struct store *store, int base, const struct scope *scope)
{
	if (!file_exists(base, SHARED_FILE)) {
		const struct scope tenant = tenant_find(store, scope);

		if (!is_charged_to(store, base, &tenant))
			file_replace(base, SHARED_FILE, &(struct buf){ 0 }, UNSYNCED, NULL);
	}
	futimens(base, NULL);
}

static uint64_t last_use_ns(int base)
{
	struct stat info = { 0 };

	fstat(base, &info);
	return (uint64_t)info.st_mtim.tv_sec * 1000000000 + (uint64_t)info.st_mtim.tv_nsec;
}

/*
 * Each sandbox or pre-warmed VM that runs from a base snapshot has a hard link to its memory file.
 * A base snapshot that is charged to no scope dates from space 0.1.0, which did not record exports,
 * so an export may need it.
 */
static bool is_needed(int base)
{
	struct stat memory;

	return file_exists(base, EXPORTED_FILE) || !file_exists(base, CHARGED_TO_FILE) ||
	       (fstatat(base, MEMORY_FILE, &memory, 0) == 0 && memory.st_nlink > 1);
}

/*
 * Returns 1 if the base snapshot was evicted, and 0 if it is in use. A process that is creating it,
 * or starting a VM from it, holds one of the two locks.
 */
static int evict(const struct store *store, const char *path, struct error *err)
{
	autoclose int name_lock = store_try_lock(store, path);
	autoclose int base =
		name_lock < 0 ? -1 : dir_lock(store->dir, path, LOCK_EX | LOCK_NB, NULL);

	if (base < 0 || is_needed(base))
		return 0;
	return staging_remove_atomically(store, path, err) < 0 ? -1 : 1;
}

struct candidate {
	const char *name;
	uint64_t used_ns;
};

static int compare_latest_first(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;

	return (a->used_ns < b->used_ns) - (a->used_ns > b->used_ns);
}

void eviction_enforce_limits(const struct store *store, const struct scope *scope,
			     const char *digest)
{
	const struct scope tenant = tenant_find(store, scope);
	autoclose int bases = dir_open(store->dir, BASE_SNAPSHOTS_DIR, NULL);
	autolist struct list names = { 0 };

	dir_list(bases, ".", &names, NULL);

	autofree struct candidate *unused = allocate((names.count + 1) * sizeof *unused);
	size_t count = 0, kept = 1, kept_of_release = 1; /* 1 for the new base snapshot */

	items_each(name, names.items, names.count) {
		autoclose int base = dir_open(bases, *name, NULL);

		if (is_charged_to(store, base, &tenant) && !file_exists(base, SHARED_FILE) &&
		    !is_needed(base))
			unused[count++] = (struct candidate){ *name, last_use_ns(base) };
	}
	qsort(unused, count, sizeof *unused, compare_latest_first);
	items_each(candidate, unused, count) {
		const bool of_release = strncmp(candidate->name, digest, 16) == 0;
		autofree char *path = format_string(BASE_SNAPSHOTS_DIR "/%s", candidate->name);

		if (kept == MAX_UNUSED ||
		    (of_release && kept_of_release == MAX_UNUSED_OF_RELEASE)) {
			evict(store, path, NULL);
		} else {
			kept++;
			kept_of_release += of_release;
		}
	}
}

int eviction_expire(const struct store *store, uint64_t unused_ms, struct list *removed,
		    struct error *err)
{
	autolist struct list names = { 0 };

	if (dir_list(store->dir, BASE_SNAPSHOTS_DIR, &names, err) < 0)
		return -1;
	items_each(name, names.items, names.count) {
		autofree char *path = format_string(BASE_SNAPSHOTS_DIR "/%s", *name);
		autoclose int base = dir_open(store->dir, path, NULL);

		if (base < 0 || last_use_ns(base) / 1000000 + unused_ms > realtime_ms())
			continue;

		const int evicted = evict(store, path, err);

		if (evicted < 0)
			return -1;
		if (evicted)
			list_add(removed, path);
	}
	return 0;
}
