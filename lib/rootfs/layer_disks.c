#include "rootfs/layer_disks.h"

#include "base/extent.h"
#include "layout/layout.h"
#include "rootfs/ext4.h"
#include "store/build_cache.h"

/* Each of these costs a scan of the tree and a snapshot. Higher layers are applied together. */
#define MAX_CACHED_LAYERS 32
/* Part of every cache key. Increase it whenever the same layers would give a different disk. */
#define KEY_VERSION "layers 1"

int layer_disks_open(struct layer_disks *disks, const struct store *store, int tree,
		     const struct list *digests, progress_function *progress, struct error *err)
{
	char key[DIGEST_SIZE] = "", id[DIGEST_SIZE];
	autofree char *path = NULL;

	*disks = (struct layer_disks){ .tree = tree, .progress = progress };
	if (staging_open(&disks->staging, store, NULL, err) < 0)
		return -1;
	for (size_t i = 0; i < digests->count && i < MAX_CACHED_LAYERS; i++) {
		autofree char *text = format_string(KEY_VERSION " %s %s", key, digests->items[i]);

		if (digest_of_text(text, key, err) < 0)
			return -1;
		list_add(&disks->keys, key);
		if (!build_cache_find(store, key, id))
			continue;
		disks->cached_count = i + 1;
		free_pointer(&path);
		path = format_string(BUILD_STEPS_DIR "/%s/" DISK_FILE, id);
	}
	return path ? extent_clone(store->dir, path, disks->staging.dir, DISK_FILE, err) : 0;
}

/* Every later disk image is a clone of this one, so it is worth laying out in long extents. */
static int create_first(const struct layer_disks *disks, struct error *err)
{
	const struct store *store = disks->staging.store;
	const int dir = disks->staging.dir;
	struct stat draft;

	if (ext4_create(store, disks->tree, dir, DRAFT_DIR, true, err) < 0)
		return -1;
	if (fstatat(dir, DRAFT_DIR, &draft, 0) < 0)
		return fail_errno(err, "cannot stat the template's disk");
	if (require_free_space(store, (uint64_t)draft.st_blocks * 512, err) < 0 ||
	    extent_compact(dir, DRAFT_DIR, dir, DISK_FILE, err) < 0)
		return -1;
	return tree_remove(dir, DRAFT_DIR, err);
}

/* Only a lack of disk space is a failure, because that would stop ext4_create() too. */
static int abandon(struct layer_disks *disks, struct error *err)
{
	if (err->status == STATUS_NO_CAPACITY)
		return -1;
	disks->progress("this template cannot share blocks with others: %s", err->text);
	disks->is_abandoned = true;
	return 0;
}

static int update(struct layer_disks *disks, struct error *err)
{
	return ext4_update(disks->staging.store, disks->tree, &disks->state, disks->staging.dir,
			   err);
}

int layer_disks_advance(struct layer_disks *disks, size_t layer, struct error *err)
{
	const int dir = disks->staging.dir;
	const size_t count = layer + 1;
	const bool is_new = count > disks->cached_count;

	if (disks->is_abandoned || count < disks->cached_count || count > disks->keys.count)
		return 0;
	if (is_new && !layer && create_first(disks, err) < 0)
		return -1;
	if ((is_new && layer ? update(disks, err)
			     : tree_state_read(&disks->state, disks->tree, err)) < 0)
		return abandon(disks, err);
	disks->done_count = count;
	return is_new ? extent_clone(dir, DISK_FILE, dir, disks->keys.items[layer], err) : 0;
}

struct new_disk {
	int dir;
	const char *name;
};

static int fill_step(int step_dir, void *context, struct error *err)
{
	const struct new_disk *disk = context;

	return extent_clone(disk->dir, disk->name, step_dir, DISK_FILE, err);
}

int layer_disks_finish(struct layer_disks *disks, int to, struct error *err)
{
	const struct store *store = disks->staging.store;

	if (!disks->done_count || disks->is_abandoned)
		return 1;
	if (update(disks, err) < 0)
		return abandon(disks, err) < 0 ? -1 : 1;
	for (size_t i = disks->cached_count; i < disks->done_count; i++) {
		const char *key = disks->keys.items[i];

		if (subvolume_create(store, BUILD_STEPS_DIR, key, fill_step,
				     &(struct new_disk){ disks->staging.dir, key }, err) < 0 ||
		    build_cache_add(store, key, BUILD_STEPS_DIR, key, err) < 0)
			return -1;
	}
	return extent_clone(disks->staging.dir, DISK_FILE, to, DISK_FILE, err);
}

void layer_disks_close(struct layer_disks *disks)
{
	staging_close(&disks->staging);
	list_free(&disks->keys);
	tree_state_free(&disks->state);
}
