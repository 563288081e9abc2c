#include "net/address.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "net/routing.h"

#define V4_OFFSET 12
#define V4_BITS (8 * V4_OFFSET)

static const uint8_t v4_mapped[V4_OFFSET] = { [10] = 0xff, [11] = 0xff };

bool address_is_v4(const struct address *address)
{
	return memcmp(address->bytes, v4_mapped, V4_OFFSET) == 0;
}

bool address_same(const struct address *a, const struct address *b)
{
	return memcmp(a->bytes, b->bytes, sizeof a->bytes) == 0;
}

struct address address_from_v4(const void *four_bytes)
{
	struct address address;

	memcpy(address.bytes, v4_mapped, V4_OFFSET);
	memcpy(address.bytes + V4_OFFSET, four_bytes, 4);
	return address;
}

struct address address_from_socket(const union socket_address *socket, uint16_t *port)
{
	struct address address;

	*port = ntohs(socket->v4.sin_port);
	if (socket->any.sa_family == AF_INET)
		return address_from_v4(&socket->v4.sin_addr);
	memcpy(address.bytes, &socket->v6.sin6_addr, sizeof address.bytes);
	return address;
}

socklen_t address_to_socket(const struct address *address, uint16_t port,
			    union socket_address *socket)
{
	if (address_is_v4(address)) {
		socket->v4 = (struct sockaddr_in){ .sin_family = AF_INET, .sin_port = htons(port) };
		memcpy(&socket->v4.sin_addr, address->bytes + V4_OFFSET, 4);
		return sizeof socket->v4;
	}
	socket->v6 = (struct sockaddr_in6){ .sin6_family = AF_INET6, .sin6_port = htons(port) };
	memcpy(&socket->v6.sin6_addr, address->bytes, sizeof address->bytes);
	return sizeof socket->v6;
}

bool address_parse(const char *text, struct address *address)
{
	struct in_addr v4;

	if (inet_pton(AF_INET, text, &v4) == 1) {
		*address = address_from_v4(&v4);
		return true;
	}
	if (*text != '[' || !ends_with(text, "]"))
		return inet_pton(AF_INET6, text, address->bytes) == 1;

	autofree char *inside = copy_bytes(text + 1, strlen(text) - 2);

	return inet_pton(AF_INET6, inside, address->bytes) == 1;
}

bool address_parse_loosely(const char *text, struct address *address)
{
	autofree char *bare = copy_bytes(text, strlen(text) - ends_with(text, "."));
	struct in_addr v4;

	if (!consists_of(bare, ALPHANUMERICS ".", 255) || !inet_aton(bare, &v4))
		return address_parse(text, address);
	*address = address_from_v4(&v4);
	return true;
}

struct address_text address_format(const struct address *address)
{
	const bool v4 = address_is_v4(address);
	struct address_text result;

	inet_ntop(v4 ? AF_INET : AF_INET6, address->bytes + (v4 ? V4_OFFSET : 0), result.text,
		  sizeof result.text);
	return result;
}

static struct address masked(struct address address, unsigned bits)
{
	for (unsigned i = bits / 8; i < sizeof address.bytes; i++)
		address.bytes[i] &= i == bits / 8 ? (uint8_t)(0xff00 >> bits % 8) : 0;
	return address;
}

int prefix_parse(const char *text, struct prefix *prefix, struct error *err)
{
	const char *slash = strchr(text, '/');
	autofree char *first = copy_bytes(text, strcspn(text, "/"));
	const unsigned skipped = strchr(first, ':') ? 0 : V4_BITS;
	uint64_t bits = 128 - skipped;

	if (!address_parse(first, &prefix->address) ||
	    (slash && parse_number(slash + 1, 0, 128 - skipped, &bits, NULL) < 0))
		return fail(err, STATUS_INVALID,
			    "'%.100s' is not an IP address or a range such as 192.0.2.0/24", text);
	prefix->bits = (unsigned)bits + skipped;

	const struct prefix range = { masked(prefix->address, prefix->bits), prefix->bits };

	if (!address_same(&range.address, &prefix->address))
		return fail(err, STATUS_INVALID,
			    "'%s' has host bits set; give the address alone, or the range %s", text,
			    prefix_format(&range).text);
	return 0;
}

struct address_text prefix_format(const struct prefix *prefix)
{
	struct address_text result = address_format(&prefix->address);
	const size_t size = strlen(result.text);

	if (prefix->bits < 128)
		snprintf(result.text + size, sizeof result.text - size, "/%u",
			 prefix->bits - (address_is_v4(&prefix->address) ? V4_BITS : 0));
	return result;
}

bool prefix_contains(const struct prefix *prefix, const struct address *address)
{
	const struct address start = masked(*address, prefix->bits);

	/* ::/0 contains every IPv6 address, but no IPv4 address. */
	return address_is_v4(address) == address_is_v4(&prefix->address) &&
	       address_same(&start, &prefix->address);
}

char *split_host_port(const char *text, uint16_t *port)
{
	const char *colon = strrchr(text, ':');
	const char *bracket = *text == '[' ? strchr(text, ']') : NULL;
	uint64_t number = 0;

	if (colon && (bracket ? colon < bracket : colon != strchr(text, ':')))
		colon = NULL;
	if (colon && parse_number(colon + 1, 1, UINT16_MAX, &number, NULL) < 0)
		return NULL;
	*port = (uint16_t)number;

	const size_t size = colon ? (size_t)(colon - text) : strlen(text);

	return bracket == text + size - 1 ? copy_bytes(text + 1, size - 2) : copy_bytes(text, size);
}

bool address_is_local(const struct address *address)
{
	const bool v4 = address_is_v4(address);

	return route_is_local(v4 ? AF_INET : AF_INET6, address->bytes + (v4 ? V4_OFFSET : 0));
}
