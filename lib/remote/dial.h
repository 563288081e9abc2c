/* Finds the server that a client must use, and connects to it. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/cleanup.h"

struct dialer {
	const char *host;	 /* for messages */
	const char *socket_path; /* null for a server that is reached over HTTP */
	bool is_default;	 /* SPACE_HOST is not set */
	char *token;		 /* or null */
	pid_t helper;		 /* the space-connect process of the latest connection, or 0 */
};

#define autodialer CLEANUP(dialer_free)

/* Reads SPACE_HOST and the token. */
int dialer_open(struct dialer *dialer, struct error *err);
/*
 * Returns a socket for the protocol of protocol.h. Over HTTP this does not wait for the server, and
 * a failure to reach it arrives as REMOTE_FAILED. Its cause is EAGAIN if a retry may succeed.
 */
int dialer_connect(struct dialer *dialer, struct error *err);
void dialer_free(struct dialer *dialer);
