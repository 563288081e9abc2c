/* The service that reports changes to files as they happen. */
#include "service.h"

#include <poll.h>
#include <unistd.h>

#include "base/io.h"
#include "guest/stream.h"
#include "notifier.h"

static void report(void *context, enum change change, const char *path)
{
	struct errand *errand = context;
	struct buf *out = &errand->call.out;
	const size_t begun = frame_begin(out, FRAME_EVENT);

	field_add_string(out, FIELD_NAME, path ? path : errand->operands.items[0]);
	field_add_number(out, FIELD_FLAGS, change);
	frame_end(out, begun);
}

static int too_many(struct error *err)
{
	return fail(err, STATUS_FAILED, "more directories than fs.inotify.max_user_watches allows");
}

int watch_path(struct errand *errand, struct error *err)
{
	static struct notifier notifier;
	const char *path = errand->operands.items[0];

	/* A directory is not gone while we stand in it. */
	if (*path == '/')
		(void)!chdir("/");
	notifier = (struct notifier){ .recursive = errand->flags & SERVICE_RECURSIVE,
				      .report = report,
				      .context = errand };
	if (notifier_open(&notifier, err) < 0 || notifier_add_top(&notifier, path, err) < 0)
		return -1;
	if (notifier.full)
		return too_many(err);
	if (errand_accept(errand, err) < 0)
		return -1;
	report(errand, CHANGE_READY, path);
	while (!notifier.lost_top && !notifier.full) {
		if (stream_send(&errand->call, true, err) < 0 ||
		    wait_fd(notifier.kernel, POLLIN, errand->call.socket, NEVER) < 0)
			return fail(err, STATUS_FAILED, "the host has gone");
		notifier_read(&notifier);
	}
	return notifier.full ? too_many(err) : errand_finish(errand, 0, err);
}
