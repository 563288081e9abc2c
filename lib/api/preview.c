#include "api/preview.h"

#include <inttypes.h>
#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <stdlib.h>
#include <string.h>

#include "api/ledger.h"
#include "base/text.h"
#include "net/url.h"
#include "sandbox/record.h"

#define KEY_FILE "link.key"
#define ORIGIN_FILE "origin"
#define KEY_BYTES 32
#define SIGNATURE_BYTES 16

static int save_line(const struct store *store, const char *name, const char *text,
		     struct error *err)
{
	autoclose int ledger = ledger_open(store, err) < 0 ? -1 : dir_open(store->dir, LEDGER, err);
	autobuf struct buf line = { 0 };

	buf_printf(&line, "%s\n", text);
	return ledger < 0 ? -1 : file_replace(ledger, name, &line, DURABLE, err);
}

static int provide_key(const struct store *store, struct error *err)
{
	autoclose int lock = store_lock(store, KEY_FILE, err);
	char digits[2 * KEY_BYTES + 1];
	uint8_t bytes[KEY_BYTES];

	if (lock < 0 || file_exists(store->dir, LEDGER "/" KEY_FILE))
		return lock < 0 ? -1 : 0;
	random_bytes(bytes, sizeof bytes);
	hex_encode(digits, bytes, sizeof bytes);
	return save_line(store, KEY_FILE, digits, err);
}

/* Returns SECONDS.SIGNATURE, or NULL if there is no key. */
static char *sign(const struct store *store, const char *sandbox, uint16_t port, uint64_t seconds)
{
	autofree char *digits = file_value(store->dir, LEDGER "/" KEY_FILE);
	autofree char *text = format_string("%s %u %" PRIu64, sandbox, port, seconds);
	uint8_t key[KEY_BYTES], mac[EVP_MAX_MD_SIZE];
	char signature[2 * SIGNATURE_BYTES + 1];

	if (!digits || !hex_decode(key, sizeof key, digits) ||
	    !HMAC(EVP_sha256(), key, sizeof key, (const uint8_t *)text, strlen(text), mac, NULL))
		return NULL;
	hex_encode(signature, mac, SIGNATURE_BYTES);
	return format_string("%" PRIu64 ".%s", seconds, signature);
}

char *preview_url(const struct store *store, const char *origin, const char *sandbox, uint16_t port,
		  uint64_t expires_at, struct error *err)
{
	autofree char *announced = file_value(store->dir, LEDGER "/" ORIGIN_FILE);
	autourl struct url url = { 0 };

	if (!origin && !announced) {
		error_set(err, STATUS_CONFLICT,
			  "no space-serve has run with --domain; start one, or give --origin");
		return NULL;
	}
	if (url_parse(origin ? origin : announced, &url, err) < 0 || provide_key(store, err) < 0)
		return NULL;

	autofree char *token = sign(store, sandbox, port, (expires_at + 999) / 1000);

	if (token)
		return format_string("%s://%u-%s.%s/?" PREVIEW_TOKEN "=%s", url.scheme, port,
				     sandbox + strlen(SANDBOX_ID_PREFIX), url.authority, token);
	error_set(err, STATUS_FAILED, LEDGER "/" KEY_FILE " is damaged; remove it");
	return NULL;
}

int preview_announce(const struct store *store, const char *origin, struct error *err)
{
	autofree char *announced = file_value(store->dir, LEDGER "/" ORIGIN_FILE);

	return same_or_null(announced, origin) ? 0 : save_line(store, ORIGIN_FILE, origin, err);
}

bool preview_admits(const struct store *store, const char *sandbox, uint16_t port,
		    const char *token)
{
	const uint64_t seconds = strtoull(token, NULL, 10);
	autofree char *expected = sign(store, sandbox, port, seconds);

	return expected && seconds > realtime_ms() / 1000 && strlen(token) == strlen(expected) &&
	       CRYPTO_memcmp(token, expected, strlen(expected)) == 0;
}
