#include "rootfs/resolve_path.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"
#include "rootfs/confine.h"
#include "rootfs/scan.h"

#define MAX_LINKS 40

struct walk {
	struct resolved_path *resolved;
	int root;
	enum missing_dirs missing;
	unsigned depth, links;
};

static int follow_symlink(struct walk *walk, const char *target, struct error *err);

static void move_to(struct resolved_path *resolved, int dir, char *path)
{
	resolved_path_close(resolved);
	resolved->dir = dir;
	resolved->path = path;
}

static int open_below(int dir, const char *name)
{
	return file_open(dir, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW, NULL);
}

static int go_up(struct walk *walk, struct error *err)
{
	struct resolved_path *resolved = walk->resolved;

	if (!walk->depth)
		return fail(err, STATUS_INVALID,
			    "a symbolic link in the path leads outside the image's root");
	walk->depth--;
	move_to(resolved, open_below(resolved->dir, ".."),
		copy_bytes(resolved->path,
			   (size_t)(strrchr(resolved->path, '/') - resolved->path)));
	return resolved->dir < 0 ? fail_errno(err, "%s", resolved->path) : 0;
}

static int create_missing_dir(int dir, const char *name, struct error *err)
{
	if (confined_reserve_space(ROOTFS_BLOCK_SIZE, err) < 0)
		return -1;
	return mkdirat(dir, name, 0755) < 0 ? fail_errno(err, "cannot create directory %s", name)
					    : 0;
}

static int go_down(struct walk *walk, const char *name, bool via_symlink, struct error *err)
{
	struct resolved_path *resolved = walk->resolved;
	autoclose int next = open_below(resolved->dir, name);
	const int cause = errno;
	autofree char *target = next < 0 ? link_target(resolved->dir, name) : NULL;

	if (target)
		return follow_symlink(walk, target, err);
	if (walk->depth == MAX_IMPORT_DEPTH)
		return fail(err, STATUS_INVALID, "the path is more than %d directories deep",
			    MAX_IMPORT_DEPTH);
	if (next < 0 && cause == ENOENT &&
	    walk->missing >= (via_symlink ? MISSING_DIRS_CREATE_ALL : MISSING_DIRS_CREATE))
		return create_missing_dir(resolved->dir, name, err) < 0
			       ? -1
			       : go_down(walk, name, via_symlink, err);
	if (next < 0 && cause == ENOENT && via_symlink)
		return fail(err, STATUS_INVALID,
			    "a symbolic link in the path leads to %s/%s, which is not in the image",
			    resolved->path, name);
	if (next < 0)
		return fail_with_cause(err, cause, STATUS_INVALID, "%s/%s: %s", resolved->path,
				       name, strerror(cause));
	walk->depth++;
	move_to(resolved, take_fd(&next), format_string("%s/%s", resolved->path, name));
	return 0;
}

static int go_to_root(struct walk *walk, struct error *err)
{
	walk->depth = 0;
	move_to(walk->resolved, dir_open(walk->root, ".", err), copy_string(""));
	return walk->resolved->dir < 0 ? -1 : 0;
}

static int follow_symlink(struct walk *walk, const char *target, struct error *err)
{
	autolist struct list parts = { 0 };

	if (++walk->links > MAX_LINKS)
		return fail(err, STATUS_INVALID, "the path has more than %d symbolic links",
			    MAX_LINKS);
	if (*target == '/' && go_to_root(walk, err) < 0)
		return -1;
	list_split(&parts, target, "/");
	for (size_t i = 0; i < parts.count; i++) {
		const char *part = parts.items[i];

		if (!same(part, ".") &&
		    (same(part, "..") ? go_up(walk, err) : go_down(walk, part, true, err)) < 0)
			return -1;
	}
	return 0;
}

int resolve_path_in_root(struct resolved_path *resolved, int root, const char *path,
			 enum missing_dirs missing, struct error *err)
{
	struct walk walk = { .resolved = resolved, .root = root, .missing = missing };
	autolist struct list parts = { 0 };
	const char *last = NULL;

	if (strlen(path) >= PATH_MAX)
		return fail(err, STATUS_INVALID, "the path is longer than %d bytes", PATH_MAX - 1);
	list_split(&parts, path, "/");
	if (list_has(&parts, ".."))
		return fail(err, STATUS_INVALID,
			    "the path contains '..', which could lead outside the image's root");
	if (go_to_root(&walk, err) < 0)
		return -1;
	for (size_t i = 0; i < parts.count; i++) {
		if (same(parts.items[i], "."))
			continue;
		if (last && go_down(&walk, last, false, err) < 0)
			return -1;
		last = parts.items[i];
	}
	if (last)
		move_to(resolved, take_fd(&resolved->dir),
			format_string("%s/%s", resolved->path, last));
	resolved->name = copy_string(last ? last : ".");
	return 0;
}

void resolved_path_close(struct resolved_path *resolved)
{
	if (resolved->path)
		close_fd(&resolved->dir);
	free_pointer(&resolved->path);
	free_pointer(&resolved->name);
}
