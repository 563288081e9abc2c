#include "vault/value.h"

#include <string.h>

#include "base/encoding.h"
#include "base/text.h"

static void zero_strings(const struct json *value)
{
	if (value && value->text)
		explicit_bzero(value->text, strlen(value->text));
	json_each(child, value)
		zero_strings(child);
}

void secret_json_wipe(struct json **value)
{
	zero_strings(*value);
	json_free(value);
}

/* No message quotes the input, or passes on an error that might. */
static struct json *parse_input(const struct buf *input, struct error *err)
{
	CLEANUP(buf_wipe) struct buf text = { 0 };
	struct json *object = NULL;

	if (text_decode(input, &text, NULL) < 0) {
		error_set(err, STATUS_INVALID, "the secret's value contains a control character");
		return NULL;
	}

	const char *trimmed = trim(buf_string(&text));

	if (*trimmed != '{') {
		object = json_new(JSON_STRING);
		object->text = copy_string(trimmed);
	} else if (!(object = json_parse(trimmed, strlen(trimmed), &(struct error){ 0 }))) {
		error_set(err, STATUS_INVALID,
			  "the secret's value starts with '{' but is not valid JSON");
	}
	return object;
}

static int copy_field(struct json *to, const char *key, const char *text, bool required,
		      struct error *err)
{
	if (!text && !required)
		return 0;
	if (!text)
		return fail(err, STATUS_INVALID, "the secret's value has no field %s", key);
	json_add_string(to, key, text);
	return secret_check_value(text, strlen(text), err) < 0 ? fail_context(err, "%s", key) : 0;
}

static int read_oauth(const struct json *given, struct json *value, struct error *err)
{
	const char *token =
		given->text ? given->text : json_string(given, OAUTH_REFRESH_TOKEN, NULL);

	if (copy_field(value, OAUTH_REFRESH_TOKEN, token, true, err) < 0)
		return -1;
	return copy_field(value, OAUTH_CLIENT_SECRET, json_string(given, OAUTH_CLIENT_SECRET, NULL),
			  false, err);
}

static int read_aws(const struct json *given, struct json *value, struct error *err)
{
	static const char *const keys[] = { AWS_KEY_ID, AWS_SECRET_KEY, AWS_SESSION_TOKEN };
	CLEANUP(list_wipe) struct list parts = { 0 };

	list_split(&parts, given->text ? given->text : "", ":");
	if (given->text && parts.count != 2 && parts.count != 3)
		return fail(err, STATUS_INVALID,
			    "expected ACCESS_KEY_ID:SECRET_ACCESS_KEY[:SESSION_TOKEN], or the JSON "
			    "that `aws configure export-credentials` prints");
	for (size_t i = 0; i < COUNT(keys); i++)
		if (copy_field(value, keys[i],
			       i < parts.count ? parts.items[i] : json_string(given, keys[i], NULL),
			       i < 2, err) < 0)
			return -1;
	return consists_of(json_string(value, AWS_KEY_ID, ""), ALPHANUMERICS "-_.", 128)
		       ? 0
		       : fail(err, STATUS_INVALID, "the access key ID is not valid");
}

int secret_value_from_input(const struct secret *secret, const struct buf *input, struct buf *value,
			    struct error *err)
{
	const bool is_aws = secret->placement.kind == PLACEMENT_AWS_SIGV4;

	/* Reserve enough now, so that no reallocation leaves a copy in freed memory. */
	buf_reserve(value, 4 * input->size + 256);
	if ((!is_aws && !secret->oauth.token_url) || !input->size ||
	    input->size > MAX_SECRET_VALUE) {
		buf_add(value, input->data, input->size);
		return secret_check_value(input->data, input->size, err);
	}

	autosecretjson struct json *given = parse_input(input, err);
	autosecretjson struct json *object = json_new(JSON_OBJECT);

	if (!given || (is_aws ? read_aws : read_oauth)(given, object, err) < 0)
		return -1;
	json_write(value, object);
	return 0;
}
