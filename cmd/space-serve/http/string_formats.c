/* Validates and converts the string formats that the OpenAPI documents name. */
#include "request.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/base64.h"
#include "store/template.h"

#define MAX_DURATION_MS (SECONDS(86400) * 3650)

static bool is_duration(const char *text)
{
	const size_t whole = strspn(text, DIGITS);
	const size_t fraction = text[whole] == '.' ? strspn(text + whole + 1, DIGITS) : 0;
	const char *unit = text + whole + (fraction ? fraction + 1 : 0);

	return whole >= 1 && whole <= 9 && *unit && strchr("smhd", *unit) && !unit[1] &&
	       strpbrk(text, "123456789");
}

long double duration_seconds(const char *text)
{
	char *unit;
	const long double count = strtold(text, &unit);

	return count * (*unit == 'd' ? 86400 : *unit == 'h' ? 3600 : *unit == 'm' ? 60 : 1);
}

uint64_t duration_ms(const char *text)
{
	/*
	 * Round up, but ignore less than a nanosecond, which is more than the floating-point error.
	 */
	const uint64_t ms = (uint64_t)(duration_seconds(text) * 1000 + 0.9999995L);

	return ms > MAX_DURATION_MS ? MAX_DURATION_MS : ms ? ms : 1;
}

static bool is_guest_path(const char *text)
{
	for (const char *byte = text; *byte; byte++)
		if (iscntrl((unsigned char)*byte))
			return false;
	return *text && !(isalpha((unsigned char)*text) && text[1] == ':') &&
	       !starts_with(text, "//") && !starts_with(text, "\\\\");
}

static bool is_base64(const char *text)
{
	autobuf struct buf bytes = { 0 };

	return base64_decode(&bytes, text);
}

static bool is_template(const char *text)
{
	autofree char *tagged = copy_bytes(text, strcspn(text, "@"));
	const bool is_valid = !strchr(tagged, '/') && template_check_reference(tagged, NULL) == 0;
	const char *digest = strchr(text, '@');

	if (!is_valid || !digest)
		return is_valid;
	if (strchr(tagged, ':') || !starts_with(++digest, DIGEST_PREFIX))
		return false;
	digest += strlen(DIGEST_PREFIX);
	return consists_of(digest, HEX_DIGITS, DIGEST_SIZE - 1) &&
	       strlen(digest) >= MIN_DIGEST_DIGITS;
}

static bool is_env_name(const char *text)
{
	return consists_of(text, ALPHANUMERICS "_", SIZE_MAX) && !isdigit((unsigned char)*text);
}

/* Stricter than time_parse(), which also takes short fields and zones such as +01. */
static bool is_date_time(const char *text)
{
	const size_t size = strlen("2000-01-01T00:00:00");
	uint64_t ms;

	if (strlen(text) <= size || text[size - 3] != ':' ||
	    !isdigit((unsigned char)text[size - 1]) || !time_parse(text, &ms))
		return false;

	const char *zone =
		text + size + (text[size] == '.' ? 1 + strspn(text + size + 1, DIGITS) : 0);

	return same(zone, "Z") || same(zone, "z") ||
	       (strchr("+-", *zone) && strlen(zone) == strlen("+00:00"));
}

uint64_t date_time_ms(const char *text)
{
	uint64_t ms;

	return time_parse(text, &ms) && ms ? ms : 1;
}

bool string_has_format(const char *format, const char *text)
{
	static const struct {
		const char *name;
		bool (*fits)(const char *text);
	} formats[] = {
		{ "duration-text", is_duration },
		{ "guest-path", is_guest_path },
		{ "byte", is_base64 },
		{ "template-reference", is_template },
		{ "env-name", is_env_name },
		{ "date-time", is_date_time },
	};

	for (size_t i = 0; i < COUNT(formats); i++)
		if (same(formats[i].name, format))
			return formats[i].fits(text);
	return true;
}
