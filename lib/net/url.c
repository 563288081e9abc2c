#include "net/url.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "net/address.h"

static const struct scheme {
	const char *name;
	uint16_t port;
} schemes[] = { { "http", 80 }, { "ws", 80 },  { "https", 443 },
		{ "wss", 443 }, { "ssh", 22 }, { "dns", 53 } };

int url_parse(const char *text, struct url *url, struct error *err)
{
	const char *separator = strstr(text, "://");

	*url = (struct url){ 0 };
	if (!separator)
		return fail(err, STATUS_INVALID, "not a URL such as https://example.com/");

	const char *start = separator + 3, *end = start + strcspn(start, "/?#");
	const char *at = memrchr(start, '@', (size_t)(end - start));

	url->scheme = copy_bytes(text, (size_t)(separator - text));
	lower_case(url->scheme);
	url->user = at ? copy_bytes(start, (size_t)(at - start)) : NULL;
	start = at ? at + 1 : start;
	url->authority = copy_bytes(start, (size_t)(end - start));
	url->host = split_host_port(url->authority, &url->port);
	url->target = format_string("%s%.*s", *end == '/' ? "" : "/", (int)strcspn(end, "#"), end);
	if (!url->host || !*url->host)
		return fail(err, STATUS_INVALID, "the URL has no host, or has an invalid port");
	for (size_t i = 0; i < COUNT(schemes) && !url->port; i++)
		if (same(url->scheme, schemes[i].name))
			url->port = schemes[i].port;
	return 0;
}

void url_free(struct url *url)
{
	free(url->scheme);
	free(url->user);
	free(url->authority);
	free(url->host);
	free(url->target);
	*url = (struct url){ 0 };
}
