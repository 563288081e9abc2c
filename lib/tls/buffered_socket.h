/*
 * Buffered I/O on the connection to the socket, with or without TLS. No function here blocks unless
 * its comment says so.
 */
#pragma once

#include <poll.h>

#include <openssl/ssl.h>

#include "base/buf.h"
#include "base/clock.h"

struct buffered_socket {
	int input, output;
	int cancel;	/* every wait for input ends when this socket hangs up */
	SSL *tls;	/* null for plain HTTP */
	bool on_socket; /* a network socket, where end-of-file means that the peer has left */
	struct buf in, out;
	bool ended;				 /* the peer will send nothing more */
	bool broken;				 /* nothing more can be sent to the peer */
	bool read_wants_write, write_wants_read; /* see SSL_get_error(3) */
	uint64_t sent;
};

#define BUFFERED_SOCKET_POLL_FDS 2

/* The first function fills in FDS for poll(). The second reads and writes as the result allows. */
void buffered_socket_prepare_poll(const struct buffered_socket *socket, bool reading,
				  struct pollfd fds[BUFFERED_SOCKET_POLL_FDS]);
void buffered_socket_handle_poll(struct buffered_socket *socket, bool reading,
				 const struct pollfd fds[BUFFERED_SOCKET_POLL_FDS]);
void buffered_socket_send_pending(struct buffered_socket *socket);

/* Waits until `in` has grown. Fails with errno ETIMEDOUT, or with EPIPE if the peer has gone. */
int buffered_socket_wait_input(struct buffered_socket *socket, deadline_t deadline);
/* Waits until all of `out` has been sent. Fails if nothing could be sent for STALL_MS. */
int buffered_socket_flush(struct buffered_socket *socket, uint64_t stall_ms);
/*
 * Shuts the connection down, and discards input for up to 2 seconds, so that a TCP reset does not
 * overtake the last reply.
 */
void buffered_socket_close(struct buffered_socket *socket);
