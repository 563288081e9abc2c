/* The services that copy, read, list, create, change, move and remove files. */
#include "service.h"

#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "base/glob.h"
#include "filestream/tree.h"

static bool is_not_excluded(const void *patterns, const char *path)
{
	return !glob_any_covers(patterns, path);
}

int service_send_tree(struct service_call *service, struct error *err)
{
	autolist struct list excluded = { 0 };

	field_list(service->request, FIELD_EXCLUDE, &excluded);
	if (service_accept(service, err) < 0)
		return -1;
	return tree_send(
		&service->call, service->operands.items[0], service->flags & SERVICE_FOLLOW,
		&(struct tree_filter){ .includes = is_not_excluded, .context = &excluded }, err);
}

int service_read_file(struct service_call *service, struct error *err)
{
	const char *path = service->operands.items[0];
	const off_t offset = (off_t)service_request_number(service, FIELD_OFFSET, 0);
	uint64_t max_bytes = service_request_number(service, FIELD_SIZE, UINT64_MAX);
	autoclose int fd = file_open(AT_FDCWD, path, O_RDONLY | O_NONBLOCK | O_NOCTTY, NULL);
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0)
		return tree_failure(path, err);
	errno = EISDIR;
	if (S_ISDIR(st.st_mode))
		return tree_failure(path, err);
	/* An offset beyond the file system's maximum counts as past the end of the file. */
	if (offset && lseek(fd, offset, SEEK_SET) < 0) {
		if (errno != EINVAL)
			return tree_failure(path, err);
		max_bytes = 0;
	}
	/* The kernel refuses a read whose end would overflow off_t. */
	if (max_bytes > (uint64_t)(INT64_MAX - offset))
		max_bytes = (uint64_t)(INT64_MAX - offset);
	if (service_accept(service, err) < 0)
		return -1;
	if (service->flags & SERVICE_DESCRIBE)
		file_info_add(&service->call.out, FRAME_ENTRY, AT_FDCWD, path, path, path, &st);
	return tree_send_stream(&service->call, fd, max_bytes, path, err);
}

int service_receive_tree(struct service_call *service, struct error *err)
{
	struct tree_destination destination = {
		.path = service->operands.items[0],
		.source_name = service->operands.items[1],
		.trusted = true,
	};

	if (service_accept(service, err) < 0 || tree_receive(&service->call, &destination, err) < 0)
		return -1;
	return service_finish_synced(service, destination.skipped_count, err);
}

int service_stat(struct service_call *service, struct error *err)
{
	const char *path = service->operands.items[0];
	struct stat st;

	if (fstatat(AT_FDCWD, path, &st,
		    service->flags & SERVICE_FOLLOW ? 0 : AT_SYMLINK_NOFOLLOW) < 0)
		return tree_failure(path, err);
	if (service_accept(service, err) < 0)
		return -1;
	if (service->flags & SERVICE_DESCRIBE)
		file_info_add(&service->call.out, FRAME_ENTRY, AT_FDCWD, path, path, path, &st);
	else
		tree_add_file_entry(&service->call.out, AT_FDCWD, path, path, &st);
	return service_finish(service, 0, err);
}

struct walk {
	struct agent_call *call; /* null to only count the entries */
	const char *top;
	bool describes;
	uint64_t max_count, count, skipped;
};

/* PATH is relative to walk->top, and may be empty. */
static int walk_failure(const struct walk *walk, const char *path, struct error *err)
{
	autobuf struct buf full_path = { 0 };

	buf_add_string(&full_path, walk->top);
	if (*path)
		tree_path_add(&full_path, path);
	return tree_failure(buf_string(&full_path), err);
}

static int list_below(struct walk *walk, int dir, const char *prefix, uint64_t depth,
		      struct error *err);

static int list_one(struct walk *walk, int dir, const char *prefix, const char *name,
		    uint64_t depth, struct error *err)
{
	autofree char *path = format_string("%s%s%s", prefix, *prefix ? "/" : "", name);
	struct stat st;

	if (fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return errno == ENOENT ? 0 : walk_failure(walk, path, err);
	if (++walk->count > walk->max_count)
		return fail(err, STATUS_INVALID, "%s: more than %" PRIu64 " entries", walk->top,
			    walk->max_count);
	if (walk->describes) {
		autofree char *full_path = format_string("%s/%s", walk->top, path);

		file_info_add(&walk->call->out, FRAME_ENTRY, dir, name, path, full_path, &st);
	} else if (walk->call) {
		tree_add_file_entry(&walk->call->out, dir, name, path, &st);
	}
	if (walk->call && stream_send(walk->call, false, err) < 0)
		return -1;
	if (depth <= 1 || !S_ISDIR(st.st_mode))
		return 0;

	autoclose int inner = file_open(dir, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW, NULL);

	if (inner >= 0 && faccessat(inner, ".", X_OK, 0) == 0)
		return list_below(walk, inner, path, depth - 1, err);
	walk->skipped += errno != ENOENT;
	return 0;
}

static int list_below(struct walk *walk, int dir, const char *prefix, uint64_t depth,
		      struct error *err)
{
	autolist struct list names = { 0 };

	if (dir_list(dir, ".", &names, err) < 0)
		return err->cause == ENOENT ? 0 : walk_failure(walk, prefix, err);
	for (size_t i = 0; i < names.count; i++)
		if (list_one(walk, dir, prefix, names.items[i], depth, err) < 0)
			return -1;
	return 0;
}

int service_list(struct service_call *service, struct error *err)
{
	const char *path = service->operands.items[0];
	const uint64_t depth = service_request_number(service, FIELD_DEPTH, 1);
	const uint64_t max_count = service_request_number(service, FIELD_COUNT, UINT64_MAX);
	autoclose int dir = dir_open(AT_FDCWD, path, NULL);
	struct walk walk = { .call = &service->call,
			     .top = path,
			     .describes = service->flags & SERVICE_DESCRIBE,
			     .max_count = max_count };

	if (dir < 0)
		return errno == ENOTDIR ? service_stat(service, err) : tree_failure(path, err);
	/* Count first, so that a list that is too long is refused before any of it is sent. */
	if (max_count != UINT64_MAX &&
	    list_below(&(struct walk){ .top = path, .max_count = max_count }, dir, "", depth, err) <
		    0)
		return -1;
	if (service_accept(service, err) < 0)
		return -1;
	return list_below(&walk, dir, "", depth, err) < 0
		       ? -1
		       : service_finish(service, walk.skipped, err);
}

/*
 * Syncs the parent directory of PATH and, with SERVICE_RECURSIVE, the ancestors that may have been
 * created.
 */
static int sync_name(const struct service_call *service, const char *path)
{
	return service->flags & SERVICE_RECURSIVE ? sync_ancestors(path)
						  : sync_parent(AT_FDCWD, path);
}

/* Sends the whole reply for a change that has been made and synced. */
static int finish_change(struct service_call *service, struct error *err)
{
	if (service_accept(service, err) < 0 ||
	    service_add_file_info(service, service->operands.items[service->operands.count - 1],
				  err) < 0)
		return -1;
	return service_finish_synced(service, 0, err);
}

static int make_parents(const char *path)
{
	autofree char *copy = copy_string(path);

	return dir_create(AT_FDCWD, dirname(copy), 0777, NULL);
}

static int mkdir_exclusive(const char *path)
{
	struct stat st;

	if (make_parents(path) == 0 && mkdir(path, 0777) == 0)
		return 0;
	if (errno == EEXIST)
		errno = stat(path, &st) == 0 && S_ISDIR(st.st_mode) ? EEXIST : ENOTDIR;
	return -1;
}

static int make_directory(const char *path, uint64_t flags)
{
	if (!(flags & SERVICE_RECURSIVE))
		return mkdir(path, 0777);
	if (flags & SERVICE_EXCLUSIVE)
		return mkdir_exclusive(path);

	autoclose int made =
		dir_create(AT_FDCWD, path, 0777, NULL) < 0 ? -1 : dir_open(AT_FDCWD, path, NULL);

	return made < 0 ? -1 : 0;
}

int service_mkdir(struct service_call *service, struct error *err)
{
	const char *path = service->operands.items[0];

	if (make_directory(path, service->flags) < 0 || sync_name(service, path) < 0)
		return tree_failure_to_create(path, err);
	return finish_change(service, err);
}

/* The mode comes last, because a change of owner clears the set-ID bits. */
int service_set_attributes(struct service_call *service, struct error *err)
{
	const char *path = service->operands.items[0];
	const uint64_t uid = service_request_number(service, FIELD_UID, UINT64_MAX),
		       gid = service_request_number(service, FIELD_GID, UINT64_MAX),
		       mode = service_request_number(service, FIELD_MODE, UINT64_MAX);

	if (((uid & gid) != UINT64_MAX && chown(path, (uid_t)uid, (gid_t)gid) < 0) ||
	    (mode != UINT64_MAX && chmod(path, (mode_t)mode) < 0))
		return tree_failure(path, err);
	/* The file may be a device, or no longer readable, so it cannot be opened to sync it. */
	sync();
	return finish_change(service, err);
}

/* rename(2) does not say which of its paths is at fault. FROM is known to exist. */
static int move_failure(const char *from, const char *to, struct error *err)
{
	const int cause = errno;
	autofree char *copy = copy_string(from);
	autofree char *both = format_string("%s to %s", from, to);
	const bool source_writable = faccessat(AT_FDCWD, dirname(copy), W_OK, AT_EACCESS) == 0;

	errno = cause;
	switch (cause) {
	case EACCES:
	case EROFS:
		return tree_failure(source_writable ? to : from, err);
	case EBUSY:
	case EINVAL:
	case EIO:
	case EPERM:
	case EXDEV:
		return tree_failure(both, err);
	default:
		return tree_failure_to_create(to, err);
	}
}

/* Syncs a file before it is renamed, so that it is as durable as a file that it replaces. */
static int sync_contents(const char *path, const struct stat *st)
{
	autoclose int fd =
		S_ISREG(st->st_mode)
			? file_open(AT_FDCWD, path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW, NULL)
			: -1;

	return fd < 0 ? 0 : sync_descriptor(fd);
}

int service_move(struct service_call *service, struct error *err)
{
	const char *from = service->operands.items[0], *to = service->operands.items[1];
	struct stat st;

	if (lstat(from, &st) < 0 || sync_contents(from, &st) < 0)
		return tree_failure(from, err);
	if ((service->flags & SERVICE_RECURSIVE) && make_parents(to) < 0)
		return tree_failure_to_create(to, err);
	if (rename(from, to) < 0)
		return move_failure(from, to, err);
	if (sync_name(service, to) < 0)
		return tree_failure(to, err);
	return sync_parent(AT_FDCWD, from) < 0 ? tree_failure(from, err)
					       : finish_change(service, err);
}

int service_remove(struct service_call *service, struct error *err)
{
	const char *path = service->operands.items[0];
	autofree char *name = tree_source_name(path);

	if (remove(path) < 0) {
		if (!(service->flags & SERVICE_RECURSIVE) || errno != ENOTEMPTY)
			return tree_failure(path, err);
		if (!*name)
			return fail(err, STATUS_INVALID,
				    "%s: cannot remove '.' or '..'; give the directory's own name",
				    path);
		if (tree_remove(AT_FDCWD, path, err) < 0) {
			if (err->cause == EACCES || err->cause == EPERM)
				error_set_status(err, STATUS_DENIED);
			return -1;
		}
	}
	return sync_parent(AT_FDCWD, path) < 0 ? tree_failure(path, err)
					       : finish_change(service, err);
}
