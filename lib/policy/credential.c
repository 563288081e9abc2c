#include "policy/credential.h"

#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "http/head.h"
#include "http/headers.h"

static const char *const placement_names[PLACEMENT_KINDS] = { "header", "basic", "query",
							      "aws-sigv4" };

void secret_placement_free(struct secret_placement *placement)
{
	free_pointer(&placement->key);
	free_pointer(&placement->format_or_user);
}

int secret_check_name(const char *name, struct error *err)
{
	if (consists_of(name, ALPHANUMERICS "_", MAX_SECRET_NAME) && !strchr(DIGITS, *name))
		return 0;
	/* The message does not quote the name, because the user may have passed NAME=VALUE. */
	return fail(err, STATUS_INVALID,
		    "invalid secret name; use up to %d letters, digits and '_', "
		    "and do not start with a digit",
		    MAX_SECRET_NAME);
}

int secret_check_unbound_name(const char *name, struct error *err)
{
	if (consists_of(name, ALPHANUMERICS "_-", MAX_SECRET_NAME) && *name != '-')
		return 0;
	return fail(err, STATUS_INVALID,
		    "invalid secret name; use up to %d letters, digits, '_' and '-', "
		    "and do not start with '-'",
		    MAX_SECRET_NAME);
}

static bool has_control_chars(const char *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		if ((unsigned char)bytes[i] < ' ' || bytes[i] == 0x7f)
			return true;
	return false;
}

int secret_check_value(const char *bytes, size_t size, struct error *err)
{
	if (!size)
		return fail(err, STATUS_INVALID, "the secret's value is empty");
	if (size > MAX_SECRET_VALUE)
		return fail(err, STATUS_INVALID, "the secret's value is larger than 8 KiB");
	if (memchr(bytes, '\n', size) || memchr(bytes, '\r', size))
		return fail(err, STATUS_INVALID, "the secret's value contains a line break");
	if (has_control_chars(bytes, size))
		return fail(err, STATUS_INVALID, "the secret's value contains a control character");
	/*
	 * A server would trim the space from a header, and its echo of the value would then not be
	 * redacted.
	 */
	if (*bytes == ' ' || bytes[size - 1] == ' ')
		return fail(err, STATUS_INVALID, "the secret's value starts or ends with a space");
	for (size_t at = 0, length; at < size; at += length)
		if (!(length = utf8_length(bytes + at, size - at)))
			return fail(err, STATUS_INVALID, "the secret's value is not valid UTF-8");
	return 0;
}

static int check_header(const char *name, const char *format, struct error *err)
{
	static const char *const reserved[] = { "connection",
						"content-length",
						"expect",
						"host",
						"http2-settings",
						"keep-alive",
						"proxy-authorization",
						"proxy-connection",
						"te",
						"trailer",
						"transfer-encoding",
						"upgrade",
						"accept-encoding" };
	const char *slot = strstr(format, "{}");

	if (!http_is_token(name, strlen(name)))
		return fail(err, STATUS_INVALID, "'%s' is not a valid HTTP header name", name);
	for (size_t i = 0; i < COUNT(reserved); i++)
		if (strcasecmp(name, reserved[i]) == 0)
			return fail(err, STATUS_INVALID, "the header %s cannot carry a secret",
				    name);
	if (!slot || strstr(slot + 1, "{}") || *format == ' ' || ends_with(format, " "))
		return fail(
			err, STATUS_INVALID,
			"--format must contain {} exactly once, and no leading or trailing space");
	return 0;
}

static int check_text(const char *text, struct error *err)
{
	if (strlen(text) > MAX_PLACEMENT_TEXT || has_control_chars(text, strlen(text)) ||
	    !utf8_valid(text))
		return fail(
			err, STATUS_INVALID,
			"'%.100s' must be at most %d bytes of UTF-8, with no control characters",
			text, MAX_PLACEMENT_TEXT);
	return 0;
}

static bool is_region_and_service(const char *text)
{
	const char *slash = strchr(text, '/');

	return consists_of(text, ALPHANUMERICS "-./", MAX_PLACEMENT_TEXT) && slash &&
	       slash != text && slash[1] && !strchr(slash + 1, '/');
}

int secret_placement_check(const struct secret_placement *placement, struct error *err)
{
	if (check_text(placement->key, err) < 0 || check_text(placement->format_or_user, err) < 0)
		return -1;
	if (placement->kind == PLACEMENT_HEADER)
		return check_header(placement->key, placement->format_or_user, err);
	if (placement->kind == PLACEMENT_BASIC_AUTH && strchr(placement->format_or_user, ':'))
		return fail(err, STATUS_INVALID,
			    "the user name for basic authentication cannot contain ':'");
	if (placement->kind == PLACEMENT_AWS_SIGV4 &&
	    !is_region_and_service(placement->format_or_user))
		return fail(err, STATUS_INVALID, "'%s' is not REGION/SERVICE, such as us-east-1/s3",
			    placement->format_or_user);
	if (placement->kind == PLACEMENT_QUERY &&
	    !consists_of(placement->key, ALPHANUMERICS "-._~", MAX_PLACEMENT_TEXT))
		return fail(err, STATUS_INVALID,
			    "invalid query parameter name '%s'; use only letters, digits and -._~",
			    placement->key);
	return 0;
}

void secret_placement_to_json(const struct secret_placement *placement, struct json *object)
{
	json_add_string(object, "place", placement_names[placement->kind]);
	json_add_string(object, "key", placement->key);
	json_add_optional(object, "format",
			  placement->kind == PLACEMENT_HEADER ? placement->format_or_user : NULL);
	json_add_optional(object, "user",
			  placement->kind == PLACEMENT_BASIC_AUTH ? placement->format_or_user
								  : NULL);
	if (placement->kind == PLACEMENT_AWS_SIGV4)
		json_add_string(object, "signing_scope", placement->format_or_user);
}

bool secret_placement_from_json(struct secret_placement *placement, const struct json *object)
{
	placement->kind = 0;
	while (placement->kind < PLACEMENT_KINDS &&
	       !same(placement_names[placement->kind], json_string(object, "place", "")))
		placement->kind++;
	placement->key = copy_string(json_string(object, "key", ""));
	placement->format_or_user = copy_string(
		json_string(object, "format",
			    json_string(object, "user", json_string(object, "signing_scope", ""))));
	return placement->kind < PLACEMENT_KINDS && secret_placement_check(placement, NULL) == 0;
}

bool secret_placements_conflict(const struct secret_placement *a, const struct secret_placement *b)
{
	if (a->kind == PLACEMENT_QUERY || b->kind == PLACEMENT_QUERY)
		return a->kind == b->kind && same(a->key, b->key);
	return strcasecmp(a->key, b->key) == 0;
}
