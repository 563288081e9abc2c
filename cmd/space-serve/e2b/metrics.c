/* A sandbox's resource usage, in E2B's format. */
#include "control.h"

#include <stdlib.h>
#include <string.h>

#include "base/units.h"

#define SAMPLE_MS 200
/* The SDKs round the ends of an interval, and a request takes a moment. */
#define SLACK_SECONDS 2

static uint64_t meminfo_bytes(const char *text, const char *key)
{
	const char *found = strstr(text, key);

	return found ? (strtoull(found + strlen(key), NULL, 10) & UINT32_MAX) * KIB : 0;
}

static int add_memory(struct request *request, struct json *sample)
{
	struct json *call = call_new(request, "read");
	struct error err;

	call_add_operand(call, "/proc/meminfo");
	call_add_option(call, "length=4096");
	if (tool_begin(request, call) < 0)
		return -1;
	while (tool_wait_output(request) > 0)
		;
	if (tool_end(request, &err) < 0)
		return refuse_with_error(request, &err);

	const char *text = buf_string(&request->tool.in);
	const uint64_t total = meminfo_bytes(text, "MemTotal:"),
		       available = meminfo_bytes(text, "MemAvailable:");

	json_add_number(sample, "memTotal", total);
	json_add_number(sample, "memUsed", total > available ? total - available : 0);
	json_add_number(sample, "memCache", meminfo_bytes(text, "\nCached:"));
	return 0;
}

static double cpu_seconds(const struct json *stats)
{
	const struct json *seconds = json_get(stats, "cpu_seconds");

	return seconds ? strtod(seconds->text, NULL) : 0;
}

static struct json *take_sample(struct request *request, const struct json *row)
{
	autojson struct json *before = tool_run_object(request, call_new(request, "stats"));
	const uint64_t begun_us = monotonic_us();

	poll(NULL, 0, SAMPLE_MS);

	autojson struct json *after =
		before ? tool_run_object(request, call_new(request, "stats")) : NULL;
	const double share = (cpu_seconds(after) - cpu_seconds(before)) * 1e6 /
			     (double)((monotonic_us() - begun_us) * json_number(row, "cpus", 1));
	autojson struct json *sample =
		OBJECT({ "timestamp", json_of_time(realtime_ms()) },
		       { "timestampUnix", json_of_number(realtime_ms() / 1000) },
		       { "cpuCount", json_copy_field(row, "cpus") },
		       { "cpuUsedPct", json_of_number(share > 1	  ? 100
						      : share > 0 ? (uint64_t)(share * 100)
								  : 0) },
		       { "diskUsed", json_copy_field(after, "stored_bytes") },
		       { "diskTotal", json_copy_field(after, "disk_bytes") });

	return after && add_memory(request, sample) == 0 ? take(sample) : NULL;
}

/* No history is kept, so the reply has at most one sample, which is taken now. */
int e2b_metrics(struct request *request)
{
	autofree char *start = query_value(request, "start");
	autofree char *end = query_value(request, "end");
	const uint64_t now = realtime_ms() / 1000;
	uint64_t from = 0, to = now;

	if ((start && parse_number(start, 0, INT64_MAX, &from, NULL) < 0) ||
	    (end && parse_number(end, 0, INT64_MAX, &to, NULL) < 0))
		return refuse(request, FAULT_INVALID,
			      "start and end must be Unix times in seconds");

	autojson struct json *row = inspect_sandbox(request);
	const bool wanted =
		e2b_is_running(row) && from <= now + SLACK_SECONDS && now <= to + SLACK_SECONDS;
	struct json *sample = wanted ? take_sample(request, row) : NULL;

	if (!row || (wanted && !sample))
		return -1;

	struct json *samples = json_new(JSON_ARRAY);

	if (sample)
		json_add(samples, NULL, sample);
	return reply_json(request, 200, samples);
}
