/*
 * space-doctor --self-test: boots, saves and restores a guest, and prints a report that can be
 * attached to a bug report.
 */
#include <stdio.h>

#include "doctor.h"
#include "setup/self_test_report.h"
#include "store/emulation.h"
#include "store/template.h"

static int load_store(struct store *store, struct settings *settings, struct vm_assets *assets,
		      char **fallback, struct error *err)
{
	/*
	 * The original error is replaced, because it can quote space.conf, which may hold a
	 * password.
	 */
	if (settings_load(settings, err) < 0)
		return fail(err, STATUS_FAILED,
			    "space.conf is invalid; run space-doctor without options for details");
	if (store_open(store, NULL, err) < 0 || vm_assets_load(store, assets, fallback, err) < 0)
		return -1;
	return emulation_check(store, assets, err);
}

static void print_report(const struct json *report)
{
	autolist struct list lines = { 0 };

	if (cli_wants_json()) {
		cli_print_json(report);
		return;
	}
	self_test_report_lines(report, &lines);
	items_each(line, lines.items, lines.count)
		puts(*line);
}

int run_self_test(void)
{
	autosettings struct settings settings = { 0 };
	autostore struct store store = { 0 };
	autoselftest struct self_test_result result = { 0 };
	autofree char *fallback = NULL;
	struct vm_assets assets = { 0 };
	struct error err;
	int status = STATUS_OK;

	if (load_store(&store, &settings, &assets, &fallback, &err) < 0) {
		result.steps[SELF_TEST_PREPARE] =
			(struct self_test_step_result){ .outcome = SELF_TEST_FAILED,
							.detail = copy_string(err.text) };
		status = STATUS_FAILED;
	} else {
		const struct self_test_options options = { &store, &settings, &assets,
							   DEFAULT_TEMPLATE, false };

		cli_progress("testing a guest with %s", assets.vmm);
		if (self_test_run(&options, &result, &err) < 0)
			status = (int)err.status;
	}

	autojson struct json *report =
		self_test_report(store.path ? &store : NULL, *assets.vmm ? &assets : NULL, &result);

	print_report(report);
	if (fallback && *fallback)
		cli_progress("space-init skipped a preferred VMM; space-init --verbose says why, "
			     "and prints a report for each VMM that fails");
	return status;
}
