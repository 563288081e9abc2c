/*
 * space-gc: collects garbage in the store. It cleans up after killed processes, applies the TTLs
 * and idle stages of sandboxes that have no VM, and removes whatever is no longer needed. It is
 * meant to run from cron and at boot.
 */
#include <stdio.h>

#include "api/records.h"
#include "cli/cli.h"
#include "jail/cpu_share.h"
#include "pool/refill.h"
#include "sandbox/gc.h"
#include "sandbox/remove.h"
#include "sandbox/removed_logs.h"
#include "store/audit_retention.h"
#include "store/caller.h"
#include "store/loop_image.h"
#include "store/reserve.h"
#include "store/settings.h"
#include "tool/for_each.h"

static struct options {
	bool verbose, caches;
} options;

static const struct option_spec specs[] = {
	{ 'v', "verbose", NULL, set_flag, offsetof(struct options, verbose),
	  "print each item that is expired or pruned" },
	{ 0, "caches", NULL, set_flag, offsetof(struct options, caches),
	  "only prune, including cached data that is unused for 10 minutes" },
	{ 0 },
};

static void print_action(const char *action, const char *name)
{
	autojson struct json *line = json_new(JSON_OBJECT);

	json_add_string(line, "action", action);
	json_add_string(line, "name", name);
	if (cli_wants_json())
		cli_print_json(line);
	else if (options.verbose)
		printf("%s\t%s\n", action, name);
}

static int expire_one(const struct sandbox_ref *target, void *context, struct error *err)
{
	const int expired = sandbox_expire(target, err);

	if (expired > 0)
		print_action("expired", target->id);
	return expired < 0 ? -1 : 0;
}

static int keep_space_allocated(const struct store *store, struct error *err)
{
	autosettings struct settings settings = { 0 };

	if (settings_load(&settings, err) < 0)
		return -1;
	loop_image_keep_allocated(store->path, settings.min_free);
	reserve_restore(store, settings.min_free, NULL);
	return 0;
}

static int collect_garbage(const struct store *store, struct list *removed)
{
	struct error err;

	sandbox_sweep_abandoned(store);
	cpu_share_prune_all(store->cgroup);
	api_records_prune(store);
	removed_logs_prune(store);

	int status = for_all_sandboxes(expire_one, NULL);

	if (pools_trim(store, &err) < 0)
		status = cli_report_error(&err);
	if (gc_run(store, removed, &err) < 0)
		status = cli_report_error(&err);
	if (audit_enforce_all(store, &err) < 0)
		status = cli_report_error(&err);
	if (keep_space_allocated(store, &err) < 0)
		status = cli_report_error(&err);
	pools_request_refill(store);
	return status;
}

int main(int argc, char **argv)
{
	const struct cli_tool tool = {
		.name = "space-gc",
		.operands = "",
		.summary = "Clean up after killed processes, expire sandboxes whose time to live "
			   "(TTL) has passed,\n"
			   "and remove unused data. Intended to run from cron and at boot.",
		.example = "space-gc --verbose",
		.groups = { { specs, &options } },
		.max_operands = 0,
	};
	autostore struct store store = { 0 };
	autolist struct list removed = { 0 };
	struct error err;

	cli_parse(&tool, argc, argv);
	if (caller_require_unconfined(&err) < 0 || store_open(&store, NULL, &err) < 0)
		return cli_report_error(&err);

	const int status = !options.caches ? collect_garbage(&store, &removed)
			   : gc_drop_caches(&store, &removed, &err) < 0 ? cli_report_error(&err)
									: 0;

	for (size_t i = 0; i < removed.count; i++)
		print_action("pruned", removed.items[i]);
	return cli_finish(status);
}
