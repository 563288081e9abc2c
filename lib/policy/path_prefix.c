#include "policy/path_prefix.h"

#include <string.h>

#include "base/percent_encoding.h"
#include "base/text.h"

#define MAX_PATH_PREFIX 2048

int path_check_prefix(const char *prefix, struct error *err)
{
	autofree char *with_slash = format_string("%s/", prefix);

	if (strlen(prefix) > MAX_PATH_PREFIX)
		return fail(err, STATUS_INVALID, "must be at most %d bytes long", MAX_PATH_PREFIX);
	if (*prefix != '/' ||
	    !consists_of(prefix, ALPHANUMERICS "/-._~!$&'()*+,=:@", MAX_PATH_PREFIX) ||
	    strstr(prefix, "//") || strstr(with_slash, "/./") || strstr(with_slash, "/../"))
		return fail(
			err, STATUS_INVALID,
			"must be a URL path that starts with '/' and has no '.' or '..' segment, "
			"'//', ';', '%%' or '?'");
	return 0;
}

/*
 * Returns the path as the most lenient server would interpret it, or NULL if it has a dot segment
 * or a control character and so could lead anywhere.
 */
static char *normalize_leniently(const char *target)
{
	autofree char *path = copy_bytes(target, strcspn(target, "?"));
	autolist struct list segments = { 0 };
	autobuf struct buf normalized = { 0 };

	/* Decode twice, for a server behind a proxy that has already decoded once. */
	percent_decode(path);
	percent_decode(path);
	lower_case(path);
	for (const char *byte = path; *byte; byte++)
		if ((unsigned char)*byte < ' ')
			return NULL;
	list_split(&segments, path, "/\\");
	for (size_t i = 0; i < segments.count; i++) {
		char *segment = segments.items[i];

		segment[strcspn(segment, ";#?")] = '\0';
		if (consists_of(segment, ". ", SIZE_MAX))
			return NULL;
		if (*segment)
			buf_printf(&normalized, "/%s", segment);
	}
	return copy_string(buf_string(&normalized));
}

static bool starts_with_segments(const char *path, const char *prefix)
{
	const size_t size = strlen(prefix) - ends_with(prefix, "/");

	return strncmp(path, prefix, size) == 0 && strchr("/?", path[size]);
}

bool path_is_under(const char *target, const char *prefix)
{
	autofree char *normalized = normalize_leniently(target);

	return normalized && starts_with_segments(target, prefix);
}

bool path_might_be_under(const char *target, const char *prefix)
{
	autofree char *normalized = normalize_leniently(target);
	autofree char *lower = copy_string(prefix);

	lower_case(lower);
	return !normalized || starts_with_segments(normalized, lower);
}
