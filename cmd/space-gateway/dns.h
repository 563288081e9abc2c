/* Answers all that the guest sends to port 53. */
#pragma once

#include "channel.h"

/* Takes the datagram that is waiting, if any, and starts a flow to answer it. */
void dns_accept(int socket);
void dns_serve_stream(struct flow *flow, struct channel *guest);
