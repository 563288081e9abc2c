/* The services that start, stop and query the tracker daemon; see tracker.h. */
#include "service.h"

#include <errno.h>
#include <poll.h>

#include "base/file.h"
#include "base/io.h"
#include "base/units.h"
#include "daemon.h"
#include "guest/stream.h"
#include "tracker.h"

#define TRACKER_NAME "tracker"
#define MAX_REPLACE_ATTEMPTS 100

static int stop_tracker(struct error *err)
{
	autobuf struct buf message = { 0 };
	autoclose int none = -1;

	buf_add_string(&message, TRACKER_STOP);
	return daemon_query(TRACKER_NAME, &message, &none, err);
}

static int replace_listener(struct error *err)
{
	int listener;

	for (int i = 0; (listener = daemon_listen(TRACKER_NAME)) < 0; i++) {
		if (errno != EADDRINUSE || i == MAX_REPLACE_ATTEMPTS)
			return fail_errno(err, "cannot replace the file tracker");
		poll(NULL, 0, i);
		if (stop_tracker(err) < 0)
			return -1;
	}
	return listener;
}

static int start_tracker(struct service_call *service, struct error *err)
{
	autoclose int listener = replace_listener(err);

	if (listener < 0)
		return -1;

	const pid_t pid = daemon_fork(service);

	if (pid)
		return pid < 0 ? fail_errno(err, "cannot start the file tracker") : 0;
	tracker_run(listener);
}

int service_track(struct service_call *service, struct error *err)
{
	autobuf struct buf state = { 0 };

	/* Prepare first, so that the previous tracker keeps running if the new one cannot start. */
	if (tracker_prepare(service->request, err) < 0)
		return -1;
	tracker_query(service->request, &state);
	if (start_tracker(service, err) < 0 || service_accept(service, err) < 0)
		return -1;
	buf_move(&service->call.out, &state, state.size);
	return service_finish(service, 0, err);
}

int service_untrack(struct service_call *service, struct error *err)
{
	if (stop_tracker(err) < 0 || service_accept(service, err) < 0)
		return -1;
	return service_finish(service, 0, err);
}

int service_list_changes(struct service_call *service, struct error *err)
{
	static const uint8_t asked[] = { FIELD_ID, FIELD_COUNT, FIELD_TIME };
	autobuf struct buf query = { 0 };
	autoclose int file = -1;

	for (size_t i = 0; i < COUNT(asked); i++)
		field_add_number(&query, asked[i], field_number(service->request, asked[i]));
	if (daemon_query(TRACKER_NAME, &query, &file, err) < 0 || service_accept(service, err) < 0)
		return -1;
	if (file >= 0 && fd_read(file, 16 * MIB, &service->call.out, err) < 0)
		return -1;
	return service_finish(service, 0, err);
}
