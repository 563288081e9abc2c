/* The routes that show and list sandboxes in E2B's format. */
#include "control.h"

#include <stdlib.h>
#include <string.h>

#include "api/preview.h"
#include "base/percent_encoding.h"
#include "base/units.h"

/* The SDKs need an end date even for a sandbox without a TTL. */
#define NEVER_ENDS "9999-01-01T00:00:00.000Z"

const struct json *e2b_annotation(const struct json *row)
{
	return row_annotation(row, E2B_ANNOTATION);
}

bool e2b_is_running(const struct json *row)
{
	return same(json_string(row, "state", ""), "running");
}

static const char *template_of(const struct json *row)
{
	return json_string(e2b_annotation(row), "template", json_string(row, "template", ""));
}

struct json *e2b_domain(const struct request *request)
{
	const char *host = request_header(request, "host"),
		   *port = host ? strrchr(host, ':') : NULL;
	const char *domain = request->server->domain;

	return json_of_format("%s%s", domain ? domain : "no-preview-domain.invalid",
			      domain && port && consists_of(port + 1, DIGITS, 5) ? port : "");
}

static struct json *basics_of(const struct request *request, const struct json *row)
{
	return OBJECT({ "sandboxID", json_of_string(e2b_id(json_string(row, "id", "sbx_"))) },
		      { "templateID", json_of_string(template_of(row)) },
		      { "alias", json_of_string(template_of(row)) },
		      { "clientID", json_of_string(request->server->store.cgroup) },
		      { "envdVersion", json_of_string(ENVD_VERSION) });
}

struct json *e2b_connection_view(struct request *request, const struct json *row)
{
	autojson struct json *grant =
		json_true(request->caller, "read_only")
			? json_new(JSON_OBJECT)
			: monitor_call_or_refuse(
				  request, VERB_SANDBOX_TOKENS,
				  OBJECT({ "sandbox_id", json_copy_field(row, "id") }));
	struct json *view = grant ? basics_of(request, row) : NULL;

	if (view) {
		json_add(view, "envdAccessToken", json_copy_field(grant, "access"));
		json_add(view, "trafficAccessToken", json_copy_field(grant, "traffic"));
		json_add(view, "domain", e2b_domain(request));
	}
	return view;
}

/* Adds the summary of ROW to VIEW, and returns VIEW. */
static struct json *with_summary(const struct json *row, struct json *view)
{
	const bool runs = e2b_is_running(row);
	const bool boots = same(json_string(row, "state", ""), "stopped");
	autojson struct json *summary = OBJECT(
		{ "startedAt", json_copy_field(row, "created_at") },
		{ "endAt", json_of_string(json_string(
				   row, "expires_at",
				   runs ? NEVER_ENDS : json_string(row, "updated_at", NULL))) },
		{ "cpuCount", json_copy_field(row, "cpus") },
		{ "memoryMB", json_of_number(json_number(row, "memory_bytes", 0) / MIB) },
		{ "diskSizeMB", json_of_number(json_number(row, "disk_bytes", 0) / MIB) },
		{ "state", json_of_string(runs ? "running" : "paused") },
		{ "metadata", e2b_metadata_view(row) },
		{ "volumeMounts", e2b_volume_mounts_view(row) },
		{ "pauseMode", runs ? NULL : json_of_string(boots ? "filesystem" : "full") },
		/* To the SDKs, this means that the sandbox can only be resumed with a reboot. */
		{ "envdUnresponsiveAtPause", e2b_lost_processes(row) ? json_of_bool(true) : NULL },
		/* A paused sandbox is kept indefinitely. */
		{ "pausedRetentionSeconds", json_of_string(NULL) },
		{ "expiresAt", json_of_string(NULL) });

	json_merge(view, summary);
	return view;
}

int e2b_get(struct request *request)
{
	autojson struct json *row = inspect_sandbox(request);
	struct json *view = row ? e2b_connection_view(request, row) : NULL;
	const struct wake_triggers triggers = wake_triggers_load(row_annotations(row));

	if (!view)
		return -1;
	json_add(view, "allowInternetAccess",
		 json_copy_field(e2b_annotation(row), "allow_internet_access"));
	json_put(view, "network", json_copy(json_get(e2b_annotation(row), "network")));
	json_add(view, "lifecycle",
		 OBJECT({ "autoResume", json_of_bool(triggers.access) },
			{ "onTimeout",
			  json_of_string(same(json_string(row, "ttl_action", ""), "delete")
						 ? "kill"
						 : "pause") }));
	return reply_json(request, 200, with_summary(row, view));
}

int e2b_page_open(struct request *request, struct page *page, const char *kind, bool descending)
{
	return page_open_at(request, page, kind, descending, "nextToken");
}

int e2b_page_reply(struct request *request, struct page *page)
{
	autofree char *cursor = page_cursor(page);

	if (cursor)
		headers_add(&request->fields, "X-Next-Token", cursor);
	return reply_json(request, 200, take(page->data));
}

struct filter {
	struct list metadata, states;
	char *template;
	uint64_t since;
};

static void filter_free(struct filter *filter)
{
	list_free(&filter->metadata);
	list_free(&filter->states);
	free(filter->template);
}

static int read_filter(struct request *request, struct filter *filter)
{
	autofree char *metadata = query_value(request, "metadata");
	autofree char *since = query_value(request, "startedAfter");
	autolist struct list states = { 0 };
	autolist struct list pairs = { 0 };

	query_values(request, "state", &states);
	for (size_t i = 0; i < states.count; i++)
		list_split(&filter->states, states.items[i], ",");
	if (!filter->states.count)
		list_split(&filter->states, request->route->detail, ",");
	for (size_t i = 0; i < filter->states.count; i++)
		if (!same(filter->states.items[i], "running") &&
		    !same(filter->states.items[i], "paused"))
			return refuse(request, FAULT_INVALID, "state must be running or paused");
	if (since && !string_has_format("date-time", since))
		return refuse(request, FAULT_INVALID, "startedAfter must be an RFC 3339 time");
	filter->since = since ? date_time_ms(since) : 0;
	filter->template = query_value(request, "template");
	/*
	 * The value is itself a query string, whose keys and values the SDKs have encoded a second
	 * time.
	 */
	list_split(&pairs, metadata ? metadata : "", "&");
	for (size_t i = 0; i < pairs.count; i++) {
		char *value = pairs.items[i], *key = strsep(&value, "=");

		for (int round = 0; round < 2 && value; round++) {
			percent_decode(key);
			percent_decode(value);
		}
		list_add_all(&filter->metadata, key, value ? value : "");
	}
	return 0;
}

static bool filter_matches(const struct filter *filter, const struct json *view)
{
	for (size_t i = 0; i < filter->metadata.count; i += 2)
		if (!same_or_null(json_string(json_get(view, "metadata"), filter->metadata.items[i],
					      NULL),
				  filter->metadata.items[i + 1]))
			return false;
	return list_has(&filter->states, json_string(view, "state", "")) &&
	       json_time(view, "startedAt") >= filter->since &&
	       (!filter->template || same(filter->template, json_string(view, "templateID", "")));
}

int e2b_list(struct request *request)
{
	autofree char *order = query_value(request, "order");
	autofree char *limit = query_value(request, "limit");
	CLEANUP(filter_free) struct filter filter = { 0 };
	autojson struct json *views = json_new(JSON_ARRAY);
	autopage struct page page;

	if (e2b_page_open(request, &page, "e2b", !same_or_null(order, "asc")) < 0 ||
	    read_filter(request, &filter) < 0)
		return -1;
	if (order && !same(order, "asc") && !same(order, "desc"))
		return refuse(request, FAULT_INVALID, "order must be asc or desc");
	/*
	 * The first version of the route has no pagination, so its clients never ask for a second
	 * page.
	 */
	if (!limit && !starts_with(request->route->pattern, "/v2"))
		page.limit = UINT64_MAX;

	autojson struct json *rows = list_all_rows(request, false);

	json_each(row, rows) {
		autojson struct json *view = with_summary(row, basics_of(request, row));

		if (json_get(row, "state") && filter_matches(&filter, view))
			json_add(views, NULL, take(view));
	}
	page_offer_all(&page, views, "startedAt", "sandboxID");
	return rows ? e2b_page_reply(request, &page) : -1;
}
