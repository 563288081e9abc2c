/*
 * Carries several byte streams over one stream of frames. On each side, a channel may have a source
 * that it reads and a sink that it writes. A side sends only as many bytes as the other has granted
 * it credit for, so a blocked sink delays neither the other channels nor a signal.
 */
#pragma once

#include <poll.h>

#include "base/clock.h"
#include "base/stdio_writer.h"
#include "remote/protocol.h"

#define CHANNEL_WINDOW (1 * MIB)
#define CHANNEL_POLL_FDS (2 * CHANNEL_COUNT)

/* The descriptors are borrowed, and are -1 if that direction is unused or over. */
struct channel {
	int source;
	uint64_t credit;
	int read_error; /* an errno value; the peer has not been told of an end of file */
	bool drains;	/* the source ends as soon as it has nothing to read */

	struct stdio_writer sink;
	struct buf pending;
	size_t credit_owed;
	bool peer_ended;
	int write_error;
	bool lost_data; /* after `write_error` */

	bool is_socket; /* an end is passed on with shutdown(2) */
};

struct channels {
	struct channel items[CHANNEL_COUNT];
	struct buf *out; /* where frames for the peer are appended */
};

/* CHANNEL_STDIN starts without credit, and the others with CHANNEL_WINDOW. */
void channels_init(struct channels *channels, struct buf *out);
void channels_attach(struct channels *channels, enum remote_channel index, int source, int sink);
void channels_grant(const struct channels *channels, enum remote_channel index, uint64_t credit);

/* Returns 1 if FRAME concerns a channel and has been handled, and 0 for any other frame. */
int channels_handle_frame(struct channels *channels, const struct frame *frame, struct error *err);
/* The first function fills in FDS and *DEADLINE for poll(), and the next two act on the result. */
void channels_prepare_poll(const struct channels *channels, struct pollfd fds[CHANNEL_POLL_FDS],
			   deadline_t *deadline);
void channels_read(struct channels *channels, const struct pollfd fds[CHANNEL_POLL_FDS]);
void channels_write(struct channels *channels, const struct pollfd fds[CHANNEL_POLL_FDS]);
void channels_free(struct channels *channels);
