/* Parses URLs of the form SCHEME://[USER@]HOST[:PORT][TARGET]. */
#pragma once

#include <stdint.h>

#include "base/cleanup.h"

struct url {
	char *scheme;	 /* in lower case */
	char *user;	 /* with any password, still percent-encoded; or null */
	char *authority; /* HOST[:PORT] as it was written */
	char *host;	 /* without brackets */
	uint16_t port;	 /* if not written, the scheme's default, or else 0 */
	char *target;	 /* the path and the query, starting with "/" */
};

#define autourl CLEANUP(url_free)

/* Call url_free() even if this fails. */
int url_parse(const char *text, struct url *url, struct error *err);
void url_free(struct url *url);
