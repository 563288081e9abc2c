#include "sample.h"

#include <sys/stat.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "layout/layout.h"
#include "memory/host_memory.h"
#include "sandbox/usage.h"
#include "tool/for_each.h"
#include "json/build.h"

struct sampling {
	const struct json *previous;
	struct json *rows;
};

/* Returns the growth of a total in each second. A new VM's totals start again at 0. */
static uint64_t rate_of(const struct json *now, const struct json *before, const char *key)
{
	const uint64_t elapsed_us =
		json_number(now, "time_us", 0) - json_number(before, "time_us", 0);
	const bool same_vm = json_number(now, "vmm", 0) == json_number(before, "vmm", 0);
	const uint64_t growth =
		subtract_or_zero(json_number(now, key, 0), json_number(before, key, 0));

	return before && same_vm && elapsed_us
		       ? (uint64_t)((double)growth * 1e6 / (double)elapsed_us)
		       : 0;
}

/* Reading an egress log is costly, so the count is reused until the log changes. */
static void add_denials(int dir, const struct json *before, struct json *totals)
{
	struct stat log = { 0 };

	fstatat(dir, EGRESS_LOG_FILE, &log, 0);

	autofree char *version =
		format_string("%jd %jd", (intmax_t)log.st_size, (intmax_t)log.st_mtime);

	json_add_string(totals, "log", version);
	json_add_number(totals, "denied",
			same(version, json_string(before, "log", ""))
				? json_number(before, "denied", 0)
				: usage_count_denials(dir));
}

static int add_row(const struct sandbox_ref *target, void *context, struct error *err)
{
	const struct sampling *sampling = context;
	const struct json *before =
		json_get(json_get(sampling->previous, target->id), SAMPLE_TOTALS);
	const struct status_report status = state_read(target->dir);
	const struct usage usage = usage_read(target->dir, status.vmm);
	autosandbox struct sandbox sandbox = { 0 };
	struct json *totals = OBJECT({ "time_us", json_of_number(monotonic_us()) },
				     { "vmm", json_of_number((uint64_t)status.vmm) },
				     { "cpu_us", json_of_number(usage.cpu_us) },
				     { "sent", json_of_number(usage.sent_bytes) },
				     { "received", json_of_number(usage.received_bytes) });

	/* A sandbox whose record is damaged still uses resources. */
	sandbox_load(target->dir, &sandbox, NULL);
	add_denials(target->dir, before, totals);
	json_add(sampling->rows, target->id,
		 OBJECT({ "id", json_of_string(target->id) },
			{ "name", json_of_string(sandbox_display_name(&sandbox)) },
			{ "scope", json_of_string(scope_text(&sandbox.scope)) },
			{ "state", json_of_string(state_names[status.state]) },
			{ "cpu",
			  json_of_number((rate_of(totals, before, "cpu_us") + 5000) / 10000) },
			{ "private_bytes",
			  json_of_number(status.vmm ? process_memory_read(status.vmm).anonymous
						    : 0) },
			{ "stored_bytes", json_of_number(usage.stored_bytes) },
			{ "upload_bytes", json_of_number(rate_of(totals, before, "sent")) },
			{ "download_bytes", json_of_number(rate_of(totals, before, "received")) },
			{ "denied", json_copy_field(totals, "denied") },
			{ SAMPLE_TOTALS, totals }));
	return 0;
}

struct json *sample_sandboxes(const struct json *previous)
{
	struct sampling sampling = { previous, json_new(JSON_OBJECT) };

	for_all_sandboxes(add_row, &sampling);
	return sampling.rows;
}

static void add_to(struct json *sums, const char *key, uint64_t amount)
{
	json_put(sums, key, json_of_number(json_number(sums, key, 0) + amount));
}

struct json *sum_by_scope(const struct json *sandboxes)
{
	struct json *scopes = json_new(JSON_OBJECT);

	json_each(row, sandboxes) {
		const char *scope = json_string(row, "scope", "");
		struct json *sums = (struct json *)json_get(scopes, scope);

		if (!sums)
			sums = json_add(scopes, scope, OBJECT({ "scope", json_of_string(scope) }));
		add_to(sums, "sandboxes", 1);
		add_to(sums, "running",
		       same(json_string(row, "state", ""), state_names[STATE_RUNNING]));
		json_each(field, row)
			if (field->type == JSON_NUMBER)
				add_to(sums, field->key, json_number(row, field->key, 0));
	}
	return scopes;
}
