/* The routes that report the resource usage of sandboxes, as JSON and for Prometheus. */
#include "routes.h"

#include <inttypes.h>
#include <stdlib.h>

#include "record/state.h"

#define CPU_PERIOD_US 100000

static struct json *stats_view(struct request *request)
{
	autojson struct json *row = tool_run_object(request, call_new(request, "stats"));
	const struct json *seconds = json_get(row, "cpu_seconds");
	const uint64_t percent = json_number(row, "cpu_percent", 0);
	const uint64_t sent = json_number(row, "sent_bytes", 0),
		       received = json_number(row, "received_bytes", 0);

	if (!seconds)
		return NULL;
	return OBJECT(
		{ "sandbox_id", json_copy_field(row, "id") },
		{ "cpu_max", percent ? json_of_format("%" PRIu64 " %d",
						      percent * CPU_PERIOD_US / 100, CPU_PERIOD_US)
				     : json_of_format("max %d", CPU_PERIOD_US) },
		/*
		 * The supervisor starts a gateway at the first packet, so any running sandbox can
		 * reach one.
		 */
		{ "net_gateway_reachable",
		  json_of_bool(same(json_string(row, "state", ""), "running")) },
		{ "memory_max", json_copy_field(row, "memory_bytes") },
		{ "memory_current", json_copy_field(row, "resident_bytes") },
		{ "pids_max", json_of_number(json_number(row, "pids_limit", 0)) },
		{ "pids_current", json_of_number(json_number(row, "pids", 0)) },
		{ "cpu_usage_usec", json_of_number((uint64_t)(strtod(seconds->text, NULL) * 1e6)) },
		{ "network_tx_bytes", json_of_number(sent) },
		{ "network_rx_bytes", json_of_number(received) },
		{ "tcp_active_connections", json_of_number(json_number(row, "connections", 0)) },
		{ "tcp_total_connections",
		  json_of_number(json_number(row, "connections_total", 0)) },
		{ "tcp_denied_connections", json_of_number(json_number(row, "denied", 0)) },
		{ "udp_active_mappings", json_of_number(json_number(row, "udp_flows", 0)) },
		{ "bytes_forwarded", json_of_number(sent + received) });
}

int get_stats(struct request *request)
{
	struct json *view = stats_view(request);

	return view ? reply_json(request, 200, view) : -1;
}

int stream_stats(struct request *request)
{
	struct json *view = stats_view(request);

	if (!view)
		return -1;
	sse_begin(request, 200);
	for (deadline_t next = deadline_in(SECONDS(1)); view; next = deadline_in(SECONDS(1))) {
		sse_add_event(request, 0, "metrics", view);
		if (!sse_sleep(request, next))
			return -1;
		view = stats_view(request);
	}
	sse_add_event(request, 0, "error", refusal_view(request));
	stream_end(request);
	return 0;
}

static void add_heading(struct buf *text, const char *name, const char *help)
{
	buf_printf(text, "# HELP space_%s %s\n# TYPE space_%s %s\n", name, help, name,
		   ends_with(name, "_total") ? "counter" : "gauge");
}

static void add_sandboxes(struct buf *text, const struct json *rows)
{
	static const char *const metrics[][3] = {
		{ "cpu_seconds", "sandbox_cpu_seconds_total", "CPU time of the current VM." },
		{ "resident_bytes", "sandbox_resident_bytes", "The VM's share of host memory." },
		{ "stored_bytes", "sandbox_stored_bytes", "Bytes stored on the sandbox's disk." },
		{ "sent_bytes", "sandbox_sent_bytes_total",
		  "Bytes that the current VM has sent to the gateway." },
		{ "received_bytes", "sandbox_received_bytes_total",
		  "Bytes received from the gateway." },
		{ "denied", "sandbox_gateway_refusals", "Refusals in the sandbox's network log." },
	};

	add_heading(text, "sandboxes", "Sandboxes, by their state.");
	for (enum state state = 0; state < STATES; state++) {
		size_t count = 0;

		json_each(row, rows)
			count += same(json_string(row, "state", ""), state_names[state]);
		buf_printf(text, "space_sandboxes{state=\"%s\"} %zu\n", state_names[state], count);
	}
	add_heading(text, "sandbox_info", "The scope of each sandbox.");
	json_each(row, rows)
		buf_printf(text, "space_sandbox_info{sandbox=\"%s\",scope=\"%s\"} 1\n",
			   json_string(row, "id", ""), json_string(row, "scope", ""));
	for (size_t i = 0; i < COUNT(metrics); i++) {
		add_heading(text, metrics[i][1], metrics[i][2]);
		json_each(row, rows)
			buf_printf(text, "space_%s{sandbox=\"%s\"} %s\n", metrics[i][1],
				   json_string(row, "id", ""), json_get(row, metrics[i][0])->text);
	}
}

/* Adds the metric NAME for each of the ROWS of scopes that has a value in FIELD. */
static void add_by_scope(struct buf *text, const struct json *rows, const char *field,
			 const char *name, const char *help)
{
	add_heading(text, name, help);
	json_each(row, rows)
		if (json_get(row, field))
			buf_printf(text, "space_%s{scope=\"%s\"} %s\n", name,
				   json_string(row, "scope", ""), json_get(row, field)->text);
}

static void add_quotas(struct buf *text, const struct json *rows)
{
	static const char *const resources[] = { "sandboxes", "cpus", "memory_bytes",
						 "disk_bytes" };

	items_each(resource, &resources[0], COUNT(resources)) {
		autofree char *used = format_string("scope_%s", *resource);
		autofree char *limit_field = format_string("max_%s", *resource);
		autofree char *limit = format_string("scope_max_%s", *resource);

		add_by_scope(text, rows, *resource, used,
			     "What a scope with limits uses, with the scopes below it.");
		add_by_scope(text, rows, limit_field, limit, "The scope's quota.");
	}
}

static void add_event_totals(struct buf *text, const struct json *rows)
{
	add_by_scope(text, rows, "pool_hits", "pool_hits_total",
		     "Creates that got a pre-warmed VM.");
	add_by_scope(text, rows, "pool_misses", "pool_misses_total", "Creates that started a VM.");
	add_by_scope(text, rows, "crashes", "crashes_total", "VMs that were lost.");
	add_by_scope(text, rows, "refusals", "refusals_total",
		     "Refused creates, forks and API requests.");
	buf_add_string(
		text,
		"# HELP space_create_seconds The duration of creates.\n# TYPE space_create_seconds histogram\n");
	json_each(row, rows) {
		const char *scope = json_string(row, "scope", "");
		const uint64_t count =
			json_number(row, "pool_hits", 0) + json_number(row, "pool_misses", 0);

		json_each(bucket, json_get(row, "creates_within"))
			buf_printf(text, "space_create_seconds_bucket{scope=\"%s\",le=\"%s\"} %s\n",
				   scope, bucket->key, bucket->text);
		buf_printf(text,
			   "space_create_seconds_bucket{scope=\"%s\",le=\"+Inf\"} %" PRIu64 "\n",
			   scope, count);
		buf_printf(text, "space_create_seconds_count{scope=\"%s\"} %" PRIu64 "\n", scope,
			   count);
		buf_printf(text, "space_create_seconds_sum{scope=\"%s\"} %s\n", scope,
			   json_get(row, "create_seconds")->text);
	}
}

static void add_server(struct buf *text, const struct json *counters)
{
	unsigned status_class = 1;

	add_heading(text, "store_free_bytes", "Free space in the store, before it grows.");
	buf_printf(text, "space_store_free_bytes %" PRIu64 "\n",
		   json_number(counters, "free_bytes", 0));
	add_heading(text, "memory_available_bytes", "Memory that is left for the store's VMs.");
	buf_printf(text, "space_memory_available_bytes %" PRIu64 "\n",
		   json_number(counters, "available_memory_bytes", 0));
	add_heading(text, "http_connections_total", "Connections that were served.");
	buf_printf(text, "space_http_connections_total %" PRIu64 "\n",
		   json_number(counters, "connections", 0));
	add_heading(text, "http_refused_connections_total",
		    "Connections that were refused because of a limit.");
	buf_printf(text, "space_http_refused_connections_total %" PRIu64 "\n",
		   json_number(counters, "refused", 0));
	add_heading(text, "http_requests_total", "Requests, by the class of their status.");
	json_each(count, json_get(counters, "replies"))
		buf_printf(text, "space_http_requests_total{status=\"%uxx\"} %s\n", status_class++,
			   count->text);
}

int get_metrics(struct request *request)
{
	autojson struct json *rows = tool_run_rows(request, call_new(request, "all-stats"));
	autojson struct json *scopes =
		rows ? tool_run_rows(request, call_new(request, "scopes")) : NULL;
	autojson struct json *totals =
		scopes ? tool_run_rows(request, call_new(request, "event-totals")) : NULL;
	autojson struct json *counters =
		totals ? monitor_call_or_refuse(request, VERB_GET_COUNTERS, NULL) : NULL;
	autobuf struct buf text = { 0 };

	if (!counters)
		return -1;
	add_sandboxes(&text, rows);
	add_quotas(&text, scopes);
	add_event_totals(&text, totals);
	if (counters->first)
		add_server(&text, counters);
	return reply(request, 200, "text/plain; version=0.0.4; charset=utf-8", &text);
}
