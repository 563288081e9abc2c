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

/* The signature covers every field of ASSETS_JSON but itself. */
static int compute(const struct store *store, const struct resources *size,
		   const struct json *assets_json, char signature[DIGEST_SIZE], struct error *err)
{
	const char *name = json_string(json_get(assets_json, "machine"), "authority", "");
	autoclose int ca = assets_name_is_valid(name, CA_ASSET_PREFIX)
				   ? asset_open(store, name, err)
				   : fail_stream_damaged(err, "invalid name of a CA");
	autojson struct json *fields = json_copy(assets_json);
	CLEANUP(buf_wipe) struct buf key = { 0 };
	autobuf struct buf text = { 0 };
	uint8_t code[SHA256_DIGEST_LENGTH];

	if (ca < 0 || file_read(ca, CA_KEY_FILE, MAX_PEM, &key, err) < 0)
		return -1;
	json_remove(fields, "signature");
	buf_printf(&text, "saved VM with %" PRIu64 " vCPUs and %" PRIu64 " bytes: ", size->cpus,
		   size->memory_bytes);
	json_write(&text, fields);
	if (!key.size || !HMAC(EVP_sha256(), key.data, (int)key.size, (const uint8_t *)text.data,
			       text.size, code, NULL))
		return fail(err, STATUS_FAILED, "cannot sign the saved memory");
	hex_encode(signature, code, sizeof code);
	return 0;
}

int signature_add(const struct store *store, int dir, const struct resources *size,
		  struct json *assets_json, struct error *err)
{
	char digest[DIGEST_SIZE], signature[DIGEST_SIZE];

	if (digest_state(dir, digest, err) < 0)
		return -1;
	json_add_string(assets_json, "state_digest", digest);
	if (compute(store, size, assets_json, signature, err) < 0)
		return -1;
	json_add_string(assets_json, "signature", signature);
	return 0;
}

bool signature_is_valid(const struct store *store, const struct resources *size,
			const struct json *assets_json)
{
	const char *given = json_string(assets_json, "signature", "");
	char expected[DIGEST_SIZE];
	struct error err;

	return is_hex(given, DIGEST_SIZE - 1) &&
	       compute(store, size, assets_json, expected, &err) == 0 &&
	       CRYPTO_memcmp(given, expected, DIGEST_SIZE - 1) == 0;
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
