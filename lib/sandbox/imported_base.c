#include "sandbox/imported_base.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/lock.h"
#include "base/process.h"
#include "base/text.h"
#include "layout/layout.h"
#include "sandbox/base_snapshot.h"
#include "snapshot/base_eviction.h"

bool imported_base_key_valid(const char *key)
{
	return consists_of(key, ALPHANUMERICS "-", 100) && strspn(key, HEX_DIGITS) == 16;
}

/* Computes the digest of the file `memory` in DIR. */
static int memory_digest(int dir, char digest[DIGEST_SIZE], struct error *err)
{
	return digest_of_sparse_files("", dir, ARGV(MEMORY_FILE), digest, err);
}

static bool match_or_set_digest(const char *found, char digest[DIGEST_SIZE])
{
	return *digest ? same(found, digest) : copy_into(digest, DIGEST_SIZE, found);
}

char *imported_base_key_for(const struct store *store, const struct sandbox *sandbox)
{
	struct sandbox candidate = *sandbox;
	autolist struct list names = { 0 };
	uint64_t best = 0;

	dir_list(store->dir, BASE_SNAPSHOTS_DIR, &names, NULL);
	dir_list(store->dir, IMPORTED_BASES_DIR, &names, NULL);
	items_each(name, names.items, names.count) {
		const uint64_t size = candidate.resources.disk_bytes =
			base_snapshot_key_disk_bytes(*name);
		autofree char *key = base_snapshot_key(&candidate);

		if (starts_with(*name, key) && size > best && size <= sandbox->resources.disk_bytes)
			best = size;
	}
	candidate.resources.disk_bytes = best;
	return base_snapshot_key(&candidate);
}

int imported_base_find(const struct store *store, const char *key, char digest[DIGEST_SIZE])
{
	autofree char *path = format_string(BASE_SNAPSHOTS_DIR "/%s", key);
	autofree char *prefix = format_string("%s+", key);
	autoclose int base = dir_lock(store->dir, path, LOCK_SH, NULL);
	autoclose int imported = dir_open(store->dir, IMPORTED_BASES_DIR, NULL);
	autolist struct list names = { 0 };
	char found[DIGEST_SIZE];

	/*
	 * No other boot produces the same memory, so an export that refers to this base snapshot
	 * needs it to be kept.
	 */
	if (base >= 0 && file_matches_fd(store->dir, path, base) &&
	    memory_digest(base, found, NULL) == 0 &&
	    (*digest || eviction_pin_for_export(store, base)) && match_or_set_digest(found, digest))
		return take_fd(&base);
	dir_list(imported, ".", &names, NULL);
	for (size_t i = 0; i < names.count; i++)
		if (starts_with(names.items[i], prefix) &&
		    match_or_set_digest(names.items[i] + strlen(prefix), digest))
			return dir_open(imported, names.items[i], NULL);
	return -1;
}

int imported_base_add(const struct store *store, int dir, const char *key, struct error *err)
{
	autoclose int folder = dir_open(dir, key, err);
	char digest[DIGEST_SIZE];

	if (folder < 0 || memory_digest(folder, digest, err) < 0)
		return -1;

	autoclose int known = imported_base_find(store, key, digest);
	autofree char *path = format_string(IMPORTED_BASES_DIR "/%s+%s", key, digest);

	if (known < 0 && renameat2(dir, key, store->dir, path, RENAME_NOREPLACE) < 0 &&
	    errno != EEXIST)
		return fail_errno(err, "cannot create %s/%s", store->path, path);
	return file_sync(store->dir, IMPORTED_BASES_DIR, err);
}
