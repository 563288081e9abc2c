#include "channel.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <string.h>
#include <sys/socket.h>

#include "base/io.h"
#include "config.h"
#include "net/link.h"
#include "tenant_limits.h"
#include "tls/trusted_roots.h"

#define RECORD_SIZE (16 << 10)
#define HANDSHAKE_TIMEOUT SECONDS(60)

/* OpenSSL reads and writes the channel's queues, so that one system call carries many records. */
static BIO_METHOD *queue_bio_method;

static int read_wire(BIO *bio, char *bytes, size_t size, size_t *got)
{
	struct buf *wire = &((struct channel *)BIO_get_data(bio))->wire_in;

	BIO_clear_retry_flags(bio);
	*got = size < wire->size ? size : wire->size;
	if (!*got) {
		BIO_set_retry_read(bio);
		return 0;
	}
	memcpy(bytes, wire->data, *got);
	buf_consume(wire, *got);
	return 1;
}

static int write_wire(BIO *bio, const char *bytes, size_t size, size_t *written)
{
	buf_add(&((struct channel *)BIO_get_data(bio))->wire_out, bytes, size);
	*written = size;
	return 1;
}

static long control_wire(BIO *bio, int command, long number, void *pointer)
{
	return command == BIO_CTRL_FLUSH;
}

void channels_init(void)
{
	queue_bio_method = or_abort(BIO_meth_new(BIO_TYPE_SOURCE_SINK, "queues"));
	BIO_meth_set_read_ex(queue_bio_method, read_wire);
	BIO_meth_set_write_ex(queue_bio_method, write_wire);
	BIO_meth_set_ctrl(queue_bio_method, control_wire);
}

static void end_reading(struct channel *channel, const char *error)
{
	channel->read_ended = true;
	channel->error = channel->error ? channel->error : error;
}

static const char *tls_error(const SSL *tls)
{
	const long verified = SSL_get_verify_result(tls);
	const char *reason = ERR_reason_error_string(ERR_peek_last_error());

	ERR_clear_error();
	if (verified != X509_V_OK && !config.roots.size)
		return "the host has no CA certificates to verify the server with; " NO_TRUSTED_ROOTS_HINT;
	return verified != X509_V_OK ? X509_verify_cert_error_string(verified)
	       : reason		     ? reason
				     : "unknown TLS error";
}

/* This also drives the handshake. */
static void decrypt_input(struct channel *channel)
{
	size_t got;

	do {
		if (!SSL_read_ex(channel->tls,
				 buf_reserve(&channel->in, channel->wire_in.size + RECORD_SIZE),
				 RECORD_SIZE, &got)) {
			const int cause = SSL_get_error(channel->tls, 0);

			if (cause != SSL_ERROR_WANT_READ)
				end_reading(channel, cause == SSL_ERROR_ZERO_RETURN
							     ? NULL
							     : tls_error(channel->tls));
			return;
		}
		channel->in.size += got;
	} while (channel->wire_in.size || SSL_has_pending(channel->tls));
}

void channel_start_tls(struct channel *channel, SSL *tls)
{
	BIO *bio = or_abort(BIO_new(queue_bio_method));

	BIO_set_data(bio, channel);
	BIO_set_init(bio, 1);
	SSL_set_bio(tls, bio, bio);
	channel->tls = tls;
	buf_move(&channel->wire_in, &channel->in, channel->in.size);
	decrypt_input(channel);
}

size_t channel_backlog(const struct channel *channel)
{
	return channel->out.size + channel->wire_out.size;
}

struct pollfd channel_pollfd(const struct channel *channel)
{
	/*
	 * A peer can make TLS generate replies, so stop reading from a peer that does not read
	 * them.
	 */
	const bool reads = !channel->read_ended && channel->in.size < QUEUE_LIMIT &&
			   channel->wire_out.size < (size_t)4 * QUEUE_LIMIT;
	const bool writes = !channel->write_closed &&
			    (channel->tls ? channel->wire_out.size : channel->out.size);
	/*
	 * Even with no events the socket is polled for a reset, unless it has already closed or
	 * failed.
	 */
	const bool watched = reads || writes || !(channel->write_closed || channel->error);

	return (struct pollfd){ watched ? channel->fd : -1,
				(short)((reads ? POLLIN : 0) | (writes ? POLLOUT : 0)), 0 };
}

void channel_receive(struct channel *channel, short events)
{
	if (!(events & (POLLIN | POLLERR | POLLHUP)))
		return;
	if (channel->read_ended) {
		end_reading(channel, strerrordesc_np(ECONNRESET));
		return;
	}

	const ssize_t got =
		buf_read(channel->tls ? &channel->wire_in : &channel->in, channel->fd, QUEUE_LIMIT);

	if (got > 0 && channel->tls) {
		decrypt_input(channel);
	} else if (got == 0 || (got < 0 && !errno_is_transient())) {
		channel->truncated = channel->tls != NULL;
		end_reading(channel, got ? strerrordesc_np(errno) : channel->send_error);
	}
}

static void stop_sending(struct channel *channel)
{
	channel->write_closed = true;
	buf_free(&channel->out);
	buf_free(&channel->wire_out);
}

void channel_send_failed(struct channel *channel)
{
	/* The kernel reports a reset only once, so the next read would look like a clean EOF. */
	channel->send_error = strerrordesc_np(errno);
	if (channel->read_ended)
		end_reading(channel, channel->send_error);
	stop_sending(channel);
}

static void encrypt_output(struct channel *channel)
{
	size_t written;

	if (!channel->out.size || (!SSL_is_init_finished(channel->tls) && !channel->error))
		return;
	buf_reserve(&channel->wire_out, channel->out.size + channel->out.size / 256 + 64);
	if (channel->error ||
	    !SSL_write_ex(channel->tls, channel->out.data, channel->out.size, &written))
		ERR_clear_error();
	buf_consume(&channel->out, channel->out.size);
}

bool channel_send(struct channel *channel)
{
	struct buf *wire = channel->tls ? &channel->wire_out : &channel->out;
	const size_t before = channel_backlog(channel);

	if (!channel->write_closed && channel->tls)
		encrypt_output(channel);

	const ssize_t sent = wire->size && !channel->write_closed ? buf_send(wire, channel->fd) : 0;

	if (sent < 0 && !errno_is_transient())
		channel_send_failed(channel);
	if (channel->write_closed) {
		stop_sending(channel);
		return before > 0;
	}
	if (channel->closing && !channel_backlog(channel)) {
		shutdown(channel->fd, SHUT_WR);
		stop_sending(channel);
		return true;
	}
	return sent > 0;
}

void channel_finish(struct channel *channel, bool orderly)
{
	if (channel->closing)
		return;
	if (channel->tls && SSL_is_init_finished(channel->tls) && !channel->error) {
		encrypt_output(channel);
		if (orderly)
			SSL_shutdown(channel->tls);
		ERR_clear_error();
	}
	channel->closing = true;
}

void channel_trim(struct channel *channel)
{
	struct buf *const all[] = { &channel->in, &channel->out, &channel->wire_in,
				    &channel->wire_out };

	for (size_t i = 0; i < COUNT(all); i++)
		if (!all[i]->size)
			buf_free(all[i]);
}

void channel_close(struct channel *channel, bool reset)
{
	if (reset && channel->fd >= 0)
		reset_on_close(channel->fd);
	/* Without this, OpenSSL would not allow the session to be resumed. */
	if (channel->tls && !channel->error)
		SSL_set_shutdown(channel->tls, SSL_SENT_SHUTDOWN);
	SSL_free(channel->tls);
	tenant_forget_socket(channel->fd, reset);
	close_fd(&channel->fd);
	buf_free(&channel->in);
	buf_free(&channel->wire_in);
	stop_sending(channel);
	*channel = (struct channel){ .fd = -1, .read_ended = true, .write_closed = true };
}

int channel_await(struct flow *flow, struct channel *channel, deadline_t deadline)
{
	channel_send(channel);
	channel_trim(channel);

	const struct pollfd watch = channel_pollfd(channel);

	if (flow_wait(flow, watch.fd, watch.events, deadline) < 0)
		return -1;
	channel_receive(channel, channel->read_ended ? 0 : POLLIN);
	return 0;
}

int channel_handshake(struct flow *flow, struct channel *channel, struct error *err)
{
	const deadline_t deadline = deadline_in(HANDSHAKE_TIMEOUT);

	while (!SSL_is_init_finished(channel->tls) && !channel->read_ended)
		if (channel_await(flow, channel, deadline) < 0)
			return fail_errno(err, "TLS handshake failed");
	/*
	 * The gateway sends nothing after a client's last handshake message, and the client may
	 * delay its request until that message is acknowledged.
	 */
	setsockopt(channel->fd, IPPROTO_TCP, TCP_QUICKACK, &(int){ 1 }, sizeof(int));
	if (SSL_is_init_finished(channel->tls) && !channel->error)
		return 0;
	channel_send(channel); /* sends the TLS alert */
	return fail(err, STATUS_FAILED, "TLS handshake failed: %s",
		    channel->error ? channel->error : "the peer closed the connection");
}
