#include "sandbox/gc.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/lock.h"
#include "base/text.h"
#include "layout/layout.h"
#include "sandbox/imported_base.h"
#include "snapshot/base_eviction.h"
#include "snapshot/checkpoint.h"
#include "store/build_cache.h"
#include "store/caller.h"
#include "store/extent_reclaim.h"
#include "store/pin.h"
#include "volume/attachment.h"

#define BUILD_CACHE_TTL (SECONDS(3600) * 24 * 7)
#define BASE_SNAPSHOT_TTL (SECONDS(3600) * 24)
/*
 * Replaces both TTLs above while the store is low on disk space. It is not 0, because whatever is
 * in active use would only be created again at once.
 */
#define LOW_SPACE_TTL SECONDS(600)
#define TEMP_FILE_TTL SECONDS(3600)
#define RELEASES_LOCK_TIMEOUT SECONDS(2)

/* What the mark phase has found to be in use. The sweep removes everything else. */
struct live_set {
	struct list assets, releases;
	struct list bases; /* keys of base snapshots, without the sizes */
};

static void live_set_free(struct live_set *live_set)
{
	list_free(&live_set->assets);
	list_free(&live_set->releases);
	list_free(&live_set->bases);
}

static void mark_vm_assets(struct live_set *live_set, const struct vm_assets *vm_assets)
{
	const char *const names[] = { vm_assets->runtime, vm_assets->kernel, vm_assets->initrd,
				      vm_assets->authority };

	for (size_t i = 0; i < COUNT(names); i++)
		if (!list_has(&live_set->assets, names[i]))
			list_add(&live_set->assets, names[i]);
}

/*
 * Marks what the sandbox record or snapshot.json at PATH refers to. A file that exists but cannot
 * be read is an error, because it might refer to anything.
 */
static int mark_from_file(struct live_set *live_set, int dir, const char *path, struct error *err)
{
	autojson struct json *info = json_load(dir, path, err);
	struct vm_assets vm_assets;

	if (!info && err->cause == ENOENT)
		return 0;
	if (!info || vm_assets_from_json(&vm_assets, json_get(info, "machine"), err) < 0)
		return fail_context(err, "%s", path);
	mark_vm_assets(live_set, &vm_assets);

	const char *digest = strchr(json_string(info, "template_digest", ""), ':');

	if (digest && !list_has(&live_set->releases, digest + 1))
		list_add(&live_set->releases, digest + 1);
	return 0;
}

/* Marks what each directory in FOLDER refers to, including the checkpoints in those directories. */
static int mark_from_folder(struct live_set *live_set, int dir, const char *folder,
			    struct error *err)
{
	autolist struct list names = { 0 };

	if (dir_list(dir, folder, &names, err) < 0)
		return err->cause == ENOENT ? 0 : -1;
	for (size_t i = 0; i < names.count; i++) {
		if (same(folder, TMP_DIR) && starts_with(names.items[i], REMOVED_SANDBOX_PREFIX))
			continue;

		autofree char *record =
			format_string("%s/%s/" SANDBOX_RECORD_FILE, folder, names.items[i]);
		autofree char *snapshot =
			format_string("%s/%s/" SNAPSHOT_FILE, folder, names.items[i]);
		autofree char *checkpoints =
			format_string("%s/%s/" CHECKPOINTS_DIR, folder, names.items[i]);

		if (mark_from_file(live_set, dir, record, err) < 0 ||
		    mark_from_file(live_set, dir, snapshot, err) < 0 ||
		    mark_from_folder(live_set, dir, checkpoints, err) < 0)
			return -1;
	}
	return 0;
}

static int mark_release(struct live_set *live_set, const char *digest, const struct json *config,
			const struct vm_assets *current, struct error *err)
{
	const struct json *live = json_get(config, "live");
	struct vm_assets vm_assets = *current;

	if (live && vm_assets_from_json(&vm_assets, json_get(live, "machine"), err) < 0)
		return -1;
	mark_vm_assets(live_set, &vm_assets);
	list_add(&live_set->releases, digest);
	list_adopt(&live_set->bases,
		   format_string("%.16s-%016" PRIx64, digest, vm_assets_fingerprint(&vm_assets)));
	return 0;
}

static int mark_pinned(struct live_set *live_set, const struct store *store,
		       const struct vm_assets *current, struct error *err)
{
	autolist struct list digests = { 0 };

	pin_list(store, RELEASES_DIR, &digests);
	items_each(digest, digests.items, digests.count) {
		autofree char *path =
			format_string(RELEASES_DIR "/%s/" RELEASE_CONFIG_FILE, *digest);
		autojson struct json *config = json_load(store->dir, path, err);

		if (!config || mark_release(live_set, *digest, config, current, err) < 0)
			return -1;
	}
	return 0;
}

static int mark_templates(struct live_set *live_set, const struct store *store,
			  const struct vm_assets *current, struct error *err)
{
	autolist struct list references = { 0 };

	if (template_list(store, &references, err) < 0)
		return -1;
	for (size_t i = 0; i < references.count; i++) {
		autorelease struct template_release release = { 0 };

		if (template_find(store, references.items[i], &release, err) < 0) {
			/* Our lock prevents tags from being added, but not from being removed. */
			if (err->status == STATUS_NOT_FOUND)
				continue;
			return -1;
		}
		if (mark_release(live_set, release.digest, release.config, current, err) < 0)
			return -1;
	}
	return 0;
}

static bool base_is_live(const struct live_set *live_set, const char *name)
{
	autofree char *key =
		format_string("%.16s%s", name, strchr(name, '-') ? strrchr(name, '-') : "");

	return list_has(&live_set->bases, key);
}

static bool imported_base_is_live(const struct live_set *live_set, const char *name)
{
	for (size_t i = 0; i < live_set->releases.count; i++)
		if (strncmp(live_set->releases.items[i], name, 16) == 0)
			return true;
	return false;
}

/* Downloads are kept so that they need not be fetched again. */
static bool asset_is_live(const struct live_set *live_set, const char *name)
{
	return list_has(&live_set->assets, name) || starts_with(name, DOWNLOAD_ASSET_PREFIX "-");
}

static int prune_folder(const struct store *store, const char *folder,
			const struct live_set *live_set,
			bool (*is_live)(const struct live_set *, const char *),
			struct list *removed, struct error *err)
{
	autolist struct list names = { 0 };

	if (dir_list(store->dir, folder, &names, err) < 0)
		return -1;
	for (size_t i = 0; i < names.count; i++) {
		if (is_live(live_set, names.items[i]))
			continue;
		list_adopt(removed, format_string("%s/%s", folder, names.items[i]));
		if (staging_remove_atomically(store, removed->items[removed->count - 1], err) < 0)
			return -1;
	}
	return 0;
}

static void prune_names(const struct store *store, struct list *removed)
{
	autoclose int names = dir_lock(store->dir, NAMES_DIR, LOCK_EX, NULL);
	autolist struct list links = { 0 };

	dir_list(names, ".", &links, NULL);
	for (size_t i = 0; i < links.count; i++)
		if (!file_exists(names, links.items[i]) && unlinkat(names, links.items[i], 0) == 0)
			list_adopt(removed, format_string(NAMES_DIR "/%s", links.items[i]));
}

/* A temporary file has no lock, so only its age shows that its writer has exited. */
static void prune_temp_files_in(int parent, const char *folder)
{
	autoclose int dir = dir_open(parent, folder, NULL);
	autolist struct list names = { 0 };
	struct stat info;

	dir_list(dir, ".", &names, NULL);
	items_each(name, names.items, names.count)
		if (starts_with(*name, TEMP_FILE_PREFIX) &&
		    fstatat(dir, *name, &info, AT_SYMLINK_NOFOLLOW) == 0 &&
		    SECONDS((uint64_t)info.st_mtime) + TEMP_FILE_TTL < realtime_ms())
			unlinkat(dir, *name, 0);
}

/* The temporary files in a sandbox are removed by the next holder of the sandbox lock. */
static void prune_temp_files(const struct store *store)
{
	static const char *const folders[] = { ".",	   API_RECORDS_DIR, BUILD_CACHE_DIR,
					       SCOPES_DIR, VAULT_DIR,	    TOKENS_DIR };
	autoclose int templates = dir_open(store->dir, TEMPLATES_DIR, NULL);
	autolist struct list names = { 0 };

	items_each(folder, folders, COUNT(folders))
		prune_temp_files_in(store->dir, *folder);
	dir_list(templates, ".", &names, NULL);
	items_each(name, names.items, names.count)
		prune_temp_files_in(templates, *name);
}

/* Returns -1 if the lock stays busy, so that a stopped process cannot hold up the collector. */
static int lock_releases(const struct store *store)
{
	const deadline_t deadline = deadline_in(RELEASES_LOCK_TIMEOUT);
	int lock;

	while ((lock = dir_lock(store->dir, RELEASES_DIR, LOCK_EX | LOCK_NB, NULL)) < 0 &&
	       deadline_left(deadline))
		poll(NULL, 0, 5);
	return lock;
}

static int prune_unneeded(const struct store *store, uint64_t step_ttl, struct list *removed,
			  struct error *err)
{
	autoclose int assets = dir_lock(store->dir, ASSETS_DIR, LOCK_EX | LOCK_NB, NULL);
	autoclose int releases = assets < 0 ? -1 : lock_releases(store);
	CLEANUP(live_set_free) struct live_set live_set = { 0 };
	struct vm_assets current;

	/* space-init is adding assets that nothing refers to yet, or a template is being changed.
	 */
	if (releases < 0)
		return 0;

	/* Pins are read first, because their owners may add a reference and exit during the scan.
	 */
	const bool keeps_assets = pin_exists(store, PIN_ASSETS);

	if (vm_assets_load(store, &current, NULL, err) < 0 ||
	    mark_pinned(&live_set, store, &current, err) < 0 ||
	    mark_templates(&live_set, store, &current, err) < 0 ||
	    prune_folder(store, BASE_SNAPSHOTS_DIR, &live_set, base_is_live, removed, err) < 0)
		return -1;
	mark_vm_assets(&live_set, &current);
	/*
	 * Snapshots move from sandboxes/ through tmp/ back into sandboxes/. Scanning in the same
	 * order cannot miss a snapshot that is moving.
	 */
	if (mark_from_folder(&live_set, store->dir, SANDBOXES_DIR, err) < 0 ||
	    mark_from_folder(&live_set, store->dir, TMP_DIR, err) < 0 ||
	    mark_from_folder(&live_set, store->dir, SANDBOXES_DIR, err) < 0)
		return fail_context(err, "no template releases or VM assets were removed");
	if (subvolumes_prune(store, RELEASES_DIR, &live_set.releases, removed, err) < 0 ||
	    prune_folder(store, IMPORTED_BASES_DIR, &live_set, imported_base_is_live, removed,
			 err) < 0 ||
	    build_cache_prune(store, step_ttl, removed, err) < 0)
		return -1;
	template_remove_dangling_links(store);
	return keeps_assets
		       ? 0
		       : prune_folder(store, ASSETS_DIR, &live_set, asset_is_live, removed, err);
}

static void reclaim_extents_of(int dir, const char *name)
{
	extent_reclaim(dir, name, deadline_in(SECONDS(1)), &(struct reclaim_progress){ 0 }, NULL);
}

/*
 * A supervisor reclaims the extents of its own disk images, but misses those that a checkpoint or
 * an earlier version of a volume still shared at the time.
 */
static void reclaim_disk_extents(const struct store *store)
{
	autolist struct list ids = { 0 };
	autolist struct list volumes = { 0 };

	dir_list(store->dir, SANDBOXES_DIR, &ids, NULL);
	items_each(id, ids.items, ids.count) {
		autoclose int dir = sandbox_open_dir(store, *id, NULL);

		reclaim_extents_of(dir, DISK_FILE);
		items_each(drive, volume_drive_files, WRITABLE_VOLUME_DRIVES)
			reclaim_extents_of(dir, *drive);
	}
	dir_list(store->dir, VOLUMES_DIR, &volumes, NULL);
	items_each(volume, volumes.items, volumes.count) {
		autofree char *directory = format_string(VOLUMES_DIR "/%s", *volume);
		autoclose int dir = dir_open(store->dir, directory, NULL);

		reclaim_extents_of(dir, DISK_FILE);
		prune_temp_files_in(dir, ".");
	}
}

int gc_run(const struct store *store, struct list *removed, struct error *err)
{
	if (caller_require_unconfined(err) < 0)
		return -1;
	prune_names(store, removed);
	prune_temp_files(store);
	reclaim_disk_extents(store);
	if (eviction_expire(store, BASE_SNAPSHOT_TTL, removed, err) < 0)
		return -1;
	return prune_unneeded(store, BUILD_CACHE_TTL, removed, err);
}

int gc_drop_caches(const struct store *store, struct list *removed, struct error *err)
{
	if (caller_require_unconfined(err) < 0 ||
	    eviction_expire(store, LOW_SPACE_TTL, removed, err) < 0)
		return -1;
	return prune_unneeded(store, LOW_SPACE_TTL, removed, err);
}
