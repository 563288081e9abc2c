/*
 * space-doctor: checks the host and the store, and says how to fix each problem that it finds. It
 * exits with STATUS_FAILED if any finding is a failure. Warnings do not affect the exit status.
 */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "doctor.h"
#include "store/caller.h"
#include "store/store.h"

void report(struct doctor *doctor, enum severity severity, const char *check, const char *cure,
	    const char *format, ...)
{
	static const char *const severity_names[] = { "ok", "warning", "failure" };
	autojson struct json *row = json_new(JSON_OBJECT);
	char finding[2048];
	va_list args;

	va_start(args, format);
	vsnprintf(finding, sizeof finding, format, args);
	va_end(args);
	doctor->failures += severity == SEVERITY_FAILURE;
	if (severity == SEVERITY_OK && doctor->listing.quiet)
		return;
	json_add_string(row, "check", check);
	json_add_string(row, "level", severity_names[severity]);
	json_add_string(row, "finding", finding);
	json_add_optional(row, "cure", severity == SEVERITY_OK ? NULL : cure);
	if (!listing_is_table(&doctor->listing) || doctor->listing.chosen_fields) {
		listing_add(&doctor->listing, row);
		return;
	}

	/* Findings are sentences, which are too long for the columns of an ordinary listing. */
	autobuf struct buf shown = { 0 };

	text_escape(&shown, finding, strlen(finding));
	printf("%-8s %-12s %s\n", severity_names[severity], check, buf_string(&shown));
	if (severity != SEVERITY_OK && cure)
		printf("%21s to fix: %s\n", "", cure);
}

static void check_settings(struct doctor *doctor)
{
	autofree char *path = settings_path();
	struct error err;

	if (settings_load(&doctor->settings, &err) < 0)
		report(doctor, SEVERITY_FAILURE, "settings", "correct the file; see space.conf(5)",
		       "%s", err.text);
	else
		report(doctor, SEVERITY_OK, "settings", NULL, "%s is %s", path,
		       file_exists(AT_FDCWD, path) ? "valid" : "absent, so the defaults apply");
}

static const struct option_spec specs[] = {
	{ 0, "self-test", NULL, set_flag, 0,
	  "boot, save and restore a guest, and print results for a bug report" },
	{ 0 },
};

int main(int argc, char **argv)
{
	static struct doctor doctor = {
		.listing = { .all_fields = "check,level,finding,cure",
			     .default_fields = "level,check,finding,cure" },
	};
	bool self_test = false;
	const struct cli_tool tool = {
		.name = "space-doctor",
		.operands = "",
		.summary = "Check the host and the store for problems, and explain how to fix each "
			   "problem.",
		.example = "space-doctor | grep -v ^ok",
		.groups = { { specs, &self_test }, { listing_options, &doctor.listing } },
	};
	struct error err;

	cli_parse(&tool, argc, argv);
	if (self_test && (doctor.listing.quiet || doctor.listing.chosen_fields))
		cli_usage_error("--self-test cannot be combined with -q or -o");
	listing_begin(&doctor.listing);
	if (require_root(&err) < 0 || caller_require_unconfined(&err) < 0)
		return cli_report_error(&err);
	if (self_test)
		return cli_finish(run_self_test());
	check_settings(&doctor);
	check_host(&doctor);
	check_reserved_ids(&doctor);
	check_kvm(&doctor);
	check_production(&doctor);
	check_cpu(&doctor);
	check_store(&doctor);
	if (doctor.listing.chosen_fields)
		listing_end(&doctor.listing);
	return cli_finish(doctor.failures ? STATUS_FAILED : 0);
}
