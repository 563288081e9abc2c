/* Checks the settings in an image's configuration, and picks those that a template has. */
#include "rootfs/oci_parse.h"

#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "dockerfile/ignore.h"

#define MAX_SETTINGS_SIZE (64 * KIB)
#define MAX_IGNORED 32

static const struct setting {
	const char *key;
	const char *instruction; /* in a Dockerfile; null for a leftover of the build container */
	enum json_type type;	 /* JSON_NULL if templates do not use the setting */
} known_settings[] = {
	{ "Env", "ENV", JSON_ARRAY },
	{ "OnBuild", "ONBUILD", JSON_ARRAY },
	{ "Shell", "SHELL", JSON_ARRAY },
	{ "User", "USER", JSON_STRING },
	{ "WorkingDir", "WORKDIR", JSON_STRING },
	{ "Cmd", "CMD", JSON_ARRAY },
	{ "Entrypoint", "ENTRYPOINT", JSON_ARRAY },
	{ "ExposedPorts", "EXPOSE", JSON_NULL },
	{ "Healthcheck", "HEALTHCHECK", JSON_NULL },
	{ "Labels", "LABEL", JSON_NULL },
	{ "StopSignal", "STOPSIGNAL", JSON_NULL },
	{ "Volumes", "VOLUME", JSON_NULL },
	{ .key = "ArgsEscaped" },
	{ .key = "AttachStderr" },
	{ .key = "AttachStdin" },
	{ .key = "AttachStdout" },
	{ .key = "Domainname" },
	{ .key = "Hostname" },
	{ .key = "Image" },
	{ .key = "OpenStdin" },
	{ .key = "StdinOnce" },
	{ .key = "Tty" },
};

static const struct setting *find_setting(const char *key)
{
	items_each(setting, known_settings, COUNT(known_settings))
		if (same(setting->key, key))
			return setting;
	return NULL;
}

/* Builders write an unset setting as null, false, 0, "", [] or {}. */
static bool is_set(const struct json *value)
{
	if (value->type == JSON_ARRAY || value->type == JSON_OBJECT)
		return value->first != NULL;
	if (value->type == JSON_STRING)
		return *value->text != '\0';
	return value->type != JSON_NULL && !same(value->text, "false") && !same(value->text, "0");
}

/* A wrong type is an error, because ignoring a malformed USER would run every command as root. */
static int check_type(const struct setting *setting, const struct json *value, struct error *err)
{
	bool valid = value->type == setting->type;

	json_each(item, value)
		valid &= item->type == JSON_STRING;
	return valid ? 0
		     : fail(err, STATUS_INVALID, "the image's %s setting is not %s",
			    setting->instruction,
			    setting->type == JSON_STRING ? "a string" : "a list of strings");
}

static int check_settings(const struct json *settings, struct list *ignored, struct error *err)
{
	if (settings && settings->type != JSON_OBJECT && settings->type != JSON_NULL)
		return fail(err, STATUS_INVALID, "the image's settings are not a JSON object");
	json_each(value, settings) {
		const struct setting *setting = find_setting(value->key);

		if (!is_set(value) || (setting && !setting->instruction))
			continue;
		if (setting && setting->type != JSON_NULL) {
			if (check_type(setting, value, err) < 0)
				return -1;
		} else if (setting) {
			list_add(ignored, setting->instruction);
		} else if (ignored->count < MAX_IGNORED) {
			list_add(ignored,
				 strlen(value->key) <= 40 ? value->key : "an unknown setting");
		}
	}
	return 0;
}

static size_t size_of(const struct json *settings, const char *key)
{
	size_t size = strlen(json_string(settings, key, ""));

	json_each(item, json_get(settings, key))
		size += strlen(item->text) + 1;
	return size;
}

static int check_sizes(const struct json *settings, struct error *err)
{
	if (size_of(settings, "Env") + size_of(settings, "User") + size_of(settings, "WorkingDir") >
	    MAX_SETTINGS_SIZE)
		return fail(err, STATUS_INVALID,
			    "the image's ENV, USER and WORKDIR together exceed the limit of %s",
			    format_size(MAX_SETTINGS_SIZE).text);
	if (size_of(settings, "Shell") + size_of(settings, "OnBuild") > MAX_SETTINGS_SIZE)
		return fail(err, STATUS_INVALID,
			    "the image's SHELL and ONBUILD together exceed the limit of %s",
			    format_size(MAX_SETTINGS_SIZE).text);
	if (size_of(settings, "Entrypoint") + size_of(settings, "Cmd") > MAX_SETTINGS_SIZE)
		return fail(err, STATUS_INVALID,
			    "the image's ENTRYPOINT and CMD together exceed the limit of %s",
			    format_size(MAX_SETTINGS_SIZE).text);
	return 0;
}

static void add_environment(const struct json *settings, struct list *pairs, struct list *ignored)
{
	bool has_malformed = false;

	json_each(pair, json_get(settings, "Env")) {
		if (*pair->text != '=' && strchr(pair->text, '='))
			pairs_set(pairs, pair->text);
		else
			has_malformed = true;
	}
	if (has_malformed)
		list_add(ignored, "an ENV that is not NAME=VALUE");
}

int oci_parse_settings(const struct json *settings, struct oci_document *document,
		       struct error *err)
{
	const char *user = json_string(settings, "User", "");
	const char *given = json_string(settings, "WorkingDir", "");
	struct list *fields = document->fields;

	if (check_settings(settings, &fields[OCI_IGNORED], err) < 0 ||
	    check_sizes(settings, err) < 0)
		return -1;

	autofree char *relative = path_clean(given);

	add_environment(settings, &fields[OCI_ENV], &fields[OCI_IGNORED]);
	if (*user)
		list_add(&fields[OCI_USER], user);
	if (*given)
		list_adopt(&fields[OCI_WORKDIR], format_string("/%s", relative));
	json_list(settings, "Shell", &fields[OCI_SHELL]);
	json_list(settings, "OnBuild", &fields[OCI_ONBUILD]);
	json_list(settings, "Entrypoint", &fields[OCI_ENTRYPOINT]);
	json_list(settings, "Cmd", &fields[OCI_CMD]);
	/* These two have an effect only in a template that asks for them. */
	if (fields[OCI_ENTRYPOINT].count)
		list_add(&fields[OCI_IGNORED], "ENTRYPOINT");
	if (fields[OCI_CMD].count)
		list_add(&fields[OCI_IGNORED], "CMD");
	list_sort(&fields[OCI_IGNORED]);
	return 0;
}
