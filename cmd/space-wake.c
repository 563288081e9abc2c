/*
 * space-wake: gets paused, suspended or stopped sandboxes running again. With --boot, it wakes the
 * sandboxes that were running at the time of space-suspend --shutdown.
 */
#include "layout/layout.h"
#include "pool/refill.h"
#include "snapshot/snapshot.h"
#include "store/caller.h"
#include "tenant/capacity.h"
#include "tool/capacity_wait.h"
#include "tool/for_each.h"

struct options {
	bool cold, warm, rescue, boot;
	struct wait_options wait;
};

static const struct option_spec specs[] = {
	{ 0, "cold", NULL, set_flag, offsetof(struct options, cold),
	  "discard the saved memory, and boot from the disk" },
	{ 0, "warm", NULL, set_flag, offsetof(struct options, warm),
	  "fail instead of booting a stopped sandbox" },
	{ 0, "rescue", NULL, set_flag, offsetof(struct options, rescue),
	  "boot the rescue system, with the sandbox's disk on /mnt" },
	{ 0, "boot", NULL, set_flag, offsetof(struct options, boot),
	  "wake the sandboxes that were running at space-suspend --shutdown" },
	{ 0 },
};

static int wake_one(const struct sandbox_ref *target, void *context, struct error *err)
{
	struct options *options = context;
	const enum wake_mode mode = options->cold     ? WAKE_COLD
				    : options->warm   ? WAKE_WARM
				    : options->rescue ? WAKE_RESCUE
						      : WAKE_ANY;

	if (options->boot && !(file_exists(target->dir, WAKE_AT_BOOT_FILE) &&
			       file_exists(target->dir, VMSTATE_FILE)))
		return 0;
	while (sandbox_wake(target, mode, err) < 0)
		if (!wait_for_capacity(&options->wait, err))
			return -1;
	return 0;
}

static int wake_at_boot(struct options *options)
{
	autostore struct store store = { 0 };
	struct error err;

	if (caller_require_unconfined(&err) < 0 || store_open(&store, NULL, &err) < 0 ||
	    capacity_set_closed(&store, false, &err) < 0)
		return cli_report_error(&err);

	const int status = for_all_sandboxes(wake_one, options);

	pools_request_refill(&store);
	return status;
}

int main(int argc, char **argv)
{
	struct options options = { 0 };
	const struct cli_tool tool = {
		.name = "space-wake",
		.operands = "SANDBOX...",
		.summary = "Resume paused or suspended sandboxes, and boot stopped sandboxes.\n"
			   "If SANDBOX is -, read the sandboxes from stdin, one per line.",
		.example = "space-wake --wait 5m build",
		.groups = { { specs, &options }, { wait_option_specs, &options.wait } },
		.max_operands = ANY_NUMBER,
	};
	char **operands = cli_parse(&tool, argc, argv);

	if (options.boot == (*operands != NULL))
		cli_usage_error("expected SANDBOX... or --boot");
	if (options.cold + options.warm + options.rescue > 1)
		cli_usage_error("only one of --cold, --warm and --rescue can be used");
	if (options.rescue && options.boot)
		cli_usage_error("--rescue cannot be used with --boot");
	return cli_finish(options.boot ? wake_at_boot(&options)
				       : for_each_sandbox(operands, false, wake_one, &options));
}
