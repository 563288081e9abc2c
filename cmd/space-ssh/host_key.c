#include "host_key.h"

#include <arpa/inet.h>
#include <openssl/evp.h>
#include <string.h>

#include "api/signer.h"
#include "base/base64.h"

#define SIGNING_PURPOSE "ssh-host-key"

int host_key_derive(const struct sandbox_ref *sandbox, struct host_key *key, struct error *err)
{
	struct signer signer;
	size_t size = sizeof key->public_key;

	if (signer_load_or_create(sandbox->store, &signer, err) < 0)
		return -1;

	const struct signature secret = signer_sign(&signer, SIGNING_PURPOSE, sandbox->id);
	EVP_PKEY *pair =
		EVP_Digest(secret.text, strlen(secret.text), key->private_key, NULL, EVP_sha256(),
			   NULL)
			? EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, NULL, key->private_key,
						       sizeof key->private_key)
			: NULL;
	const bool derived = pair && EVP_PKEY_get_raw_public_key(pair, key->public_key, &size);

	EVP_PKEY_free(pair);
	return derived ? 0 : fail(err, STATUS_FAILED, "OpenSSL cannot create an Ed25519 host key");
}

/* Appends a string in the sense of RFC 4251. */
static void add_ssh_string(struct buf *out, const void *bytes, size_t size)
{
	const uint32_t length = htonl((uint32_t)size);

	buf_add(out, &length, sizeof length);
	buf_add(out, bytes, size);
}

static void add_key(struct buf *out, const void *bytes, size_t size)
{
	autobuf struct buf encoded = { 0 };

	add_ssh_string(&encoded, HOST_KEY_TYPE, strlen(HOST_KEY_TYPE));
	add_ssh_string(&encoded, bytes, size);
	base64_encode(out, encoded.data, encoded.size);
}

void host_key_add_public(struct buf *out, const struct host_key *key)
{
	add_key(out, key->public_key, sizeof key->public_key);
}

void host_key_add_private(struct buf *out, const struct host_key *key)
{
	autobuf struct buf pair = { 0 };

	buf_add(&pair, key->private_key, sizeof key->private_key);
	buf_add(&pair, key->public_key, sizeof key->public_key);
	add_key(out, pair.data, pair.size);
}
