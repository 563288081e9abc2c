/*
 * A stream of frames in both directions that can continue on a new connection. Each side keeps what
 * it has sent until the peer acknowledges it. After a reconnection, each side tells the other how
 * many bytes it has received, and sending continues from there.
 */
#pragma once

#include <poll.h>

#include "base/clock.h"
#include "remote/protocol.h"

/* Acknowledgements are sent at least this often, so silence means that the connection is lost. */
#define HEARTBEAT_INTERVAL SECONDS(5)

struct resumable {
	int socket;	 /* owned; -1 while there is no connection */
	bool can_resume; /* if false, nothing is kept and nothing is acknowledged */
	bool cannot_send;

	struct buf out;	     /* not yet acknowledged; callers append whole frames */
	uint64_t out_offset; /* the position of `out` in the stream */
	size_t out_sent;     /* how much of `out` this connection has been given */

	struct buf in;
	size_t in_taken; /* the size of the frame that resumable_next() last returned */
	uint64_t received, acknowledged;
	deadline_t heartbeat, heard_at;
};

/* Sends what the socket accepts, with an acknowledgement if one is due. */
void resumable_send(struct resumable *stream);
/* Returns what to poll for, and brings *DEADLINE forward to the next heartbeat. */
struct pollfd resumable_pollfd(const struct resumable *stream, deadline_t *deadline);
/* Reads once. If the connection has ended, closes the socket. */
void resumable_receive(struct resumable *stream);
/*
 * Returns 1 and the next FRAME, which is valid until the next call on the stream, or 0 if no frame
 * is complete. A frame longer than LIMIT is an error.
 */
int resumable_next(struct resumable *stream, size_t limit, struct frame *frame, struct error *err);
/* Continues on SOCKET, which the stream then owns. The peer has received PEER_RECEIVED bytes. */
int resumable_continue(struct resumable *stream, int socket, uint64_t peer_received,
		       struct error *err);
void resumable_free(struct resumable *stream);
