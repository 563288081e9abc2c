#include "http/header_names.h"

#include <ctype.h>
#include <stddef.h>

const char *const http_routing_headers[] = {
	"akamai-*",
	"cdn-loop",
	"cf-ew-*",
	"cf-worker",
	"fastly-ff",
	"fastly-orig-*",
	"fly-force-*",
	"fly-prefer-*",
	"fly-replay*",
	"forwarded",
	"x-akamai-*",
	"x-amz-cf-*",
	"x-azure-fdid",
	"x-backend*",
	"x-envoy-*",
	"x-fd-*",
	"x-forwarded*",
	"x-host",
	"x-http-host-override",
	"x-middleware-*",
	"x-ms-original-url",
	"x-original-*",
	"x-override-url",
	"x-proxy-*",
	"x-real-host",
	"x-rewrite-url",
	"x-vercel-deployment-url",
	"x-vercel-forwarded-*",
	NULL,
};

const char *const http_method_overrides[] = { "x-http-method*", "x-method-override", NULL };

/* Many servers treat '_' and '.' in a header name as '-'. */
bool header_name_is_listed(const char *name, const void *list)
{
	for (const char *const *patterns = list; *patterns; patterns++) {
		const char *pattern = *patterns, *letter = name;

		while (*letter && *pattern == (*letter == '_' || *letter == '.'
						       ? '-'
						       : tolower((unsigned char)*letter))) {
			pattern++;
			letter++;
		}
		if (*pattern == '*' || (!*pattern && !*letter))
			return true;
	}
	return false;
}
