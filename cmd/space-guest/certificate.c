#include "certificate.h"

#include <endian.h>
#include <string.h>
#include <sys/param.h>

#include "base/base64.h"
#include "base/sha1.h"

#define PEM_BEGIN "-----BEGIN CERTIFICATE-----"
#define PEM_END "-----END CERTIFICATE-----"
#define PEM_LINE_BYTES 48
#define WHITESPACE " \t\r\n"

bool certificate_next(const char **text, struct buf *der)
{
	for (const char *next; (next = strstr(*text, PEM_BEGIN));) {
		autobuf struct buf digits = { 0 };

		next += strlen(PEM_BEGIN);
		for (next += strspn(next, WHITESPACE); *next && *next != '-';
		     next += strspn(next, WHITESPACE)) {
			buf_add(&digits, next, strcspn(next, WHITESPACE "-"));
			next += strcspn(next, WHITESPACE "-");
		}
		*text = next;
		if (digits.size && base64_decode(der, buf_string(&digits)))
			return true;
	}
	return false;
}

void certificate_add_pem(struct buf *out, const struct buf *der)
{
	buf_add_string(out, PEM_BEGIN "\n");
	for (size_t done = 0; done < der->size; done += PEM_LINE_BYTES) {
		base64_encode(out, der->data + done, MIN(PEM_LINE_BYTES, der->size - done));
		buf_add_string(out, "\n");
	}
	buf_add_string(out, PEM_END "\n");
}

uint32_t certificate_subject_hash(const struct buf *der)
{
	/* A name's component starts with 0x31, its length, 0x30, a length, and then its type. */
	static const char common_name_type[] = "\x06\x03\x55\x04\x03";
	const size_t type_offset = 4;
	const char *type = memmem(der->data, der->size, common_name_type, strlen(common_name_type));
	uint8_t digest[SHA1_SIZE];
	uint32_t hash;

	if (!type)
		return 0;

	/* This is the issuer, which is also the subject of a self-signed certificate. */
	const char *component = type - type_offset;

	sha1(component, 2 + (size_t)(uint8_t)component[1], digest);
	memcpy(&hash, digest, sizeof hash);
	return le32toh(hash);
}
