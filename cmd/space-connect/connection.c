#include "connection.h"

#include <errno.h>
#include <netdb.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>

#include "base/encoding.h"
#include "base/file.h"
#include "base/text.h"
#include "net/address.h"
#include "net/link.h"

#define CONNECT_TIMEOUT_SECONDS 15

static bool is_loopback(const struct addrinfo *found)
{
	const union socket_address *where = (const void *)found->ai_addr;

	return found->ai_family == AF_INET
		       ? ntohl(where->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET
		       : IN6_IS_ADDR_LOOPBACK(&where->v6.sin6_addr);
}

static int connect_to_address(const struct addrinfo *found, struct error *err)
{
	static const struct timeval timeout = { .tv_sec = CONNECT_TIMEOUT_SECONDS };
	autoclose int fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);

	/* These timeouts cover connect(2) and the TLS handshake. */
	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
	send_without_delay(fd);
	if (fd < 0 || connect(fd, found->ai_addr, found->ai_addrlen) < 0)
		return fail_with_cause(err, EAGAIN, STATUS_FAILED,
				       "cannot connect: %s; check SPACE_HOST, and that space-serve "
				       "runs there",
				       strerror(errno == EINPROGRESS ? ETIMEDOUT : errno));
	return take_fd(&fd);
}

static int connect_to_host(const struct url *url, bool only_loopback, struct error *err)
{
	autofree char *port = format_string("%u", url->port);
	struct addrinfo *all;
	const int failure = getaddrinfo(url->host, port,
					&(struct addrinfo){ .ai_socktype = SOCK_STREAM }, &all);
	int fd = -1;

	if (failure)
		return fail_with_cause(err, EAGAIN, STATUS_FAILED, "cannot resolve %s: %s",
				       url->host, gai_strerror(failure));
	error_set(err, STATUS_INVALID,
		  "a token is never sent over plain HTTP to another machine; use https://");
	for (const struct addrinfo *found = all; found && fd < 0; found = found->ai_next)
		if (!only_loopback || is_loopback(found))
			fd = connect_to_address(found, err);
	freeaddrinfo(all);
	return fd;
}

static int trust_file(SSL_CTX *context, const char *path, struct error *err)
{
	autobuf struct buf contents = { 0 }, text = { 0 };
	bool has_certificate = false;

	if (file_read(AT_FDCWD, path, MAX_TEXT_FILE, &contents, err) < 0 ||
	    text_decode(&contents, &text, err) < 0)
		return fail(err, STATUS_INVALID, "SPACE_CA_FILE: %s", err->text);

	BIO *pem = or_abort(BIO_new_mem_buf(buf_string(&text), (int)text.size));

	for (X509 *found; (found = PEM_read_bio_X509_AUX(pem, NULL, NULL, NULL)); X509_free(found))
		has_certificate |= X509_STORE_add_cert(SSL_CTX_get_cert_store(context), found) == 1;
	BIO_free(pem);
	ERR_clear_error();
	return has_certificate ? 0
			       : fail(err, STATUS_INVALID,
				      "SPACE_CA_FILE: %s contains no PEM certificate", path);
}

static int create_tls(struct buffered_socket *server, const char *host, struct error *err)
{
	const char *ca_file = getenv("SPACE_CA_FILE");
	SSL_CTX *context = or_abort(SSL_CTX_new(TLS_client_method()));
	struct address address;

	SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
	SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
	SSL_CTX_set_mode(context,
			 SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
	if (!ca_file || !*ca_file)
		SSL_CTX_set_default_verify_paths(context);
	else if (trust_file(context, ca_file, err) < 0)
		return -1;
	server->tls = or_abort(SSL_new(context));

	const bool has_name =
		address_parse(host, &address)
			? X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(server->tls), host)
			: SSL_set1_host(server->tls, host) &&
				  SSL_set_tlsext_host_name(server->tls, host);

	return has_name ? 0 : fail(err, STATUS_INVALID, "'%.300s' is not a host name", host);
}

static int handshake(const struct buffered_socket *server, struct error *err)
{
	if (SSL_set_fd(server->tls, server->input) && SSL_connect(server->tls) == 1)
		return 0;

	const long verdict = SSL_get_verify_result(server->tls);
	const char *reason = ERR_reason_error_string(ERR_get_error());

	if (verdict != X509_V_OK)
		return fail(err, STATUS_FAILED,
			    "the server's certificate is not trusted: %s; use the name in the "
			    "certificate, and for a private CA set SPACE_CA_FILE",
			    X509_verify_cert_error_string(verdict));
	return fail_with_cause(err, EAGAIN, STATUS_FAILED,
			       "the TLS handshake failed: %s; check that the server has --cert",
			       reason ? reason : "no answer");
}

int connection_open(struct buffered_socket *server, const struct url *url, struct error *err)
{
	const bool is_secure = same(url->scheme, "https");

	if (is_secure && create_tls(server, url->host, err) < 0)
		return -1;
	server->input = server->output = connect_to_host(url, !is_secure, err);
	if (server->input < 0 || (is_secure && handshake(server, err) < 0))
		return -1;
	return fcntl(server->input, F_SETFL, O_NONBLOCK) < 0
		       ? fail_errno(err, "cannot set up the connection")
		       : 0;
}
