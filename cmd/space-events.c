/* space-events: prints what has happened to sandboxes and builds, and why. */
#include <poll.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "base/warning.h"
#include "cli/listing.h"
#include "jail/privilege.h"
#include "store/events.h"
#include "json/build.h"

#define FOLLOW_INTERVAL_MS 200

struct job {
	bool follow, totals;
	uint64_t since_ms, cursor;
	struct scope scope;
	struct listing listing;
	struct store store;
};

static int set_since(void *field, const char *text, struct error *err)
{
	uint64_t duration_ms;

	if (time_parse(text, field))
		return 0;
	if (parse_duration(text, &duration_ms, err) < 0)
		return fail(
			err, STATUS_INVALID,
			"expected a duration such as 2h, or a time such as 2027-01-02T15:04:05Z");
	*(uint64_t *)field = realtime_ms() - duration_ms;
	return 0;
}

static int set_cursor(void *field, const char *text, struct error *err)
{
	return parse_number(text, 0, INT64_MAX, field, err);
}

#define FIELD(member) offsetof(struct job, member)

static const struct option_spec specs[] = {
	{ 'f', "follow", NULL, set_flag, FIELD(follow),
	  "keep running, and print new events as they happen" },
	{ 0, "since", "TIME", set_since, FIELD(since_ms),
	  "print only events since this time, or from this long ago" },
	{ 0, "cursor", "ID", set_cursor, FIELD(cursor),
	  "print only the events that follow the event with this ID" },
	{ 0, "scope", "PATH", set_scope, FIELD(scope),
	  "print only events of this scope and the scopes below it" },
	{ 0, "totals", NULL, set_flag, FIELD(totals),
	  "print each tenant's counts of events instead" },
	{ 0 },
};

static void print_totals(struct job *job)
{
	autolist struct list tenants = { 0 };

	events_list_tenants(&job->store, &job->scope, &tenants);
	items_each(tenant, tenants.items, tenants.count) {
		if (!scope_contains(&job->scope, *tenant))
			continue;

		const struct event_totals totals = events_read_totals(&job->store, *tenant);
		struct json *histogram = json_new(JSON_OBJECT);
		autojson struct json *row =
			OBJECT({ "scope", json_of_string(*tenant) },
			       { "pool_hits", json_of_number(totals.pool_hits) },
			       { "pool_misses", json_of_number(totals.pool_misses) },
			       { "crashes", json_of_number(totals.crashes) },
			       { "refusals", json_of_number(totals.refusals) },
			       { "creates_within", histogram });

		json_add_seconds(row, "create_seconds", totals.create_us);
		for (size_t i = 0; i < CREATE_BUCKETS; i++) {
			autofree char *seconds =
				format_string("%g", (double)create_bucket_us[i] / 1e6);

			json_add_number(histogram, seconds, totals.creates_within[i]);
		}
		listing_add(&job->listing, row);
	}
}

static void print_new_events(struct job *job)
{
	autojson struct json *events = json_new(JSON_ARRAY);
	const bool has_start = job->cursor > 0;

	if (!events_read(&job->store, &job->scope, &job->cursor, events) && has_start) {
		autojson struct json *gap = OBJECT({ "type", json_of_string("events_dropped") });

		warning_report(REASON_RECORDS_DROPPED,
			       "some of the requested events have already been deleted");
		listing_add(&job->listing, gap);
	}
	json_each(event, events)
		listing_add(&job->listing, event);
}

int main(int argc, char **argv)
{
	static struct job
		job = { .listing = {
				.all_fields =
					"id,time,type,cause,actor,scope,sandbox,name,detail,pooled,duration_us",
				.default_fields = "time,type,cause,actor,scope,sandbox,name,detail",
			} };
	const struct cli_tool tool = {
		.name = "space-events",
		.operands = "",
		.summary =
			"Print the changes of sandboxes' states with their causes, and builds and refused\n"
			"requests, oldest first.",
		.example = "space-events --follow --since 1h",
		.groups = { { specs, &job }, { listing_options, &job.listing } },
	};
	struct error err;

	cli_parse(&tool, argc, argv);
	if (job.totals && (job.follow || job.since_ms || job.cursor))
		cli_usage_error("--totals cannot be used with --follow, --since or --cursor");
	if (job.totals) {
		job.listing.all_fields =
			"scope,pool_hits,pool_misses,crashes,refusals,creates_within,create_seconds";
		job.listing.default_fields = "scope,pool_hits,pool_misses,crashes,refusals";
	}
	job.cursor = MAX(job.cursor, subtract_or_zero(job.since_ms * 1000, 1));
	job.listing.streaming = job.follow;
	listing_begin(&job.listing);
	if (store_open(&job.store, NULL, &err) < 0 || privilege_drop_capabilities(&err) < 0)
		return cli_report_error(&err);
	/* Polling stdout, instead of sleeping, notices when the reader of the output has gone. */
	do
		(job.totals ? print_totals : print_new_events)(&job);
	while (job.follow && fflush(stdout) == 0 &&
	       poll(&(struct pollfd){ .fd = 1 }, 1, FOLLOW_INTERVAL_MS) == 0);
	listing_end(&job.listing);
	return cli_finish(0);
}
