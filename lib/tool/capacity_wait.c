#include "tool/capacity_wait.h"

#include <errno.h>
#include <poll.h>

/*
 * This polls, because there is no event for the release of a lock or for disk space becoming free.
 */
#define RETRY_MS 100

const struct option_spec wait_option_specs[] = {
	{ 0, "wait", "DURATION", set_duration, offsetof(struct wait_options, wait_ms),
	  "if there is not enough capacity, keep retrying for up to DURATION" },
	{ 0 },
};

bool wait_for_capacity(struct wait_options *options, const struct error *err)
{
	if (!options->wait_ms || err->status != STATUS_NO_CAPACITY ||
	    (err->cause != EAGAIN && err->reason != REASON_SHARE_USED))
		return false;
	if (!options->deadline) {
		options->deadline = deadline_in(options->wait_ms);
		cli_progress("waiting for capacity: %s", err->text);
	}
	if (deadline_left(options->deadline) == 0)
		return false;
	poll(NULL, 0, deadline_left(deadline_earlier(options->deadline, deadline_in(RETRY_MS))));
	return true;
}
