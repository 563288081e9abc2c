#include "base/file.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/id.h"
#include "base/io.h"
#include "base/text.h"
#include "base/units.h"

int file_open(int dir, const char *name, int flags, struct error *err)
{
	const int fd = openat(dir, name, flags | O_CLOEXEC | O_NOCTTY, 0600);

	return fd < 0 ? fail_errno(err, "%s", name) : fd;
}

int dir_open(int dir, const char *name, struct error *err)
{
	return file_open(dir, name, O_RDONLY | O_DIRECTORY, err);
}

int file_open_o_path(int dir, const char *path, uint64_t resolve)
{
	const struct open_how how = { .flags = O_PATH | O_CLOEXEC, .resolve = resolve };
	long fd;

	/* A mount or rename anywhere on the host can make the check of ".." fail with EAGAIN. */
	do
		fd = syscall(SYS_openat2, dir, path, &how, sizeof how);
	while (fd < 0 && errno == EAGAIN);
	return (int)fd;
}

bool file_exists(int dir, const char *name)
{
	return faccessat(dir, name, F_OK, 0) == 0;
}

bool file_matches_fd(int dir, const char *name, int fd)
{
	struct stat named, held;

	return fstatat(dir, name, &named, 0) == 0 && fstat(fd, &held) == 0 &&
	       named.st_dev == held.st_dev && named.st_ino == held.st_ino;
}

uint64_t file_inode(int fd)
{
	struct stat st;

	return fstat(fd, &st) == 0 ? st.st_ino : 0;
}

int file_sync(int dir, const char *name, struct error *err)
{
	autoclose int fd = file_open(dir, name, O_RDONLY, err);

	if (fd < 0)
		return -1;
	return fsync(fd) < 0 ? fail_errno(err, "cannot sync %s", name) : 0;
}

int fd_read(int fd, size_t limit, struct buf *contents, struct error *err)
{
	for (size_t total = 0; total <= limit;) {
		const ssize_t got = buf_read(contents, fd, 4096 + total);

		if (got == 0)
			return 0;
		if (got > 0)
			total += (size_t)got;
		else if (errno != EINTR)
			return fail_errno(err, "cannot read");
	}
	return fail(err, STATUS_INVALID, "the input is larger than the limit of %s",
		    format_size(limit).text);
}

int file_read(int dir, const char *name, size_t limit, struct buf *contents, struct error *err)
{
	autoclose int fd = file_open(dir, name, O_RDONLY, err);

	if (fd < 0)
		return -1;
	return fd_read(fd, limit, contents, err) < 0 ? fail_context(err, "%s", name) : 0;
}

int file_read_lines(const char *path, struct list *lines, struct error *err)
{
	autobuf struct buf contents = { 0 };

	if (file_read(AT_FDCWD, path, 4 * MIB, &contents, err) < 0)
		return -1;
	return text_lines(&contents, lines, err) < 0 ? fail_context(err, "%s", path) : 0;
}

char *file_read_value(int dir, const char *name)
{
	autobuf struct buf contents = { 0 };

	if (file_read(dir, name, MIB, &contents, NULL) < 0)
		return NULL;
	return copy_string(trim(buf_string(&contents)));
}

uint64_t file_read_number(int dir, const char *name, const char *key)
{
	autofree char *text = file_read_value(dir, name);
	const char *found = text ? strstr(text, key) : NULL;

	return found ? strtoull(found + strlen(key), NULL, 10) : 0;
}

int file_write_value(int dir, const char *name, const char *value, struct error *err)
{
	autoclose int fd = file_open(dir, name, O_WRONLY, err);

	if (fd < 0)
		return -1;
	if (write_all(fd, value, strlen(value)) < 0)
		return fail_errno(err, "cannot set %s to %s", name, value);
	return 0;
}

int memfd_from_buf(const struct buf *contents, struct error *err)
{
	autoclose int fd = memfd_create("space", MFD_CLOEXEC);

	if (fd < 0 || pwrite_all(fd, contents->data, contents->size, 0) < 0)
		return fail_errno(err, "cannot create an in-memory file");
	return take_fd(&fd);
}

int file_link(int from, int to, const char *name, struct error *err)
{
	return linkat(from, name, to, name, 0) < 0 ? fail_errno(err, "cannot link %s", name) : 0;
}

int file_move(int from, int to, const char *name, struct error *err)
{
	return renameat(from, name, to, name) < 0 ? fail_errno(err, "cannot move %s", name) : 0;
}

static int discard_temp_file(int dir, const char *temp_name, const char *name, struct error *err)
{
	error_set_errno(err, "cannot write %s", name);
	unlinkat(dir, temp_name, 0);
	return -1;
}

int file_replace(int dir, const char *name, const struct buf *contents, enum durability durability,
		 struct error *err)
{
	char temp_name[ID_SIZE];

	id_generate(temp_name, TEMP_FILE_PREFIX);

	autoclose int fd = file_open(dir, temp_name, O_WRONLY | O_CREAT | O_EXCL, NULL);

	if (fd < 0 || write_all(fd, contents->data, contents->size) < 0 ||
	    (durability == DURABLE && fsync(fd) < 0) || renameat(dir, temp_name, dir, name) < 0)
		return discard_temp_file(dir, temp_name, name, err);
	return durability == DURABLE ? file_sync(dir, ".", err) : 0;
}

int link_replace(int dir, const char *name, const char *target, struct error *err)
{
	char temp_name[ID_SIZE];

	id_generate(temp_name, TEMP_FILE_PREFIX);
	if (symlinkat(target, dir, temp_name) < 0 || renameat(dir, temp_name, dir, name) < 0)
		return discard_temp_file(dir, temp_name, name, err);
	return 0;
}

char *path_resolve(const char *path)
{
	char *real = realpath(path, NULL);
	autofree char *head = copy_string(path);
	char *slash = strrchr(head, '/');

	if (real || same(path, ".") || same(path, "/"))
		return real ? real : take(head);
	if (slash)
		*slash = '\0';

	autofree char *parent = path_resolve(!slash ? "." : *head ? head : "/");
	const char *name = slash ? slash + 1 : path;

	if (!*name || same(name, "."))
		return take(parent);
	return format_string("%s/%s", same(parent, "/") ? "" : parent, name);
}

char *link_target(int dir, const char *name)
{
	char target[PATH_MAX];
	const ssize_t size = readlinkat(dir, name, target, sizeof target);

	return size < 0 || size == sizeof target ? NULL : copy_bytes(target, (size_t)size);
}

int dir_create(int dir, const char *path, mode_t mode, struct error *err)
{
	const char *slash = strrchr(path, '/');

	if (mkdirat(dir, path, mode) == 0 || errno == EEXIST)
		return 0;
	if (errno == ENOENT && slash && slash != path) {
		autofree char *parent = copy_bytes(path, (size_t)(slash - path));

		if (dir_create(dir, parent, mode, err) < 0)
			return -1;
		if (mkdirat(dir, path, mode) == 0 || errno == EEXIST)
			return 0;
	}
	return fail_errno(err, "cannot create directory %s", path);
}

int dir_list(int dir, const char *name, struct list *names, struct error *err)
{
	autoclose int fd = dir_open(dir, name, err);
	_Alignas(struct dirent64) char entries[8192];
	ssize_t size;

	if (fd < 0)
		return -1;
	while ((size = getdents64(fd, entries, sizeof entries)) > 0) {
		for (ssize_t at = 0; at < size;) {
			const struct dirent64 *entry = (const void *)(entries + at);

			if (!same(entry->d_name, ".") && !same(entry->d_name, ".."))
				list_add(names, entry->d_name);
			at += entry->d_reclen;
		}
	}
	if (size < 0)
		return fail_errno(err, "cannot list %s", name);
	list_sort(names);
	return 0;
}

/* Removes NAME in DIR recursively. PATH is the name to use in error messages. */
static int remove_entry(int dir, const char *name, const char *path, struct error *err)
{
	autolist struct list names = { 0 };
	struct statx st;
	int result = 0;

	if (unlinkat(dir, name, 0) == 0 || errno == ENOENT)
		return 0;
	if (errno != EISDIR)
		return fail_errno(err, "cannot remove %s", path);

	autoclose int fd = file_open(dir, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW, NULL);

	if (fd < 0 || statx(fd, "", AT_EMPTY_PATH, 0, &st) < 0)
		return errno == ENOENT ? 0 : fail_errno(err, "cannot remove %s", path);
	if (st.stx_attributes & STATX_ATTR_MOUNT_ROOT)
		return fail(err, STATUS_FAILED, "cannot remove %s: it is a mount point", path);
	if (dir_list(fd, ".", &names, err) < 0)
		return fail_context(err, "cannot remove %s", path);
	for (size_t i = 0; i < names.count; i++) {
		autofree char *inner = format_string("%.512s/%s", path, names.items[i]);

		if (remove_entry(fd, names.items[i], inner, err) < 0)
			result = -1;
	}
	if (result == 0 && unlinkat(dir, name, AT_REMOVEDIR) < 0 && errno != ENOENT)
		return fail_errno(err, "cannot remove %s", path);
	return result;
}

int tree_remove(int dir, const char *name, struct error *err)
{
	return remove_entry(dir, name, name, err);
}
