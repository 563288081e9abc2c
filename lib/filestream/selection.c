#include "filestream/selection.h"

#include <errno.h>
#include <libgen.h>
#include <linux/openat2.h>
#include <string.h>

#include "base/file.h"
#include "filestream/tree.h"

/* In ascending order of strength: the strongest verdict of any pattern holds. */
enum verdict {
	SELECTED,
	DEPENDS_ON_CONTENTS,
	LEFT_OUT,
};

static enum verdict stronger(enum verdict a, enum verdict b)
{
	return a > b ? a : b;
}

static enum verdict judge_ignored(const struct ignore *ignore, const char *path)
{
	if (!ignore || !*path || !ignore_matches(ignore, path))
		return SELECTED;
	return ignore->has_exceptions ? DEPENDS_ON_CONTENTS : LEFT_OUT;
}

static enum verdict judge_only(const char *only, const char *path)
{
	if (!only || !*path || pattern_matches(only, path))
		return SELECTED;
	return pattern_may_match_below(only, path) ? DEPENDS_ON_CONTENTS : LEFT_OUT;
}

static bool includes_any_child(const struct tree_selection *selection, const char *path)
{
	autofree char *full_path = format_string("%s%s", selection->top, path);
	autoclose int dir =
		file_open(AT_FDCWD, full_path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW, NULL);
	autolist struct list names = { 0 };

	dir_list(dir, ".", &names, NULL);
	close_fd(&dir);
	items_each(name, names.items, names.count) {
		autofree char *child = format_string("%s/%s", path, *name);

		if (tree_selection_includes(selection, child))
			return true;
	}
	return false;
}

bool tree_selection_includes(const void *context, const char *path)
{
	const struct tree_selection *selection = context;
	const char *relative = path + (*path == '/');
	enum verdict verdict = stronger(judge_only(selection->only, relative),
					judge_ignored(selection->excluded, relative));

	if (selection->ignored && selection->ignored->count) {
		autofree char *joined = format_string("%s%s", selection->path_in_context, path);
		autofree char *in_context = path_clean(joined);

		verdict = stronger(verdict, judge_ignored(selection->ignored, in_context));
	}
	return verdict == DEPENDS_ON_CONTENTS ? includes_any_child(selection, path)
					      : verdict == SELECTED;
}

int tree_selection_check(const struct tree_selection *selection, struct error *err)
{
	if (!selection->only || strpbrk(selection->only, "*?[\\"))
		return 0;

	autofree char *for_parent = copy_string(selection->only);
	autofree char *name = tree_source_name(selection->only);
	autoclose int top = dir_open(AT_FDCWD, selection->top, NULL);
	autoclose int parent =
		top < 0 ? -1 : file_open_o_path(top, dirname(for_parent), RESOLVE_NO_SYMLINKS);

	if (parent < 0 && errno == ELOOP)
		return fail(err, STATUS_INVALID,
			    "%.400s: --parents does not follow symbolic links; give the real path",
			    selection->only);
	return parent < 0 || fstatat(parent, name, &(struct stat){ 0 }, AT_SYMLINK_NOFOLLOW) < 0
		       ? tree_failure(selection->only, err)
		       : 0;
}
