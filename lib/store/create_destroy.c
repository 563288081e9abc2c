/* Creating and destroying a store. */
#include "store/store.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "layout/layout.h"
#include "store/btrfs.h"
#include "store/build_cache.h"
#include "store/disk_usage.h"
#include "store/loop_image.h"
#include "store/luks.h"
#include "store/reserve.h"
#include "store/runtime_dir.h"

static const char *const folders[] = {
	TMP_DIR,	  NAMES_DIR,	   BASE_SNAPSHOTS_DIR, TEMPLATES_DIR,
	RELEASES_DIR,	  ASSETS_DIR,	   VAULT_DIR,	       AUDIT_DIR,
	BUILD_CACHE_DIR,  BUILD_STEPS_DIR, SANDBOXES_DIR,      TOKENS_DIR,
	SCOPES_DIR,	  API_RECORDS_DIR, PREWARMED_DIR,      IMPORTED_BASES_DIR,
	USAGE_DIR,	  VOLUMES_DIR,	   BACKUPS_DIR,	       EVENTS_DIR,
	REMOVED_LOGS_DIR,
};

static int require_empty(const char *root, struct error *err)
{
	autolist struct list names = { 0 };

	if (dir_list(AT_FDCWD, root, &names, err) < 0)
		return -1;
	for (size_t i = 0; i < names.count; i++)
		if (!starts_with(names.items[i], TEMP_FILE_PREFIX) &&
		    !same(names.items[i], "lost+found"))
			return fail(
				err, STATUS_CONFLICT,
				"%s is not empty and is not a store; set SPACE_ROOT to a new directory",
				root);
	return 0;
}

static int check_encryption(const char *root, struct error *err)
{
	if (loop_image_is_encrypted(root))
		return 0;
	if (loop_image_exists(root))
		return fail(
			err, STATUS_CONFLICT,
			"%s is not encrypted; back it up with space-backup, destroy it, and restore it into a new store",
			root);
	if (path_is_on_btrfs(root))
		return fail(
			err, STATUS_CONFLICT,
			"%s is on btrfs, so it has no store image to encrypt; put that file system on LUKS instead",
			root);
	return luks_require_key(err);
}

static int ensure_btrfs(const char *root, uint64_t size, uint64_t reserve, bool encrypted,
			struct error *err)
{
	if (encrypted && check_encryption(root, err) < 0)
		return -1;
	if (path_is_on_btrfs(root))
		return 0;
	if (!loop_image_exists(root)) {
		/* ROOT.img would be created next to the mount point, on the wrong file system. */
		if (is_mount_point(root))
			return fail(
				err, STATUS_CONFLICT,
				"%s is a mount point but is not btrfs; set SPACE_ROOT to a directory below it",
				root);
		if (require_empty(root, err) < 0 ||
		    loop_image_create(root, size, reserve, encrypted, err) < 0)
			return -1;
	}
	return loop_image_mount(root, err);
}

static int create_layout(const char *root, uint64_t min_free, struct error *err)
{
	autoclose int dir = dir_open(AT_FDCWD, root, err);
	autobuf struct buf format = { 0 };
	autostore struct store store = { 0 };

	buf_printf(&format, "%d\n", STORE_FORMAT);
	if (dir < 0 || (!file_exists(dir, FORMAT_FILE) &&
			(require_empty(root, err) < 0 ||
			 file_replace(dir, FORMAT_FILE, &format, DURABLE, err) < 0)))
		return -1;
	if (store_open(&store, root, err) < 0)
		return -1;
	if (fchmod(dir, 0700) < 0)
		return fail_errno(err, "%s", root);
	for (size_t i = 0; i < COUNT(folders); i++)
		if (dir_create(dir, folders[i], 0700, err) < 0)
			return -1;
	loop_image_keep_allocated(root, min_free);
	return reserve_restore(&store, min_free, err);
}

int store_create(const char *path, uint64_t image_size, uint64_t reserve, bool encrypted,
		 struct error *err)
{
	const bool existed = file_exists(AT_FDCWD, path);

	if (dir_create(AT_FDCWD, path, 0755, err) < 0)
		return -1;

	autofree char *root = realpath(path, NULL);
	autoclose int lock = dir_open(AT_FDCWD, path, err);

	if (lock < 0)
		return -1;
	if (!root || flock(lock, LOCK_EX) < 0)
		return fail_errno(err, "%s", path);
	if (ensure_btrfs(root, image_size, reserve, encrypted, err) == 0)
		return create_layout(root, reserve, err);
	if (!existed && !loop_image_exists(root))
		rmdir(root);
	return -1;
}

bool store_has_user_data(const struct store *store)
{
	static const char *const user_folders[] = { SANDBOXES_DIR, VAULT_DIR,	  TOKENS_DIR,
						    SCOPES_DIR,	   TEMPLATES_DIR, VOLUMES_DIR };
	autolist struct list names = { 0 };

	items_each(folder, user_folders, COUNT(user_folders))
		if (dir_list(store->dir, *folder, &names, NULL) < 0)
			return true;
	return names.count > list_has(&names, DEFAULT_TEMPLATE);
}

/*
 * Removes only the entries that belong to the store. `format` is removed last, so that an
 * interrupted removal can be repeated.
 */
static int remove_contents(const struct store *store, struct error *err)
{
	autolist struct list removed = { 0 };

	if (subvolumes_prune(store, RELEASES_DIR, &(struct list){ 0 }, &removed, err) < 0 ||
	    build_cache_prune(store, 0, &removed, err) < 0 ||
	    tree_remove(store->dir, MACHINE_FILE, err) < 0 ||
	    tree_remove(store->dir, CAPACITY_FILE, err) < 0 ||
	    tree_remove(store->dir, RESERVE_DIR, err) < 0 ||
	    tree_remove(store->dir, RESTORING_FILE, err) < 0 ||
	    tree_remove(store->dir, FLEET_DIR, err) < 0)
		return -1;
	for (size_t i = 0; i < COUNT(folders); i++)
		if (tree_remove(store->dir, folders[i], err) < 0)
			return -1;
	return tree_remove(store->dir, FORMAT_FILE, err);
}

int store_destroy_unfinished(const char *path, struct error *err)
{
	autofree char *root = realpath(path, NULL);

	if (!root || !loop_image_exists(root) || !loop_image_is_mounted(root) ||
	    require_empty(root, NULL) < 0)
		return fail(err, STATUS_NOT_FOUND, "%s: no such store", path);
	if (loop_image_destroy(root, err) < 0)
		return -1;
	rmdir(root);
	return 0;
}

int store_clear(struct store *store, struct error *err)
{
	autofree char *root = copy_string(store->path);
	const bool has_image = loop_image_exists(root) && loop_image_is_mounted(root);

	if (runtime_dir_remove(store, err) < 0 || (!has_image && remove_contents(store, err) < 0))
		return -1;
	store_close(store);
	return has_image ? loop_image_destroy(root, err) : 0;
}

int store_destroy(struct store *store, struct error *err)
{
	autofree char *root = copy_string(store->path);

	if (store_clear(store, err) < 0)
		return -1;
	/* The directory stays if it is a mount point or holds files that are not ours. */
	if (rmdir(root) < 0 && errno != EBUSY && errno != ENOTEMPTY)
		return fail_errno(err, "cannot remove %s", root);
	return 0;
}
