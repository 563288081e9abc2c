/*
 * Moves a received tree into the store. Whatever a sandbox or a template refers to is installed
 * before it, and every step can be repeated.
 */
#include "backup.h"

#include <errno.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/lock.h"
#include "base/warning.h"
#include "record/names.h"
#include "record/state.h"
#include "sandbox/create.h"
#include "sandbox/network_policy.h"
#include "store/audit.h"
#include "store/pin.h"
#include "store/template.h"
#include "tenant/policy_check.h"
#include "volume/attach.h"
#include "volume/writer.h"
#include "json/build.h"

/* With REPLACE, an entry takes the place of one with the same name, and otherwise it is left out.
 */
static int move_entries(const struct store *store, int tree, const char *folder, bool replace,
			struct error *err)
{
	autoclose int from = dir_open(tree, folder, NULL);
	autoclose int to = dir_open(store->dir, folder, err);
	autolist struct list names = { 0 };

	dir_list(from, ".", &names, NULL);
	items_each(name, names.items, names.count) {
		if (to < 0 || (replace && tree_remove(to, *name, err) < 0))
			return -1;
		if (renameat2(from, *name, to, *name, RENAME_NOREPLACE) < 0 && errno != EEXIST)
			return fail_errno(err, "cannot restore %s/%s", folder, *name);
	}
	return 0;
}

static int fill_release(int subvolume, void *context, struct error *err)
{
	const int *from = context;
	autolist struct list names = { 0 };

	if (dir_list(*from, ".", &names, err) < 0)
		return -1;
	items_each(name, names.items, names.count)
		if (tree_remove(subvolume, *name, err) < 0 ||
		    clone_entry(*from, *name, subvolume, err) < 0)
			return -1;
	return 0;
}

/* Installs the VM assets, and the template release DIGEST or with a null DIGEST every one. */
static int install_dependencies(const struct store *store, int tree, const char *digest,
				struct error *err)
{
	autoclose int releases = dir_open(tree, RELEASES_DIR, err);
	autolist struct list names = { 0 };

	if (releases < 0 || dir_list(releases, ".", &names, err) < 0 ||
	    pin_add(store, PIN_ASSETS, err) < 0)
		return -1;
	if (syncfs(tree) < 0)
		return fail_errno(err, "cannot sync %s", store->path);
	items_each(name, names.items, names.count) {
		if (digest && !same(digest, *name))
			continue;

		autoclose int from = dir_open(releases, *name, err);

		if (from < 0 ||
		    subvolume_create(store, RELEASES_DIR, *name, fill_release, &from, err) < 0)
			return -1;
	}
	return move_entries(store, tree, ASSETS_DIR, false, err);
}

/* A volume may have got another writer between the moments when it and the sandbox were copied. */
static int release_lost_volumes(const struct store *store, int dir, const char *id,
				struct error *err)
{
	struct attachments attachments;
	bool has_changed = false;

	if (attachments_load(dir, &attachments, err) < 0)
		return -1;
	items_each(attachment, &attachments.items[0], attachments.count) {
		if (attachment->mode != VOLUME_RW || volume_writer_is_set(store, id, attachment))
			continue;
		attachment->mode = VOLUME_COW;
		has_changed = true;
		warning_report(REASON_VOLUME_COPIED,
			       "%s has a private copy of volume %s, which it was giving up", id,
			       attachment->name);
	}
	return has_changed ? attachments_save(dir, &attachments, DURABLE, err) : 0;
}

/* DIR is the sandbox's directory in TREE, where it has the ID OLD_ID. */
static int publish_sandbox(const struct store *store, const struct staging *tree, int dir,
			   const char *old_id, const struct sandbox *sandbox, struct error *err)
{
	autofree char *path = format_string("%s/" SANDBOXES_DIR "/%s", tree->path, old_id);
	autoclose int lock = dir_lock(dir, ".", LOCK_EX, err);
	autostaging struct staging staging = { 0 };

	if (lock < 0 || sandbox_save(dir, sandbox, DURABLE, err) < 0 ||
	    staging_adopt(&staging, store, sandbox->id, path, err) < 0)
		return -1;
	if (name_publish(&staging, sandbox, err) < 0)
		return -1;
	sandbox_event(store, sandbox, "imported", events_origin(), "from a backup", NULL);
	return 0;
}

static int install_sandbox(const struct store *store, const struct staging *tree, const char *id,
			   struct error *err)
{
	autofree char *path = sandbox_path(id);
	autoclose int dir = dir_open(tree->dir, path, err);
	autosandbox struct sandbox sandbox = { 0 };

	/* An interrupted restore may have installed it, and it may have run since. */
	if (file_exists(store->dir, path))
		return 0;
	if (dir < 0 || sandbox_load(dir, &sandbox, err) < 0 ||
	    release_lost_volumes(store, dir, id, err) < 0)
		return -1;
	if (name_check_free(store, &sandbox, err) < 0) {
		warning_report(REASON_NONE, "%s is restored without its name: %s", id, err->text);
		*sandbox.name = '\0';
	}
	return publish_sandbox(store, tree, dir, id, &sandbox, err);
}

int install_check_store(const struct store *store, struct error *err)
{
	if (store_has_user_data(store) && !file_exists(store->dir, RESTORING_FILE))
		return fail(
			err, STATUS_CONFLICT,
			"%s is in use; restore into a store that space-init has just made, or restore "
			"one sandbox with --sandbox",
			store->path);
	return 0;
}

static int sync_store(const struct store *store, struct error *err)
{
	return syncfs(store->dir) < 0 ? fail_errno(err, "cannot sync %s", store->path) : 0;
}

static int save_progress(const struct store *store, const char *id, bool has_merged,
			 struct error *err)
{
	autojson struct json *progress =
		OBJECT({ "id", json_of_string(id) }, { "merged", json_of_bool(has_merged) });

	return json_save(store->dir, RESTORING_FILE, progress, DURABLE, err);
}

/* Once this has been done, the store can be used, and a repeated restore must keep what has
 * changed. */
static int merge_folders_once(const struct store *store, int tree, const char *id,
			      struct error *err)
{
	autojson struct json *progress = json_load(store->dir, RESTORING_FILE, NULL);

	if (progress && !same(json_string(progress, "id", ""), id))
		return fail(
			err, STATUS_CONFLICT,
			"the restore of the backup %s was interrupted here; repeat it, or use a new store",
			json_string(progress, "id", ""));
	if ((!progress && save_progress(store, id, false, err) < 0) ||
	    install_dependencies(store, tree, NULL, err) < 0)
		return -1;
	if (json_true(progress, "merged"))
		return 0;
	for (const char *const *folder = merged_folders; *folder; folder++)
		if (move_entries(store, tree, *folder, true, err) < 0)
			return -1;
	return sync_store(store, err) < 0 ? -1 : save_progress(store, id, true, err);
}

int install_store(const struct store *store, const struct received_backup *backup,
		  struct error *err)
{
	const struct staging *tree = &backup->tree;
	autoclose int lock = store_lock(store, RESTORING_FILE, err);
	autolist struct list ids = { 0 };
	autojson struct json *record = audit_record_new("store.restore", "/", NULL, NULL);

	if (lock < 0 || install_check_store(store, err) < 0 ||
	    dir_list(tree->dir, SANDBOXES_DIR, &ids, err) < 0 ||
	    merge_folders_once(store, tree->dir, json_string(backup->description, "id", ""), err) <
		    0)
		return -1;
	items_each(id, ids.items, ids.count)
		if (install_sandbox(store, tree, *id, err) < 0)
			return fail_context(err, "%s", *id);
	if ((file_exists(tree->dir, POOLS_FILE) &&
	     file_move(tree->dir, store->dir, POOLS_FILE, err) < 0) ||
	    audit_write(store, record, err) < 0 || sync_store(store, err) < 0 ||
	    tree_remove(store->dir, RESTORING_FILE, err) < 0)
		return -1;
	return file_sync(store->dir, ".", err);
}

/* The scope's policy ceilings may have been lowered since the backup. A damaged policy allows
 * nothing. */
static int clip_policy(const struct store *store, int dir, struct sandbox *sandbox,
		       struct error *err)
{
	autopolicy struct policy policy = { 0 };

	if (policy_load(dir, POLICY_FILE, &policy, err) < 0)
		return 0;
	return policy_clip_to_ceilings(store, &sandbox->scope, &policy, err) < 0
		       ? -1
		       : network_policy_serialize(&policy, &sandbox->policy, err);
}

int install_one_sandbox(const struct store *store, const struct staging *tree,
			const char *reference, const char *name, char id[ID_SIZE],
			struct error *err)
{
	const struct store backup = { .path = tree->path, .dir = tree->dir };
	autosandbox struct sandbox sandbox = { 0 };
	autoclose int dir = sandbox_open(&backup, reference, &sandbox, err);
	char old_id[ID_SIZE];

	if (dir < 0)
		return fail_context(err, "in the backup");
	COPY_INTO(old_id, sandbox.id);
	if (name) {
		id_generate(sandbox.id, SANDBOX_ID_PREFIX);
		COPY_INTO(sandbox.name, name);
	}

	autoclose int reserved = sandbox_reserve_id(store, sandbox.id, err);

	if (reserved < 0 || name_check_free(store, &sandbox, err) < 0)
		return fail(err, err->status, "%s; use --name to restore a copy under another name",
			    err->text);
	if (install_dependencies(store, tree->dir, sandbox.digest, err) < 0 ||
	    volume_make_private(dir, "the restored sandbox", err) < 0)
		return -1;

	autoclose int limits_lock = scope_limits_lock(store, &sandbox.scope, LOCK_SH, err);

	snprintf(id, ID_SIZE, "%s", sandbox.id);
	if (limits_lock < 0 || clip_policy(store, dir, &sandbox, err) < 0 ||
	    sandbox_audit(store, &sandbox, "sandbox.restore", old_id, err) < 0 ||
	    publish_sandbox(store, tree, dir, old_id, &sandbox, err) < 0)
		return -1;
	return sync_store(store, err);
}
