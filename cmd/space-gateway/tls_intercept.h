/*
 * The two sides of intercepted TLS: a server that faces the guest, with certificates from the
 * store's CA, and a client that faces the real server.
 */
#pragma once

#include "channel.h"

int tls_init(struct error *err);

/*
 * Returns a TLS server that presents a certificate for NAME, or NULL. It agrees to HTTP, or else to
 * PROTOCOL if that is not empty. PROTOCOL is in the format of ALPN, and must outlast the handshake.
 */
SSL *tls_server(const char *name, const struct buf *protocol);

enum alpn_offer {
	ALPN_NONE, /* the connection does not carry HTTP */
	ALPN_HTTP1,
	ALPN_HTTP2_AND_HTTP1,
};

/* Returns a TLS client that accepts only a trusted certificate for NAME. */
SSL *tls_client(const char *name, uint16_t port, enum alpn_offer offer);

bool tls_chose_h2(const SSL *tls);
