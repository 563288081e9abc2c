/* OpenSSL 3 has no way but these deprecated ones, short of a whole provider, to delegate a key. */
#define OPENSSL_SUPPRESS_DEPRECATED

#include "tls_key.h"

#include <openssl/err.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/io.h"
#include "base/text.h"
#include "base/units.h"
#include "json/build.h"

#define MAX_KEY_FILE MIB
#define MAX_SIGNED_BYTES 2048 /* enough for an RSA key of 16384 bits */

static struct ipc_channel *monitor;

static struct json *json_of_hex(const uint8_t *bytes, size_t size)
{
	autofree char *digits = allocate(2 * size + 1);

	hex_encode(digits, bytes, size);
	return json_of_string(digits);
}

/* Returns the number of bytes, or 0 if the field is malformed or has more than CAPACITY bytes. */
static size_t read_hex(const struct json *object, const char *key, uint8_t *bytes, size_t capacity)
{
	const char *digits = json_string(object, key, "");
	const size_t size = strlen(digits) / 2;

	return size <= capacity && hex_decode(bytes, size, digits) ? size : 0;
}

/* Returns the size of the signature, or 0. */
static size_t request_signature(const uint8_t *data, size_t size, uint8_t *signature,
				size_t capacity)
{
	struct json *call = OBJECT({ "verb", json_of_number(VERB_TLS_SIGN) },
				   { "data", json_of_hex(data, size) });
	autojson struct json *answer =
		ipc_channel_send(monitor, call, -1) < 0 ? NULL : ipc_channel_receive(monitor, NULL);

	return read_hex(json_get(answer, "result"), "signature", signature, capacity);
}

static int sign_rsa(int size, const uint8_t *data, uint8_t *signature, RSA *key, int padding)
{
	const int block_size = RSA_size(key);
	autofree uint8_t *block = allocate((size_t)block_size);
	const int padded = padding == RSA_NO_PADDING
				   ? RSA_padding_add_none(block, block_size, data, size)
				   : RSA_padding_add_PKCS1_type_1(block, block_size, data, size);

	return padded && request_signature(block, (size_t)block_size, signature, (size_t)block_size)
		       ? block_size
		       : -1;
}

static int sign_ecdsa(int type, const uint8_t *digest, int size, uint8_t *signature,
		      unsigned *signature_size, const BIGNUM *inverse, const BIGNUM *r, EC_KEY *key)
{
	*signature_size = (unsigned)request_signature(digest, (size_t)size, signature,
						      (size_t)ECDSA_size(key));
	return *signature_size > 0;
}

static int sign_eddsa(EVP_MD_CTX *context, uint8_t *signature, size_t *signature_size,
		      const uint8_t *message, size_t size)
{
	const EVP_PKEY *key = EVP_PKEY_CTX_get0_pkey(EVP_MD_CTX_get_pkey_ctx(context));

	*signature_size = signature ? request_signature(message, size, signature, *signature_size)
				    : (size_t)EVP_PKEY_get_size(key);
	return *signature_size > 0;
}

static EVP_PKEY *delegate_rsa(EVP_PKEY *public_key)
{
	static RSA_METHOD *method;
	RSA *shared = or_abort(EVP_PKEY_get1_RSA(public_key));
	RSA *copy = or_abort(RSAPublicKey_dup(shared));
	EVP_PKEY *key = or_abort(EVP_PKEY_new());

	if (!method)
		RSA_meth_set_priv_enc(method = or_abort(RSA_meth_dup(RSA_PKCS1_OpenSSL())),
				      sign_rsa);
	RSA_free(shared);
	RSA_set_method(copy, method);
	EVP_PKEY_assign(key, EVP_PKEY_get_base_id(public_key), copy);
	return key;
}

static EVP_PKEY *delegate_ecdsa(EVP_PKEY *public_key)
{
	static EC_KEY_METHOD *method;
	EC_KEY *shared = or_abort(EVP_PKEY_get1_EC_KEY(public_key));
	EC_KEY *copy = or_abort(EC_KEY_dup(shared));
	EVP_PKEY *key = or_abort(EVP_PKEY_new());

	if (!method)
		EC_KEY_METHOD_set_sign(method = or_abort(EC_KEY_METHOD_new(EC_KEY_OpenSSL())),
				       sign_ecdsa, NULL, NULL);
	EC_KEY_free(shared);
	EC_KEY_set_method(copy, method);
	EVP_PKEY_assign_EC_KEY(key, copy);
	return key;
}

/* An EdDSA key cannot have a method of its own, so this replaces the whole algorithm's. */
static void delegate_eddsa(int type)
{
	EVP_PKEY_METHOD *method = or_abort(EVP_PKEY_meth_new(type, EVP_PKEY_FLAG_SIGCTX_CUSTOM));

	EVP_PKEY_meth_copy(method, EVP_PKEY_meth_find(type));
	EVP_PKEY_meth_set_digestsign(method, sign_eddsa);
	EVP_PKEY_meth_add0(method);
}

void tls_key_use_monitor(struct ipc_channel *ipc)
{
	monitor = ipc;
	delegate_eddsa(EVP_PKEY_ED25519);
	delegate_eddsa(EVP_PKEY_ED448);
}

/* Returns a key that OpenSSL takes for the private one, or NULL for an unknown type of key. */
static EVP_PKEY *delegate(EVP_PKEY *public_key)
{
	switch (EVP_PKEY_get_base_id(public_key)) {
	case EVP_PKEY_RSA:
	case EVP_PKEY_RSA_PSS:
		return delegate_rsa(public_key);
	case EVP_PKEY_EC:
		return delegate_ecdsa(public_key);
	case EVP_PKEY_ED25519:
	case EVP_PKEY_ED448:
		return EVP_PKEY_up_ref(public_key) ? public_key : NULL;
	default:
		return NULL;
	}
}

/* The processes that share KEY_FILE also share its offset, so it is mapped and not read. */
static EVP_PKEY *parse_private_key(int key_file)
{
	static char no_passphrase[] = "";
	const off_t size = lseek(key_file, 0, SEEK_END);
	void *text = mmap(NULL, (size_t)size, PROT_READ, MAP_PRIVATE, key_file, 0);

	if (text == MAP_FAILED)
		return NULL;

	BIO *input = or_abort(BIO_new_mem_buf(text, (int)size));
	EVP_PKEY *key = PEM_read_bio_PrivateKey(input, NULL, NULL, no_passphrase);

	BIO_free(input);
	munmap(text, (size_t)size);
	return key;
}

static size_t sign_with(EVP_PKEY *key, const uint8_t *data, size_t size, uint8_t *signature)
{
	const int type = EVP_PKEY_get_base_id(key);
	size_t signature_size = MAX_SIGNED_BYTES;
	bool succeeded;

	if (type == EVP_PKEY_RSA || type == EVP_PKEY_RSA_PSS) {
		RSA *rsa = or_abort(EVP_PKEY_get1_RSA(key));

		succeeded =
			RSA_private_encrypt((int)size, data, signature, rsa, RSA_NO_PADDING) > 0;
		signature_size = size;
		RSA_free(rsa);
	} else if (type == EVP_PKEY_EC) {
		EVP_PKEY_CTX *context = or_abort(EVP_PKEY_CTX_new(key, NULL));

		succeeded = EVP_PKEY_sign_init(context) > 0 &&
			    EVP_PKEY_sign(context, signature, &signature_size, data, size) > 0;
		EVP_PKEY_CTX_free(context);
	} else {
		EVP_MD_CTX *context = or_abort(EVP_MD_CTX_new());

		succeeded = EVP_DigestSignInit(context, NULL, NULL, NULL, key) > 0 &&
			    EVP_DigestSign(context, signature, &signature_size, data, size) > 0;
		EVP_MD_CTX_free(context);
	}
	return succeeded ? signature_size : 0;
}

struct json *tls_key_sign(int key_file, const struct json *args, struct error *err)
{
	uint8_t data[MAX_SIGNED_BYTES], signature[MAX_SIGNED_BYTES];
	const size_t size = read_hex(args, "data", data, sizeof data);
	EVP_PKEY *key = size ? parse_private_key(key_file) : NULL;
	const size_t signature_size = key && EVP_PKEY_get_size(key) <= MAX_SIGNED_BYTES
					      ? sign_with(key, data, size, signature)
					      : 0;

	EVP_PKEY_free(key);
	if (signature_size)
		return OBJECT({ "signature", json_of_hex(signature, signature_size) });
	error_set(err, STATUS_FAILED, "cannot sign the TLS handshake");
	return NULL;
}

/* The exit statuses of the child that copies the key. */
enum key_problem {
	KEY_IS_VALID,
	KEY_UNREADABLE,
	KEY_MALFORMED,
	KEY_MISMATCHED,
	KEY_PROBLEMS,
};

static enum key_problem copy_key(const char *path, int key_file, const X509 *certificate)
{
	struct buf text = { 0 };

	if (file_read(AT_FDCWD, path, MAX_KEY_FILE, &text, NULL) < 0 ||
	    write_all(key_file, text.data, text.size) < 0)
		return KEY_UNREADABLE;

	const EVP_PKEY *key = parse_private_key(key_file);

	return !key					  ? KEY_MALFORMED
	       : X509_check_private_key(certificate, key) ? KEY_IS_VALID
							  : KEY_MISMATCHED;
}

/* Returns a copy of the key's file, which stays the same if that file is replaced. */
static int snapshot_key(const char *path, const X509 *certificate, struct error *err)
{
	static const char *const problems[KEY_PROBLEMS] = {
		[KEY_UNREADABLE] = "cannot read the file",
		[KEY_MALFORMED] = "the file has no private key in PEM format without a passphrase",
		[KEY_MISMATCHED] = "the private key does not belong to the certificate",
	};
	autoclose int key_file = memfd_create("tls-key", MFD_CLOEXEC);
	const pid_t child = key_file < 0 ? -1 : fork();
	int status;

	if (child == 0)
		_exit((int)copy_key(path, key_file, certificate));
	if (child < 0 || waitpid(child, &status, 0) < 0)
		return fail_errno(err, "cannot load %s", path);
	if (status == 0)
		return take_fd(&key_file);
	return fail(err, STATUS_INVALID, "%s: %s", path,
		    problems[WIFEXITED(status) && WEXITSTATUS(status) < KEY_PROBLEMS
				     ? WEXITSTATUS(status)
				     : KEY_UNREADABLE]);
}

static int use_certificate(SSL_CTX *tls, const char *path, struct error *err)
{
	ERR_clear_error();
	if (!SSL_CTX_use_certificate_chain_file(tls, path)) {
		const char *reason = ERR_reason_error_string(ERR_get_error());

		return fail(err, STATUS_INVALID, "%s: %s", path,
			    reason ? reason : "cannot read the file");
	}

	EVP_PKEY *key = delegate(X509_get0_pubkey(SSL_CTX_get0_certificate(tls)));
	const bool is_usable = key && SSL_CTX_use_PrivateKey(tls, key);

	EVP_PKEY_free(key);
	return is_usable ? 0
			 : fail(err, STATUS_INVALID, "%s: the key must be for RSA, ECDSA or EdDSA",
				path);
}

int tls_key_load(struct server *server, struct error *err)
{
	SSL_CTX *tls = or_abort(SSL_CTX_new(TLS_server_method()));
	const int key_file =
		use_certificate(tls, server->certificate, err) < 0
			? -1
			: snapshot_key(server->key, SSL_CTX_get0_certificate(tls), err);

	if (key_file < 0) {
		SSL_CTX_free(tls);
		return -1;
	}
	SSL_CTX_set_min_proto_version(tls, TLS1_2_VERSION);
	/* A key exchange by RSA would need decryption, and has no forward secrecy. */
	SSL_CTX_set_cipher_list(tls, "DEFAULT:!kRSA");
	SSL_CTX_set_options(tls, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
	SSL_CTX_set_mode(tls, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
	SSL_CTX_free(server->tls);
	close_fd(&server->tls_key);
	server->tls = tls;
	server->tls_key = key_file;
	return 0;
}
