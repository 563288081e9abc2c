/*
 * Takes the copy of the store that a backup is written from. Each sandbox and each volume is copied
 * as it is at one moment. What they refer to is copied after them, while nothing can be pruned.
 */
#include "backup.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/extent.h"
#include "base/io.h"
#include "base/warning.h"
#include "record/names.h"
#include "sandbox/lifecycle.h"
#include "snapshot/snapshot.h"
#include "store/template.h"
#include "volume/volume.h"

#define MAX_ATTEMPTS 3

const char *const merged_folders[] = { TEMPLATES_DIR,	SCOPES_DIR, VAULT_DIR,	 TOKENS_DIR,
				       API_RECORDS_DIR, AUDIT_DIR,  VOLUMES_DIR, NULL };

static int clone_entries(int source, const struct list *names, const char *name, int to,
			 struct error *err)
{
	autoclose int target = dir_create(to, name, 0700, err) < 0 ? -1 : dir_open(to, name, err);

	items_each(entry, names->items, names->count)
		if (target >= 0 && !starts_with(*entry, TEMP_FILE_PREFIX) &&
		    clone_entry(source, *entry, target, err) < 0)
			return -1;
	return target < 0 ? -1 : 0;
}

/* The rotation of an audit log gives a file a name that was not listed, and the copy would lack it.
 */
static bool has_been_rotated(int source, const struct list *earlier)
{
	autolist struct list names = { 0 };

	dir_list(source, ".", &names, NULL);
	items_each(name, names.items, names.count)
		if (ends_with(*name, AUDIT_SUFFIX) && !list_has(earlier, *name))
			return true;
	return false;
}

static int clone_directory(int source, const char *name, int to, struct error *err)
{
	for (unsigned attempt = 1;; attempt++) {
		autolist struct list names = { 0 };

		if ((dir_list(source, ".", &names, err) < 0 && err->cause != ENOENT) ||
		    clone_entries(source, &names, name, to, err) < 0)
			return -1;
		if (attempt == MAX_ATTEMPTS || !has_been_rotated(source, &names))
			return 0;
		if (tree_remove(to, name, err) < 0)
			return -1;
	}
}

int clone_entry(int from, const char *name, int to, struct error *err)
{
	autofree char *link = link_target(from, name);
	autoclose int source = link ? -1 : file_open(from, name, O_PATH | O_NOFOLLOW, NULL);
	struct stat info;

	if (link)
		return symlinkat(link, to, name) < 0 ? fail_errno(err, "cannot copy %s", name) : 0;
	if (source < 0 || fstat(source, &info) < 0)
		return errno == ENOENT ? 0 : fail_errno(err, "cannot open %s", name);
	/* The store's sockets and FIFOs belong to running processes. */
	if (!S_ISDIR(info.st_mode) && !S_ISREG(info.st_mode))
		return 0;
	if ((S_ISDIR(info.st_mode)
		     ? clone_directory(source, name, to, err)
		     : extent_clone(AT_FDCWD, fd_path(source).text, to, name, err)) < 0)
		return fail_context(err, "%s", name);
	if (fchmodat(to, name, info.st_mode & ACCESSPERMS, 0) < 0 ||
	    utimensat(to, name, (struct timespec[]){ info.st_atim, info.st_mtim }, 0) < 0)
		return fail_errno(err, "cannot copy %s", name);
	return 0;
}

/* A sandbox that cannot be saved, such as one whose scope is out of disk space, must not stop the
 * backup. */
static int capture_disk_alone(const struct sandbox_ref *ref, int to, struct status_report *status,
			      struct error *err)
{
	const struct error cause = *err;

	if (snapshot_clone(ref->dir, to, false, err) < 0)
		return -1;
	warning_report(REASON_MEMORY_DROPPED,
		       "%s: the backup has only the disk, as after a power failure: %s", ref->id,
		       cause.text);
	*status = (struct status_report){ .state = STATE_STOPPED,
					  .lost = true,
					  .reason = "its memory could not be backed up" };
	return 0;
}

static int capture_state(const struct sandbox_ref *ref, struct sandbox *sandbox, int to,
			 struct error *err)
{
	struct status_report status = state_read(ref->dir);
	struct snapshot snapshot;

	if (sandbox_snapshot_quickly(ref, to, err) < 0 || snapshot_load(to, &snapshot, err) < 0) {
		if (capture_disk_alone(ref, to, &status, err) < 0)
			return -1;
	} else {
		snapshot_apply_to_record(&snapshot, sandbox);
		if (snapshot.has_memory && status.state != STATE_SUSPENDED)
			status = (struct status_report){
				.state = STATE_SUSPENDED,
				.reason = "the sandbox was restored from a backup"
			};
	}
	unlinkat(to, SNAPSHOT_FILE, 0);
	return sandbox_save(to, sandbox, UNSYNCED, err) < 0
		       ? -1
		       : state_publish(ref->store, to, &status, err);
}

/* A checkpoint that is deleted while it is copied would be incomplete. */
static int capture_checkpoints(int dir, int to, struct error *err)
{
	autoclose int source = dir_open(dir, CHECKPOINTS_DIR, NULL);
	autolist struct list names = { 0 };

	if (source < 0)
		return 0;

	autoclose int target = dir_create(to, CHECKPOINTS_DIR, 0700, err) < 0
				       ? -1
				       : dir_open(to, CHECKPOINTS_DIR, err);

	if (target < 0 || dir_list(source, ".", &names, err) < 0)
		return -1;
	items_each(name, names.items, names.count) {
		autoclose int checkpoint = dir_open(source, *name, NULL);

		if (checkpoint >= 0 && (clone_directory(checkpoint, *name, target, err) < 0 ||
					(!file_matches_fd(source, *name, checkpoint) &&
					 tree_remove(target, *name, err) < 0)))
			return -1;
	}
	return 0;
}

/* Returns 1 if the sandbox's record or volumes changed meanwhile, so that the copy may not match
 * them. */
static int try_capture_sandbox(const struct sandbox_ref *ref, int sandboxes, struct error *err)
{
	static const char *const files[] = { POLICY_FILE,
					     EGRESS_LOG_FILE,
					     EGRESS_LOG_FILE OLDER_LOG_SUFFIX,
					     CONSOLE_LOG_FILE,
					     CONSOLE_LOG_FILE OLDER_LOG_SUFFIX,
					     SUPERVISOR_LOG_FILE,
					     SUPERVISOR_LOG_FILE OLDER_LOG_SUFFIX };
	autoclose int record = file_open(ref->dir, SANDBOX_RECORD_FILE, O_RDONLY, NULL);
	autoclose int volumes = file_open(ref->dir, ATTACHMENTS_PATH, O_RDONLY, NULL);
	autosandbox struct sandbox sandbox = { 0 };

	if (sandbox_load(ref->dir, &sandbox, err) < 0)
		return -1;
	/* It would be removed as soon as it was restored. */
	if (sandbox.ephemeral)
		return 0;

	autoclose int to = dir_create(sandboxes, ref->id, 0700, err) < 0
				   ? -1
				   : dir_open(sandboxes, ref->id, err);

	if (to < 0 || capture_state(ref, &sandbox, to, err) < 0)
		return -1;
	items_each(file, &files[0], COUNT(files))
		if (clone_entry(ref->dir, *file, to, err) < 0)
			return -1;
	if (capture_checkpoints(ref->dir, to, err) < 0)
		return -1;
	return !file_matches_fd(ref->dir, SANDBOX_RECORD_FILE, record) ||
	       (file_exists(ref->dir, ATTACHMENTS_PATH) &&
		!file_matches_fd(ref->dir, ATTACHMENTS_PATH, volumes));
}

/* Returns 1 if the sandbox is damaged and has been left out, as it must not cost others their
 * backup. */
static int capture_sandbox(const struct store *store, const char *id, int sandboxes,
			   struct error *err)
{
	autoclose int dir = sandbox_open_dir(store, id, NULL);
	autofree char *path = sandbox_path(id);
	int result = dir >= 0;

	for (unsigned attempt = 0; result > 0 && attempt < MAX_ATTEMPTS; attempt++)
		result = tree_remove(sandboxes, id, err) < 0
				 ? -1
				 : try_capture_sandbox(&(struct sandbox_ref){ store, dir, id },
						       sandboxes, err);
	if (!file_matches_fd(store->dir, path, dir))
		return tree_remove(sandboxes, id, err);
	if (result > 0)
		warning_report(
			REASON_NONE,
			"%s kept changing, so its settings in the backup may not match its disk",
			id);
	if (result >= 0 || err->cause == ENOSPC)
		return result < 0 ? fail_context(err, "%s", id) : 0;
	warning_report(REASON_NONE, "%s is left out of the backup: %s", id, err->text);
	return tree_remove(sandboxes, id, err) < 0 ? -1 : 1;
}

static int capture_sandboxes(const struct store *store, int tree, size_t *left_out,
			     struct error *err)
{
	autoclose int sandboxes = dir_create(tree, SANDBOXES_DIR, 0700, err) < 0
					  ? -1
					  : dir_open(tree, SANDBOXES_DIR, err);
	autolist struct list ids = { 0 };

	if (sandboxes < 0 || sandbox_list(store, &ids, err) < 0)
		return -1;
	items_each(id, ids.items, ids.count) {
		const int result = capture_sandbox(store, *id, sandboxes, err);

		if (result < 0)
			return -1;
		*left_out += (size_t)result;
	}
	return 0;
}

static int capture_volumes(const struct store *store, int tree, struct error *err)
{
	autoclose int source = dir_open(store->dir, VOLUMES_DIR, NULL);
	autoclose int target = dir_create(tree, VOLUMES_DIR, 0700, err) < 0
				       ? -1
				       : dir_open(tree, VOLUMES_DIR, err);
	autolist struct list names = { 0 };
	struct scope scope;

	dir_list(source, ".", &names, NULL);
	items_each(name, names.items, names.count) {
		autofree char *bare = copy_string(*name);

		if (!scoped_name_split(bare, &scope))
			continue;

		autoclose int lock = volumes_lock(store, &scope, err);

		if (target < 0 || lock < 0 || clone_entry(source, *name, target, err) < 0)
			return -1;
	}
	return target < 0 ? -1 : 0;
}

int capture_store(const struct store *store, int tree, size_t *left_out, struct error *err)
{
	static const char *const last[] = { NAMES_DIR, POOLS_FILE, RELEASES_DIR, ASSETS_DIR };
	autoclose int releases_lock = template_releases_lock(store, err);

	if (releases_lock < 0 || capture_sandboxes(store, tree, left_out, err) < 0)
		return -1;
	for (const char *const *folder = merged_folders; *folder; folder++)
		if ((same(*folder, VOLUMES_DIR) ? capture_volumes(store, tree, err)
						: clone_entry(store->dir, *folder, tree, err)) < 0)
			return -1;
	items_each(name, &last[0], COUNT(last))
		if (clone_entry(store->dir, *name, tree, err) < 0)
			return -1;
	return 0;
}
