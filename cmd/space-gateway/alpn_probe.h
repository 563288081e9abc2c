/*
 * Finds out whether a server speaks a protocol other than HTTP inside TLS. A guest's offer of such
 * a protocol proves nothing, because a web server may ignore the offer and serve HTTP. TLS 1.3
 * encrypts the server's choice, so the gateway makes the same offer in a handshake of its own.
 */
#pragma once

#include "authorize_connection.h"

/*
 * Sets CHOSEN to the protocol that the server selects from OFFERED, or leaves it empty. Both have
 * the format of struct client_hello. Returns -1, and logs the cause, if it cannot connect.
 */
int alpn_probe(struct connection *connection, struct authorization authorization,
	       const struct buf *offered, struct buf *chosen);
