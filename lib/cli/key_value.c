#include "cli/key_value.h"

#include <stdlib.h>
#include <string.h>

#include "base/encoding.h"
#include "base/text.h"
#include "base/warning.h"
#include "cli/envfile.h"
#include "remote/user.h"

#define MAX_LABEL_VALUE 1024
/* The kernel's limit on one string passed to execve(2), without its NUL. */
#define MAX_ENV_VAR_BYTES ((128 << 10) - 1)
/* The count is limited while parsing too, because each addition searches the whole list. */
#define MAX_PAIRS 1024

static int add_pair(struct list *pairs, const char *key, const char *value, struct error *err)
{
	autofree char *pair = format_string("%s=%s", key, value);

	pairs_set(pairs, pair);
	return pairs->count > MAX_PAIRS
		       ? fail(err, STATUS_INVALID, "more than %d entries", MAX_PAIRS)
		       : 0;
}

int env_var_check(const char *key, const char *value, struct error *err)
{
	if (!*key || strchr(key, '='))
		return fail(err, STATUS_INVALID, "'%.40s' is not a valid environment variable name",
			    key);
	if (strlen(key) + 1 + strlen(value) > MAX_ENV_VAR_BYTES)
		return fail(err, STATUS_INVALID, "environment variable %.128s exceeds 128K", key);
	return 0;
}

int env_var_add(struct list *pairs, const char *key, const char *value, struct error *err)
{
	return env_var_check(key, value, err) < 0 ? -1 : add_pair(pairs, key, value, err);
}

int add_env_var(void *field, const char *text, struct error *err)
{
	const char *equals = strchr(text, '=');
	autofree char *key = copy_bytes(text, strcspn(text, "="));

	if (!consists_of(key, ALPHANUMERICS "_.-", MAX_PAIR_KEY))
		return fail(err, STATUS_INVALID, "'%.40s' is not a valid environment variable name",
			    key);

	const char *value = equals ? equals + 1 : user_getenv(key);

	return value ? env_var_add(field, key, value, err)
		     : fail(err, STATUS_INVALID,
			    "%s has no value, and is not set in the environment", key);
}

static void warn_about(enum reason reason, const char *path, const char *what,
		       const struct list *names)
{
	autobuf struct buf joined = { 0 };

	for (size_t i = 0; i < names->count; i++)
		buf_printf(&joined, "%s%s", i ? ", " : "", names->items[i]);
	if (names->count)
		warning_report(reason, "%s: %s: %s", path, what, buf_string(&joined));
}

int add_env_file(void *field, const char *text, struct error *err)
{
	CLEANUP(envfile_report_free) struct envfile_report report = { 0 };
	autobuf struct buf contents = { 0 };

	if (user_read_file(text, MAX_TEXT_FILE, &contents, err) < 0)
		return -1;
	if (envfile_parse(&contents, field, &report, err) < 0)
		return fail(err, err->status, "%s: %s", text, err->text);
	warn_about(REASON_HOST_ENVIRONMENT, text,
		   "these variables were taken from your environment on the host",
		   &report.inherited);
	warn_about(REASON_NONE, text,
		   "these variables are not set (for a literal '$', write $$ or use single quotes)",
		   &report.unset);
	return 0;
}

int label_check(const char *key, const char *value, struct error *err)
{
	if (!value || !consists_of(key, ALPHANUMERICS "_.-/", MAX_PAIR_KEY))
		return fail(
			err, STATUS_INVALID,
			"'%.100s%s%.40s' is not KEY=VALUE with a key of up to %d letters, digits and _.-/",
			key, value ? "=" : "", value ? value : "", MAX_PAIR_KEY);
	if (!utf8_valid(value))
		return fail(err, STATUS_INVALID, "the value of %s is not UTF-8", key);
	if (strlen(value) > MAX_LABEL_VALUE)
		return fail(err, STATUS_INVALID, "the value of %s is longer than %d bytes", key,
			    MAX_LABEL_VALUE);
	return 0;
}

int add_label(void *field, const char *text, struct error *err)
{
	const char *equals = strchr(text, '='), *value = equals ? equals + 1 : NULL;
	autofree char *key = copy_bytes(text, strcspn(text, "="));

	return label_check(key, value, err) < 0 ? -1 : add_pair(field, key, value, err);
}
