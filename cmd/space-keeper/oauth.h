/*
 * Keeps the access token of an OAuth secret fresh (RFC 6749, section 6). The token is stored with
 * the refresh token, so all sandboxes share it. Many servers accept each refresh token only once,
 * so a lock in the store lets only one secret keeper refresh a secret at a time.
 */
#pragma once

#include "base/clock.h"
#include "keeper.h"

/* Whether a request is, or a server might take it to be, for the secret's token endpoint. */
bool oauth_is_token_request(const struct secret *secret, const char *host, uint16_t port,
			    const char *path);
bool oauth_has_token_host(const struct secret *secret, const char *host);

/*
 * VALUE is the secret's decrypted value, and is replaced with its access token, or emptied if it
 * has none. Returns whether that token can be sent.
 */
bool oauth_take_access_token(struct buf *value);

/*
 * Returns the message that has the gateway refresh the secret, or wait for a refresh and then ask
 * again. Returns NULL if the latest refresh has failed, and it is too early for another.
 */
struct json *oauth_begin_refresh(const struct keeper *keeper, const struct secret *secret,
				 struct error *err);
/* Stores the outcome in the gateway's REPORT. The error is fit for the guest to see. */
int oauth_finish_refresh(const struct keeper *keeper, const struct json *report, struct error *err);

/*
 * A refresh that the gateway has not reported by this time must be abandoned, which releases its
 * locks. Its report is still accepted, until the next refresh begins.
 */
deadline_t oauth_refresh_deadline(void);
void oauth_abandon_refresh(void);
