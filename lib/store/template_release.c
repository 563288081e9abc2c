/* Creating and removing template releases. */
#include "base/lock.h"
#include "store/pin.h"
#include "store/template.h"

#include <btrfsutil.h>
#include <errno.h>

#include "base/clock.h"
#include "base/extent.h"
#include "layout/layout.h"
#include "store/caller.h"
#include "store/disk_accounting.h"
#include "store/staging.h"

static const char *const data_files[] = { DISK_FILE, MEMORY_FILE, VMSTATE_FILE, RESOLVED_NAMES_FILE,
					  NULL };

struct contents {
	int from;
	const struct json *config;
	bool compact;
};

int template_releases_lock(const struct store *store, struct error *err)
{
	return dir_lock(store->dir, RELEASES_DIR, LOCK_SH, err);
}

int template_find_and_pin(const struct store *store, const char *reference,
			  struct template_release *release, struct error *err)
{
	autoclose int releases_lock = template_releases_lock(store, err);

	if (releases_lock < 0 || template_find(store, reference, release, err) < 0)
		return -1;
	return pin_add(store, release->digest, err);
}

int subvolume_create(const struct store *store, const char *folder, const char *name,
		     int (*fill)(int subvolume, void *context, struct error *err), void *context,
		     struct error *err)
{
	autoclose int parent = dir_open(store->dir, folder, err);
	autostaging struct staging staging = { 0 };

	if (parent < 0 || pin_add(store, name, err) < 0 ||
	    staging_open(&staging, store, NULL, err) < 0)
		return -1;
	if (file_exists(parent, name))
		return 0;
	if (btrfs_util_create_subvolume_fd(staging.dir, DRAFT_DIR, 0, NULL, NULL))
		return fail_errno(err, "cannot create a subvolume in %s", staging.path);

	autoclose int subvolume = dir_open(staging.dir, DRAFT_DIR, err);
	const struct scope caller = caller_scope();

	if (subvolume < 0 || accounting_charge_dir(subvolume, &caller, err) < 0 ||
	    fill(subvolume, context, err) < 0)
		return -1;

	/* A pruning in progress looks only for the pins of subvolumes that it found at its start.
	 */
	autoclose int releases_lock = template_releases_lock(store, err);

	if (releases_lock < 0)
		return -1;
	/* A btrfs snapshot appears atomically, and is synced to disk when the call returns. */
	if (btrfs_util_create_snapshot_fd2(subvolume, parent, name,
					   BTRFS_UTIL_CREATE_SNAPSHOT_READ_ONLY, NULL, NULL) &&
	    errno != EEXIST)
		return fail_errno(err, "cannot create %s/%s", folder, name);
	return 0;
}

static int fill_release(int subvolume, void *context, struct error *err)
{
	const struct contents *contents = context;

	for (const char *const *file = data_files; *file; file++)
		if (file_exists(contents->from, *file) &&
		    (contents->compact ? extent_compact : extent_clone)(contents->from, *file,
									subvolume, *file, err) < 0)
			return -1;
	/* The checksums are derived from the memory, so they are not part of the digest. */
	if (file_exists(contents->from, CHECKSUMS_FILE) &&
	    extent_clone(contents->from, CHECKSUMS_FILE, subvolume, CHECKSUMS_FILE, err) < 0)
		return -1;
	return json_save(subvolume, RELEASE_CONFIG_FILE, contents->config, UNSYNCED, err);
}

/* The digest covers the configuration, without `created_at`, and then the data files. */
int template_release_create(const struct store *store, int from, struct json *config, bool compact,
			    char digest[DIGEST_SIZE], struct error *err)
{
	autobuf struct buf text = { 0 };

	json_write(&text, config);
	json_add_string(config, "created_at", timestamp_now().text);
	if (digest_of_sparse_files(buf_string(&text), from, data_files, digest, err) < 0)
		return -1;
	return subvolume_create(store, RELEASES_DIR, digest, fill_release,
				&(struct contents){ from, config, compact }, err);
}

int subvolumes_prune(const struct store *store, const char *folder, const struct list *kept,
		     struct list *removed, struct error *err)
{
	autoclose int parent = dir_open(store->dir, folder, NULL);
	autolist struct list names = { 0 };

	dir_list(parent, ".", &names, NULL);
	for (size_t i = 0; i < names.count; i++) {
		if (list_has(kept, names.items[i]))
			continue;
		if (btrfs_util_delete_subvolume_fd(parent, names.items[i], 0))
			return fail_errno(err, "cannot remove %s/%s", folder, names.items[i]);
		list_adopt(removed, format_string("%s/%s", folder, names.items[i]));
	}
	return 0;
}
