#include "base/id.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "base/clock.h"
#include "base/text.h"

void random_bytes(void *bytes, size_t size)
{
	for (size_t done = 0; done < size;) {
		const ssize_t got = getrandom((char *)bytes + done, size - done, 0);

		if (got < 0 && errno != EINTR)
			abort();
		done += got > 0 ? (size_t)got : 0;
	}
}

void id_generate(char id[ID_SIZE], const char *prefix)
{
	const uint64_t now = realtime_ms();
	uint8_t uuid[16];
	char hex[33];

	random_bytes(uuid, sizeof uuid);
	for (unsigned i = 0; i < 6; i++)
		uuid[i] = (uint8_t)(now >> (40 - 8 * i));
	uuid[6] = (uuid[6] & 0x0f) | 0x70;
	uuid[8] = (uuid[8] & 0x3f) | 0x80;
	hex_encode(hex, uuid, sizeof uuid);
	snprintf(id, ID_SIZE, "%.8s%.8s-%.4s-%.4s-%.4s-%.12s", prefix, hex, hex + 8, hex + 12,
		 hex + 16, hex + 20);
}

uint64_t id_time(const char *id)
{
	const char *uuid = strchr(id, '_') + 1;

	return strtoull(uuid, NULL, 16) << 16 | strtoull(strchr(uuid, '-') + 1, NULL, 16);
}

const char *id_suffix(const char *id)
{
	const char *suffix =
		strlen(id) < ID_SUFFIX_DIGITS ? "" : id + strlen(id) - ID_SUFFIX_DIGITS;

	return consists_of(suffix, HEX_DIGITS, ID_SUFFIX_DIGITS) ? suffix : NULL;
}

void id_generate_with_suffix(char id[ID_SIZE], const char *prefix, const char *suffix)
{
	id_generate(id, prefix);
	if (id_suffix(suffix))
		memcpy(id + strlen(id) - ID_SUFFIX_DIGITS, id_suffix(suffix), ID_SUFFIX_DIGITS);
}

void id_from_hash(char id[ID_SIZE], const char *prefix, const char *digits)
{
	snprintf(id, ID_SIZE, "%.8s%.8s-%.4s-8%.3s-8%.3s-%.12s", prefix, digits, digits + 8,
		 digits + 12, digits + 15, digits + 18);
}

bool id_valid(const char *id, const char *prefix)
{
	static const char pattern[] = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";

	if (!starts_with(id, prefix))
		return false;
	id += strlen(prefix);
	if (!consists_of(id, HEX_DIGITS "-", sizeof pattern - 1))
		return false;
	for (size_t i = 0; pattern[i]; i++)
		if (!id[i] || (id[i] == '-') != (pattern[i] == '-'))
			return false;
	return true;
}
