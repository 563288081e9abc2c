/* The verbs that print scopes, with their limits and their usage: ls, current and show. */
#include <stdio.h>

#include "store/caller.h"
#include "store/disk_usage.h"
#include "tenant/quota.h"
#include "verbs.h"

static struct json *describe(const struct scope_limits *limits, const struct quota_usage *usage,
			     const struct disk_usage *disk)
{
	struct json *row = scope_limits_to_json(limits);

	json_add_number(row, "sandboxes", usage->sandboxes);
	json_add_number(row, "memory_bytes", usage->memory_bytes);
	json_add_number(row, "cpus", usage->cpus);
	json_add_number(row, "disk_bytes", disk_usage_within(disk, &limits->scope));
	json_add_bool(row, "ceiling", limits->has_ceiling);
	return row;
}

int scope_ls(struct job *job, struct error *err)
{
	autolist struct list paths = { 0 };
	autolimitschain struct limits_chain all = { 0 };
	struct scope scope;
	int status = 0;

	listing_begin(&job->listing);
	if (scope_limits_list(&job->store, &paths, err) < 0)
		return -1;
	all.items = allocate((paths.count + 1) * sizeof *all.items);
	for (size_t i = 0; i < paths.count; i++) {
		if (!caller_can_see(paths.items[i]))
			continue;
		if (scope_parse(paths.items[i], &scope, err) < 0 ||
		    scope_limits_load(&job->store, &scope, &all.items[all.count], err) < 0)
			status = cli_report_error(err);
		else
			all.count++;
	}

	autofree struct quota_usage *usages = allocate((all.count + 1) * sizeof *usages);
	const struct scope caller = caller_scope();
	autousage struct disk_usage disk = disk_usage_measure(&job->store, &caller);

	if (quota_measure(&job->store, all.items, all.count, usages, err) < 0)
		return -1;
	for (size_t i = 0; i < all.count; i++) {
		autojson struct json *row = describe(&all.items[i], &usages[i], &disk);

		json_remove(row, "policy");
		listing_add(&job->listing, row);
	}
	listing_end(&job->listing);
	return status;
}

int scope_current(struct job *job, struct error *err)
{
	const struct scope scope = caller_scope();
	autojson struct json *object = json_new(JSON_OBJECT);

	json_add_string(object, "scope", scope_text(&scope));
	if (cli_wants_json())
		cli_print_json(object);
	else
		puts(scope_text(&scope));
	return 0;
}

int scope_show(struct job *job, struct error *err)
{
	autoscopelimits struct scope_limits limits = { 0 };
	autobuf struct buf text = { 0 };
	struct quota_usage usage;

	if (scope_limits_load(&job->store, &job->scope, &limits, err) < 0 ||
	    quota_measure(&job->store, &limits, 1, &usage, err) < 0)
		return -1;

	autousage struct disk_usage disk = disk_usage_measure(&job->store, &job->scope);
	autojson struct json *description = describe(&limits, &usage, &disk);

	(cli_wants_json() ? json_write : json_write_indented)(&text, description);
	puts(buf_string(&text));
	return 0;
}
