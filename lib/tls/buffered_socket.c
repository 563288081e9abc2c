#include "tls/buffered_socket.h"

#include <errno.h>
#include <limits.h>
#include <openssl/err.h>
#include <sys/socket.h>

#include "base/io.h"

/* Larger than a TLS record, so that OpenSSL never buffers bytes that poll() cannot see. */
#define CHUNK (64 << 10)
#define LINGER_MS 2000

static void read_input(struct buffered_socket *socket)
{
	if (!socket->tls) {
		const ssize_t got = buf_read(&socket->in, socket->input, CHUNK);

		socket->ended = got == 0 || (got < 0 && !errno_is_transient());
		return;
	}
	ERR_clear_error();

	const int got = SSL_read(socket->tls, buf_reserve(&socket->in, CHUNK), CHUNK);
	const int ssl_error = SSL_get_error(socket->tls, got);

	socket->in.size += got > 0 ? (size_t)got : 0;
	socket->read_wants_write = ssl_error == SSL_ERROR_WANT_WRITE;
	socket->ended =
		got <= 0 && ssl_error != SSL_ERROR_WANT_READ && ssl_error != SSL_ERROR_WANT_WRITE;
	socket->broken |= socket->ended && ssl_error != SSL_ERROR_ZERO_RETURN;
}

static ssize_t write_tls(struct buffered_socket *socket)
{
	struct buf *out = &socket->out;

	ERR_clear_error();

	const int sent =
		SSL_write(socket->tls, out->data, out->size < INT_MAX ? (int)out->size : INT_MAX);
	const int ssl_error = SSL_get_error(socket->tls, sent);

	socket->write_wants_read = ssl_error == SSL_ERROR_WANT_READ;
	errno = ssl_error == SSL_ERROR_WANT_READ || ssl_error == SSL_ERROR_WANT_WRITE ? EAGAIN
										      : EPIPE;
	if (sent > 0)
		buf_consume(out, (size_t)sent);
	return sent > 0 ? sent : -1;
}

void buffered_socket_send_pending(struct buffered_socket *socket)
{
	while (socket->out.size && !socket->broken) {
		const ssize_t sent =
			socket->tls ? write_tls(socket) : buf_write(&socket->out, socket->output);

		if (sent < 0) {
			socket->broken = !errno_is_transient();
			return;
		}
		socket->sent += (uint64_t)sent;
	}
}

void buffered_socket_prepare_poll(const struct buffered_socket *socket, bool reading,
				  struct pollfd fds[BUFFERED_SOCKET_POLL_FDS])
{
	const bool reads = reading && !socket->ended, writes = socket->out.size > 0;
	const bool in =
		(reads && !socket->read_wants_write) || (writes && socket->write_wants_read);
	const bool out =
		(writes && !socket->write_wants_read) || (reads && socket->read_wants_write);

	fds[0] = (struct pollfd){ in ? socket->input : -1, POLLIN, 0 };
	fds[1] = (struct pollfd){ socket->output, out ? POLLOUT : 0, 0 };
}

void buffered_socket_handle_poll(struct buffered_socket *socket, bool reading,
				 const struct pollfd fds[BUFFERED_SOCKET_POLL_FDS])
{
	if (reading && !socket->ended &&
	    (fds[0].revents || (fds[1].revents && socket->read_wants_write)))
		read_input(socket);
	if (fds[0].revents || fds[1].revents)
		buffered_socket_send_pending(socket);
	socket->broken |= (fds[1].revents & (POLLERR | POLLHUP | POLLNVAL)) != 0;
}

/*
 * Polls once and moves what it can. Returns -1, with errno set, if the connection has ended or the
 * deadline has passed.
 */
static int poll_once(struct buffered_socket *socket, bool reading, deadline_t deadline)
{
	struct pollfd fds[BUFFERED_SOCKET_POLL_FDS + 1] = {
		[BUFFERED_SOCKET_POLL_FDS] = { reading ? socket->cancel : -1, 0, 0 }
	};
	const int left = deadline_left(deadline);

	errno = socket->broken || (reading && socket->ended) ? EPIPE : ETIMEDOUT;
	if (errno == EPIPE || !left)
		return -1;
	buffered_socket_prepare_poll(socket, reading, fds);
	poll(fds, COUNT(fds), left);
	buffered_socket_handle_poll(socket, reading, fds);
	socket->ended |= fds[BUFFERED_SOCKET_POLL_FDS].revents != 0;
	return 0;
}

int buffered_socket_wait_input(struct buffered_socket *socket, deadline_t deadline)
{
	for (const size_t before = socket->in.size; socket->in.size == before;)
		if (poll_once(socket, true, deadline) < 0)
			return -1;
	return 0;
}

int buffered_socket_flush(struct buffered_socket *socket, uint64_t stall_ms)
{
	deadline_t deadline = deadline_in(stall_ms);

	buffered_socket_send_pending(socket);
	for (uint64_t before = socket->sent; socket->out.size; before = socket->sent) {
		if (poll_once(socket, false, deadline) < 0) {
			socket->broken = true;
			return -1;
		}
		deadline = socket->sent > before ? deadline_in(stall_ms) : deadline;
	}
	return 0;
}

void buffered_socket_close(struct buffered_socket *socket)
{
	const deadline_t deadline = deadline_in(LINGER_MS);

	if (socket->tls && !socket->broken)
		SSL_shutdown(socket->tls);
	if (shutdown(socket->output, SHUT_WR) == 0)
		while (buffered_socket_wait_input(socket, deadline) == 0)
			buf_consume(&socket->in, socket->in.size);
}
