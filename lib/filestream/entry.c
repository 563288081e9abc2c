#include "filestream/tree.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"

/* A message omits the middle of a longer path, so that both ends of it and the cause still fit. */
#define SHOWN_HEAD 100
#define SHOWN_TAIL 300

void tree_entry_free(struct tree_entry *entry)
{
	free_pointer(&entry->name);
	free_pointer(&entry->symlink_target);
	free_pointer(&entry->hard_link);
	list_free(&entry->xattrs);
}

/* A field with a NUL would be truncated as a string, and would then name a different file. */
static bool has_nul(const struct frame *frame, enum field_tag tag)
{
	struct frame field;

	return field_find(frame, tag, &field) && memchr(field.data, '\0', field.size);
}

int tree_entry_read(const struct frame *frame, bool top, struct tree_entry *entry,
		    struct error *err)
{
	*entry = (struct tree_entry){
		.name = field_string(frame, FIELD_NAME),
		.symlink_target = field_string(frame, FIELD_TARGET),
		.hard_link = field_string(frame, FIELD_LINK),
		.mode = (mode_t)field_number(frame, FIELD_MODE),
		.time_ns = field_number(frame, FIELD_TIME),
		.size = field_number(frame, FIELD_SIZE),
		.links = field_number(frame, FIELD_COUNT),
		.uid = (uid_t)field_number(frame, FIELD_UID),
		.gid = (gid_t)field_number(frame, FIELD_GID),
		.device = field_number(frame, FIELD_ID),
	};
	field_list(frame, FIELD_XATTR, &entry->xattrs);

	const char *name = entry->name;
	const bool named = name && *name && strlen(name) <= NAME_MAX && !strchr(name, '/') &&
			   !same(name, ".") && !same(name, "..");

	if (frame->type != FRAME_ENTRY || (!top && !named) ||
	    (S_ISLNK(entry->mode) && !entry->symlink_target) || has_nul(frame, FIELD_NAME) ||
	    has_nul(frame, FIELD_TARGET))
		return fail(err, STATUS_FAILED, "invalid entry in the file transfer");
	return 0;
}

void tree_entry_add(struct buf *out, const struct tree_entry *entry)
{
	const size_t begun = frame_begin(out, FRAME_ENTRY);

	field_add_string(out, FIELD_NAME, entry->name);
	field_add_number(out, FIELD_MODE, entry->mode);
	field_add_number(out, FIELD_TIME, entry->time_ns);
	field_add_number(out, FIELD_SIZE, entry->size);
	field_add_number(out, FIELD_COUNT, entry->links);
	field_add_number(out, FIELD_UID, entry->uid);
	field_add_number(out, FIELD_GID, entry->gid);
	field_add_string(out, FIELD_TARGET, entry->symlink_target);
	field_add_string(out, FIELD_LINK, entry->hard_link);
	if (entry->device)
		field_add_number(out, FIELD_ID, entry->device);
	field_add_list(out, FIELD_XATTR, &entry->xattrs);
	frame_end(out, begun);
}

void tree_add_file_entry(struct buf *out, int dir, const char *path, const char *name,
			 const struct stat *info)
{
	tree_add_entry_with_xattrs(out, dir, path, name, info, &(struct list){ 0 });
}

void tree_add_entry_with_xattrs(struct buf *out, int dir, const char *path, const char *name,
				const struct stat *info, const struct list *xattrs)
{
	autofree char *target = S_ISLNK(info->st_mode) ? link_target(dir, path) : NULL;
	const struct timespec *time = &info->st_mtim;

	tree_entry_add(out,
		       &(struct tree_entry){
			       .name = (char *)name,
			       .symlink_target = target,
			       .mode = info->st_mode,
			       /* A time of 0 would mean that the entry has no time. */
			       .time_ns = time->tv_sec > 0 ? (uint64_t)time->tv_sec * 1000000000 +
								     (uint64_t)time->tv_nsec
							   : 1,
			       .size = (uint64_t)info->st_size,
			       .links = info->st_nlink,
			       .uid = info->st_uid,
			       .gid = info->st_gid,
			       .device = info->st_rdev,
			       .xattrs = *xattrs,
		       });
}

int tree_failure(const char *path, struct error *err)
{
	static const struct {
		int cause;
		enum status status;
	} statuses[] = {
		{ ENOENT, STATUS_NOT_FOUND },	{ EACCES, STATUS_DENIED },
		{ EPERM, STATUS_DENIED },	{ EEXIST, STATUS_CONFLICT },
		{ ENOTEMPTY, STATUS_CONFLICT }, { EISDIR, STATUS_CONFLICT },
		{ ENOTDIR, STATUS_CONFLICT },
	};

	const size_t size = strlen(path);

	if (size > SHOWN_HEAD + SHOWN_TAIL)
		error_set_errno(err, "%.*s...%s", SHOWN_HEAD, path, path + size - SHOWN_TAIL);
	else
		error_set_errno(err, "%s", path);
	error_set_reason(err, REASON_HOST_FILE);
	for (size_t i = 0; i < COUNT(statuses); i++)
		if (errno == statuses[i].cause)
			error_set_status(err, statuses[i].status);
	return -1;
}

int tree_failure_to_create(const char *path, struct error *err)
{
	const int cause = errno;
	autofree char *copy = copy_string(path);
	const char *parent = dirname(copy);
	struct stat info;
	const bool parent_is_wrong = (cause == ENOENT || cause == ENOTDIR) &&
				     (stat(parent, &info) < 0 || !S_ISDIR(info.st_mode));
	autofree char *subject = parent_is_wrong
					 ? format_string("%s: parent directory %s", path, parent)
					 : copy_string(path);

	errno = cause;
	return tree_failure(subject, err);
}

int tree_too_deep(const char *top, struct error *err)
{
	return fail(err, STATUS_FAILED, "%.400s: the tree is more than %d directories deep", top,
		    MAX_TREE_DEPTH);
}

void tree_path_add(struct buf *path, const char *name)
{
	if (path->size && path->data[path->size - 1] != '/')
		buf_add_string(path, "/");
	buf_add_string(path, name);
}

char *tree_source_name(const char *path)
{
	size_t size = strlen(path);

	while (size && path[size - 1] == '/')
		size--;

	autofree char *trimmed = copy_bytes(path, size);
	const char *slash = strrchr(trimmed, '/'), *name = slash ? slash + 1 : trimmed;

	return copy_string(same(name, ".") || same(name, "..") ? "" : name);
}
