/* Previews: signed links to a web server in a guest, at the host name PORT-UUID.DOMAIN. */
#pragma once

#include "api/signer.h"

/* The code interpreter's port is not among the ports that E2B's API makes public. */
#define CODE_INTERPRETER_PORT 49999

/* The name of the token, first in a link's query string and then as a cookie. */
#define PREVIEW_TOKEN "space_token"

/*
 * Returns a link that is valid until EXPIRES_AT, in Unix milliseconds, for the caller to free.
 * ORIGIN is SCHEME://DOMAIN[:PORT], or null for the origin that a server has saved with
 * preview_save_origin().
 */
char *preview_url(const struct store *store, const char *origin, const char *sandbox, uint16_t port,
		  uint64_t expires_at, struct error *err);
int preview_save_origin(const struct store *store, const char *origin, struct error *err);
/*
 * Returns whether TOKEN is an unexpired link token for this port, or the sandbox's traffic token;
 * see sandbox_token.h.
 */
bool preview_token_valid(const struct store *store, const char *sandbox, uint16_t port,
			 const char *token);
