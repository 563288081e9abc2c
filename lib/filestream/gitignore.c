#include "filestream/gitignore.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/process.h"
#include "base/text.h"

static bool has_git_entry(const char *dir)
{
	autofree char *path = format_string("%s/.git", dir);

	return file_exists(AT_FDCWD, path);
}

bool path_is_in_git_repository(const char *path)
{
	autofree char *dir = path_resolve(path);

	for (char *end = dir + strlen(dir); end; end = strrchr(dir, '/')) {
		*end = '\0';
		if (has_git_entry(dir))
			return true;
	}
	return false;
}

/* LOCATION is an option that tells git where the repository is. */
static int list_files(const char *dir, const char *location, const char *prefix, struct list *paths,
		      struct error *err)
{
	autobuf struct buf names = { 0 };

	/* The tree may have come from a guest, and core.fsmonitor names a program to run. */
	if (process_run(ARGV("git", "-C", dir, location, "-c", "core.fsmonitor=false", "ls-files",
			     "-z", "--cached", "--others", "--exclude-standard"),
			&names, err) < 0)
		return -1;
	for (const char *name = buf_string(&names); *name; name += strlen(name) + 1) {
		const int length = (int)strlen(name) - ends_with(name, "/");
		autofree char *child = format_string("%s/%.*s", dir, length, name);
		autofree char *inner_prefix = format_string("%s%.*s/", prefix, length, name);
		struct stat info;

		list_adopt(paths, format_string("%s%.*s", prefix, length, name));
		/* In a submodule whose .git is damaged, git lists the directory itself. */
		if (!same(name, "./") && lstat(child, &info) == 0 && S_ISDIR(info.st_mode) &&
		    has_git_entry(child) &&
		    list_files(child, "--no-pager", inner_prefix, paths, err) < 0)
			return -1;
	}
	return 0;
}

/* Outside a repository, git reads .gitignore files only if it is given an empty one. */
static int list_without_repository(const char *top, struct list *paths, struct error *err)
{
	char empty[] = "/tmp/space-git.XXXXXX";

	if (!mkdtemp(empty))
		return fail_errno(err, "cannot create a directory in /tmp");

	autofree char *location = format_string("--git-dir=%s/.git", empty);
	const bool listed =
		process_run(ARGV("git", "init", "--quiet", "--template=", empty), NULL, err) == 0 &&
		list_files(top, location, "", paths, err) == 0;

	tree_remove(AT_FDCWD, empty, NULL);
	return listed ? 0 : -1;
}

int gitignore_list_files(const char *top, struct list *paths, struct error *err)
{
	if ((path_is_in_git_repository(top) ? list_files(top, "--no-pager", "", paths, err)
					    : list_without_repository(top, paths, err)) < 0)
		return -1;
	list_sort(paths);
	return 0;
}

/* Returns the first of the sorted PATHS that is not less than TEXT, or "". */
static const char *first_from(const struct list *paths, const char *text)
{
	size_t low = 0;

	for (size_t high = paths->count; low < high;) {
		const size_t middle = low + (high - low) / 2;

		if (strcmp(paths->items[middle], text) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low < paths->count ? paths->items[low] : "";
}

bool gitignore_keeps(const struct list *paths, const char *path)
{
	autofree char *as_directory = format_string("%s/", path);

	return same(first_from(paths, path), path) ||
	       starts_with(first_from(paths, as_directory), as_directory);
}
