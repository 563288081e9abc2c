#include "transfer/signature.h"

#include <inttypes.h>
#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>

#include "base/process.h"
#include "base/text.h"
#include "layout/layout.h"
#include "tls/ca.h"
#include "transfer/assets.h"

static int digest_state(int dir, char digest[DIGEST_SIZE], struct error *err)
{
	char devices[DIGEST_SIZE];

	return digest_of_sparse_files("", dir, ARGV(VMSTATE_FILE), devices, err) < 0
		       ? -1
		       : digest_of_sparse_files(devices, dir, ARGV(RESOLVED_NAMES_FILE), digest,
						err);
}

/* CA_NAME may come from a stream. */
static int sign(const struct store *store, const char *ca_name, const struct buf *text,
		char signature[DIGEST_SIZE], struct error *err)
{
	autoclose int ca = assets_name_is_valid(ca_name, CA_ASSET_PREFIX)
				   ? asset_open(store, ca_name, err)
				   : fail_stream_damaged(err, "invalid name of a CA");
	CLEANUP(buf_wipe) struct buf key = { 0 };
	uint8_t code[SHA256_DIGEST_LENGTH];

	if (ca < 0 || file_read(ca, CA_KEY_FILE, MAX_PEM, &key, err) < 0)
		return -1;
	if (!key.size || !HMAC(EVP_sha256(), key.data, (int)key.size, (const uint8_t *)text->data,
			       text->size, code, NULL))
		return fail(err, STATUS_FAILED, "cannot sign the export");
	hex_encode(signature, code, sizeof code);
	return 0;
}

static bool has_signature(const struct json *object, const char *expected)
{
	const char *given = json_string(object, "signature", "");

	return is_hex(given, DIGEST_SIZE - 1) &&
	       CRYPTO_memcmp(given, expected, DIGEST_SIZE - 1) == 0;
}

/* The signature covers every field of ASSETS_JSON but itself. */
static int sign_saved_vm(const struct store *store, const struct resources *size,
			 const struct json *assets_json, char signature[DIGEST_SIZE],
			 struct error *err)
{
	autojson struct json *fields = json_copy(assets_json);
	autobuf struct buf text = { 0 };

	json_remove(fields, "signature");
	buf_printf(&text, "saved VM with %" PRIu64 " vCPUs and %" PRIu64 " bytes: ", size->cpus,
		   size->memory_bytes);
	json_write(&text, fields);
	return sign(store, json_string(json_get(assets_json, "machine"), "authority", ""), &text,
		    signature, err);
}

static bool sign_identity(const struct store *store, const struct sandbox *sandbox,
			  char signature[DIGEST_SIZE])
{
	autobuf struct buf text = { 0 };
	struct error err;

	buf_printf(&text, "sandbox %s in %s", sandbox->id, scope_text(&sandbox->scope));
	return sign(store, sandbox->vm_assets.authority, &text, signature, &err) == 0;
}

void signature_add_identity(const struct store *store, const struct sandbox *sandbox,
			    struct json *description)
{
	char signature[DIGEST_SIZE];

	if (sign_identity(store, sandbox, signature))
		json_add_string(description, "signature", signature);
}

bool signature_proves_identity(const struct store *store, const struct sandbox *sandbox,
			       const struct json *description)
{
	char expected[DIGEST_SIZE];

	return sign_identity(store, sandbox, expected) && has_signature(description, expected);
}

int signature_add(const struct store *store, int dir, const struct resources *size,
		  struct json *assets_json, struct error *err)
{
	char digest[DIGEST_SIZE], signature[DIGEST_SIZE];

	if (digest_state(dir, digest, err) < 0)
		return -1;
	json_add_string(assets_json, "state_digest", digest);
	if (sign_saved_vm(store, size, assets_json, signature, err) < 0)
		return -1;
	json_add_string(assets_json, "signature", signature);
	return 0;
}

bool signature_is_valid(const struct store *store, const struct resources *size,
			const struct json *assets_json)
{
	char expected[DIGEST_SIZE];
	struct error err;

	return sign_saved_vm(store, size, assets_json, expected, &err) == 0 &&
	       has_signature(assets_json, expected);
}

int signature_check_files(int dir, const struct json *assets_json, struct error *err)
{
	char digest[DIGEST_SIZE];

	if (digest_state(dir, digest, err) < 0)
		return -1;
	return same(digest, json_string(assets_json, "state_digest", ""))
		       ? 0
		       : fail_stream_damaged(err, "the saved memory does not match its signature");
}
