/* The bytes of a connection, in the clear or under TLS. Nothing here waits unless it says so. */
#pragma once

#include <poll.h>

#include "../server.h"

struct client {
	int input, output;
	int monitor;	/* every wait ends when this hangs up */
	SSL *tls;	/* or null */
	bool on_socket; /* of the network, where the end of its input means that it has left */
	struct buf in, out;
	bool ended;				 /* it will send no more */
	bool broken;				 /* and can be sent no more */
	bool read_needs_room, write_needs_bytes; /* as TLS sometimes does */
	uint64_t sent;
};

#define CLIENT_WATCHES 2

/* Fills in what to poll for; and acts on the result. */
void client_watch(const struct client *client, bool reading, struct pollfd fds[CLIENT_WATCHES]);
void client_serve(struct client *client, bool reading, const struct pollfd fds[CLIENT_WATCHES]);
void client_push(struct client *client);

/* Waits for more to be `in`. Fails with errno ETIMEDOUT, or another if it has gone. */
int client_await(struct client *client, deadline_t deadline);
/* Waits until all that is `out` has gone, or nothing has for STALL_MS. */
int client_flush(struct client *client, uint64_t stall_ms);
/* Ends the connection so that what was sent is not overtaken by a reset. */
void client_close(struct client *client);
