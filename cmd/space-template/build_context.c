/* The build contexts: the files that a build can copy from the host. */
#include "build.h"

#include <errno.h>
#include <linux/openat2.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/io.h"
#include "base/text.h"
#include "filestream/selection.h"
#include "filestream/tree.h"
#include "remote/user.h"
#include "rootfs/source.h"
#include "rootfs/upload.h"

#define IMAGE_SCHEME "docker-image://"
#define LAYOUT_SCHEME "oci-layout://"
/* A client records the text of the default Dockerfile under this name. */
#define RECORDED_DOCKERFILE "Dockerfile"

/*
 * Resolves PATH with the context as the root. Returns an O_PATH descriptor, or -1 with errno set.
 */
static int open_in_context(const struct build_context *context, const char *path)
{
	autoclose int root = dir_open(AT_FDCWD, *context->path ? context->path : "/", NULL);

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
static int read_optional_file(const struct build_context *context, const char *dir_path,
			      const char *file, const char *name, struct buf *text,
			      struct error *err)
{
	autofree char *host_path = format_string("%s/%s", dir_path, file);
	autofree char *prefix = format_string("%s/", context->path);
	struct stat info;

	if (lstat(host_path, &info) < 0)
		return 1;

	autoclose int found = starts_with(host_path, prefix)
				      ? open_in_context(context, host_path + strlen(prefix))
				      : open(host_path, O_PATH | O_CLOEXEC);

	if (found < 0 && errno == ENOENT)
		return fail(err, STATUS_NOT_FOUND,
			    "%s is a symbolic link whose target is not in the build context", name);
	return read_found(found, name, text, err);
}

/* Returns 1 if the client has not recorded such a text. */
static int read_recorded(const char *name, struct buf *text, struct error *err)
{
	const struct buf *recorded = user_recorded(name);

	if (!recorded)
		return 1;
	buf_add(text, recorded->data, recorded->size);
	return text->size > MAX_DOCKERFILE ? remote_violation(err) : 0;
}

int context_read_dockerfile(const struct build *build, struct buf *text, struct error *err)
{
	const int result = user_is_served() ? read_recorded(RECORDED_DOCKERFILE, text, err)
					    : read_optional_file(&build->context,
								 build->context.path, "Dockerfile",
								 build->dockerfile_name, text, err);

	user_record(RECORDED_DOCKERFILE, text);
	return result > 0 ? tree_failure(build->dockerfile_name, err) : result;
}

/* Returns the name of the context's offer, and of its recorded .dockerignore. */
static char *transfer_name(const struct build_context *context)
{
	return format_string("context %s", context->name ? context->name : "");
}

/* Reads DOCKERFILE.dockerignore, which is beside the Dockerfile. Returns 1 if there is none. */
static int read_specific_ignore(const struct build_context *context, const char *name,
				struct buf *text, struct error *err)
{
	autofree char *dockerfile_dir = copy_bytes(name, (size_t)(basename(name) - name));
	autofree char *dir_path = path_resolve(*dockerfile_dir ? dockerfile_dir : ".");

	return read_optional_file(context, dir_path, basename(name), name, text, err);
}

/* If DOCKERFILE is not null, the file that is named after it takes precedence. */
static int read_ignore(struct build_context *context, const char *path, const char *dockerfile,
		       struct error *err)
{
	autofree char *specific = dockerfile ? format_string("%s.dockerignore", dockerfile) : NULL;
	autofree char *general = format_string("%s/.dockerignore", path);
	autobuf struct buf text = { 0 };
	autolist struct list lines = { 0 };
	const char *name = specific;
	autofree char *recorded = transfer_name(context);
	int result = specific && !user_is_served()
			     ? read_specific_ignore(context, specific, &text, err)
			     : 1;

	if (result > 0) {
		name = general;
		result = user_is_served() ? read_recorded(recorded, &text, err)
					  : read_optional_file(context, context->path,
							       ".dockerignore", name, &text, err);
	}
	if (result)
		return result < 0 ? -1 : 0;
	user_record(recorded, &text);
	return text_lines(&text, &lines, err) < 0
		       ? fail_context(err, "%s", name)
		       : ignore_parse(name, &lines, &context->ignore, err);
}

static int locate_directory(const struct build *build, struct build_context *context,
			    const char *path, struct error *err)
{
	autofree char *offer = transfer_name(context);

	if (user_is_served()) {
		context->path =
			upload_receive_directory(build->store, offer, &context->upload, err);
		return context->path ? 0 : -1;
	}

	autoclose int dir = dir_open(AT_FDCWD, path, NULL);

	if (dir < 0)
		return tree_failure(path, err);
	context->path = path_resolve(path);
	return 0;
}

static int open_directory(const struct build *build, struct build_context *context,
			  const char *path, const char *dockerfile, struct error *err)
{
	if (locate_directory(build, context, path, err) < 0)
		return -1;
	if (same(context->path, "/"))
		*context->path = '\0';
	return read_ignore(context, path, dockerfile, err);
}

/* An image's name is the same with and without the default tag. */
static size_t name_length(const char *name)
{
	return strlen(name) - (ends_with(name, ":latest") ? strlen(":latest") : 0);
}

static struct build_context *find_context(const struct build *build, const char *name)
{
	items_each(context, build->named_contexts, build->named_context_count)
		if (name_length(context->name) == name_length(name) &&
		    strncasecmp(context->name, name, name_length(name)) == 0)
			return context;
	return NULL;
}

static int open_named(struct build *build, const char *text, struct error *err)
{
	autofree char *name = copy_bytes(text, strcspn(text, "="));
	const char *source = text + strlen(name) + (strchr(text, '=') != NULL);

	if (!*name || !*source)
		return fail(err, STATUS_INVALID, "expected NAME=SOURCE");
	if (find_context(build, name))
		return fail(err, STATUS_INVALID, "this name is given twice");

	struct build_context *context = &build->named_contexts[build->named_context_count++];

	context->name = take(name);
	if (starts_with(source, IMAGE_SCHEME))
		context->image = format_string("docker://%s", source + strlen(IMAGE_SCHEME));
	else if (starts_with(source, LAYOUT_SCHEME))
		context->image = format_string("oci:%s", source + strlen(LAYOUT_SCHEME));
	else if (strstr(source, "://") || starts_with(source, "git@"))
		return fail(err, STATUS_INVALID,
			    "expected a directory, " IMAGE_SCHEME "IMAGE or " LAYOUT_SCHEME
			    "DIRECTORY; for a URL, use ADD");
	return context->image ? 0 : open_directory(build, context, source, NULL, err);
}

int contexts_open(struct build *build, const char *path, struct error *err)
{
	const struct list *given = &build->job->contexts;

	build->named_contexts = allocate((given->count + 1) * sizeof *build->named_contexts);
	items_each(text, given->items, given->count)
		if (open_named(build, *text, err) < 0)
			return fail_context(err, "--build-context %.*s", (int)strcspn(*text, "="),
					    *text);
	return open_directory(build, &build->context, path, build->dockerfile_name, err);
}

/* What .dockerignore excludes never leaves the client. */
static int serve_context(const struct file_offer *offer, const char *name, struct agent_call *call,
			 struct error *err)
{
	const struct build_context *context = offer->context;
	const char *path = *context->path ? context->path : "/";
	const struct tree_selection selection = { .top = path,
						  .ignored = &context->ignore,
						  .path_in_context = "" };
	const struct tree_filter filter = { .includes = tree_selection_includes,
					    .context = &selection };

	return upload_send_directory(
		call, path, &(struct upload_options){ .filter = &filter, .enters_mounts = true },
		err);
}

static void offer_context(const struct build_context *context, struct file_offers *offers)
{
	if (context->image)
		source_offer(offers, context->image);
	else
		file_offers_add(offers, (struct file_offer){ .name = transfer_name(context),
							     .serve = serve_context,
							     .context = context });
}

void contexts_offer(const struct build *build, struct file_offers *offers)
{
	offer_context(&build->context, offers);
	items_each(context, build->named_contexts, build->named_context_count)
		offer_context(context, offers);
	source_offer_registries(offers);
}

static void context_free(struct build_context *context)
{
	staging_close(&context->upload);
	free(context->name);
	free(context->path);
	free(context->image);
	ignore_free(&context->ignore);
}

void contexts_free(struct build *build)
{
	items_each(context, build->named_contexts, build->named_context_count)
		context_free(context);
	free(build->named_contexts);
	context_free(&build->context);
}

const struct build_context *context_use(struct build *build, const char *name)
{
	struct build_context *context = find_context(build, name);

	if (context)
		context->is_used = true;
	return context;
}

/* Returns whether .dockerignore includes the file at HOST_PATH under the name PATH. */
static bool is_included_as(const struct build_context *context, const char *host_path,
			   const char *path)
{
	return tree_selection_includes(&(struct tree_selection){ .top = host_path,
								 .ignored = &context->ignore,
								 .path_in_context = path },
				       "");
}

char *context_locate(const struct build_context *context, const char *path, struct error *err)
{
	autoclose int fd = open_in_context(context, path);
	autofree char *real = fd < 0 ? NULL : link_target(AT_FDCWD, fd_path(fd).text);

	if (!real && errno != ENOENT && errno != ENOTDIR) {
		tree_failure(path, err);
		return NULL;
	}

	/* A client does not send the files that are excluded. */
	const bool is_withheld =
		!real && user_is_served() && *path && ignore_matches(&context->ignore, path);

	if (!is_withheld && (!real || !starts_with(real, context->path)))
		error_set(err, STATUS_NOT_FOUND, "%s is not in the build context%s%s", path,
			  context->name ? " " : "", context->name ? context->name : "");
	else if (is_withheld || !is_included_as(context, real, path) ||
		 !is_included_as(context, real, real + strlen(context->path)))
		error_set(err, STATUS_NOT_FOUND, "%s is excluded by .dockerignore", path);
	else
		return take(real);
	return NULL;
}
