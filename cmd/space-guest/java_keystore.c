#include "java_keystore.h"

#include <endian.h>
#include <inttypes.h>
#include <string.h>

#include "base/file.h"
#include "base/sha1.h"
#include "base/units.h"
#include "certificate.h"
#include "etc.h"

/* The magic number and the version. The number of entries follows, in 32 bits. */
#define SIGNATURE "\xfe\xed\xfe\xed\0\0\0\2"
#define SIGNATURE_SIZE (sizeof SIGNATURE - 1)
#define HEADER_SIZE (SIGNATURE_SIZE + 4)
#define TRUSTED_CERTIFICATE_TAG 2
/* The digest covers the password "changeit" in UTF-16, a fixed phrase, and then the key store. */
#define DIGEST_PREFIX "\0c\0h\0a\0n\0g\0e\0i\0tMighty Aphrodite"

static void add_big_endian(struct buf *out, uint64_t number, size_t width)
{
	const uint64_t big = htobe64(number);

	buf_add(out, (const char *)&big + sizeof big - width, width);
}

static void add_length_prefixed(struct buf *out, const char *bytes, size_t size, size_t width)
{
	add_big_endian(out, size, width);
	buf_add(out, bytes, size);
}

/* NUMBER is the entry's position in the key store, which makes its alias unique. */
static void add_entry(struct buf *entries, uint64_t number, const struct buf *der)
{
	autofree char *alias = format_string("space-%" PRIu64, number);

	add_big_endian(entries, TRUSTED_CERTIFICATE_TAG, 4);
	add_length_prefixed(entries, alias, strlen(alias), 2);
	add_big_endian(entries, 0, 8); /* its date */
	add_length_prefixed(entries, "X.509", strlen("X.509"), 2);
	add_length_prefixed(entries, der->data, der->size, 4);
}

static void compute_digest(const char *store, size_t size, uint8_t digest[SHA1_SIZE])
{
	autobuf struct buf input = { 0 };

	buf_add(&input, DIGEST_PREFIX, sizeof DIGEST_PREFIX - 1);
	buf_add(&input, store, size);
	sha1(input.data, input.size, digest);
}

static void write_store(const char *path, const struct buf *entries, uint64_t count)
{
	autobuf struct buf store = { 0 };
	uint8_t digest[SHA1_SIZE];

	buf_add(&store, SIGNATURE, SIGNATURE_SIZE);
	add_big_endian(&store, count, 4);
	buf_add(&store, entries->data, entries->size);
	compute_digest(store.data, store.size, digest);
	buf_add(&store, digest, sizeof digest);
	etc_write(path, store.data, store.size);
}

void java_keystore_write(const char *path, const char *bundle)
{
	autobuf struct buf entries = { 0 };
	autobuf struct buf der = { 0 };
	uint64_t count = 0;

	for (; certificate_next(&bundle, &der); buf_consume(&der, der.size), count++)
		add_entry(&entries, count, &der);
	write_store(path, &entries, count);
}

void java_keystore_add(const char *path, const struct buf *der)
{
	autobuf struct buf store = { 0 };
	uint8_t digest[SHA1_SIZE];
	uint32_t count;

	if (file_read(AT_FDCWD, path, 16 * MIB, &store, NULL) < 0 ||
	    store.size < HEADER_SIZE + SHA1_SIZE ||
	    memcmp(store.data, SIGNATURE, SIGNATURE_SIZE) != 0 ||
	    memmem(store.data, store.size, der->data, der->size))
		return;
	store.size -= SHA1_SIZE;
	compute_digest(store.data, store.size, digest);
	if (memcmp(store.data + store.size, digest, sizeof digest) != 0)
		return;
	memcpy(&count, store.data + SIGNATURE_SIZE, sizeof count);
	buf_consume(&store, HEADER_SIZE);
	add_entry(&store, be32toh(count), der);
	write_store(path, &store, (uint64_t)be32toh(count) + 1);
}
