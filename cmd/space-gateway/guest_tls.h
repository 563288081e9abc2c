/* Decides from a guest's ClientHello whether to refuse, relay or intercept its TLS. */
#pragma once

#include "authorize_connection.h"

enum tls_outcome {
	TLS_CLOSED,	 /* refused or failed, and logged */
	TLS_TO_RELAY,	 /* allowed by AUTHORIZATION, and still unread in the guest's channel */
	TLS_INTERCEPTED, /* the guest's channel now carries the stream inside */
};

/* AUTHORIZATION borrows its name from *NAME, which the caller frees. */
enum tls_outcome guest_tls_accept(struct connection *connection,
				  struct authorization *authorization, char **name);

/*
 * Call while the guest has been sent nothing inside intercepted TLS. A client that pins
 * certificates checks them only after the handshake, and then hangs up. This logs such a
 * connection.
 */
void guest_tls_log_early_close(struct connection *connection);
