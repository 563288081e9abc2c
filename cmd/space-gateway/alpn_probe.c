#include "alpn_probe.h"

#include <openssl/ssl.h>
#include <stdlib.h>

#include "base/text.h"

#define CACHE_SLOTS 32
#define CACHE_TIME SECONDS(60)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct entry {
	char *key;
	struct buf chosen;
	deadline_t expires;
} cache[CACHE_SLOTS];

static char *cache_key(const struct connection *connection, const char *name,
		       const struct buf *offered)
{
	autofree char *digits = allocate(2 * offered->size + 1);

	hex_encode(digits, (const uint8_t *)offered->data, offered->size);
	return format_string("%s %s:%u %s", name, address_format(&connection->address).text,
			     connection->port, digits);
}

static bool cache_get(const char *key, struct buf *chosen)
{
	const struct entry *entry = &cache[text_hash(key) % CACHE_SLOTS];

	pthread_mutex_lock(&lock);
	if (same_or_null(entry->key, key) && deadline_left(entry->expires))
		buf_add(chosen, entry->chosen.data, entry->chosen.size);
	pthread_mutex_unlock(&lock);
	return chosen->size > 0;
}

static void cache_put(const char *key, const struct buf *chosen)
{
	struct entry *entry = &cache[text_hash(key) % CACHE_SLOTS];

	pthread_mutex_lock(&lock);
	free(entry->key);
	buf_free(&entry->chosen);
	*entry = (struct entry){ .key = copy_string(key), .expires = deadline_in(CACHE_TIME) };
	buf_add(&entry->chosen, chosen->data, chosen->size);
	pthread_mutex_unlock(&lock);
}

/*
 * The certificate is not verified: no data is sent, and the server may have a CA that only the
 * guest knows. The client has its own context, so that no verifying client can resume its session.
 */
static SSL *new_client(const char *name, const struct buf *offered)
{
	SSL_CTX *context = or_abort(SSL_CTX_new(TLS_client_method()));
	SSL *client = or_abort(SSL_new(context));

	SSL_CTX_free(context);
	SSL_set_tlsext_host_name(client, (char *)name);
	SSL_set_alpn_protos(client, (const unsigned char *)offered->data, (unsigned)offered->size);
	SSL_set_connect_state(client);
	return client;
}

static void ask_server(struct flow *flow, struct channel *server, SSL *client, struct buf *chosen)
{
	const unsigned char *protocol;
	unsigned size;

	channel_start_tls(server, client);
	/* A server that demands a client certificate fails the handshake, but has chosen by then.
	 */
	channel_handshake(flow, server, &(struct error){ 0 });
	SSL_get0_alpn_selected(client, &protocol, &size);
	if (size) {
		buf_add(chosen, &(uint8_t){ (uint8_t)size }, 1);
		buf_add(chosen, protocol, size);
	}
	channel_finish(server, true);
	channel_send(server);
}

int alpn_probe(struct connection *connection, struct authorization authorization,
	       const struct buf *offered, struct buf *chosen)
{
	autofree char *key = cache_key(connection, authorization.query.name, offered);
	struct channel server = CHANNEL(-1);
	struct grant grant = { 0 };
	struct error err;

	if (cache_get(key, chosen))
		return 0;

	const int result =
		authorize_and_connect(connection, &authorization, true, &grant, &server, &err);

	connection->flow->connecting_grant = &grant;
	if (result == 0)
		ask_server(connection->flow, &server, new_client(authorization.query.name, offered),
			   chosen);
	connection->flow->connecting_grant = NULL;
	if (chosen->size)
		cache_put(key, chosen);
	grant_release(connection->flow, &grant);
	channel_close(&server, false);
	return result;
}
