/* Opens a connection on which a token is safe to send. */
#pragma once

#include "net/url.h"
#include "tls/buffered_socket.h"

/*
 * For https, the server's certificate is verified against SPACE_CA_FILE, or else against the host's
 * CAs. For http, only a loopback address is connected to. The cause is EAGAIN if a retry may
 * succeed.
 */
int connection_open(struct buffered_socket *server, const struct url *url, struct error *err);
