/*
 * Sends the request with which the secret keeper, which has no network, refreshes an OAuth access
 * token. No byte of it comes from the guest, and none of the response goes to the guest.
 */
#pragma once

#include "flow.h"

/*
 * ORDER is the `refresh` of a message from the secret keeper. Returns the report to send back, for
 * the caller to wipe. The network policy must allow the request.
 */
struct json *token_request_send(struct flow *flow, const struct json *order);
