#include "base/base64.h"

#include <stdint.h>
#include <string.h>

static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

static void encode_group(char out[4], const uint8_t in[3])
{
	const uint32_t bits = (uint32_t)in[0] << 16 | (uint32_t)in[1] << 8 | in[2];

	out[0] = alphabet[bits >> 18];
	out[1] = alphabet[bits >> 12 & 63];
	out[2] = alphabet[bits >> 6 & 63];
	out[3] = alphabet[bits & 63];
}

void base64_encode(struct buf *out, const void *bytes, size_t size)
{
	const size_t length = (size + 2) / 3 * 4;
	const uint8_t *in = bytes;
	char *next = buf_reserve(out, length);

	for (; size >= 3; size -= 3, in += 3, next += 4)
		encode_group(next, in);
	if (size) {
		encode_group(next, (const uint8_t[]){ in[0], size > 1 ? in[1] : 0, 0 });
		memset(next + size + 1, '=', 3 - size);
	}
	out->size += length;
}

bool base64_decode(struct buf *out, const char *text)
{
	size_t length = strlen(text), size = 0;
	uint8_t *bytes = (uint8_t *)buf_reserve(out, length / 4 * 3);
	int8_t values[256];
	unsigned bits = 0, count = 0;

	if (length % 4)
		return false;
	for (int i = 0; i < 2 && length && text[length - 1] == '='; i++)
		length--;
	memset(values, -1, sizeof values);
	for (int8_t i = 0; i < 64; i++)
		values[(uint8_t)alphabet[i]] = i;

	for (size_t i = 0; i < length; i++) {
		const int8_t value = values[(uint8_t)text[i]];

		if (value < 0)
			return false;
		bits = bits << 6 | (uint8_t)value;
		count += 6;
		if (count >= 8) {
			count -= 8;
			bytes[size++] = (uint8_t)(bits >> count);
		}
	}
	if (bits & ((1u << count) - 1))
		return false;
	out->size += size;
	return true;
}
