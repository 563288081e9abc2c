/* space-net log, which prints the gateway's log. */
#include "log_reader.h"

static void print_record(const struct json *record, void *listing)
{
	listing_add(listing, record);
}

int net_log(struct job *job, struct error *err)
{
	job->listing.streaming = job->follow;
	listing_begin(&job->listing);
	if (log_read(job, print_record, &job->listing, err) < 0)
		return -1;
	listing_end(&job->listing);
	return 0;
}
