/* The client's side of upload.h. */
#include "rootfs/upload.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <unistd.h>

#include "base/text.h"

struct packer {
	struct agent_call *call;
	const struct upload_options *options;
	const char *top;
	struct archive *disk, *tar;
	struct archive_entry_linkresolver *links;
	struct error *err;
	bool has_failed; /* `err` is set, and nothing more may be sent */
};

static int send_bytes(struct agent_call *call, const char *bytes, size_t size, struct error *err)
{
	frame_add(&call->out, FRAME_DATA, bytes, size);
	return tree_flush(call, err);
}

static int finish(struct agent_call *call, struct error *err)
{
	stream_add_done(&call->out, 0);
	return stream_send(call, true, err);
}

/* BEFORE is the status that the file FD had before it was read. */
static int check_unchanged(int fd, const struct stat *before, const char *path, struct error *err)
{
	struct stat now;

	if (!S_ISREG(before->st_mode) || (fstat(fd, &now) == 0 && now.st_size == before->st_size &&
					  timespec_ns(now.st_mtim) == timespec_ns(before->st_mtim)))
		return 0;
	return fail(err, STATUS_CONFLICT, "%.400s changed while it was being read", path);
}

int upload_send_file(struct agent_call *call, int fd, const char *path, struct error *err)
{
	char bytes[MAX_FRAME_DATA];
	struct stat before;

	if (fstat(fd, &before) < 0)
		return tree_failure(path, err);
	for (ssize_t got; (got = read(fd, bytes, sizeof bytes));) {
		if (got < 0)
			return tree_failure(path, err);
		if (send_bytes(call, bytes, (size_t)got, err) < 0)
			return -1;
	}
	return check_unchanged(fd, &before, path, err) < 0 ? -1 : finish(call, err);
}

static la_ssize_t write_block(struct archive *tar, void *context, const void *bytes, size_t size)
{
	struct packer *packer = context;

	packer->has_failed =
		packer->has_failed || send_bytes(packer->call, bytes, size, packer->err) < 0;
	return packer->has_failed ? -1 : (la_ssize_t)size;
}

static int fail_archive(struct packer *packer, struct archive *archive, const char *path)
{
	if (!packer->has_failed)
		error_set(packer->err, STATUS_FAILED, "%.400s: %s", path,
			  archive_error_string(archive));
	return -1;
}

static int pack_contents(struct packer *packer, int fd, int64_t size, const char *path)
{
	char bytes[MAX_FRAME_DATA];

	for (ssize_t got; size > 0; size -= got) {
		got = read(fd, bytes, size < MAX_FRAME_DATA ? (size_t)size : sizeof bytes);
		if (got < 0)
			return tree_failure(path, packer->err);
		if (got == 0)
			return fail(packer->err, STATUS_CONFLICT,
				    "%.400s changed while it was being read", path);
		if (archive_write_data(packer->tar, bytes, (size_t)got) < 0)
			return fail_archive(packer, packer->tar, path);
	}
	return 0;
}

static void free_entry(struct archive_entry **entry)
{
	archive_entry_free(*entry);
}

static void drop_varying_fields(const struct packer *packer, struct archive_entry *entry)
{
	archive_entry_unset_atime(entry);
	archive_entry_unset_ctime(entry);
	archive_entry_unset_birthtime(entry);
	if (!packer->options->is_reproducible)
		return;
	archive_entry_set_mtime(entry, 0, 0);
	archive_entry_set_uid(entry, 0);
	archive_entry_set_gid(entry, 0);
	archive_entry_sparse_clear(entry);
}

/* FD is the open file, or -1 if it is neither a regular file nor a directory. */
static int pack_entry(struct packer *packer, const char *path, const char *below, int fd,
		      const struct stat *info)
{
	CLEANUP(free_entry) struct archive_entry *entry = or_abort(archive_entry_new());
	autofree char *name = format_string(".%s", below);
	struct archive_entry *spare = NULL;

	archive_entry_copy_sourcepath(entry, path);
	archive_entry_copy_pathname(entry, name);
	if (archive_read_disk_entry_from_file(packer->disk, entry, fd, info) < ARCHIVE_WARN)
		return fail_archive(packer, packer->disk, path);
	drop_varying_fields(packer, entry);
	archive_entry_linkify(packer->links, &entry, &spare);
	/* A warning means that a name is not UTF-8. It is stored as bytes. */
	if (archive_write_header(packer->tar, entry) < ARCHIVE_WARN)
		return fail_archive(packer, packer->tar, path);
	if (!S_ISREG(info->st_mode))
		return 0;
	if (lseek(fd, 0, SEEK_SET) < 0)
		return tree_failure(path, packer->err);
	return pack_contents(packer, fd, archive_entry_size(entry), path) < 0
		       ? -1
		       : check_unchanged(fd, info, path, packer->err);
}

static bool is_mount_point(int dir)
{
	struct statx info;

	return statx(dir, "", AT_EMPTY_PATH, 0, &info) == 0 &&
	       (info.stx_attributes & STATX_ATTR_MOUNT_ROOT);
}

/* BELOW is empty for the top, and otherwise starts with '/'. */
static int pack(struct packer *packer, const char *below, size_t depth)
{
	const struct tree_filter *filter = packer->options->filter;
	autofree char *path = format_string("%s%s", packer->top, depth ? below : "/.");
	autolist struct list names = { 0 };
	struct stat info;

	if (depth > MAX_TREE_DEPTH)
		return tree_too_deep(packer->top, packer->err);
	if (lstat(path, &info) < 0)
		return depth && errno == ENOENT ? 0 : tree_failure(packer->top, packer->err);
	if (S_ISSOCK(info.st_mode))
		return 0;

	const bool opens = S_ISREG(info.st_mode) || S_ISDIR(info.st_mode);
	autoclose int fd =
		opens ? file_open(AT_FDCWD, path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW, NULL) : -1;
	const bool has_children = S_ISDIR(info.st_mode) &&
				  (!depth || packer->options->enters_mounts || !is_mount_point(fd));

	if ((opens && fd < 0) || (has_children && dir_list(fd, ".", &names, NULL) < 0))
		return tree_failure(depth ? path : packer->top, packer->err);
	if (pack_entry(packer, path, below, fd, &info) < 0)
		return -1;
	close_fd(&fd);
	items_each(name, names.items, names.count) {
		autofree char *child = format_string("%s/%s", below, *name);

		if ((!filter || filter->includes(filter->context, child)) &&
		    pack(packer, child, depth + 1) < 0)
			return -1;
	}
	return 0;
}

int upload_send_directory(struct agent_call *call, const char *path,
			  const struct upload_options *options, struct error *err)
{
	struct packer packer = { call,
				 options,
				 path,
				 or_abort(archive_read_disk_new()),
				 or_abort(archive_write_new()),
				 or_abort(archive_entry_linkresolver_new()),
				 err,
				 false };

	archive_read_disk_set_behavior(packer.disk, ARCHIVE_READDISK_NO_FFLAGS);
	archive_write_set_format_pax(packer.tar);
	archive_write_set_format_option(packer.tar, "pax", "hdrcharset", "BINARY");
	archive_write_set_bytes_per_block(packer.tar, MAX_FRAME_DATA);
	archive_entry_linkresolver_set_strategy(packer.links, ARCHIVE_FORMAT_TAR_PAX_INTERCHANGE);

	int result = archive_write_open(packer.tar, &packer, NULL, write_block, NULL) != ARCHIVE_OK
			     ? fail_archive(&packer, packer.tar, path)
			     : pack(&packer, "", 0);

	packer.has_failed = result < 0;
	if (archive_write_close(packer.tar) != ARCHIVE_OK)
		result = fail_archive(&packer, packer.tar, path);
	archive_entry_linkresolver_free(packer.links);
	archive_write_free(packer.tar);
	archive_read_free(packer.disk);
	return result < 0 ? -1 : finish(call, err);
}
