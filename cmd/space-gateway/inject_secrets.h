/*
 * Adds secrets to requests. The gateway has no access to the vault: for each request it asks the
 * secret keeper (space-keeper) which secrets apply, and puts each value in its header or query
 * parameter. ipc/secret_keeper.h describes the messages.
 */
#pragma once

#include "authorize_connection.h"
#include "http_exchange.h"

/* ENABLED says whether the sandbox has a secret keeper to ask. */
void secrets_enable(bool enabled);

/*
 * Whether the sandbox has a secret for that host, which is a reason to intercept its TLS. Also
 * returns true if the secret keeper does not answer.
 */
bool secrets_exist_for_host(struct flow *flow, const char *name, uint16_t port);

/*
 * For a request that is allowed and has an upstream: adds the secrets that it may carry, and sets
 * up redaction of the response if the host has any secret. Returns false if it has itself
 * responded to the request instead.
 */
bool secrets_inject(const struct connection *connection, struct exchange *exchange);
