/*
 * Signs requests with AWS Signature Version 4. The signature covers a hash of the body, so a
 * request that does not state that hash is held until its whole body has arrived.
 */
#pragma once

#include "http_exchange.h"

/* KEY is the secret keeper's message about an AWS secret. Sets the exchange's `signing_key`. */
void sign_request_begin(struct exchange *exchange, const struct json *key);

/*
 * Signs the request, and clears `signing_key`, as soon as that is possible. Returns whether there
 * was progress, or -1 if the request cannot be signed, in which case it has been given a response.
 * Keep calling it while `held_bytes` is not 0.
 */
int sign_request_step(struct exchange *exchange);
/* Gives up on signing the request, if that is still to be done. */
void sign_request_end(struct exchange *exchange);
