/*
 * The service that writes one file. The data goes into a temporary file until it is complete. The
 * temporary file is then renamed over the target, or copied into the target if a rename would
 * change more than the contents. Either way, the data is synced to disk before the service reports
 * success.
 */
#include "service.h"

#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/file.h"
#include "base/io.h"
#include "base/text.h"
#include "filestream/tree.h"

#define FILE_MODE 0644

struct file_write {
	struct service_call *service;
	const char *path; /* as it was given */
	char *real, *dir;
	bool exists, appends;
	struct stat st;
	int temp_dir; /* -1 if the temporary file is to be copied into the target */
	struct temp_file temp;
	uint64_t size;
};

static void file_write_free(struct file_write *self)
{
	temp_file_close(&self->temp);
	close_fd(&self->temp_dir);
	free(self->real);
	free(self->dir);
}

static mode_t new_file_mode(const struct file_write *self)
{
	return FILE_MODE & (mode_t)service_request_number(self->service, FIELD_MODE, FILE_MODE);
}

static char *parent_dir(const char *path)
{
	autofree char *copy = copy_string(path);

	return copy_string(dirname(copy));
}

/* False for a device, a pipe or a kernel setting. True for a file that does not exist yet. */
static bool is_regular_file(const struct file_write *self)
{
	return !self->exists || (S_ISREG(self->st.st_mode) && !starts_with(self->real, "/proc/") &&
				 !starts_with(self->real, "/sys/"));
}

static bool is_excluded_xattr(const struct file_write *self, const char *name)
{
	autofree char *prefix = field_string(self->service->request, FIELD_EXCLUDE);

	return prefix && starts_with(name, prefix);
}

static bool keeps_xattrs(const struct file_write *self)
{
	autolist struct list names = { 0 };

	xattr_names(self->real, &names);
	for (size_t i = 0; i < names.count; i++)
		if (!is_excluded_xattr(self, names.items[i]))
			return true;
	return false;
}

static int set_xattrs(const struct file_write *self, int fd)
{
	autolist struct list pairs = { 0 };

	field_list(self->service->request, FIELD_XATTR, &pairs);
	for (size_t i = 0; i < pairs.count; i++) {
		char *value = pairs.items[i], *name = strsep(&value, "=");

		if (value && fsetxattr(fd, name, value, strlen(value), 0) < 0)
			return -1;
	}
	return 0;
}

/* For the target itself, which unlike a temporary file may already have extended attributes. */
static int replace_xattrs(const struct file_write *self, int fd)
{
	autolist struct list names = { 0 };

	xattr_names(self->real, &names);
	for (size_t i = 0; i < names.count; i++)
		if (is_excluded_xattr(self, names.items[i]) && fremovexattr(fd, names.items[i]) < 0)
			return -1;
	return set_xattrs(self, fd);
}

/* Whether renaming a temporary file over the target would change nothing but its contents. */
static bool is_replaceable(const struct file_write *self)
{
	struct stat link;

	if (self->appends || !is_regular_file(self))
		return false;
	if (!self->exists)
		return lstat(self->path, &link) < 0;
	return self->st.st_nlink == 1 && self->st.st_uid == geteuid() && !keeps_xattrs(self);
}

/* Whether the file exists although it must be new. Sets errno if so. */
static bool would_replace_wrongly(const struct file_write *self)
{
	struct stat st;

	if (field_number(self->service->request, FIELD_SERVICE) != SERVICE_WRITE_NEW ||
	    lstat(self->path, &st) < 0)
		return false;
	errno = EEXIST;
	return true;
}

/* Detects the errors that can be found before any data is sent. Sets errno on failure. */
static int check_target(struct file_write *self)
{
	self->real = realpath(self->path, NULL);
	self->real = self->real ? self->real : copy_string(self->path);
	self->dir = parent_dir(self->real);
	self->exists = stat(self->path, &self->st) == 0;
	if (would_replace_wrongly(self))
		return -1;
	if (self->exists && S_ISDIR(self->st.st_mode)) {
		errno = EISDIR;
		return -1;
	}
	if (self->exists)
		return access(self->real, W_OK);
	if (errno != ENOENT || !*self->path || ends_with(self->path, "/"))
		return -1;
	return self->service->flags & SERVICE_RECURSIVE ? 0 : access(self->dir, X_OK);
}

/*
 * Missing parents are created only at the end, so the temporary file starts in the nearest ancestor
 * that exists.
 */
static char *nearest_existing_dir(const char *dir)
{
	autofree char *parent = parent_dir(dir);

	return file_exists(AT_FDCWD, dir) || same(parent, dir) ? copy_string(dir)
							       : nearest_existing_dir(parent);
}

static bool open_replacement(struct file_write *self, const char *dir)
{
	struct temp_file *temp = &self->temp;

	temp->always_renames = true;
	self->temp_dir = file_open(AT_FDCWD, dir, O_PATH | O_DIRECTORY, NULL);
	if (self->temp_dir >= 0 &&
	    temp_file_open(temp, self->temp_dir, self->exists,
			   self->exists ? 0600 : new_file_mode(self)) == 0 &&
	    (!self->exists || fchown(temp->fd, (uid_t)-1, self->st.st_gid) == 0))
		return true;
	temp_file_close(temp);
	close_fd(&self->temp_dir);
	return false;
}

static int open_temp_file(struct file_write *self)
{
	autofree char *dir = nearest_existing_dir(self->dir);
	const char *const places[] = { dir, "/var/tmp", "/tmp" };
	const bool replaceable = is_replaceable(self);
	int *fd = &self->temp.fd;

	if (replaceable && open_replacement(self, dir))
		return set_xattrs(self, *fd);
	if (replaceable && !self->exists)
		return -1;
	for (size_t i = 0; i < COUNT(places) && *fd < 0; i++)
		*fd = open(places[i], O_RDWR | O_TMPFILE | O_CLOEXEC, 0600);
	if (*fd < 0)
		*fd = memfd_create("draft", MFD_CLOEXEC);
	return *fd < 0 ? -1 : 0;
}

static int receive(struct file_write *self, int fd, struct error *err)
{
	const uint64_t wanted = service_request_number(self->service, FIELD_SIZE, UINT64_MAX);
	struct frame frame = { 0 };

	while (frame.type != FRAME_DONE) {
		if (stream_next(&self->service->call, &frame, NEVER, err) < 0)
			return -1;
		if (frame.type != FRAME_DATA)
			continue;
		self->size += frame.size;
		if (self->size > wanted)
			return fail(err, STATUS_INVALID,
				    "%s: the input has more than the expected %" PRIu64 " bytes",
				    self->path, wanted);
		if (write_all(fd, frame.data, frame.size) < 0)
			return tree_failure(self->path, err);
	}
	if (wanted != UINT64_MAX && self->size != wanted)
		return fail(err, STATUS_INVALID,
			    "%s: the input has %" PRIu64 " bytes, not the expected %" PRIu64,
			    self->path, self->size, wanted);
	return 0;
}

/*
 * Uses a single write, so that concurrent appends do not interleave. The mapping is not removed,
 * because the process exits soon.
 */
static int copy_temp_file(const struct file_write *self, int fd)
{
	if (!self->size)
		return 0;

	const void *bytes = mmap(NULL, self->size, PROT_READ, MAP_SHARED, self->temp.fd, 0);

	return bytes == MAP_FAILED ? -1 : write_all(fd, bytes, self->size);
}

static int open_target(const struct file_write *self)
{
	const int fd = open(self->real,
			    O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC |
				    (self->exists ? 0 : O_CREAT) | (self->appends ? O_APPEND : 0),
			    new_file_mode(self));

	/*
	 * Opening a FIFO with no reader has failed by now. Clear O_NONBLOCK to wait for a slow
	 * reader.
	 */
	if (fd >= 0)
		fcntl(fd, F_SETFL, self->appends ? O_APPEND : 0);
	return fd;
}

static int write_in_place(const struct file_write *self)
{
	autoclose int fd = open_target(self);

	if (fd < 0)
		return -1;
	/* Detect a full disk before the old contents are overwritten. */
	if (is_regular_file(self) &&
	    fallocate(fd, FALLOC_FL_KEEP_SIZE, self->appends ? lseek(fd, 0, SEEK_END) : 0,
		      (off_t)self->size) < 0 &&
	    (errno == ENOSPC || errno == EDQUOT))
		return -1;
	if (replace_xattrs(self, fd) < 0 || copy_temp_file(self, fd) < 0 ||
	    (is_regular_file(self) && !self->appends && ftruncate(fd, (off_t)self->size) < 0) ||
	    sync_descriptor(fd) < 0)
		return -1;
	return self->exists ? 0 : sync_parent(AT_FDCWD, self->real);
}

/* The rename can fail for a file that is a mount point, or in a directory with the sticky bit. */
static int replace_or_write_in_place(struct file_write *self)
{
	if (self->temp_dir < 0 ||
	    (self->exists && fchmod(self->temp.fd, self->st.st_mode & 07777) < 0))
		return write_in_place(self);
	if (temp_file_publish(&self->temp, AT_FDCWD, self->real, DURABLE) == 0)
		return 0;
	return errno == EBUSY || errno == EXDEV || errno == EPERM || errno == EACCES
		       ? write_in_place(self)
		       : -1;
}

static int publish(struct file_write *self)
{
	const bool makes_parents =
		(self->service->flags & SERVICE_RECURSIVE) && !file_exists(AT_FDCWD, self->dir);
	sigset_t all;

	/* The signal that follows a restore must not interrupt this half-way. */
	sigfillset(&all);
	if (is_regular_file(self))
		sigprocmask(SIG_BLOCK, &all, NULL);
	if (would_replace_wrongly(self) ||
	    (makes_parents && dir_create(AT_FDCWD, self->dir, 0777, NULL) < 0) ||
	    replace_or_write_in_place(self) < 0)
		return -1;
	return makes_parents ? sync_ancestors(self->dir) : 0;
}

static int write_directly(struct file_write *self, struct error *err)
{
	autoclose int fd = open_target(self);

	if (fd < 0 || replace_xattrs(self, fd) < 0)
		return tree_failure(self->path, err);
	if (service_accept(self->service, err) < 0 || receive(self, fd, err) < 0)
		return -1;
	return sync_descriptor(fd) < 0 ? tree_failure(self->path, err) : 0;
}

static int write_via_temp_file(struct file_write *self, struct error *err)
{
	sigset_t before;

	if (open_temp_file(self) < 0)
		return tree_failure(self->path, err);
	if (service_accept(self->service, err) < 0 || receive(self, self->temp.fd, err) < 0)
		return -1;
	sigprocmask(SIG_BLOCK, NULL, &before);

	const int result = publish(self) < 0 ? tree_failure(self->path, err) : 0;

	sigprocmask(SIG_SETMASK, &before, NULL);
	return result;
}

static int write_file(struct service_call *service, struct error *err)
{
	CLEANUP(file_write_free)
	struct file_write self = { .service = service,
				   .path = service->operands.items[0],
				   .appends = service->flags & SERVICE_APPEND,
				   .temp_dir = -1,
				   .temp = TEMP_FILE_INIT };

	umask(022);
	if (check_target(&self) < 0)
		return tree_failure_to_create(self.path, err);
	if (!is_regular_file(&self) &&
	    service_request_number(service, FIELD_SIZE, UINT64_MAX) == UINT64_MAX)
		return write_directly(&self, err);
	return write_via_temp_file(&self, err);
}

int service_write_file(struct service_call *service, struct error *err)
{
	if (write_file(service, err) < 0 ||
	    service_add_file_info(service, service->operands.items[0], err) < 0)
		return -1;
	return service_finish_synced(service, 0, err);
}
