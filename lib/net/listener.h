/* TCP listeners on the host. */
#pragma once

#include "net/address.h"

/* TEXT is ADDRESS:PORT, or a port on the loopback. Port 0 is any. */
int listener_open(const char *text, struct error *err);

struct listener_text {
	char text[INET6_ADDRSTRLEN + 16];
};

/* Of the near end of any socket. One that is not TCP's has the port 0. */
uint16_t listener_port(int socket);
struct listener_text listener_name(int socket);
