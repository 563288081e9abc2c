/*
 * Fuzzes the reading of the server name (SNI) and the protocols (ALPN) from a TLS ClientHello.
 * OpenSSL plays the upstream server, which must see the same name.
 */
#include "fuzz.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include "http/sniff_protocol.h"
#include "tls/client_hello.h"

static const char *our_name;
static bool compared;

/* NOLINTNEXTLINE(readability-non-const-parameter): OpenSSL's signature */
static int compare_names(SSL *ssl, int *alert, void *context)
{
	holds(same_or_null(SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name), our_name));
	compared = true;
	return SSL_TLSEXT_ERR_ALERT_FATAL;
}

/* Returns false if OpenSSL refuses the ClientHello before it looks at the name. */
static bool server_agrees(const struct buf *input, const char *name)
{
	static SSL_CTX *context;

	if (!context) {
		context = or_abort(SSL_CTX_new(TLS_server_method()));
		SSL_CTX_set_tlsext_servername_callback(context, compare_names);
	}

	SSL *ssl = or_abort(SSL_new(context));

	our_name = name;
	compared = false;
	SSL_set_bio(ssl, BIO_new_mem_buf(input->data, (int)input->size), BIO_new(BIO_s_null()));
	SSL_accept(ssl);
	SSL_free(ssl);
	ERR_clear_error();
	return compared;
}

static bool read_name(struct feed *feed, struct buf *transcript)
{
	autobuf struct buf in = { 0 };
	autoclienthello struct client_hello hello = { 0 };
	struct error err;
	int result = 0;

	while (!result && feed_more(feed, &in))
		result = client_hello_read(&in, &hello, &err);
	if (hello.name)
		buf_add_string(transcript, hello.name);
	holds(!client_hello_excludes_http(&hello) || hello.protocols.size >= 2);
	return result > 0;
}

bool fuzz(const struct buf *input)
{
	autobuf struct buf name = { 0 };

	if (!read_whole_and_in_pieces(input, read_name, &name))
		return false;
	holds(sniff_protocol(input) == SNIFFED_TLS);
	return server_agrees(input, name.size ? buf_string(&name) : NULL);
}
