/* The service that reports changes to files. */
#include "service.h"

#include <errno.h>
#include <poll.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "base/file.h"
#include "base/io.h"
#include "base/text.h"
#include "tree/tree.h"

static const struct {
	uint32_t mask;
	enum change change;
} kinds[] = {
	{ IN_CREATE | IN_MOVED_TO, CHANGE_CREATE },   { IN_MODIFY, CHANGE_WRITE },
	{ IN_DELETE | IN_MOVED_FROM, CHANGE_REMOVE }, { IN_ATTRIB, CHANGE_ATTRIBUTES },
	{ IN_Q_OVERFLOW, CHANGE_OVERFLOW },
};

#define WANTED \
	(IN_CREATE | IN_MOVE | IN_MODIFY | IN_DELETE | IN_ATTRIB | IN_DELETE_SELF | IN_MOVE_SELF | \
	 IN_EXCL_UNLINK)

struct watcher {
	struct errand *errand;
	int kernel;
	char **paths; /* by the number of their watch */
	size_t count;
};

static void report(struct watcher *watcher, enum change change, const char *path)
{
	struct buf *out = &watcher->errand->call.out;
	const size_t begun = frame_begin(out, FRAME_EVENT);

	field_add_string(out, FIELD_NAME, path);
	field_add_number(out, FIELD_FLAGS, change);
	frame_end(out, begun);
}

static char *path_in(const char *dir, const char *name)
{
	return format_string("%s%s%s", dir, *name && !ends_with(dir, "/") ? "/" : "", name);
}

/* What is in a directory that is NEW was made before it could be watched, and is reported now. */
static int add(struct watcher *watcher, const char *path, uint32_t flags, bool new,
	       struct error *err)
{
	const int number = inotify_add_watch(watcher->kernel, path, WANTED | flags);
	autolist struct list names = { 0 };

	if (number < 0)
		return flags && errno != ENOSPC ? 0 : tree_failure(path, err);
	if ((size_t)number >= watcher->count)
		watcher->paths =
			reallocate(watcher->paths, (size_t)number + 1, sizeof *watcher->paths);
	while (watcher->count <= (size_t)number)
		watcher->paths[watcher->count++] = NULL;
	free_pointer(&watcher->paths[number]);
	watcher->paths[number] = copy_string(path);
	if (watcher->errand->flags & SERVICE_RECURSIVE)
		dir_list(AT_FDCWD, path, &names, NULL);
	for (size_t i = 0; i < names.count; i++) {
		autofree char *inner = path_in(path, names.items[i]);

		if (new)
			report(watcher, CHANGE_CREATE, inner);
		if (add(watcher, inner, IN_ONLYDIR | IN_DONT_FOLLOW, new, err) < 0)
			return -1;
	}
	return 0;
}

/* Returns 1 once what was to be watched has gone. */
static int take_event(struct watcher *watcher, const struct inotify_event *event, struct error *err)
{
	const char *top = watcher->errand->operands.items[0];
	const char *dir = event->wd > 0 && (size_t)event->wd < watcher->count
				  ? watcher->paths[event->wd]
				  : top;
	autofree char *path = path_in(dir, event->len ? event->name : "");

	/* If it has only moved within the tree, it has been added again under its new path. */
	if ((event->mask & IN_MOVE_SELF) && !same(dir, top) && !file_exists(AT_FDCWD, dir))
		inotify_rm_watch(watcher->kernel, event->wd);
	for (size_t i = 0; i < COUNT(kinds); i++)
		if (event->mask & kinds[i].mask)
			report(watcher, kinds[i].change, path);
	if ((event->mask & (IN_DELETE_SELF | IN_MOVE_SELF)) && same(dir, top)) {
		report(watcher, CHANGE_REMOVE, top);
		return 1;
	}
	if ((event->mask & IN_ISDIR) && (event->mask & (IN_CREATE | IN_MOVED_TO)) &&
	    (watcher->errand->flags & SERVICE_RECURSIVE))
		return add(watcher, path, IN_ONLYDIR | IN_DONT_FOLLOW, true, err);
	return 0;
}

int watch_path(struct errand *errand, struct error *err)
{
	static struct watcher watcher;
	_Alignas(struct inotify_event) char bytes[16 << 10];
	int over = 0;

	/* A directory is not gone while we stand in it. */
	if (*errand->operands.items[0] == '/')
		(void)!chdir("/");
	watcher = (struct watcher){ .errand = errand, .kernel = inotify_init1(IN_CLOEXEC) };
	if (add(&watcher, errand->operands.items[0], 0, false, err) < 0 ||
	    errand_accept(errand, err) < 0)
		return -1;
	report(&watcher, CHANGE_READY, errand->operands.items[0]);
	while (!over) {
		if (stream_send(&errand->call, true, err) < 0 ||
		    wait_fd(watcher.kernel, POLLIN, errand->call.socket, NEVER) < 0)
			return fail(err, STATUS_FAILED, "the host has gone");

		const ssize_t size = read(watcher.kernel, bytes, sizeof bytes);

		for (ssize_t at = 0; at < size && !over;) {
			const struct inotify_event *event = (const void *)(bytes + at);

			over = take_event(&watcher, event, err);
			at += (ssize_t)(sizeof *event + event->len);
		}
	}
	return over < 0 ? -1 : errand_finish(errand, 0, err);
}
