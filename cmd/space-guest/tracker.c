#include "tracker.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/file.h"
#include "base/glob.h"
#include "base/io.h"
#include "base/text.h"
#include "change_log.h"
#include "filestream/tree.h"
#include "fs_monitor.h"

/* The pause between reads, during which the kernel merges a run of writes into one event. */
#define COALESCE_MS 10
/* More than enough to empty the kernel's queue, yet bounded under a steady stream of events. */
#define MAX_BATCHES 512

static struct {
	struct list roots, includes, excludes;
	struct fs_monitor monitor;
	struct change_log log;
} tracker;

/* Returns the length of the innermost root that contains PATH. */
static size_t root_size(const char *path)
{
	size_t longest = 0;

	for (size_t i = 0; i < tracker.roots.count; i++) {
		const size_t size = strlen(tracker.roots.items[i]);

		if (size > longest && starts_with(path, tracker.roots.items[i]) &&
		    (size == 1 || !path[size] || path[size] == '/'))
			longest = size;
	}
	return longest;
}

static bool should_watch(void *context, const char *path)
{
	return !same(path, "/proc") && !same(path, "/sys") && !same(path, "/dev") &&
	       !glob_any_covers(&tracker.excludes, path + root_size(path));
}

static void on_change(void *context, enum change change, const char *path)
{
	if (change == CHANGE_OVERFLOW) {
		change_log_mark_lost(&tracker.log);
		return;
	}

	const size_t root = root_size(path);

	if (!glob_any_covers(&tracker.excludes, path + root) &&
	    (!tracker.includes.count || glob_any_covers(&tracker.includes, path + root)))
		change_log_add(&tracker.log, change, path, root);
}

/* An absolute path is not canonicalized, so that the client recognizes it in the results. */
static int add_root(const char *path, struct error *err)
{
	autoclose int dir = dir_open(AT_FDCWD, path, NULL);
	char *root = dir < 0 ? NULL : *path == '/' ? copy_string(path) : realpath(path, NULL);

	if (!root)
		return tree_failure(path, err);
	for (size_t size = strlen(root); size > 1 && root[size - 1] == '/';)
		root[--size] = '\0';
	list_adopt(&tracker.roots, root);
	return 0;
}

int tracker_prepare(const struct frame *request, struct error *err)
{
	autolist struct list paths = { 0 };

	field_list(request, FIELD_NAME, &paths);
	field_list(request, FIELD_INCLUDE, &tracker.includes);
	field_list(request, FIELD_EXCLUDE, &tracker.excludes);
	for (size_t i = 0; i < paths.count; i++)
		if (add_root(paths.items[i], err) < 0)
			return -1;
	/* inotify does not report the removal of a directory while it is our working directory. */
	(void)!chdir("/");
	tracker.monitor = (struct fs_monitor){ .recursive = true,
					       .should_watch = should_watch,
					       .on_change = on_change };
	if (fs_monitor_open(&tracker.monitor, err) < 0)
		return -1;
	for (size_t i = 0; i < tracker.roots.count; i++)
		if (fs_monitor_add_root(&tracker.monitor, tracker.roots.items[i], err) < 0)
			return -1;
	change_log_init(&tracker.log);
	return 0;
}

static void drain_events(void)
{
	for (int i = 0; i < MAX_BATCHES && fs_monitor_read(&tracker.monitor); i++)
		;
}

void tracker_query(const struct frame *query, struct buf *out)
{
	drain_events();
	change_log_query(&tracker.log, query,
			 tracker.monitor.watch_limit_hit || tracker.monitor.root_lost, out);
}

/* The reply is passed as an in-memory file, so that a slow host never delays the tracking. */
static void serve(int listener)
{
	autoclose int connection = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
	autobuf struct buf query = { 0 };
	autobuf struct buf answer = { 0 };

	if (connection < 0 || receive_more(connection, &query, -1, deadline_in(SECONDS(10))) < 0)
		return;
	if (query.size == strlen(TRACKER_STOP)) {
		/*
		 * Close the listener first, so that its name is free when the requester sees us
		 * exit.
		 */
		close(listener);
		_exit(0);
	}
	tracker_query(&(struct frame){ .data = query.data, .size = query.size }, &answer);

	autoclose int file = memfd_from_buf(&answer, NULL);

	message_send(connection, &query, file);
}

void tracker_run(int listener)
{
	for (;;) {
		struct pollfd fds[] = { { listener, POLLIN, 0 },
					{ tracker.monitor.inotify_fd, POLLIN, 0 } };

		poll(fds, COUNT(fds), -1);
		drain_events();
		if (poll(fds, 1, COALESCE_MS) > 0)
			serve(listener);
	}
}
