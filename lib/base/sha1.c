#include "base/sha1.h"

#include <endian.h>
#include <string.h>

#define BLOCK_SIZE 64
#define STATE_WORDS 5

static uint32_t rotate_left(uint32_t word, unsigned bits)
{
	return word << bits | word >> (32 - bits);
}

/* Returns the sum of the function and the constant of a step, as in FIPS 180-4. */
static uint32_t mix(unsigned step, uint32_t b, uint32_t c, uint32_t d)
{
	if (step < 20)
		return ((b & c) | (~b & d)) + 0x5a827999;
	if (step < 40)
		return (b ^ c ^ d) + 0x6ed9eba1;
	if (step < 60)
		return ((b & c) | (b & d) | (c & d)) + 0x8f1bbcdc;
	return (b ^ c ^ d) + 0xca62c1d6;
}

static void add_block(uint32_t state[STATE_WORDS], const uint8_t *block)
{
	uint32_t words[80];
	uint32_t a = state[0], b = state[1], c = state[2], d = state[3], e = state[4];

	memcpy(words, block, BLOCK_SIZE);
	for (unsigned i = 0; i < 80; i++) {
		words[i] = i < 16 ? be32toh(words[i])
				  : rotate_left(words[i - 3] ^ words[i - 8] ^ words[i - 14] ^
							words[i - 16],
						1);

		const uint32_t next = rotate_left(a, 5) + mix(i, b, c, d) + e + words[i];

		e = d;
		d = c;
		c = rotate_left(b, 30);
		b = a;
		a = next;
	}
	state[0] += a;
	state[1] += b;
	state[2] += c;
	state[3] += d;
	state[4] += e;
}

void sha1(const void *bytes, size_t size, uint8_t digest[SHA1_SIZE])
{
	uint32_t state[STATE_WORDS] = { 0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476,
					0xc3d2e1f0 };
	const uint64_t bits = htobe64((uint64_t)size * 8);
	const size_t rest = size % BLOCK_SIZE;
	const size_t tail_size = rest + 1 + sizeof bits > BLOCK_SIZE ? 2 * BLOCK_SIZE : BLOCK_SIZE;
	uint8_t tail[2 * BLOCK_SIZE] = { 0 };

	for (size_t done = 0; done < size - rest; done += BLOCK_SIZE)
		add_block(state, (const uint8_t *)bytes + done);
	memcpy(tail, (const uint8_t *)bytes + size - rest, rest);
	tail[rest] = 0x80;
	memcpy(tail + tail_size - sizeof bits, &bits, sizeof bits);
	for (size_t done = 0; done < tail_size; done += BLOCK_SIZE)
		add_block(state, tail + done);
	for (size_t i = 0; i < STATE_WORDS; i++)
		state[i] = htobe32(state[i]);
	memcpy(digest, state, SHA1_SIZE);
}
