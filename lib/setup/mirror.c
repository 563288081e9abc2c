/* mmdebstrap adds Debian's security suite by itself only when it is given no mirror at all. */
#include "setup/mirror.h"

#include <string.h>
#include <strings.h>

#include "base/file.h"
#include "base/text.h"

#define SECURITY_SUITE "bookworm-security"
/* A host that is not Debian does not trust these keys by default. */
#define KEYRING "/usr/share/keyrings/debian-archive-keyring.gpg"

/* A mirror can also be a line of sources.list(5), or the path of a file of such lines. */
static bool is_url(const char *mirror)
{
	return strstr(mirror, "://") && !strpbrk(mirror, " \t");
}

static bool line_names_security_suite(const char *line)
{
	autofree char *text = copy_bytes(line, strcspn(line, "#"));
	autolist struct list words = { 0 };

	list_split(&words, text, " \t");
	return list_has(&words, SECURITY_SUITE) && !same(words.items[0], "deb-src");
}

static bool names_security_suite(const char *mirror)
{
	autolist struct list lines = { 0 };

	if (file_read_lines(mirror, &lines, NULL) < 0)
		return line_names_security_suite(mirror);
	for (size_t i = 0; i < lines.count; i++)
		if (line_names_security_suite(lines.items[i]))
			return true;
	return false;
}

/* Mirrors keep the security archive beside the main one: /debian and /debian-security. */
static char *security_url_beside(const char *url)
{
	size_t length = strlen(url);

	while (url[length - 1] == '/')
		length--;

	autofree char *base = copy_bytes(url, length);

	return ends_with(base, "/debian") ? format_string("%s-security", base) : NULL;
}

static char *security_source(const char *url)
{
	return format_string("deb [signed-by=" KEYRING "] %s " SECURITY_SUITE " main", url);
}

int mirror_add_arguments(const struct settings *settings, struct list *argv, struct error *err)
{
	const char *mirror = settings->mirror, *security = settings->security_mirror;

	if (!mirror && security)
		return fail(err, STATUS_INVALID,
			    "space.conf sets security_mirror without mirror; set both or neither");
	if (!mirror)
		return 0;
	list_add(argv, mirror);
	if (security ? strcasecmp(security, "none") == 0 : names_security_suite(mirror))
		return 0;

	autofree char *source = security	 ? copy_string(security)
				: is_url(mirror) ? security_url_beside(mirror)
						 : NULL;

	if (source && is_url(source))
		list_adopt(argv, security_source(source));
	else if (source && names_security_suite(source))
		list_add(argv, source);
	else
		return fail(err, STATUS_INVALID,
			    "%s '%s' does not provide the suite " SECURITY_SUITE
			    "; " SECURITY_MIRROR_ADVICE,
			    security ? "security_mirror" : "mirror", security ? security : mirror);
	return 0;
}
