/* Removes the API records that have expired or whose sandbox has gone, and measures the others. */
#include "api/records.h"

#include <sys/stat.h>
#include <unistd.h>

#include "api/build_record.h"
#include "api/fleet.h"
#include "api/operation.h"
#include "base/text.h"
#include "layout/layout.h"
#include "record/record.h"
#include "store/runtime_dir.h"

/*
 * Allows an extra minute, so that an idempotency key never outlives the record that it refers to.
 */
static bool is_too_old(const struct stat *info)
{
	return SECONDS((uint64_t)info->st_mtime + 60) + API_RECORD_TTL < realtime_ms();
}

static void prune_folder(const struct store *store, const char *directory, const char *folder,
			 struct api_record_usage *usage)
{
	autofree char *path = format_string("%s/%s", directory, folder);
	autoclose int dir = dir_open(store->dir, path, NULL);
	autolist struct list names = { 0 };
	struct stat info;

	dir_list(dir, ".", &names, NULL);
	items_each(name, names.items, names.count) {
		if (fstatat(dir, *name, &info, AT_SYMLINK_NOFOLLOW) < 0)
			continue;
		if (is_too_old(&info) &&
		    (!same(folder, API_CREDENTIALS_DIR) || starts_with(*name, TEMP_FILE_PREFIX))) {
			unlinkat(dir, *name, 0);
		} else if (S_ISREG(info.st_mode)) {
			usage->records++;
			if (info.st_size > SMALL_API_RECORD_BYTES)
				usage->large_bytes += (uint64_t)info.st_size;
		}
	}
}

/*
 * A sandbox that is not in the store may be about to be created, or may be moving to another node.
 */
static bool may_yet_appear(const struct store *store, const char *sandbox)
{
	autofree char *leaving = format_string(FLEET_LEAVING_DIR "/%s", sandbox);
	autolist struct list pending = { 0 };

	operations_pending(store, sandbox, &pending);
	return pending.count || file_exists(store->dir, leaving);
}

/* Removing a sandbox also removes its API records, but the removal may have been interrupted. */
static void prune_histories(const struct store *store, const char *directory,
			    const struct scope *scope)
{
	autofree char *path = format_string("%s/" API_HISTORIES_DIR, directory);
	autolist struct list sandboxes = { 0 };

	dir_list(store->dir, path, &sandboxes, NULL);
	items_each(sandbox, sandboxes.items, sandboxes.count) {
		if (!id_valid(*sandbox, SANDBOX_ID_PREFIX))
			continue;
		if (!may_yet_appear(store, *sandbox))
			api_record_remove_for_sandbox(store, scope, *sandbox);
		api_history_compact(store, directory, scope, *sandbox);
	}
}

void api_records_prune_directory(const struct store *store, const char *directory,
				 struct api_record_usage *usage)
{
	static const char *const folders[] = { API_KEYS_DIR, API_OPERATIONS_DIR, API_SESSIONS_DIR,
					       API_CREDENTIALS_DIR };
	struct scope scope = { 0 };

	if (same(directory, API_RECORDS_DIR) || api_record_parse_scope_dir(directory, &scope))
		prune_histories(store, directory, &scope);
	for (size_t i = 0; i < COUNT(folders); i++)
		prune_folder(store, directory, folders[i], usage);
	prune_folder(store, directory, API_HISTORIES_DIR, &(struct api_record_usage){ 0 });
}

/*
 * Only empty folders that have been unused for a day are removed, so that no writer loses its
 * folder.
 */
static void remove_if_unused(const struct store *store, const char *directory)
{
	autoclose int dir = dir_open(store->dir, directory, NULL);
	autolist struct list folders = { 0 };
	struct stat info;
	size_t removed = 0;

	dir_list(dir, ".", &folders, NULL);
	items_each(folder, folders.items, folders.count)
		removed += fstatat(dir, *folder, &info, 0) == 0 && is_too_old(&info) &&
			   unlinkat(dir, *folder, AT_REMOVEDIR) == 0;
	if (removed && !same(directory, API_RECORDS_DIR))
		unlinkat(store->dir, directory, AT_REMOVEDIR);
}

void api_records_prune(const struct store *store)
{
	autofree char *runtime = runtime_dir_path(store, "");
	autolist struct list directories = { 0 };
	struct api_record_usage usage = { 0 };

	prune_folder(store, ".", PENDING_OPERATIONS_DIR, &usage);
	prune_folder(store, runtime, PENDING_OPERATIONS_DIR, &usage);
	api_record_dirs_within(store, &(struct scope){ 0 }, &directories);
	items_each(directory, directories.items, directories.count) {
		api_records_prune_directory(store, *directory, &usage);
		remove_if_unused(store, *directory);
	}
	build_records_prune(store);
}
