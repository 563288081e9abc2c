/*
 * Keeps secrets out of one response. The origin writes to the veil, and what has been masked moves
 * on from there to the exchange's response.
 */
#pragma once

#include "exchange.h"
#include "http/coding.h"
#include "http/mask.h"

struct veil {
	struct mask mask;
	struct message raw;
	struct coding *coding;
	bool more;	   /* the coding has more to give */
	uint64_t pause_ms; /* the silence after which a likely tail is let go; 0 for none */
	deadline_t pause;  /* when what is held counts as having waited; NEVER if nothing does */

	/* gRPC and Connect, whose messages say how long they are. */
	bool grpc;
	unsigned prefix_seen;
	uint64_t message_left;
};

/* Returns the exchange's veil, which is made if need be. */
struct veil *veil_provide(struct exchange *exchange);
/* Lets a stream from a server that has proved its name, on SOCKET, pass on all when it pauses. */
void veil_heed_pauses(struct veil *veil, int socket);
void veil_remove(struct exchange *exchange);

/* Keeps a request from asking for a response that could not be searched. */
void veil_screen_request(struct fields *fields);
void veil_cover_head(const struct veil *veil, struct http_head *head);

/* Returns 1 if anything moved. PAUSED says that the origin is known to have nothing for us. */
int veil_step(struct exchange *exchange, bool paused, struct error *err);
