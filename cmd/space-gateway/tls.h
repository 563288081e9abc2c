/* The two ends of inspected TLS. */
#pragma once

#include "channel.h"

int tls_init(struct error *err);

/* Returns a server that presents a certificate for NAME, or NULL. */
SSL *tls_server(const char *name);
enum offer {
	OFFER_NOTHING, /* it does not carry HTTP */
	OFFER_HTTP1,
	OFFER_BOTH,
};

/* Returns a client that accepts only a trusted certificate for NAME. */
SSL *tls_client(const char *name, uint16_t port, enum offer offer);

bool tls_chose_h2(const SSL *tls);
