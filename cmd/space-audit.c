/*
 * space-audit: prints the audit log, which records who did what and every use of a secret. The
 * options filter the audit records, and --follow polls for new ones.
 */
#include <poll.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/warning.h"
#include "cli/listing.h"
#include "jail/privilege.h"
#include "store/audit_reader.h"
#include "store/scope.h"

#define FOLLOW_INTERVAL_MS 200
#define MIN_ID_SUFFIX 8

struct reader {
	bool follow;
	uint64_t since_ms;
	struct scope scope;
	const char *sandbox, *secret;
	struct listing listing;

	struct audit_reader logs;
	bool has_printed, has_warned;
	/* The scopes of the logs in which --sandbox or --secret has matched an audit record. */
	struct list matched_logs;
	/* The scopes of the logs that have an "audit.drop" record which the filters hid. */
	struct list truncated_logs;
	/* Whether the filters hid such a record in a log that had records of several scopes. */
	bool shared_log_truncated;
};

#define FIELD(member) offsetof(struct reader, member)

static const struct option_spec specs[] = {
	{ 'f', "follow", NULL, set_flag, FIELD(follow),
	  "keep running, and print new audit records as they are written" },
	{ 0, "since", "DURATION", set_duration, FIELD(since_ms),
	  "print only records from the last DURATION" },
	{ 0, "scope", "PATH", set_scope, FIELD(scope),
	  "print only records of this scope and the scopes below it" },
	{ 0, "sandbox", "SANDBOX", set_text, FIELD(sandbox),
	  "print only records about this sandbox, even if it was deleted" },
	{ 0, "secret", "NAME", set_text, FIELD(secret),
	  "print only records about secrets with this name" },
	{ 0 },
};

/*
 * The sandbox may no longer exist, so REFERENCE is matched against the audit record itself: as a
 * name, as SCOPE/NAME, or as a suffix of the ID.
 */
static bool is_about_sandbox(const struct json *record, const char *reference)
{
	const char *name = json_string(record, "name", ""),
		   *scope = json_string(record, "scope", "");
	autofree char *full = format_string("%s/%s", same(scope, "/") ? "" : scope, name);

	return same(reference, name) || (*name && same(reference, full)) ||
	       (strlen(reference) >= MIN_ID_SUFFIX &&
		ends_with(json_string(record, "sandbox", ""), reference));
}

static bool is_about_secret(const struct json *record, const char *name)
{
	autolist struct list secrets = { 0 };

	json_list(record, "secrets", &secrets);
	return same(json_string(record, "secret", ""), name) || list_has(&secrets, name);
}

static bool is_about_subject(const struct reader *reader, const struct json *record)
{
	return (!reader->sandbox || is_about_sandbox(record, reader->sandbox)) &&
	       (!reader->secret || is_about_secret(record, reader->secret));
}

static void add_once(struct list *list, const char *string)
{
	if (!list_has(list, string))
		list_add(list, string);
}

static void print_if_matching(const struct json *record, const struct audit_log *log, void *context)
{
	struct reader *reader = context;
	const bool in_scope = scope_contains(&reader->scope, json_string(record, "scope", "/"));

	if (strcmp(json_string(record, "time", ""), reader->logs.since.text) < 0)
		return;
	if (in_scope && is_about_subject(reader, record)) {
		listing_add(&reader->listing, record);
		reader->has_printed = true;
		if (reader->sandbox || reader->secret)
			add_once(&reader->matched_logs, scope_text(&log->scope));
	} else if (same(json_string(record, "action", ""), AUDIT_DROP_ACTION)) {
		if (json_true(record, "includes_below"))
			reader->shared_log_truncated = true;
		else if (in_scope)
			add_once(&reader->truncated_logs, scope_text(&log->scope));
	}
}

/*
 * An "audit.drop" record reports that retention has deleted older records. The filters can hide
 * that record, but the caller must still be warned that the output may be incomplete.
 */
static void warn_of_hidden_drops(struct reader *reader)
{
	bool incomplete = reader->shared_log_truncated;

	for (size_t i = 0; i < reader->truncated_logs.count; i++)
		incomplete |= !reader->has_printed ||
			      list_has(&reader->matched_logs, reader->truncated_logs.items[i]);
	if (!incomplete || reader->has_warned)
		return;
	warning_report(REASON_RECORDS_DROPPED,
		       "older audit records were deleted, so the output may be incomplete; "
		       "see audit_max_size and audit_max_age in space.conf(5)");
	reader->has_warned = true;
}

int main(int argc, char **argv)
{
	static struct reader
		reader = { .listing = {
				   .all_fields =
					   "time,action,actor,scope,sandbox,name,secret,secret_scope,secrets,host,port,"
					   "method,path,outcome,count,detail",
				   .default_fields =
					   "time,action,actor,scope,sandbox,secret,host,method,path,outcome,detail",
			   } };
	const struct cli_tool tool = {
		.name = "space-audit",
		.operands = "",
		.summary =
			"Print the audit log of actions and uses of secrets, oldest record first.",
		.example = "space-audit --since 1d --secret API_KEY",
		.groups = { { specs, &reader }, { listing_options, &reader.listing } },
	};
	static struct store store;
	struct error err;

	cli_parse(&tool, argc, argv);
	reader.listing.streaming = reader.follow;
	listing_begin(&reader.listing);
	if (reader.since_ms)
		reader.logs.since = timestamp_of(realtime_ms() - reader.since_ms);
	reader.logs.store = &store;
	reader.logs.scope = reader.scope;
	if (store_open(&store, NULL, &err) < 0 || privilege_drop_capabilities(&err) < 0)
		return cli_report_error(&err);
	/* Polling stdout, instead of sleeping, notices when the reader of the output has gone. */
	do {
		if (audit_reader_read_new(&reader.logs, print_if_matching, &reader, &err) < 0)
			return cli_report_error(&err);
		warn_of_hidden_drops(&reader);
	} while (reader.follow && fflush(stdout) == 0 &&
		 poll(&(struct pollfd){ .fd = 1 }, 1, FOLLOW_INTERVAL_MS) == 0);
	audit_reader_free(&reader.logs);
	store_close(&store);
	listing_end(&reader.listing);
	return cli_finish(0);
}
