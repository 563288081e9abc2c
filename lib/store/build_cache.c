#include "store/build_cache.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "layout/layout.h"
#include "store/pin.h"

bool build_cache_find(const struct store *store, const char *key, char name[DIGEST_SIZE])
{
	autofree char *link = format_string(BUILD_CACHE_DIR "/%s", key);
	autofree char *target = link_target(store->dir, link);

	if (!target || pin_add(store, basename(target), NULL) < 0)
		return false;

	/* The link may have been replaced meanwhile, so this checks the target that was pinned. */
	autofree char *path = format_string(BUILD_CACHE_DIR "/%s", target);

	if (!file_exists(store->dir, path))
		return false;
	utimensat(store->dir, link, NULL, AT_SYMLINK_NOFOLLOW);
	return copy_into(name, DIGEST_SIZE, basename(target));
}

int build_cache_add(const struct store *store, const char *key, const char *folder,
		    const char *name, struct error *err)
{
	autoclose int releases_lock = template_releases_lock(store, err);
	autoclose int cache = releases_lock < 0 ? -1 : dir_open(store->dir, BUILD_CACHE_DIR, err);
	autofree char *target = format_string("../%s/%s", folder, name);

	return cache < 0 ? -1 : link_replace(cache, key, target, err);
}

int build_cache_prune(const struct store *store, uint64_t unused_ms, struct list *removed,
		      struct error *err)
{
	autoclose int cache = dir_open(store->dir, BUILD_CACHE_DIR, NULL);
	autolist struct list keys = { 0 };
	autolist struct list kept = { 0 };

	pin_list(store, BUILD_STEPS_DIR, &kept);
	dir_list(cache, ".", &keys, NULL);
	for (size_t i = 0; i < keys.count; i++) {
		autofree char *target = link_target(cache, keys.items[i]);
		struct stat st;

		if (target && file_exists(cache, keys.items[i]) &&
		    fstatat(cache, keys.items[i], &st, AT_SYMLINK_NOFOLLOW) == 0 &&
		    SECONDS((uint64_t)st.st_mtime) + unused_ms > realtime_ms())
			list_add(&kept, basename(target));
		else
			unlinkat(cache, keys.items[i], 0);
	}
	return subvolumes_prune(store, BUILD_STEPS_DIR, &kept, removed, err);
}
