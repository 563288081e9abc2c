/*
 * The services for watchers, which are daemons that buffer file events until the host reads them.
 */
#include "daemon.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/file.h"
#include "base/io.h"
#include "service_watch.h"

#define QUERY_TIMEOUT SECONDS(10)
/* Enough to empty the kernel's queue, yet bounded so that a constant writer cannot stall us. */
#define MAX_BATCHES 256

static struct buf buffered_events;
static bool overflowed; /* no events are buffered until the overflow has been reported */

/* An ID is random, except that its remainder selects one of the MAX_WATCHERS socket names. */
static char *name_of(uint64_t id)
{
	return format_string("watcher %" PRIu64, id % MAX_WATCHERS);
}

static void buffer_event(void *context, enum change change, const char *path)
{
	const size_t before = buffered_events.size;

	if (!overflowed)
		watch_add_event(&buffered_events, context, change, path);
	overflowed |= change == CHANGE_OVERFLOW || buffered_events.size > MAX_WATCHER_BUFFER;
	if (overflowed)
		buffered_events.size = before;
}

static void drain_events(struct fs_monitor *monitor)
{
	for (int i = 0; i < MAX_BATCHES && fs_monitor_read(monitor); i++)
		;
	overflowed |= monitor->watch_limit_hit;
	monitor->watch_limit_hit = false;
}

static void serve_query(struct fs_monitor *monitor, int *listener, uint64_t id)
{
	autoclose int connection = accept4(*listener, NULL, NULL, SOCK_CLOEXEC);
	autobuf struct buf message = { 0 };
	autoclose int none = -1;

	if (connection < 0 || wait_fd(connection, POLLIN, -1, deadline_in(QUERY_TIMEOUT)) < 0 ||
	    message_receive(connection, &message, MAX_FRAME_DATA, &none) <= 0)
		return;

	const struct frame query = { .data = message.data, .size = message.size };

	if (field_number(&query, FIELD_ID) != id)
		return;
	drain_events(monitor);
	if (field_number(&query, FIELD_SERVICE) == SERVICE_STOP_WATCHER) {
		close_fd(listener);
		buf_free(&buffered_events);
	} else if (overflowed && !buffered_events.size) {
		watch_add_event(&buffered_events, monitor->context, CHANGE_OVERFLOW, NULL);
		overflowed = false;
	}

	autoclose int file = memfd_from_buf(&buffered_events, NULL);

	if (message_send(connection, &message, file) == 0 && file >= 0)
		buf_free(&buffered_events);
}

static _Noreturn void run_watcher(struct fs_monitor *monitor, int listener, uint64_t id)
{
	while (listener >= 0) {
		struct pollfd fds[] = { { listener, POLLIN, 0 },
					{ monitor->inotify_fd, POLLIN, 0 } };

		poll(fds, COUNT(fds), -1);
		if (fds[0].revents)
			serve_query(monitor, &listener, id);
		else
			drain_events(monitor);
	}
	_exit(0);
}

static int listen_on_free_name(uint64_t *id, struct error *err)
{
	random_bytes(id, sizeof *id);
	*id >>= 2;
	for (int i = 0; i < MAX_WATCHERS; i++, ++*id) {
		autofree char *name = name_of(*id);
		const int listener = daemon_listen(name);

		if (listener >= 0 || errno != EADDRINUSE)
			return listener < 0 ? fail_errno(err, "cannot start a file watcher")
					    : listener;
	}
	return fail_with_cause(err, EMLINK, STATUS_CONFLICT,
			       "too many file watchers; the limit is %d", MAX_WATCHERS);
}

int service_start_watcher(struct service_call *service, struct error *err)
{
	static struct fs_monitor monitor = { .on_change = buffer_event };
	uint64_t id;
	autoclose int listener = listen_on_free_name(&id, err);

	if (listener < 0 || watch_begin(&monitor, service, err) < 0)
		return -1;

	const pid_t pid = daemon_fork(service);

	if (pid == 0)
		run_watcher(&monitor, listener, id);
	if (pid < 0)
		return fail_errno(err, "cannot start a file watcher");
	if (service_accept(service, err) < 0)
		return -1;

	const size_t frame_start = frame_begin(&service->call.out, FRAME_EVENT);

	field_add_number(&service->call.out, FIELD_ID, id);
	frame_end(&service->call.out, frame_start);
	return service_finish(service, 0, err);
}

static int query_watcher(struct service_call *service, enum service number, struct error *err)
{
	const uint64_t id = field_number(service->request, FIELD_ID);
	autofree char *name = name_of(id);
	autobuf struct buf query = { 0 };
	autoclose int file = -1;

	field_add_number(&query, FIELD_ID, id);
	field_add_number(&query, FIELD_SERVICE, number);
	if (daemon_query(name, &query, &file, err) < 0)
		return -1;
	if (file < 0)
		return fail(err, STATUS_NOT_FOUND, "there is no such watcher");
	if (service_accept(service, err) < 0 ||
	    fd_read(file, MAX_WATCHER_BUFFER, &service->call.out, err) < 0)
		return -1;
	return service_finish(service, 0, err);
}

int service_read_watcher(struct service_call *service, struct error *err)
{
	return query_watcher(service, SERVICE_READ_WATCHER, err);
}

int service_stop_watcher(struct service_call *service, struct error *err)
{
	return query_watcher(service, SERVICE_STOP_WATCHER, err);
}
