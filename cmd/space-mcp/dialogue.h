/* The conversation with the client. */
#pragma once

#include "inbox.h"
#include "server.h"

#define MAX_CALLS 64

/* A tools/call that is under way. */
struct pending {
	struct json *id;    /* null once it is cancelled */
	struct json *token; /* for progress, or null */
	bool stateless;
	uint64_t ticks;
	deadline_t next_tick;
	struct buf result;
};

struct dialogue {
	const struct server *server;
	struct buf out;
	bool initialized;
	struct pending calls[MAX_CALLS];
	int workers[MAX_CALLS + 1]; /* the socket of each call, or -1; and last our stdout */
};

/* protocol.c */

void protocol_receive(struct dialogue *dialogue, const struct letter *letter);
void protocol_tick(struct dialogue *dialogue, struct pending *call);
/* For a call whose worker has ended. */
void protocol_conclude(struct dialogue *dialogue, struct pending *call);
