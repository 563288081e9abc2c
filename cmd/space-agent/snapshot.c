#include "snapshot.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"
#include "base/units.h"

/* The copy keeps the index's time, by which git knows which entries it must not trust. */
static int copy_index(const struct repository *repository, const char *scratch, struct error *err)
{
	autofree char *path = format_string("%s/index", repository->git_dir);
	autoclose int dir = dir_open(AT_FDCWD, scratch, err);
	autobuf struct buf contents = { 0 };
	struct stat info;

	if (dir < 0 || stat(path, &info) < 0)
		return dir < 0 ? -1 : 0;
	if (file_read(AT_FDCWD, path, GIB, &contents, err) < 0 ||
	    file_replace(dir, "index", &contents, UNSYNCED, err) < 0)
		return -1;
	return utimensat(dir, "index", (const struct timespec[]){ info.st_atim, info.st_mtim }, 0) <
			       0
		       ? fail_errno(err, "%s", scratch)
		       : 0;
}

static int refuse_lfs(const struct repository *repository, const struct child_options *with_index,
		      struct error *err)
{
	autofree char *first = git_output(repository, ARGV("ls-files", "-z", ":(attr:filter=lfs)"),
					  with_index, err);

	if (!first || !*first)
		return first ? 0 : -1;
	return fail(
		err, STATUS_INVALID,
		"%.300s is stored in Git LFS, whose contents are not copied; to go on with only "
		"the pointer files, give --lfs-pointers",
		first);
}

/* Sets `staged`, and returns the tree of the working files. */
static char *write_trees(struct snapshot *snapshot, bool lfs_pointers, struct error *err)
{
	const struct repository *repository = &snapshot->repository;
	autoscratch char *scratch = scratch_create(repository, err);
	autofree char *index = format_string("GIT_INDEX_FILE=%s/index", scratch ? scratch : "");
	const struct child_options with_index = { .environment = ARGV(index) };

	if (!scratch || copy_index(repository, scratch, err) < 0)
		return NULL;
	snapshot->staged = git_output(repository, ARGV("write-tree"), &with_index, err);
	if (!snapshot->staged) {
		autofree char *unmerged =
			git_output(repository, ARGV("ls-files", "--unmerged"), &with_index, NULL);

		if (unmerged && *unmerged)
			error_set(
				err, STATUS_CONFLICT,
				"files have unresolved conflicts; resolve them, or abort the merge");
		return NULL;
	}
	if (git_run(repository, ARGV("add", "--all", "--sparse"), &with_index, NULL, err) < 0 ||
	    (!lfs_pointers && refuse_lfs(repository, &with_index, err) < 0))
		return NULL;
	return git_output(repository, ARGV("write-tree"), &with_index, err);
}

static int record(struct snapshot *snapshot, bool lfs_pointers, struct error *err)
{
	const struct repository *repository = &snapshot->repository;
	const struct child_options as_us = { .environment = ARGV(OUR_IDENTITY) };
	autofree char *tree = write_trees(snapshot, lfs_pointers, err);
	autofree char *head_tree = git_resolve(repository, "HEAD^{tree}");
	/* A private repository has no history, which would keep a file that the user has removed.
	 */
	char *head = snapshot->head =
		repository->is_private ? NULL : git_resolve(repository, "HEAD^{commit}");

	if (!tree)
		return -1;
	if (head && same_or_null(tree, head_tree))
		snapshot->commit = copy_string(head);
	else
		snapshot->commit =
			git_output(repository,
				   ARGV("commit-tree", "--no-gpg-sign", "-m", "Files on the host",
					tree, head ? "-p" : NULL, head),
				   &as_us, err);
	if (!snapshot->commit || !repository->is_private)
		return snapshot->commit ? 0 : -1;
	free(snapshot->staged);
	snapshot->head = copy_string(snapshot->commit);
	snapshot->staged = take(tree);
	return git_run(repository, ARGV("update-ref", "HEAD", snapshot->commit), &as_us, NULL, err);
}

/* Appends the snapshots of the repositories that are nested in PARENT to the list. */
static int add_nested(struct snapshot *parent, struct error *err)
{
	autolist struct list paths = { 0 };

	if (git_list_nested(&parent->repository, parent->commit, &paths, err) < 0)
		return -1;
	items_each(path, paths.items, paths.count) {
		autosnapshot struct snapshot *nested = allocate(sizeof *nested);
		const int found = repository_open_nested(&parent->repository, *path,
							 &nested->repository, err);

		if (found < 0)
			return -1;
		if (found) {
			nested->next = parent->next;
			parent->next = take(nested);
		}
	}
	return 0;
}

struct snapshot *snapshot_take(const struct repository *repository, bool lfs_pointers,
			       struct error *err)
{
	autosnapshot struct snapshot *list = allocate(sizeof *list);

	list->repository =
		(struct repository){ copy_string(repository->top), copy_string(repository->git_dir),
				     copy_string(repository->objects_dir),
				     copy_string(repository->guest_dir), repository->is_private };
	for (struct snapshot *snapshot = list; snapshot; snapshot = snapshot->next) {
		if (record(snapshot, lfs_pointers, err) < 0 || add_nested(snapshot, err) < 0) {
			error_prefix(err, "%s", snapshot->repository.top);
			return NULL;
		}
	}
	return take(list);
}

void snapshot_free(struct snapshot **list)
{
	while (*list) {
		autofree struct snapshot *snapshot = *list;

		*list = snapshot->next;
		repository_free(&snapshot->repository);
		free(snapshot->head);
		free(snapshot->staged);
		free(snapshot->commit);
	}
}
