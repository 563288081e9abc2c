#include "dockerfile/remote_source.h"

#include <stdlib.h>
#include <string.h>

#include "base/percent_encoding.h"
#include "base/text.h"
#include "dockerfile/ignore.h"
#include "net/url.h"

#define SHA1_DIGITS 40
#define SHA256_DIGITS 64
#define SHA256_PREFIX "sha256:"

static bool is_ssh(const char *text)
{
	return starts_with(text, "ssh://") || (starts_with(text, "git@") && strchr(text, ':'));
}

bool is_remote_source(const char *text)
{
	return is_ssh(text) || starts_with(text + strspn(text, ALPHANUMERICS "+"), "://");
}

static int parse_checksum(const char *text, struct remote_source *source, struct error *err)
{
	const bool has_prefix = !source->is_git && starts_with(text, SHA256_PREFIX);

	source->checksum = copy_string(text + (has_prefix ? strlen(SHA256_PREFIX) : 0));
	lower_case(source->checksum);
	if (!*text || (source->is_git ? consists_of(source->checksum, HEX_DIGITS, SHA256_DIGITS)
				      : has_prefix && is_hex(source->checksum, SHA256_DIGITS)))
		return 0;
	return fail(err, STATUS_INVALID, "--checksum=%.80s is invalid; expected %s", text,
		    source->is_git ? "a commit ID" : SHA256_PREFIX " and 64 hexadecimal digits");
}

/* Messages do not repeat the URL, which may contain a password. */
int remote_source_parse(const char *text, const char *checksum, struct remote_source *source,
			struct error *err)
{
	autourl struct url url = { 0 };

	*source = (struct remote_source){ .url = copy_bytes(text, strcspn(text, "#")) };
	if (is_ssh(text))
		return fail(err, STATUS_INVALID,
			    "Git over SSH is not supported; use the repository's https:// URL");
	if (url_parse(text, &url, err) < 0)
		return -1;
	if (!same(url.scheme, "http") && !same(url.scheme, "https") && !same(url.scheme, "git"))
		return fail(err, STATUS_INVALID,
			    "%.20s:// is not supported; use https://, http:// or git://",
			    url.scheme);

	autofree char *path = copy_bytes(url.target, strcspn(url.target, "?"));

	source->is_git = same(url.scheme, "git") || ends_with(path, ".git");
	if (source->is_git && strchr(url.target, '?'))
		return fail(err, STATUS_INVALID,
			    "a query in a Git URL is not supported; use URL#REVISION:DIRECTORY");

	const char *fragment = source->is_git && strchr(text, '#') ? strchr(text, '#') + 1 : "";

	percent_decode(path);

	autofree char *clean = path_clean(path);

	source->file_name = copy_string(source->is_git ? "" : basename(clean));
	source->revision = copy_bytes(fragment, strcspn(fragment, ":"));
	source->subdir = path_clean(strchr(fragment, ':') ? strchr(fragment, ':') + 1 : "");
	return parse_checksum(checksum, source, err);
}

bool remote_source_is_pinned(const struct remote_source *source)
{
	return strlen(source->checksum) >= SHA1_DIGITS || is_hex(source->revision, SHA1_DIGITS);
}

void remote_source_free(struct remote_source *source)
{
	free(source->url);
	free(source->file_name);
	free(source->revision);
	free(source->subdir);
	free(source->checksum);
	*source = (struct remote_source){ 0 };
}
