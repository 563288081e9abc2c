#include "ignored_files.h"

#include <string.h>
#include <sys/stat.h>

#include "base/text.h"
#include "cli/cli.h"
#include "filestream/gitignore.h"
#include "guest_work.h"

static int list_paths(const struct repository *repository, const char *const *arguments,
		      struct list *paths, struct error *err)
{
	autobuf struct buf output = { 0 };

	if (git_run(repository, arguments, &(struct child_options){ .prepare = limit_resources },
		    &output, err) < 0)
		return -1;
	for (const char *path = buf_string(&output); *path; path += strlen(path) + 1)
		list_add(paths, path);
	list_sort(paths);
	return 0;
}

/* Returns the part of PATH that names what a checkout of PATH would replace, or NULL if nothing. */
static char *find_replaced(const struct repository *repository, const char *path)
{
	struct stat info;

	for (size_t length = strcspn(path, "/");; length += 1 + strcspn(path + length + 1, "/")) {
		autofree char *full = format_string("%s/%.*s", repository->top, (int)length, path);

		if (lstat(full, &info) < 0)
			return NULL;
		if (!path[length] || !S_ISDIR(info.st_mode))
			return copy_bytes(path, length);
	}
}

static int find_endangered(const struct repository *repository, const char *base,
			   const char *commit, struct list *endangered, struct error *err)
{
	autolist struct list added = { 0 };
	autolist struct list not_ignored = { 0 };
	bool is_listed = false;

	if (list_paths(repository,
		       base ? ARGV("diff-tree", "-r", "-z", "--name-only", "--diff-filter=A", base,
				   commit)
			    : ARGV("ls-tree", "-r", "-z", "--name-only", commit),
		       &added, err) < 0)
		return -1;
	items_each(path, added.items, added.count) {
		autofree char *replaced = find_replaced(repository, *path);

		if (replaced && !is_listed &&
		    list_paths(repository,
			       ARGV("ls-files", "-z", "--cached", "--others", "--exclude-standard"),
			       &not_ignored, err) < 0)
			return -1;
		is_listed |= replaced != NULL;
		if (replaced && !gitignore_keeps(&not_ignored, replaced))
			list_add(endangered, *path);
	}
	return 0;
}

static char *commit_without(const struct repository *repository, const char *commit,
			    const struct list *paths, struct error *err)
{
	autoscratch char *scratch = scratch_create(repository, err);
	autofree char *index = format_string("GIT_INDEX_FILE=%s/index", scratch ? scratch : "");
	autobuf struct buf names = { 0 };
	const struct child_options options = { .input = &names,
					       .environment = ARGV(index, OUR_IDENTITY),
					       .prepare = limit_resources };

	items_each(path, paths->items, paths->count)
		buf_add(&names, *path, strlen(*path) + 1);
	if (!scratch ||
	    git_run(repository, ARGV("read-tree", "--no-sparse-checkout", commit), &options, NULL,
		    err) < 0 ||
	    git_run(repository, ARGV("update-index", "--force-remove", "-z", "--stdin"), &options,
		    NULL, err) < 0)
		return NULL;

	autofree char *tree = git_output(repository, ARGV("write-tree"), &options, err);

	return tree ? git_output(repository,
				 ARGV("commit-tree", "--no-gpg-sign", "-m",
				      "Remove files that would overwrite ignored files", "-p",
				      commit, tree),
				 &options, err)
		    : NULL;
}

char *ignored_files_protect(const struct repository *repository, const char *base,
			    const char *commit, struct error *err)
{
	autolist struct list endangered = { 0 };

	if (find_endangered(repository, base, commit, &endangered, err) < 0)
		return NULL;
	if (!endangered.count)
		return copy_string(commit);
	cli_warn("the agent has added %.300s%s, which would overwrite what git ignores here; the "
		 "branch's last commit removes that again",
		 endangered.items[0], endangered.count > 1 ? " and more" : "");
	return commit_without(repository, commit, &endangered, err);
}
