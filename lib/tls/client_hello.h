/*
 * Reads the server name (SNI) and the application protocols (ALPN) from a TLS ClientHello, without
 * answering the ClientHello.
 */
#pragma once

#include <stdbool.h>

#include "base/buf.h"

struct client_hello {
	char *name; /* null if there is no SNI */
	struct buf
		protocols; /* each preceded by its length in one byte; empty if there is no ALPN */
};

#define autoclienthello CLEANUP(client_hello_free)

/*
 * BYTES is the start of a connection; the ClientHello may span many records. Returns 0 if the
 * ClientHello is incomplete, and -1 if it is malformed or too long. Otherwise returns 1 and fills
 * in the empty HELLO.
 */
int client_hello_read(const struct buf *bytes, struct client_hello *hello, struct error *err);
/* Whether the client offers protocols, none of which is a version of HTTP. */
bool client_hello_excludes_http(const struct client_hello *hello);
void client_hello_free(struct client_hello *hello);
