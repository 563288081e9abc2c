#include "snapshot/checkpoint.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/warning.h"
#include "ipc/gateway.h"
#include "layout/layout.h"

static int check_name_syntax(const char *name, struct error *err)
{
	return plain_name_check(name, MAX_NAME, "a checkpoint name", err);
}

int checkpoint_check_name(const char *name, struct error *err)
{
	if (same(name, LATEST_CHECKPOINT) || starts_with(name, ROLLING_PREFIX))
		return fail(err, STATUS_INVALID,
			    "invalid checkpoint name '%s': " LATEST_CHECKPOINT
			    " and " ROLLING_PREFIX "* are reserved",
			    name);
	return check_name_syntax(name, err);
}

static char *checkpoint_path(const char *name)
{
	return format_string(CHECKPOINTS_DIR "/%s", name);
}

int checkpoint_check_free(int dir, const char *name, struct error *err)
{
	autofree char *path = checkpoint_path(name);

	return file_exists(dir, path)
		       ? fail(err, STATUS_CONFLICT, "checkpoint %s already exists", name)
		       : 0;
}

char *checkpoint_new_name(const char *prefix)
{
	const struct timestamp now = timestamp_now();
	const char *text = now.text;
	char suffix[5];
	uint8_t random[2];

	/* The suffix keeps apart two names that are created in the same second. */
	random_bytes(random, sizeof random);
	hex_encode(suffix, random, sizeof random);
	return format_string("%s%.4s%.2s%.2s-%.2s%.2s%.2s-%s", prefix, text, text + 5, text + 8,
			     text + 11, text + 14, text + 17, suffix);
}

static char *path_in_store(const char *id, const char *name)
{
	autofree char *sandbox_dir = sandbox_path(id);

	return format_string("%s/" CHECKPOINTS_DIR "/%s", sandbox_dir, name);
}

int checkpoint_publish(struct staging *staging, int dir, const char *id, const char *name,
		       struct error *err)
{
	autofree char *path = path_in_store(id, name);

	if (dir_create(dir, CHECKPOINTS_DIR, 0700, err) < 0 ||
	    staging_publish(staging, path, err) < 0 || file_sync(staging->dir, ".", err) < 0)
		return -1;
	return file_sync(dir, CHECKPOINTS_DIR, err);
}

static struct json *load_metadata(int dir, const char *name)
{
	autofree char *path = format_string(CHECKPOINTS_DIR "/%s/" SNAPSHOT_FILE, name);

	return json_load(dir, path, NULL);
}

static bool is_automatic(int dir, const char *name)
{
	autojson struct json *metadata = load_metadata(dir, name);

	return json_true(metadata, "automatic");
}

static int rename_users_checkpoint(int dir, const char *name, struct error *err)
{
	autofree char *prefix = format_string("%s-", name);
	autofree char *new_name = checkpoint_new_name(prefix);
	autofree char *path = checkpoint_path(name);
	autofree char *new_path = checkpoint_path(new_name);

	if (!file_exists(dir, path) || is_automatic(dir, name) || starts_with(name, ROLLING_PREFIX))
		return 0;
	if (renameat(dir, path, dir, new_path) < 0)
		return fail_errno(err, "cannot rename %s", path);
	warning_report(REASON_NONE, "the earlier checkpoint %s is now called %s", name, new_name);
	return 0;
}

static int stage_preserved_state(const struct sandbox_ref *target, int from, int to,
				 struct error *err)
{
	autosandbox struct sandbox sandbox;

	if (sandbox_load(target->dir, &sandbox, err) < 0 ||
	    snapshot_clone(from, to, file_exists(from, VMSTATE_FILE), err) < 0 ||
	    snapshot_sync_disks(to, err) < 0 ||
	    (file_exists(to, RESOLVED_NAMES_FILE) && file_sync(to, RESOLVED_NAMES_FILE, err) < 0))
		return -1;

	struct snapshot snapshot = snapshot_describe(target->dir, &sandbox, to);

	snapshot.automatic = true;
	return snapshot_save(to, &snapshot, DURABLE, err);
}

int checkpoint_preserve_as_new(const struct sandbox_ref *target, int from, const char *name,
			       struct error *err)
{
	autostaging struct staging staging = { 0 };

	if (staging_open(&staging, target->store, NULL, err) < 0 ||
	    stage_preserved_state(target, from, staging.dir, err) < 0)
		return -1;
	return checkpoint_publish(&staging, target->dir, target->id, name, err);
}

int checkpoint_replace(const struct sandbox_ref *target, const char *name, const char *successor,
		       struct error *err)
{
	const int dir = target->dir;
	autofree char *path = checkpoint_path(name);
	autofree char *new_path = checkpoint_path(successor);
	autofree char *replaced = path_in_store(target->id, successor);

	if (rename_users_checkpoint(dir, name, err) < 0)
		return -1;
	if (renameat2(dir, new_path, dir, path, RENAME_NOREPLACE) < 0 &&
	    (errno != EEXIST || renameat2(dir, new_path, dir, path, RENAME_EXCHANGE) < 0))
		return fail_errno(err, "cannot replace %s", path);
	return staging_remove_atomically(target->store, replaced, err) < 0
		       ? -1
		       : file_sync(dir, CHECKPOINTS_DIR, err);
}

int checkpoint_preserve(const struct sandbox_ref *target, int from, const char *name,
			struct error *err)
{
	autofree char *prefix = format_string("%s-", name);
	autofree char *successor = checkpoint_new_name(prefix);

	return checkpoint_preserve_as_new(target, from, successor, err) < 0
		       ? -1
		       : checkpoint_replace(target, name, successor, err);
}

int checkpoint_list(int dir, struct list *names, struct error *err)
{
	autolist struct list entries = { 0 };
	autolist struct list dated = { 0 };

	if (dir_list(dir, CHECKPOINTS_DIR, &entries, err) < 0)
		return err->cause == ENOENT ? 0 : -1;
	for (size_t i = 0; i < entries.count; i++) {
		autojson struct json *metadata = load_metadata(dir, entries.items[i]);

		list_adopt(&dated, format_string("%s %s", json_string(metadata, "created_at", ""),
						 entries.items[i]));
	}
	list_sort(&dated);
	for (size_t i = 0; i < dated.count; i++)
		list_add(names, strrchr(dated.items[i], ' ') + 1);
	return 0;
}

int checkpoint_open(int dir, const char *name, char **found, struct error *err)
{
	autolist struct list names = { 0 };

	if (check_name_syntax(name, err) < 0 ||
	    (same(name, LATEST_CHECKPOINT) && checkpoint_list(dir, &names, err) < 0))
		return -1;

	size_t count = names.count;

	while (count && is_automatic(dir, names.items[count - 1]))
		count--;
	*found = copy_string(count ? names.items[count - 1] : name);

	autofree char *path = checkpoint_path(*found);
	const int checkpoint = dir_open(dir, path, err);

	if (checkpoint < 0 && err->cause == ENOENT)
		return fail(err, STATUS_NOT_FOUND,
			    "checkpoint %s does not exist; see space-checkpoint --list", name);
	return checkpoint;
}

int checkpoint_delete(const struct store *store, int dir, const char *id, const char *name,
		      struct error *err)
{
	autofree char *found = NULL;
	autoclose int checkpoint = checkpoint_open(dir, name, &found, err);
	autofree char *path = checkpoint < 0 ? NULL : path_in_store(id, found);

	return path ? staging_remove_atomically(store, path, err) : -1;
}

char *checkpoint_of_saved_state(int dir)
{
	autoclose int state = file_open(dir, VMSTATE_FILE, O_RDONLY, NULL);
	autolist struct list names = { 0 };

	dir_list(dir, CHECKPOINTS_DIR, &names, NULL);
	items_each(name, names.items, names.count) {
		autofree char *path = format_string(CHECKPOINTS_DIR "/%s/" VMSTATE_FILE, *name);

		/* The rollback that is under way is about to replace BEFORE_ROLLBACK. */
		if (!same(*name, BEFORE_ROLLBACK) && file_matches_fd(dir, path, state))
			return copy_string(*name);
	}
	return NULL;
}

int checkpoint_pin_before_crash(const struct store *store, int dir, const char *id,
				struct error *err)
{
	autolist struct list names = { 0 };
	const char *newest = NULL;

	if (checkpoint_list(dir, &names, err) < 0)
		return -1;
	for (size_t i = 0; i < names.count; i++)
		newest = starts_with(names.items[i], ROLLING_PREFIX) ? names.items[i] : newest;
	if (!newest || same(newest, BEFORE_CRASH))
		return 0;

	autofree char *path = checkpoint_path(newest);

	if (list_has(&names, BEFORE_CRASH) &&
	    checkpoint_delete(store, dir, id, BEFORE_CRASH, err) < 0)
		return -1;
	if (renameat(dir, path, dir, CHECKPOINTS_DIR "/" BEFORE_CRASH) < 0)
		return fail_errno(err, "cannot rename %s", path);
	return file_sync(dir, CHECKPOINTS_DIR, err);
}

uint64_t checkpoint_next_time(int dir)
{
	struct error err;
	autolist struct list names = { 0 };

	checkpoint_list(dir, &names, &err);

	autojson struct json *metadata =
		names.count ? load_metadata(dir, names.items[names.count - 1]) : NULL;
	const uint64_t now = realtime_ms(), last = json_time(metadata, "created_at");

	return now > last ? now : last + 1;
}

int checkpoints_record_sizes(int dir, const struct resources *sizes, struct error *err)
{
	autolist struct list names = { 0 };

	dir_list(dir, CHECKPOINTS_DIR, &names, NULL);
	items_each(name, names.items, names.count) {
		autofree char *path = checkpoint_path(*name);
		autoclose int checkpoint = dir_open(dir, path, NULL);
		struct snapshot snapshot;

		if (snapshot_load(checkpoint, &snapshot, err) < 0 || snapshot.cpus)
			continue;
		snapshot.cpus = sizes->cpus;
		snapshot.memory_bytes = sizes->memory_bytes;
		if (snapshot_save(checkpoint, &snapshot, DURABLE, err) < 0)
			return -1;
	}
	return 0;
}
