/* Masks what a WebSocket's server sends, across fragments too. Every frame keeps its size. */
#pragma once

#include <stdint.h>

#include "http/mask.h"

/* Set `mask`, which is borrowed, and leave the rest zero. */
struct websocket {
	struct mask *mask;
	struct buf in;
	uint64_t unread;	   /* of the frame that is arriving */
	bool final;		   /* that frame ends a message */
	struct buf heads, payload; /* what waits to be put together again */
	uint64_t unwritten;	   /* of the frame that is leaving */
};

/* Consumes all of IN. Returns false for a frame that cannot be searched. */
bool websocket_pass(struct websocket *socket, struct buf *in, struct buf *out);
void websocket_free(struct websocket *socket);
