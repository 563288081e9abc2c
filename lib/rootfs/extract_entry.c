#include "rootfs/extract_entry.h"

#include <errno.h>
#include <linux/limits.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/extent.h"
#include "base/file.h"
#include "base/io.h"
#include "base/text.h"
#include "base/units.h"
#include "filestream/tree.h"
#include "rootfs/confine.h"
#include "rootfs/scan.h"

#define MAX_FILE_SIZE (1024 * GIB)

/* Turns blocks of zeros into holes, because an OCI layer cannot record where a file's holes are. */
static int write_sparsely(int fd, const char *bytes, size_t size, uint64_t offset,
			  struct error *err)
{
	for (size_t start = 0, at = 0; at < size;) {
		const size_t to_boundary = ROOTFS_BLOCK_SIZE - (offset + at) % ROOTFS_BLOCK_SIZE;
		const size_t piece = to_boundary < size - at ? to_boundary : size - at;
		const bool hole = all_zero(bytes + at, piece);
		const size_t end = hole ? at : at + piece;

		at += piece;
		if (!hole && at < size)
			continue;
		if (end > start &&
		    confined_reserve_space(round_up(end - start, ROOTFS_BLOCK_SIZE), err) < 0)
			return -1;
		if (pwrite_all(fd, bytes + start, end - start, offset + start) < 0)
			return fail_errno(err, "cannot write the file");
		start = at;
	}
	return 0;
}

static int create_file(struct tarball *tarball, la_int64_t length, const char *name,
		       struct error *err)
{
	autoclose int fd = file_open(AT_FDCWD, name, O_WRONLY | O_CREAT | O_EXCL, err);
	const void *bytes;
	size_t size;
	la_int64_t offset;
	int result;

	if (fd < 0)
		return -1;
	if ((uint64_t)length > MAX_FILE_SIZE)
		return fail(err, STATUS_INVALID, "the file is larger than the limit of %s",
			    format_size(MAX_FILE_SIZE).text);
	while ((result = tarball_read(tarball, &bytes, &size, &offset, err)) > 0)
		if (write_sparsely(fd, bytes, size, (uint64_t)offset, err) < 0)
			return -1;
	return result == 0 && ftruncate(fd, length) < 0 ? fail_errno(err, "cannot resize the file")
							: result;
}

static int create_hard_link(int root, const char *path, const struct resolved_path *resolved,
			    struct error *err)
{
	autoresolvedpath struct resolved_path target = { 0 };

	if (resolve_path_in_root(&target, root, path, MISSING_DIRS_FAIL, err) < 0)
		return fail_context(err, "cannot resolve the hard link's target %s", path);
	/* Tar writes a link to itself for a file that it was given twice. */
	if (same(target.path, resolved->path) &&
	    faccessat(resolved->dir, resolved->name, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
		return 0;
	if (tree_remove(resolved->dir, resolved->name, err) < 0)
		return -1;
	if (linkat(target.dir, target.name, resolved->dir, resolved->name, 0) == 0)
		return 0;
	return errno == ENOENT || errno == EPERM
		       ? fail(err, STATUS_INVALID,
			      "the hard link's target %s is a directory or is not in the image",
			      path)
		       : fail_errno(err, "cannot create a hard link to %s", path);
}

static int create_inode(struct tarball *tarball, struct archive_entry *entry, const char *name,
			struct error *err)
{
	const mode_t type = archive_entry_filetype(entry);
	const char *target = archive_entry_symlink(entry);
	struct stat old;

	if (type == S_IFDIR && lstat(name, &old) == 0 && S_ISDIR(old.st_mode))
		return 0;
	if (tree_remove(AT_FDCWD, name, err) < 0)
		return -1;
	if (type == S_IFREG)
		return create_file(tarball, archive_entry_size(entry), name, err);
	if ((type == S_IFDIR   ? mkdir(name, 0700)
	     : type == S_IFLNK ? symlink(target ? target : "", name)
			       : mknod(name, type, archive_entry_rdev(entry))) < 0)
		return fail_errno(err, "cannot create the file");
	return 0;
}

/* Removes attributes that a lower layer gave to a directory, and any inherited ACL. */
static void clear_xattrs(const char *name)
{
	static char names[XATTR_LIST_MAX];
	const ssize_t size = llistxattr(name, names, sizeof names);

	for (const char *next = names; next < names + (size > 0 ? size : 0);
	     next += strlen(next) + 1)
		if (xattr_is_portable(next))
			lremovexattr(name, next);
}

/* The owner is set first, because chown clears set-ID bits and file capabilities. */
static int set_metadata(struct archive_entry *entry, const char *name, struct error *err)
{
	const time_t given = archive_entry_mtime(entry);
	/* mke2fs 1.47.0 would wrap a time after 2038 around to the last century. */
	const struct timespec time = { given < INT32_MAX ? given : INT32_MAX, 0 };
	const uint64_t uid = (uint64_t)archive_entry_uid(entry);
	const uint64_t gid = (uint64_t)archive_entry_gid(entry);
	const bool is_link = archive_entry_filetype(entry) == S_IFLNK;
	const char *attribute;
	const void *value;
	size_t size, total = 0;

	if (uid >= UINT32_MAX || gid >= UINT32_MAX)
		return fail(err, STATUS_INVALID, "the file's uid or gid is out of range");
	clear_xattrs(name);
	if (lchown(name, (uid_t)uid, (gid_t)gid) < 0 ||
	    (!is_link && chmod(name, archive_entry_perm(entry) & 07777) < 0) ||
	    utimensat(AT_FDCWD, name, (struct timespec[]){ time, time }, AT_SYMLINK_NOFOLLOW) < 0)
		return fail_errno(err, "cannot set the file's owner, mode and timestamps");
	archive_entry_xattr_reset(entry);
	while (!is_link &&
	       archive_entry_xattr_next(entry, &attribute, &value, &size) == ARCHIVE_OK) {
		if (!xattr_is_portable(attribute))
			continue;
		total += size + strlen(attribute);
		if (total > ROOTFS_BLOCK_SIZE)
			return fail(err, STATUS_INVALID,
				    "the extended attributes exceed the limit of %s",
				    format_size(ROOTFS_BLOCK_SIZE).text);
		if (confined_reserve_space(size + strlen(attribute), err) < 0)
			return -1;
		if (lsetxattr(name, attribute, value, size, 0) == 0)
			continue;
		error_set_errno(err, "cannot set the extended attribute %s", attribute);
		if (errno != ENOSPC && errno != EDQUOT)
			error_set_status(err, STATUS_INVALID);
		return -1;
	}
	return 0;
}

int extract_entry(struct tarball *tarball, struct archive_entry *entry, int root,
		  const struct resolved_path *resolved, struct error *err)
{
	const char *linked = archive_entry_hardlink(entry);

	if (!*resolved->path && (linked || archive_entry_filetype(entry) != S_IFDIR))
		return fail(err, STATUS_INVALID, "the archive's root entry is not a directory");
	if (confined_reserve_space(ROOTFS_BLOCK_SIZE, err) < 0)
		return -1;
	if (linked)
		return create_hard_link(root, linked, resolved, err);
	/* The system calls for extended attributes take no directory descriptor. */
	if (fchdir(resolved->dir) < 0)
		return fail_errno(err, "cannot enter the parent directory");
	return create_inode(tarball, entry, resolved->name, err) < 0
		       ? -1
		       : set_metadata(entry, resolved->name, err);
}
