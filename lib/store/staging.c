#include "store/staging.h"

#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "layout/layout.h"
#include "store/caller.h"
#include "store/disk_accounting.h"

int staging_open(struct staging *staging, const struct store *store, const char *name,
		 struct error *err)
{
	const struct scope caller = caller_scope();

	*staging = (struct staging){ .store = store, .dir = -1 };
	if (name)
		COPY_INTO(staging->name, name);
	else
		id_generate(staging->name, STAGING_PREFIX);
	staging->path = format_string("%s/" TMP_DIR "/%s", store->path, staging->name);

	/* Retry if staging_remove_abandoned() removes the directory before it is locked. */
	while (mkdir(staging->path, 0700) == 0) {
		staging->dir = dir_open(AT_FDCWD, staging->path, NULL);
		if (staging->dir >= 0 ? flock(staging->dir, LOCK_EX) < 0 : errno != ENOENT)
			break;
		if (file_exists(AT_FDCWD, staging->path)) {
			if (caller_is_confined())
				accounting_charge_staging(staging->dir, &caller);
			return 0;
		}
		close_fd(&staging->dir);
	}
	error_set_errno(err, "cannot create %s", staging->path);
	/* The directory belongs to another process, so staging_close() must not remove it. */
	if (errno == EEXIST)
		free_pointer(&staging->path);
	return -1;
}

int staging_adopt(struct staging *staging, const struct store *store, const char *name,
		  const char *path, struct error *err)
{
	autofree char *staged = format_string("%s/" TMP_DIR "/%s", store->path, name);
	autoclose int dir = dir_open(store->dir, path, err);

	if (dir < 0)
		return -1;
	if (renameat2(store->dir, path, AT_FDCWD, staged, RENAME_NOREPLACE) < 0)
		return fail_errno(err, "cannot move %s/%s to a staging directory", store->path,
				  path);
	*staging = (struct staging){ .store = store, .dir = take_fd(&dir), .path = take(staged) };
	COPY_INTO(staging->name, name);
	return 0;
}

int staging_publish(struct staging *staging, const char *target, struct error *err)
{
	if (renameat2(AT_FDCWD, staging->path, staging->store->dir, target, RENAME_NOREPLACE) < 0)
		return fail_errno(err, "cannot create %s/%s", staging->store->path, target);
	free_pointer(&staging->path);
	return 0;
}

int staging_publish_durably(struct staging *staging, const char *target, struct error *err)
{
	if (syncfs(staging->dir) < 0)
		return fail_errno(err, "cannot sync %s", staging->store->path);
	if (staging_publish(staging, target, err) < 0)
		return err->cause == EEXIST ? 0 : -1;
	return file_sync(staging->dir, ".", err);
}

void staging_close(struct staging *staging)
{
	if (!staging->store)
		return;
	if (staging->path)
		tree_remove(AT_FDCWD, staging->path, NULL);
	free_pointer(&staging->path);
	close_fd(&staging->dir);
}

int staging_remove_atomically(const struct store *store, const char *path, struct error *err)
{
	char name[ID_SIZE];

	id_generate(name, STAGING_PREFIX);

	autofree char *retired = format_string(TMP_DIR "/%s", name);
	autofree char *copy = copy_string(path);

	if (renameat(store->dir, path, store->dir, retired) < 0)
		return errno == ENOENT ? 0
				       : fail_errno(err, "cannot remove %s/%s", store->path, path);
	if (file_sync(store->dir, dirname(copy), err) < 0)
		return -1;
	return tree_remove(store->dir, retired, err);
}

void staging_remove_abandoned(const struct store *store,
			      void (*undo)(const struct store *, const char *))
{
	autolist struct list names = { 0 };

	dir_list(store->dir, TMP_DIR, &names, NULL);
	for (size_t i = 0; i < names.count; i++) {
		autofree char *path = format_string(TMP_DIR "/%s", names.items[i]);
		autoclose int dir = dir_open(store->dir, path, NULL);

		/*
		 * Its owner may have published the directory and released the lock since the open.
		 */
		if (dir < 0 || flock(dir, LOCK_EX | LOCK_NB) < 0 || !file_exists(store->dir, path))
			continue;
		undo(store, names.items[i]);
		tree_remove(store->dir, path, NULL);
	}
}
