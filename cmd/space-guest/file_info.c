/* Resolves paths for the file services, and builds the detailed entries of SERVICE_DESCRIBE. */
#include "service.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "account.h"
#include "base/file.h"
#include "base/text.h"
#include "filestream/tree.h"

/* The limit for one entry, which has to fit in a frame. */
#define MAX_XATTR_BYTES (16 << 10)

/*
 * Returns PATH as an absolute path without empty or "." components. A ".." stays unless
 * RESOLVE_DOT_DOT is set, because its meaning depends on symbolic links.
 */
static char *normalize_path(const char *path, bool resolve_dot_dot)
{
	autofree char *start = *path == '/' ? NULL : getcwd(NULL, 0);
	autolist struct list parts = { 0 };
	autobuf struct buf out = { 0 };

	list_split(&parts, start ? start : "", "/");
	list_split(&parts, path, "/");
	for (size_t i = 0; i < parts.count; i++) {
		if (resolve_dot_dot && same(parts.items[i], ".."))
			out.size =
				out.size ? (size_t)(strrchr(buf_string(&out), '/') - out.data) : 0;
		else if (!same(parts.items[i], "."))
			buf_printf(&out, "/%s", parts.items[i]);
	}
	return copy_string(out.size ? buf_string(&out) : "/");
}

int service_resolve_home_paths(struct service_call *service, const char *home, struct error *err)
{
	for (char **operand = service->operands.items; operand && *operand; operand++) {
		const char *rest = *operand + (**operand == '~');

		if (**operand == '/')
			continue;
		if (rest != *operand && *rest && *rest != '/')
			return fail(err, STATUS_INVALID,
				    "%s: ~user is not supported; use ~/ or an absolute path",
				    *operand);

		autofree char *joined = format_string("%s/%s", home, rest);
		autofree char *absolute = normalize_path(joined, true);
		autofree char *given = *operand;

		/* Keep a trailing slash, which requires the path to be a directory. */
		*operand = format_string("%s%s", absolute,
					 ends_with(given, "/") && absolute[1] ? "/" : "");
	}
	return 0;
}

void xattr_names(const char *path, struct list *names)
{
	static char text[XATTR_LIST_MAX];
	const ssize_t size = listxattr(path, text, sizeof text);

	for (ssize_t at = 0; at < size; at += (ssize_t)strlen(text + at) + 1)
		list_add(names, text + at);
}

static void add_xattrs(struct buf *out, const char *path)
{
	static char value[MAX_XATTR_BYTES];
	const size_t end = out->size + MAX_XATTR_BYTES;
	autolist struct list names = { 0 };

	xattr_names(path, &names);
	for (size_t i = 0; i < names.count; i++) {
		const char *name = names.items[i];
		const ssize_t size = starts_with(name, "user.") && !strchr(name, '=')
					     ? getxattr(path, name, value, sizeof value)
					     : -1;

		if (size < 0 || memchr(value, 0, (size_t)size))
			continue;

		autofree char *pair = format_string("%s=%.*s", name, (int)size, value);

		if (utf8_valid(pair) && out->size + strlen(pair) <= end)
			field_add_string(out, FIELD_XATTR, pair);
	}
}

static uint64_t nanoseconds_of(const struct timespec *time)
{
	return time->tv_sec < 0 ? 0 : (uint64_t)time->tv_sec * 1000000000 + (uint64_t)time->tv_nsec;
}

void file_info_add(struct buf *out, uint8_t type, int dir, const char *file, const char *name,
		   const char *path, const struct stat *st)
{
	autofree char *absolute = normalize_path(path, false);
	autofree char *real = S_ISLNK(st->st_mode) ? realpath(path, NULL) : NULL;
	autobuf struct buf plain = { 0 };
	const size_t frame_start = frame_begin(out, type);
	struct stat target;

	tree_add_file_entry(&plain, dir, file, name, st);
	buf_add(out, plain.data + FRAME_HEADER_SIZE, plain.size - FRAME_HEADER_SIZE);
	field_add_string(out, FIELD_PATH, absolute);
	field_add_string(out, FIELD_OWNER, account_user_name(st->st_uid));
	field_add_string(out, FIELD_GROUP, account_group_name(st->st_gid));
	field_add_number(out, FIELD_ACCESS_TIME, nanoseconds_of(&st->st_atim));
	field_add_number(out, FIELD_CHANGE_TIME, nanoseconds_of(&st->st_ctim));
	if (real && stat(real, &target) == 0) {
		field_add_string(out, FIELD_REAL_PATH, real);
		field_add_number(out, FIELD_REAL_MODE, target.st_mode);
	}
	add_xattrs(out, path);
	frame_end(out, frame_start);
}

int service_add_file_info(struct service_call *service, const char *path, struct error *err)
{
	struct stat st;

	if (!(service->flags & SERVICE_DESCRIBE))
		return 0;
	if (lstat(path, &st) < 0)
		return tree_failure(path, err);
	file_info_add(&service->call.out, FRAME_ENTRY, AT_FDCWD, path, path, path, &st);
	return 0;
}
