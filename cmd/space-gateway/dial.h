/* Connections to the outside. */
#pragma once

#include "channel.h"
#include "config.h"

/* Returns a socket that has begun to connect, or -1 with errno set. */
int dial_start(const struct endpoint *to, int type);

enum manner {
	DIAL_PATIENTLY,
	DIAL_HASTILY,	    /* there are other addresses to try */
	DIAL_IN_BACKGROUND, /* do not wait for the outcome, where that is possible */
};

/*
 * Connects CHANNEL to the address in a question that has been allowed. With an upstream proxy it
 * connects to that instead, and asks for a tunnel if TUNNEL is set.
 */
int dial(struct flow *flow, const struct question *question, enum manner manner, bool tunnel,
	 struct channel *channel, struct error *err);

/* HOST:PORT, as the proxy is to be told. */
char *dial_authority(const struct question *question);
