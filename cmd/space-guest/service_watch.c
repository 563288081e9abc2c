/* The service that reports changes to files as they happen. */
#include "service_watch.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <linux/magic.h>

#include "base/io.h"
#include "guest/stream.h"

/* <linux/magic.h> has this as FUSE_SUPER_MAGIC only from Linux 5.17. */
#define FUSE_MAGIC 0x65735546

void watch_add_event(struct buf *out, const struct service_call *service, enum change change,
		     const char *path)
{
	const char *root = service->operands.items[0];
	const size_t frame_start = frame_begin(out, FRAME_EVENT);
	const bool gone = change == CHANGE_REMOVE || change == CHANGE_RENAME;
	struct stat st;

	field_add_string(out, FIELD_NAME, path ? path : root);
	field_add_number(out, FIELD_FLAGS, change);
	field_add_number(out, FIELD_SIZE, strlen(root));
	if ((service->flags & SERVICE_ENTRIES) && path && !gone && lstat(path, &st) == 0)
		file_info_add(out, FIELD_ENTRY, AT_FDCWD, path, path, path, &st);
	frame_end(out, frame_start);
}

static void on_change(void *context, enum change change, const char *path)
{
	struct service_call *service = context;

	watch_add_event(&service->call.out, service, change, path);
}

static int fail_watch_limit(struct error *err)
{
	return fail(
		err, STATUS_FAILED,
		"too many directories to watch; raise fs.inotify.max_user_watches in the sandbox");
}

static bool is_remote(const char *path)
{
	static const uint32_t types[] = { NFS_SUPER_MAGIC, SMB_SUPER_MAGIC, CIFS_SUPER_MAGIC,
					  SMB2_SUPER_MAGIC, FUSE_MAGIC };
	struct statfs st = { 0 };

	statfs(path, &st);
	for (size_t i = 0; i < COUNT(types); i++)
		if ((uint32_t)st.f_type == types[i])
			return true;
	return false;
}

int watch_begin(struct fs_monitor *monitor, struct service_call *service, struct error *err)
{
	const char *path = service->operands.items[0];

	/* inotify does not report the removal of a directory while it is our working directory. */
	if (*path == '/')
		(void)!chdir("/");
	if ((service->flags & SERVICE_LOCAL_FS_ONLY) && is_remote(path))
		return fail(err, STATUS_INVALID, "%s is on a network filesystem", path);
	monitor->recursive = service->flags & SERVICE_RECURSIVE;
	monitor->context = service;
	if (fs_monitor_open(monitor, err) < 0 || fs_monitor_add_root(monitor, path, err) < 0)
		return -1;
	return monitor->watch_limit_hit ? fail_watch_limit(err) : 0;
}

int service_watch(struct service_call *service, struct error *err)
{
	static struct fs_monitor monitor = { .on_change = on_change };

	if (watch_begin(&monitor, service, err) < 0 || service_accept(service, err) < 0)
		return -1;
	on_change(service, CHANGE_READY, service->operands.items[0]);
	while (!monitor.root_lost && !monitor.watch_limit_hit) {
		if (stream_send(&service->call, true, err) < 0 ||
		    wait_fd(monitor.inotify_fd, POLLIN, service->call.socket, NEVER) < 0)
			return fail(err, STATUS_FAILED, "lost the connection to the host");
		fs_monitor_read(&monitor);
	}
	return monitor.watch_limit_hit ? fail_watch_limit(err) : service_finish(service, 0, err);
}
