#include "cli/pairs.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"

#define MAX_KEY 128
#define MAX_LABEL_VALUE 1024
/* The kernel's limit on one string of an exec, less its NUL. */
#define MAX_VARIABLE ((128 << 10) - 1)
/* Checked here too, as each addition searches the list. */
#define MAX_PAIRS 1024

static int add_pair(struct list *pairs, const char *key, const char *value, struct error *err)
{
	autofree char *pair = format_string("%s=%s", key, value);

	pairs_set(pairs, pair);
	return pairs->count > MAX_PAIRS ? fail(err, STATUS_INVALID, "more than %d", MAX_PAIRS) : 0;
}

int variable_check(const char *key, const char *value, struct error *err)
{
	if (!*key || strchr(key, '='))
		return fail(err, STATUS_INVALID, "'%.40s' is not the name of a variable", key);
	if (strlen(key) + 1 + strlen(value) > MAX_VARIABLE)
		return fail(err, STATUS_INVALID, "%.128s is longer than the limit of 128K", key);
	return 0;
}

static int set_variable(struct list *pairs, const char *key, const char *value, struct error *err)
{
	if (!made_of(key, ALPHANUMERICS "_.-", MAX_KEY))
		return fail(err, STATUS_INVALID, "'%.40s' is not the name of a variable", key);
	value = value ? value : getenv(key);
	if (!value)
		return fail(err, STATUS_INVALID, "%s has no value, and is not set here", key);
	return variable_check(key, value, err) < 0 ? -1 : add_pair(pairs, key, value, err);
}

int add_variable(void *field, const char *text, struct error *err)
{
	const char *equals = strchr(text, '=');
	autofree char *key = copy_bytes(text, strcspn(text, "="));

	return set_variable(field, key, equals ? equals + 1 : NULL, err);
}

static int read_variable(struct list *pairs, char *line, struct error *err)
{
	char *equals = strchr(line, '=');
	char *value = equals ? trim(equals + 1) : NULL;

	if (!*line || *line == '#')
		return 0;
	if (equals)
		*equals = '\0';
	if (starts_with(line, "export "))
		line += strlen("export ");
	if (value && (*value == '"' || *value == '\'')) {
		char *inside = unquote(value);

		if (inside == value)
			return fail(err, STATUS_INVALID, "a quoted value must end with its line");
		value = inside;
	}
	return set_variable(pairs, trim(line), value, err);
}

int add_variables_from_file(void *field, const char *text, struct error *err)
{
	autolist struct list lines = { 0 };

	if (file_read_lines(text, &lines, err) < 0)
		return -1;
	for (size_t i = 0; i < lines.count; i++)
		if (read_variable(field, lines.items[i], err) < 0)
			return fail_in(err, "%s, line %zu", text, i + 1);
	return 0;
}

int label_check(const char *key, const char *value, struct error *err)
{
	if (!value || !made_of(key, ALPHANUMERICS "_.-/", MAX_KEY))
		return fail(
			err, STATUS_INVALID,
			"'%.100s%s%.40s' is not KEY=VALUE with a key of up to %d letters, digits and _.-/",
			key, value ? "=" : "", value ? value : "", MAX_KEY);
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
