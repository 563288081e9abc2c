/* space-net pending, which lists the connections that are waiting for the user's decision. */
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "log_reader.h"
#include "record/names.h"
#include "record/state.h"
#include "sandbox/network_policy.h"
#include "store/caller.h"
#include "json/build.h"

#define FOLLOW_MS 500
/* The log is not trusted to keep to the gateway's own limit. */
#define MAX_ROWS_PER_SANDBOX 256

struct search {
	struct listing *listing;
	const struct policy *policy;
	const struct sandbox *sandbox;
	size_t count;		 /* of this sandbox's rows */
	struct list now, before; /* the questions found in this pass, and in the previous pass */
};

/* Returns how the caller can name the sandbox. The caller frees the result. */
static char *reference_to(const struct sandbox *sandbox)
{
	if (!*sandbox->name)
		return copy_string(sandbox->id);
	if (same(sandbox->scope.path, caller_scope().path))
		return copy_string(sandbox->name);
	return format_string("%s/%s", sandbox->scope.path, sandbox->name);
}

static void add_question(const struct json *record, void *context)
{
	struct search *search = context;
	const uint64_t expires_at = json_time(record, "expires_at");
	autofree char *host = expires_at > realtime_ms() && search->count < MAX_ROWS_PER_SANDBOX
				      ? suggest_rule(search->policy, record, true)
				      : NULL;

	if (!host)
		return;

	autofree char *key = format_string("%s %s", search->sandbox->id, host);
	autofree char *reference = reference_to(search->sandbox);
	autojson struct json *row =
		OBJECT({ "sandbox", json_of_string(reference) }, { "host", json_of_string(host) },
		       { "protocol", json_of_string(json_string(record, "protocol", NULL)) },
		       { "method", json_of_string(json_string(record, "method", NULL)) },
		       { "path", json_of_string(json_string(record, "path", NULL)) },
		       { "expires_at", json_of_time(expires_at) });

	if (list_has(&search->now, key))
		return;
	search->count++;
	list_add(&search->now, key);
	if (!list_has(&search->before, key))
		listing_add(search->listing, row);
}

static int search_sandbox(const struct store *store, const char *reference, struct search *search,
			  struct error *err)
{
	autosandbox struct sandbox sandbox = { 0 };
	autopolicy struct policy policy = { 0 };
	autoclose int dir = sandbox_open(store, reference, &sandbox, err);

	if (dir < 0 || network_policy_load(dir, &policy, err) < 0)
		return -1;
	if (!policy.ask_seconds || !state_read(dir).gateway)
		return 0;
	search->policy = &policy;
	search->sandbox = &sandbox;
	search->count = 0;

	const int result = log_read(&(struct job){ .dir = dir }, add_question, search, err);

	search->policy = NULL;
	search->sandbox = NULL;
	return result;
}

static int search_all(const struct job *job, struct search *search, struct error *err)
{
	autolist struct list ids = { 0 };

	if (job->sandbox)
		return search_sandbox(job->store, job->sandbox->id, search, err);
	if (sandbox_list(job->store, &ids, err) < 0)
		return -1;
	/* A sandbox that has just been removed, or whose policy is damaged, has no questions. */
	items_each(id, ids.items, ids.count)
		search_sandbox(job->store, *id, search, &(struct error){ 0 });
	return 0;
}

int net_pending(struct job *job, struct error *err)
{
	static struct search search;

	search.listing = &job->listing;
	job->listing.all_fields = "host,sandbox,expires_at,protocol,method,path";
	job->listing.default_fields = "sandbox,host,expires_at";
	job->listing.streaming = job->follow;
	listing_begin(&job->listing);
	do {
		list_free(&search.before);
		search.before = search.now;
		search.now = (struct list){ 0 };
		if (search_all(job, &search, err) < 0)
			return -1;
		/* Polling stdout detects that its reader has exited. */
	} while (job->follow && fflush(stdout) == 0 &&
		 poll(&(struct pollfd){ .fd = STDOUT_FILENO }, 1, FOLLOW_MS) <= 0);
	listing_end(&job->listing);
	return 0;
}
