#include "http/aws_sigv4.h"

#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "base/percent_encoding.h"
#include "base/text.h"

#define ALGORITHM "AWS4-HMAC-SHA256"
#define DATE_LENGTH 8

/* Returns the time in the form 20130524T000000Z. */
static struct timestamp compact_time(uint64_t time_ms)
{
	const struct timestamp full = timestamp_of(time_ms);
	struct timestamp compact = { "" };
	char *end = compact.text;

	for (const char *at = full.text; *at && *at != '.'; at++)
		if (*at != '-' && *at != ':')
			*end++ = *at;
	*end = 'Z';
	return compact;
}

static void hmac(const void *key, size_t key_size, const char *text,
		 uint8_t result[SHA256_DIGEST_LENGTH])
{
	uint8_t computed[SHA256_DIGEST_LENGTH];

	if (!HMAC(EVP_sha256(), key, (int)key_size, (const uint8_t *)text, strlen(text), computed,
		  NULL))
		abort();
	memcpy(result, computed, sizeof computed);
}

static char *credential_scope(const char *region_and_service, uint64_t time_ms)
{
	return format_string("%.*s/%s/aws4_request", DATE_LENGTH, compact_time(time_ms).text,
			     region_and_service);
}

void aws_derive_signing_key(const char *secret_key, const char *region_and_service,
			    uint64_t time_ms, char signing_key[AWS_HASH_SIZE])
{
	autofree char *scope = credential_scope(region_and_service, time_ms);
	autofree char *first_key = format_string("AWS4%s", secret_key);
	autolist struct list parts = { 0 };
	uint8_t key[SHA256_DIGEST_LENGTH];

	list_split(&parts, scope, "/");
	hmac(first_key, strlen(first_key), parts.items[0], key);
	for (size_t i = 1; i < parts.count; i++)
		hmac(key, sizeof key, parts.items[i], key);
	hex_encode(signing_key, key, sizeof key);
	explicit_bzero(first_key, strlen(first_key));
}

void aws_hash(const void *bytes, size_t size, char hash[AWS_HASH_SIZE])
{
	uint8_t digest[SHA256_DIGEST_LENGTH];

	hex_encode(hash, SHA256(bytes, size, digest), sizeof digest);
}

bool aws_is_s3(const char *region_and_service)
{
	return ends_with(region_and_service, "/s3") || strstr(region_and_service, "/s3-");
}

static void add_encoded(struct buf *out, const char *bytes, size_t size, bool decode_first)
{
	autofree char *text = copy_bytes(bytes, size);

	if (decode_first)
		percent_decode(text);

	autofree char *encoded = percent_encode(text);

	buf_add_string(out, encoded);
}

/* Other services than S3 normalize the path, and then encode its percent signs a second time. */
static void add_canonical_path(struct buf *out, const char *target, bool is_s3)
{
	autofree char *path = copy_bytes(target, strcspn(target, "?"));
	autobuf struct buf canonical = { 0 };

	for (const char *segment = path; *segment; segment += strcspn(segment, "/")) {
		const size_t size = strcspn(++segment, "/");
		const bool is_dots = size <= 2 && strspn(segment, ".") == size;
		const char *slash = strrchr(buf_string(&canonical), '/');

		if (is_s3 || !is_dots || (!*segment && canonical.size)) {
			buf_add_string(&canonical, "/");
			add_encoded(&canonical, segment, size, is_s3);
		} else if (size == 2 && slash) {
			canonical.size = (size_t)(slash - canonical.data);
		}
	}
	buf_printf(out, "%s\n", canonical.size ? buf_string(&canonical) : "/");
}

static void add_canonical_query(struct buf *out, const char *target)
{
	autofree char *query = copy_string(strchr(target, '?') ? strchr(target, '?') + 1 : "");
	autolist struct list given = { 0 };
	autolist struct list pairs = { 0 };

	for (char *plus = query; (plus = strchr(plus, '+'));)
		*plus = ' ';
	list_split(&given, query, "&");
	items_each(pair, given.items, given.count) {
		const size_t key_size = strcspn(*pair, "=");
		const char *value = *pair + key_size + ((*pair)[key_size] == '=');
		autobuf struct buf encoded = { 0 };

		/* A space sorts before every encoded character, so the order is that of the keys.
		 */
		add_encoded(&encoded, *pair, key_size, true);
		buf_add_string(&encoded, " ");
		add_encoded(&encoded, value, strlen(value), true);
		list_add(&pairs, buf_string(&encoded));
	}
	list_sort(&pairs);
	for (size_t i = 0; i < pairs.count; i++) {
		*strchrnul(pairs.items[i], ' ') = '=';
		buf_printf(out, "%s%s", i ? "&" : "", pairs.items[i]);
	}
	buf_add_string(out, "\n");
}

static void list_signed_headers(const struct http_headers *headers, struct list *names)
{
	list_add(names, "host");
	headers_each(header, headers) {
		autofree char *name = copy_string(header.name);

		lower_case(name);
		if ((starts_with(name, "x-amz-") || same(name, "content-type") ||
		     same(name, "content-md5")) &&
		    !list_has(names, name))
			list_add(names, name);
	}
	list_sort(names);
}

/* Joins the values of a repeated header with commas, and reduces each run of spaces to one. */
static void add_canonical_values(struct buf *out, const struct http_headers *headers,
				 const char *name)
{
	const char *separator = "";

	headers_each(header, headers) {
		autolist struct list words = { 0 };

		if (strcasecmp(header.name, name) != 0)
			continue;
		buf_add_string(out, separator);
		list_split(&words, header.value, " \t");
		for (size_t i = 0; i < words.count; i++)
			buf_printf(out, "%s%s", i ? " " : "", words.items[i]);
		separator = ",";
	}
}

/* Sets SIGNED_HEADERS, and HASH to the hash of the canonical request. */
static void hash_request(const struct aws_signer *signer, const char *authority,
			 const char *payload_hash, const struct http_head *head,
			 struct buf *signed_headers, char hash[AWS_HASH_SIZE])
{
	CLEANUP(buf_wipe) struct buf request = { 0 };
	autolist struct list names = { 0 };

	buf_printf(&request, "%s\n", head->method);
	add_canonical_path(&request, head->target, aws_is_s3(signer->region_and_service));
	add_canonical_query(&request, head->target);
	list_signed_headers(&head->headers, &names);
	items_each(name, names.items, names.count) {
		buf_printf(&request, "%s:", *name);
		if (same(*name, "host"))
			buf_add_string(&request, authority);
		else
			add_canonical_values(&request, &head->headers, *name);
		buf_add_string(&request, "\n");
		buf_printf(signed_headers, "%s%s", signed_headers->size ? ";" : "", *name);
	}
	buf_printf(&request, "\n%s\n%s", buf_string(signed_headers), payload_hash);
	aws_hash(request.data, request.size, hash);
}

void aws_sign_request(const struct aws_signer *signer, const char *authority,
		      const char *payload_hash, struct http_head *head)
{
	const struct timestamp time = compact_time(signer->time_ms);
	autofree char *scope = credential_scope(signer->region_and_service, signer->time_ms);
	autobuf struct buf signed_headers = { 0 };
	uint8_t key[SHA256_DIGEST_LENGTH] = { 0 };
	char digits[AWS_HASH_SIZE];

	headers_remove(&head->headers, "authorization");
	headers_remove(&head->headers, "x-amz-date");
	headers_remove(&head->headers, "x-amz-security-token");
	headers_add(&head->headers, "X-Amz-Date", time.text);
	if (signer->session_token)
		headers_add(&head->headers, "X-Amz-Security-Token", signer->session_token);
	hash_request(signer, authority, payload_hash, head, &signed_headers, digits);

	autofree char *to_sign = format_string(ALGORITHM "\n%s\n%s\n%s", time.text, scope, digits);

	hex_decode(key, sizeof key, signer->signing_key);
	hmac(key, sizeof key, to_sign, key);
	hex_encode(digits, key, sizeof key);

	autofree char *authorization =
		format_string(ALGORITHM " Credential=%s/%s, SignedHeaders=%s, Signature=%s",
			      signer->key_id, scope, buf_string(&signed_headers), digits);

	headers_add(&head->headers, "Authorization", authorization);
}
