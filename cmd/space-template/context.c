/* The files that a build can copy from the host. */
#include "build.h"

#include <errno.h>
#include <linux/openat2.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/io.h"
#include "base/process.h"
#include "base/text.h"
#include "tree/tree.h"

int context_open(struct build *build, const char *path, struct error *err)
{
	autoclose int dir = dir_open(AT_FDCWD, path, NULL);

	if (dir < 0)
		return tree_failure(path, err);
	build->context = path_resolve(path);
	if (same(build->context, "/"))
		*build->context = '\0';

	autofree char *own = format_string("%s.dockerignore", build->name);
	autofree char *usual = format_string("%s/.dockerignore", path);
	const char *name = file_exists(AT_FDCWD, own) ? own : usual;
	autolist struct list lines = { 0 };

	if (!file_exists(AT_FDCWD, name))
		return 0;
	return file_read_lines(name, &lines, err) < 0
		       ? -1
		       : ignore_parse(name, &lines, &build->ignore, err);
}

/* An ignored directory is there after all if an exception matches something in it. */
static bool is_included(const struct build *build, const char *host_path)
{
	const char *path = host_path + strlen(build->context);
	autolist struct list names = { 0 };

	if (!*path || same(path, "/") || !ignore_matches(&build->ignore, path + 1))
		return true;
	if (!build->ignore.has_exceptions)
		return false;

	autoclose int dir =
		file_open(AT_FDCWD, host_path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW, NULL);

	dir_list(dir, ".", &names, NULL);
	for (size_t i = 0; i < names.count; i++) {
		autofree char *child = format_string("%s/%s", host_path, names.items[i]);

		if (is_included(build, child))
			return true;
	}
	return false;
}

char *context_locate(const struct build *build, const char *path, struct error *err)
{
	const struct open_how how = { .flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT };
	autoclose int root = dir_open(AT_FDCWD, *build->context ? build->context : "/", NULL);
	autoclose int fd = (int)syscall(SYS_openat2, root, *path ? path : ".", &how, sizeof how);
	autofree char *given = format_string("%s/%s", build->context, path);
	autofree char *real = fd < 0 ? NULL : link_target(AT_FDCWD, fd_path(fd).text);

	if (!real && errno != ENOENT && errno != ENOTDIR)
		tree_failure(path, err);
	else if (!real || !starts_with(real, build->context))
		error_set(err, STATUS_NOT_FOUND, "%s is not in the context", path);
	else if (!is_included(build, given) || !is_included(build, real))
		error_set(err, STATUS_NOT_FOUND, "%s is left out by .dockerignore", path);
	else
		return take(real);
	return NULL;
}

int context_describe(const struct build *build, const char *host_path, struct buf *recipe,
		     struct error *err)
{
	autolist struct list names = { 0 };
	autobuf struct buf contents = { 0 };
	char digest[DIGEST_SIZE];
	struct stat about;

	if (lstat(host_path, &about) < 0)
		return tree_failure(host_path, err);
	buf_printf(&contents, "%o ", about.st_mode);
	if (S_ISLNK(about.st_mode)) {
		autofree char *target = link_target(AT_FDCWD, host_path);

		buf_add_string(&contents, target ? target : "");
	}
	if (S_ISDIR(about.st_mode) && dir_list(AT_FDCWD, host_path, &names, err) < 0)
		return -1;
	for (size_t i = 0; i < names.count; i++) {
		autofree char *child = format_string("%s/%s", host_path, names.items[i]);

		if (!is_included(build, child))
			continue;
		recipe_add(&contents, names.items[i]);
		if (context_describe(build, child, &contents, err) < 0)
			return -1;
	}
	if (digest_of(buf_string(&contents), ARGV(S_ISREG(about.st_mode) ? host_path : NULL),
		      digest, err) < 0)
		return -1;
	recipe_add(recipe, digest);
	return 0;
}

struct top {
	const struct build *build;
	const char *host_path;
};

static bool wants(const void *context, const char *path)
{
	const struct top *top = context;
	autofree char *host_path = format_string("%s%s", top->host_path, path);

	return is_included(top->build, host_path);
}

int context_send(const struct build *build, const char *host_path, struct call *call,
		 struct error *err)
{
	return tree_send(call, host_path, false,
			 &(struct tree_filter){ wants, &(struct top){ build, host_path } }, err);
}
