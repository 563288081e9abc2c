/* The build context: the files that a build can copy from the host. */
#include "build.h"

#include <errno.h>
#include <linux/openat2.h>
#include <string.h>

#include "base/io.h"
#include "base/process.h"
#include "base/text.h"
#include "filestream/tree.h"

/*
 * Resolves PATH with the context as the root. Returns an O_PATH descriptor, or -1 with errno set.
 */
static int open_in_context(const struct build *build, const char *path)
{
	autoclose int root = dir_open(AT_FDCWD, *build->context ? build->context : "/", NULL);

	return file_open_o_path(root, *path ? path : ".", RESOLVE_IN_ROOT);
}

/*
 * Reads the file behind the O_PATH descriptor FOUND. The context is not trusted: its Dockerfile and
 * .dockerignore must not expose a file of the host, and must not be a device or a pipe.
 */
static int read_found(int found, const char *name, struct buf *text, struct error *err)
{
	struct stat info;

	if (found < 0 || fstat(found, &info) < 0)
		return tree_failure(name, err);
	if (!S_ISREG(info.st_mode))
		return fail(err, STATUS_INVALID, "%s is not a regular file", name);

	autoclose int fd = file_open(AT_FDCWD, fd_path(found).text, O_RDONLY, NULL);

	if (fd < 0)
		return tree_failure(name, err);
	if (fd_read(fd, MAX_DOCKERFILE, text, err) == 0)
		return 0;
	error_set_status(err, STATUS_INVALID);
	return fail_context(err, "%s", name);
}

/* Returns 1 if FILE does not exist. A dangling symlink is an error. NAME is for messages. */
static int read_optional_file(const struct build *build, const char *dir_path, const char *file,
			      const char *name, struct buf *text, struct error *err)
{
	autofree char *host_path = format_string("%s/%s", dir_path, file);
	autofree char *prefix = format_string("%s/", build->context);
	struct stat info;

	if (lstat(host_path, &info) < 0)
		return 1;

	autoclose int found = starts_with(host_path, prefix)
				      ? open_in_context(build, host_path + strlen(prefix))
				      : open(host_path, O_PATH | O_CLOEXEC);

	if (found < 0 && errno == ENOENT)
		return fail(err, STATUS_NOT_FOUND,
			    "%s is a symbolic link whose target is not in the build context", name);
	return read_found(found, name, text, err);
}

int context_read_dockerfile(const struct build *build, struct buf *text, struct error *err)
{
	const int result = read_optional_file(build, build->context, "Dockerfile",
					      build->dockerfile_name, text, err);

	return result > 0 ? tree_failure(build->dockerfile_name, err) : result;
}

/* DOCKERFILE.dockerignore, beside the Dockerfile, takes precedence over the context's file. */
static int read_ignore(struct build *build, const char *context, struct error *err)
{
	autofree char *specific = format_string("%s.dockerignore", build->dockerfile_name);
	autofree char *general = format_string("%s/.dockerignore", context);
	autofree char *dockerfile_dir =
		copy_bytes(specific, (size_t)(basename(specific) - specific));
	autofree char *dir_path = path_resolve(*dockerfile_dir ? dockerfile_dir : ".");
	autobuf struct buf text = { 0 };
	autolist struct list lines = { 0 };
	const char *name = specific;
	int result = read_optional_file(build, dir_path, basename(specific), name, &text, err);

	if (result > 0)
		result = read_optional_file(build, build->context, ".dockerignore", name = general,
					    &text, err);
	if (result)
		return result < 0 ? -1 : 0;
	return text_lines(&text, &lines, err) < 0 ? fail_context(err, "%s", name)
						  : ignore_parse(name, &lines, &build->ignore, err);
}

int context_open(struct build *build, const char *path, struct error *err)
{
	autoclose int dir = dir_open(AT_FDCWD, path, NULL);

	if (dir < 0)
		return tree_failure(path, err);
	build->context = path_resolve(path);
	if (same(build->context, "/"))
		*build->context = '\0';
	return read_ignore(build, path, err);
}

/*
 * Returns whether .dockerignore includes the file at HOST_PATH under the name PATH, which is empty
 * or starts with '/'. An ignored directory is still included if an exception matches something in
 * it.
 */
static bool is_included_as(const struct build *build, const char *host_path, const char *path)
{
	autolist struct list names = { 0 };

	if (!*path || same(path, "/") || !ignore_matches(&build->ignore, path + 1))
		return true;
	if (!build->ignore.has_exceptions)
		return false;

	autoclose int dir =
		file_open(AT_FDCWD, host_path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW, NULL);

	dir_list(dir, ".", &names, NULL);
	close_fd(&dir);
	for (size_t i = 0; i < names.count; i++) {
		autofree char *host_child = format_string("%s/%s", host_path, names.items[i]);
		autofree char *child = format_string("%s/%s", path, names.items[i]);

		if (is_included_as(build, host_child, child))
			return true;
	}
	return false;
}

static bool is_included(const struct build *build, const char *host_path)
{
	return is_included_as(build, host_path, host_path + strlen(build->context));
}

char *context_locate(const struct build *build, const char *path, struct error *err)
{
	autofree char *given = format_string("/%s", path);
	autoclose int fd = open_in_context(build, path);
	autofree char *real = fd < 0 ? NULL : link_target(AT_FDCWD, fd_path(fd).text);

	if (!real && errno != ENOENT && errno != ENOTDIR)
		tree_failure(path, err);
	else if (!real || !starts_with(real, build->context))
		error_set(err, STATUS_NOT_FOUND, "%s is not in the build context", path);
	else if (!is_included_as(build, real, given) || !is_included(build, real))
		error_set(err, STATUS_NOT_FOUND, "%s is excluded by .dockerignore", path);
	else
		return take(real);
	return NULL;
}

static int describe_xattrs(const char *host_path, struct buf *recipe, struct error *err)
{
	autoclose int fd = file_open(AT_FDCWD, host_path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW, NULL);
	autolist struct list xattrs = { 0 };

	if (fd < 0 || xattrs_read(fd, &xattrs) < 0)
		return xattrs_failure(host_path, err);
	recipe_add_list(recipe, &xattrs);
	return 0;
}

int context_describe(const struct build *build, const char *host_path, struct buf *recipe,
		     struct error *err)
{
	autolist struct list names = { 0 };
	autobuf struct buf contents = { 0 };
	char digest[DIGEST_SIZE];
	struct stat info;

	if (lstat(host_path, &info) < 0)
		return tree_failure(host_path, err);
	buf_printf(&contents, "%o %jx ", info.st_mode, (uintmax_t)info.st_rdev);
	if ((S_ISREG(info.st_mode) || S_ISDIR(info.st_mode)) &&
	    describe_xattrs(host_path, &contents, err) < 0)
		return -1;
	if (S_ISLNK(info.st_mode)) {
		autofree char *target = link_target(AT_FDCWD, host_path);

		buf_add_string(&contents, target ? target : "");
	}
	if (S_ISDIR(info.st_mode) && dir_list(AT_FDCWD, host_path, &names, err) < 0)
		return -1;
	for (size_t i = 0; i < names.count; i++) {
		autofree char *child = format_string("%s/%s", host_path, names.items[i]);

		if (!is_included(build, child))
			continue;
		recipe_add(&contents, names.items[i]);
		if (context_describe(build, child, &contents, err) < 0)
			return -1;
	}
	if (digest_of(buf_string(&contents), ARGV(S_ISREG(info.st_mode) ? host_path : NULL), digest,
		      err) < 0)
		return -1;
	recipe_add(recipe, digest);
	return 0;
}

struct filter_context {
	const struct build *build;
	const char *host_path;
};

static bool filter_includes(const void *context, const char *path)
{
	const struct filter_context *filter_context = context;
	autofree char *host_path = format_string("%s%s", filter_context->host_path, path);

	return is_included(filter_context->build, host_path);
}

int context_send(const struct build *build, const char *host_path, struct agent_call *call,
		 struct error *err)
{
	return tree_send(call, host_path, false,
			 &(struct tree_filter){ filter_includes,
						&(struct filter_context){ build, host_path },
						true },
			 err);
}
