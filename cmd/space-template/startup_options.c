#include "startup_options.h"

#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "base/warning.h"
#include "record/startup.h"
#include "json/build.h"

#define MAX_COMMAND_SIZE (64 * KIB)

static int set_command(void *field, const char *text, struct error *err)
{
	if (strlen(text) > MAX_COMMAND_SIZE)
		return fail(err, STATUS_INVALID, "longer than the limit of %s",
			    format_size(MAX_COMMAND_SIZE).text);
	if (!utf8_valid(text))
		return fail(err, STATUS_INVALID, "not valid UTF-8");
	*(const char **)field = text;
	return 0;
}

static int set_program(void *field, const char *text, struct error *err)
{
	if (*text && *text != '/')
		return fail(err, STATUS_INVALID,
			    "'%.100s' is not an absolute path, such as /sbin/init", text);
	return set_command(field, text, err);
}

#define FIELD(member) offsetof(struct startup_options, member)

const struct option_spec startup_option_specs[] = {
	{ 0, "start", "COMMAND", set_command, FIELD(start),
	  "set: have this shell command running in every sandbox" },
	{ 0, "entrypoint", NULL, set_flag, FIELD(entrypoint),
	  "set: have the image's ENTRYPOINT and CMD running in every sandbox" },
	{ 0, "init", "PATH", set_program, FIELD(init),
	  "set: boot with this init system, such as systemd" },
	{ 0, "ready", "COMMAND", set_command, FIELD(ready),
	  "set: wait until this shell command succeeds before a sandbox is used" },
	{ 0 },
};

static struct json *text_or_nothing(const char *text)
{
	return text && *text ? json_of_string(text) : NULL;
}

/* Returns the new settings. A new service does not inherit the old service's ready command. */
static struct json *change_settings(const struct startup_options *options, const struct json *old)
{
	const bool replaces = options->start || options->entrypoint || options->init;
	struct json *settings = old && !replaces ? json_copy(old) : json_new(JSON_OBJECT);

	if (replaces) {
		json_put(settings, "start", text_or_nothing(options->start));
		json_put(settings, "entrypoint", options->entrypoint ? json_of_bool(true) : NULL);
		json_put(settings, "init", text_or_nothing(options->init));
	}
	json_put(settings, "ready", text_or_nothing(options->ready));
	return settings;
}

/* Checks the new DEFAULTS against the template release that sandboxes get by default, if any. */
static int check_latest_release(const struct store *store, const char *name,
				const struct json *defaults, struct error *err)
{
	autorelease struct template_release release = { 0 };
	autostartup struct startup startup = { 0 };

	if (template_find(store, name, &release, err) < 0)
		return err->status == STATUS_NOT_FOUND ? 0 : -1;
	json_free(&release.defaults);
	release.defaults = json_copy(defaults);
	if (startup_plan(&release, &startup, err) < 0)
		return -1;
	if (startup_is_set(&startup) && json_get(release.config, "live"))
		warning_report(
			REASON_SETTING_IGNORED,
			"template %s is live, so its sandboxes resume its saved programs, and "
			"run the start-up only if they are rebooted",
			name);
	return 0;
}

int startup_options_apply(const struct startup_options *options, const struct store *store,
			  const char *name, struct json *defaults, struct error *err)
{
	const int services =
		(options->start != NULL) + options->entrypoint + (options->init != NULL);

	if (!services && !options->ready)
		return 0;
	if (services > 1)
		return fail(err, STATUS_INVALID,
			    "give only one of --start, --entrypoint and --init");

	struct json *settings = change_settings(options, json_get(defaults, "startup"));

	json_put(defaults, "startup", settings);
	if (!json_get(settings, "start") && !json_get(settings, "entrypoint") &&
	    !json_get(settings, "init") && (!services || json_get(settings, "ready")))
		return fail(err, STATUS_INVALID, "--ready needs --start, --entrypoint or --init");
	return check_latest_release(store, name, defaults, err);
}
