#include "tls_intercept.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "config.h"

#define CACHE_SLOTS 256

static const unsigned char alpn_protocols[] = "\x02h2\x08http/1.1";
#define ALPN_HTTP1_OFFSET 3

/* A cache slot is chosen by the hash of the key, and a new entry evicts the old one. */
struct slot {
	char *key;
	void *value;
};

static struct {
	SSL_CTX *server, *client;
	pthread_once_t roots_loaded;
	pthread_mutex_t lock;
	struct slot certificates[CACHE_SLOTS], sessions[CACHE_SLOTS];
	int key_index;
} tls = { .roots_loaded = PTHREAD_ONCE_INIT, .lock = PTHREAD_MUTEX_INITIALIZER };

/* Call with the lock held. */
static void *cache_get(const struct slot *cache, const char *key)
{
	const struct slot *slot = &cache[text_hash(key) % CACHE_SLOTS];

	return slot->key && same(slot->key, key) ? slot->value : NULL;
}

/* Returns the evicted value, for the caller to free. */
static void *cache_put(struct slot *cache, const char *key, void *value)
{
	struct slot *slot = &cache[text_hash(key) % CACHE_SLOTS];

	pthread_mutex_lock(&tls.lock);

	const struct slot old = *slot;

	*slot = (struct slot){ copy_string(key), value };
	pthread_mutex_unlock(&tls.lock);
	free(old.key);
	return old.value;
}

static int choose_protocol(SSL *server, const unsigned char **chosen, unsigned char *size,
			   const unsigned char *offered, unsigned offered_size, void *unused)
{
	const struct buf *other = SSL_get_app_data(server);
	const unsigned char *known =
		other->size ? (const unsigned char *)other->data : alpn_protocols;
	const size_t known_size = other->size ? other->size : sizeof alpn_protocols - 1;

	if (offered_size &&
	    SSL_select_next_proto((unsigned char **)chosen, size, known, (unsigned)known_size,
				  offered, offered_size) == OPENSSL_NPN_NEGOTIATED)
		return SSL_TLSEXT_ERR_OK;
	return SSL_TLSEXT_ERR_NOACK;
}

static int keep_session(SSL *client, SSL_SESSION *session)
{
	SSL_SESSION_free(cache_put(tls.sessions, SSL_get_ex_data(client, tls.key_index), session));
	return 1;
}

static void free_key(void *parent, void *key, CRYPTO_EX_DATA *data, int index, long number,
		     void *pointer)
{
	free(key);
}

static void load_roots(void)
{
	if (!config.roots.size)
		return;

	BIO *text = or_abort(BIO_new_mem_buf(config.roots.data, (int)config.roots.size));

	/*
	 * Some hosts store trust settings with each certificate, and the _AUX form reads those too.
	 */
	for (X509 *root; (root = PEM_read_bio_X509_AUX(text, NULL, NULL, NULL)); X509_free(root))
		X509_STORE_add_cert(SSL_CTX_get_cert_store(tls.client), root);
	BIO_free(text);
	ERR_clear_error();
}

int tls_init(struct error *err)
{
	/* The host's openssl.cnf is meant for the host's own programs, so it is not loaded. */
	OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_LOAD_SSL_STRINGS, NULL);
	tls.server = SSL_CTX_new(TLS_server_method());
	tls.client = SSL_CTX_new(TLS_client_method());
	if (!tls.server || !tls.client)
		return fail(err, STATUS_FAILED, "cannot create an OpenSSL TLS context");
	for (SSL_CTX *const *context = (SSL_CTX *const[]){ tls.server, tls.client, NULL }; *context;
	     context++) {
		SSL_CTX_set_min_proto_version(*context, TLS1_2_VERSION);
		SSL_CTX_set_mode(*context, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
		SSL_CTX_set_options(*context, SSL_OP_NO_RENEGOTIATION);
	}
	SSL_CTX_set_alpn_select_cb(tls.server, choose_protocol, NULL);
	SSL_CTX_set_session_cache_mode(tls.server, SSL_SESS_CACHE_OFF);
	/*
	 * Creating a session ticket takes longer than resumption would save on the link to the
	 * guest.
	 */
	SSL_CTX_set_num_tickets(tls.server, 0);
	SSL_CTX_set_options(tls.server, SSL_OP_NO_TICKET);

	SSL_CTX_set_verify(tls.client, SSL_VERIFY_PEER, NULL);
	X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(tls.client), X509_V_FLAG_PARTIAL_CHAIN);
	SSL_CTX_set_security_level(tls.client, 2);
	SSL_CTX_set_session_cache_mode(tls.client,
				       SSL_SESS_CACHE_CLIENT | SSL_SESS_CACHE_NO_INTERNAL);
	SSL_CTX_sess_set_new_cb(tls.client, keep_session);
	tls.key_index = SSL_get_ex_new_index(0, NULL, NULL, NULL, free_key);
	return 0;
}

SSL *tls_server(const char *name, const struct buf *protocol)
{
	SSL *server = or_abort(SSL_new(tls.server));

	pthread_mutex_lock(&tls.lock);

	X509 *certificate = cache_get(tls.certificates, name);
	const bool fresh =
		certificate && X509_cmp_current_time(X509_get0_notAfter(certificate)) > 0;

	if (fresh)
		X509_up_ref(certificate);
	pthread_mutex_unlock(&tls.lock);
	if (!fresh) {
		certificate = ca_issue(&config.ca, name);
		if (certificate && X509_up_ref(certificate))
			X509_free(cache_put(tls.certificates, name, certificate));
	}

	const bool ready = certificate && SSL_set_app_data(server, (void *)protocol) &&
			   SSL_use_cert_and_key(server, certificate, config.ca.leaf_key, NULL, 1);

	X509_free(certificate);
	SSL_set_accept_state(server);
	if (ready)
		return server;
	SSL_free(server);
	return NULL;
}

SSL *tls_client(const char *name, uint16_t port, enum alpn_offer offer)
{
	/*
	 * Parsing the roots takes longer than all the rest of start-up, so it is done on first use.
	 */
	pthread_once(&tls.roots_loaded, load_roots);

	SSL *client = or_abort(SSL_new(tls.client));
	const unsigned skipped = offer == ALPN_HTTP2_AND_HTTP1 ? 0 : ALPN_HTTP1_OFFSET;
	char *key = format_string("%s:%u", name, port);

	SSL_set_hostflags(client, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
	/*
	 * These fail only when memory runs out, and a client that verifies no name must never run.
	 */
	if (!SSL_set_ex_data(client, tls.key_index, key) || !SSL_set1_host(client, name) ||
	    !SSL_set_tlsext_host_name(client, (char *)name) ||
	    (offer != ALPN_NONE && SSL_set_alpn_protos(client, alpn_protocols + skipped,
						       sizeof alpn_protocols - 1 - skipped) != 0))
		abort();
	pthread_mutex_lock(&tls.lock);
	SSL_set_session(client, cache_get(tls.sessions, key));
	pthread_mutex_unlock(&tls.lock);
	SSL_set_connect_state(client);
	return client;
}

bool tls_chose_h2(const SSL *ssl)
{
	const unsigned char *chosen;
	unsigned size;

	SSL_get0_alpn_selected(ssl, &chosen, &size);
	return size == 2 && memcmp(chosen, "h2", 2) == 0;
}
