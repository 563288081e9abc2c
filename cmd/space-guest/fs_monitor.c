#include "fs_monitor.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "base/file.h"
#include "base/id.h"
#include "base/text.h"
#include "filestream/tree.h"

#define EVENT_MASK \
	(IN_CREATE | IN_MOVE | IN_MODIFY | IN_DELETE | IN_ATTRIB | IN_DELETE_SELF | IN_MOVE_SELF | \
	 IN_EXCL_UNLINK)

static const struct {
	uint32_t mask;
	enum change change;
} kinds[] = {
	{ IN_CREATE | IN_MOVED_TO, CHANGE_CREATE },
	{ IN_ATTRIB, CHANGE_ATTRIBUTES },
	{ IN_MODIFY, CHANGE_WRITE },
	{ IN_DELETE, CHANGE_REMOVE },
	{ IN_MOVED_FROM, CHANGE_RENAME },
};

struct fs_watch {
	int wd;
	bool is_root;
	char *path;
};

int fs_monitor_open(struct fs_monitor *self, struct error *err)
{
	self->inotify_fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
	return self->inotify_fd < 0 ? fail_errno(err, "cannot create an inotify instance") : 0;
}

/*
 * Returns the index of the watch descriptor WD in the sorted array, or the index to insert it at.
 */
static size_t watch_index(const struct fs_monitor *self, int wd)
{
	size_t low = 0;

	for (size_t high = self->count; low < high;) {
		const size_t middle = (low + high) / 2;

		if (self->watches[middle].wd < wd)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static struct fs_watch *find_watch(const struct fs_monitor *self, int wd)
{
	const size_t at = watch_index(self, wd);

	return at < self->count && self->watches[at].wd == wd ? &self->watches[at] : NULL;
}

static void insert_watch(struct fs_monitor *self, int wd, const char *path, bool is_root)
{
	const size_t at = watch_index(self, wd);

	if (!find_watch(self, wd)) {
		if (self->count == self->capacity) {
			self->capacity = 2 * self->capacity + 16;
			self->watches =
				reallocate(self->watches, self->capacity, sizeof *self->watches);
		}
		memmove(self->watches + at + 1, self->watches + at,
			(self->count++ - at) * sizeof *self->watches);
		self->watches[at] = (struct fs_watch){ .wd = wd };
	}
	free(self->watches[at].path);
	self->watches[at].path = copy_string(path);
	self->watches[at].is_root |= is_root;
}

static void remove_watch(struct fs_monitor *self, size_t at)
{
	free(self->watches[at].path);
	memmove(self->watches + at, self->watches + at + 1,
		(--self->count - at) * sizeof *self->watches);
}

/* A directory that has only moved within the watched tree is added again under its new path. */
static void remove_watches_under(struct fs_monitor *self, const char *path)
{
	const size_t size = strlen(path);

	for (size_t at = self->count; at-- > 0;) {
		const struct fs_watch *watch = &self->watches[at];

		if (starts_with(watch->path, path) &&
		    (!watch->path[size] || watch->path[size] == '/' || ends_with(path, "/"))) {
			self->root_lost |= watch->is_root;
			inotify_rm_watch(self->inotify_fd, watch->wd);
			remove_watch(self, at);
		}
	}
}

static char *path_in(const char *dir, const char *name)
{
	return format_string("%s%s%s", dir, *name && !ends_with(dir, "/") ? "/" : "", name);
}

static bool is_temp_file(const char *name)
{
	return id_valid(name, GUEST_TEMP_FILE_PREFIX) || id_valid(name, NEW_GUEST_TEMP_FILE_PREFIX);
}

/* The kernel reports a change to an O_TMPFILE file under the name '#' and its inode number. */
static bool is_about_unnamed_file(const struct inotify_event *event, const char *path)
{
	return (event->mask & (IN_ATTRIB | IN_MODIFY)) && event->len && event->name[0] == '#' &&
	       consists_of(event->name + 1, DIGITS, 20) && !file_exists(AT_FDCWD, path);
}

static void add_directory(struct fs_monitor *self, const char *path, bool new);

/*
 * Watches the subdirectories of PATH. The contents of a NEW directory were created before it could
 * be watched, so they are reported here.
 */
static void add_contents(struct fs_monitor *self, const char *path, bool new)
{
	DIR *dir = self->recursive ? opendir(path) : NULL;
	autolist struct list below = { 0 };

	if (!dir)
		return;
	for (const struct dirent *entry; (entry = readdir(dir));) {
		if (same(entry->d_name, ".") || same(entry->d_name, "..") ||
		    is_temp_file(entry->d_name))
			continue;

		autofree char *inner = path_in(path, entry->d_name);

		if (new)
			self->on_change(self->context, CHANGE_CREATE, inner);
		if (entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN)
			list_adopt(&below, take(inner));
	}
	closedir(dir);
	for (size_t i = 0; i < below.count; i++)
		add_directory(self, below.items[i], new);
}

static void add_directory(struct fs_monitor *self, const char *path, bool new)
{
	if (self->should_watch && !self->should_watch(self->context, path))
		return;

	const int wd =
		inotify_add_watch(self->inotify_fd, path, EVENT_MASK | IN_ONLYDIR | IN_DONT_FOLLOW);

	if (wd < 0) {
		self->watch_limit_hit |= errno == ENOSPC || errno == ENOMEM;
		return;
	}
	insert_watch(self, wd, path, false);
	add_contents(self, path, new);
}

int fs_monitor_add_root(struct fs_monitor *self, const char *path, struct error *err)
{
	const int wd = inotify_add_watch(self->inotify_fd, path, EVENT_MASK);

	if (wd < 0)
		return tree_failure(path, err);
	insert_watch(self, wd, path, true);
	add_contents(self, path, false);
	return 0;
}

static void handle_change(struct fs_monitor *self, const struct inotify_event *event,
			  const char *path)
{
	uint32_t mask = event->mask;

	if (is_about_unnamed_file(event, path))
		return;
	if (event->len && is_temp_file(event->name)) {
		if (mask & IN_MOVED_FROM) {
			self->temp_file_cookie = event->cookie;
			self->temp_file_is_new = id_valid(event->name, NEW_GUEST_TEMP_FILE_PREFIX);
		}
		return;
	}
	/*
	 * Report the rename of one of our temporary files as a write to its target. A new file has
	 * also been given its owner and mode.
	 */
	if ((mask & IN_MOVED_TO) && event->cookie == self->temp_file_cookie)
		mask = IN_MODIFY | (self->temp_file_is_new ? IN_CREATE | IN_ATTRIB : 0);
	for (size_t i = 0; i < COUNT(kinds); i++)
		if (mask & kinds[i].mask)
			self->on_change(self->context, kinds[i].change, path);
	if ((mask & IN_ISDIR) && (mask & IN_MOVED_FROM))
		remove_watches_under(self, path);
	if ((mask & IN_ISDIR) && (mask & (IN_CREATE | IN_MOVED_TO)) && self->recursive)
		add_directory(self, path, true);
}

static void handle_event(struct fs_monitor *self, const struct inotify_event *event)
{
	const struct fs_watch *watch = find_watch(self, event->wd);

	if (event->mask & IN_Q_OVERFLOW)
		self->on_change(self->context, CHANGE_OVERFLOW, NULL);
	if (!watch)
		return;

	autofree char *path = path_in(watch->path, event->len ? event->name : "");

	if (watch->is_root && (event->mask & (IN_DELETE_SELF | IN_MOVE_SELF | IN_UNMOUNT))) {
		self->on_change(self->context, CHANGE_REMOVE, path);
		remove_watches_under(self, path);
	} else if (event->mask & IN_IGNORED) {
		remove_watch(self, watch_index(self, event->wd));
	} else {
		handle_change(self, event, path);
	}
}

bool fs_monitor_read(struct fs_monitor *self)
{
	_Alignas(struct inotify_event) char bytes[16 << 10];
	const ssize_t size = read(self->inotify_fd, bytes, sizeof bytes);

	for (ssize_t at = 0; at < size;) {
		const struct inotify_event *event = (const void *)(bytes + at);

		handle_event(self, event);
		at += (ssize_t)(sizeof *event + event->len);
	}
	return size > 0;
}
