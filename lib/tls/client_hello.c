#include "tls/client_hello.h"

#include <stdint.h>
#include <string.h>
#include <strings.h>

#define MAX_WIRE_BYTES (60 << 10)
#define HANDSHAKE_RECORD 22
#define CLIENT_HELLO 1
#define SERVER_NAME_EXTENSION 0
#define ALPN_EXTENSION 16

/*
 * Every byte is read through take_bytes(), which checks the bounds. A read past the end marks the
 * cursor as broken, and it then yields nothing.
 */
struct cursor {
	const uint8_t *at;
	size_t left;
	bool broken;
};

static struct cursor take_bytes(struct cursor *from, size_t size)
{
	if (from->broken || size > from->left) {
		*from = (struct cursor){ .broken = true };
		return *from;
	}

	const struct cursor taken = { from->at, size, false };

	if (size)
		from->at += size;
	from->left -= size;
	return taken;
}

static size_t take_number(struct cursor *from, size_t width)
{
	const struct cursor bytes = take_bytes(from, width);
	size_t number = 0;

	for (size_t i = 0; i < bytes.left; i++)
		number = number << 8 | bytes.at[i];
	return number;
}

/* Takes a TLS vector: a length of WIDTH bytes, followed by that many bytes. */
static struct cursor take_vector(struct cursor *from, size_t width)
{
	return take_bytes(from, take_number(from, width));
}

static int malformed(struct error *err)
{
	return fail(err, STATUS_INVALID, "the TLS ClientHello is malformed");
}

/* Requires exactly one name. With two, the gateway and the server might pick different names. */
static bool read_name(struct cursor extension, char **name)
{
	struct cursor list = take_vector(&extension, 2);
	const size_t type = take_number(&list, 1);
	const struct cursor host = take_vector(&list, 2);

	if (*name || host.broken || type != 0 || list.left || extension.left || !host.left ||
	    memchr(host.at, 0, host.left))
		return false;
	*name = copy_bytes(host.at, host.left);
	return true;
}

static bool read_protocols(struct cursor extension, struct buf *protocols)
{
	struct cursor list = take_vector(&extension, 2);

	if (protocols->size || !list.left || extension.left)
		return false;
	buf_add(protocols, list.at, list.left);
	while (list.left)
		if (!take_vector(&list, 1).left)
			return false;
	return true;
}

static int read_body(struct cursor body, struct client_hello *result, struct error *err)
{
	autoclienthello struct client_hello hello = { 0 };

	take_bytes(&body, 2 + 32); /* version and random */
	take_vector(&body, 1);	   /* session ID */
	take_vector(&body, 2);	   /* cipher suites */
	take_vector(&body, 1);	   /* compression */

	struct cursor extensions = body.left ? take_vector(&body, 2) : body;

	while (extensions.left) {
		const size_t type = take_number(&extensions, 2);
		const struct cursor data = take_vector(&extensions, 2);

		if ((type == SERVER_NAME_EXTENSION && !read_name(data, &hello.name)) ||
		    (type == ALPN_EXTENSION && !read_protocols(data, &hello.protocols)))
			return malformed(err);
	}
	if (extensions.broken || body.left)
		return malformed(err);
	*result = hello;
	hello = (struct client_hello){ 0 };
	return 1;
}

int client_hello_read(const struct buf *bytes, struct client_hello *hello, struct error *err)
{
	struct cursor wire = { (const uint8_t *)bytes->data, bytes->size, false };
	autobuf struct buf handshake = { 0 };

	while (wire.left) {
		const size_t type = take_number(&wire, 1);

		take_bytes(&wire, 2);

		const struct cursor record = take_vector(&wire, 2);

		if (type != HANDSHAKE_RECORD || (!record.broken && !record.left))
			return malformed(err);
		if (record.broken)
			break;
		buf_add(&handshake, record.at, record.left);

		struct cursor message = { (const uint8_t *)handshake.data, handshake.size, false };

		if (take_number(&message, 1) != CLIENT_HELLO)
			return malformed(err);

		const struct cursor body = take_vector(&message, 3);

		if (!body.broken)
			return message.left ? malformed(err) : read_body(body, hello, err);
	}
	return bytes->size < MAX_WIRE_BYTES
		       ? 0
		       : fail(err, STATUS_INVALID, "the TLS ClientHello is too large");
}

/* The prefixes also cover the drafts and the relatives of HTTP, whose requests name a host too. */
static bool is_http(struct cursor protocol)
{
	static const char *const prefixes[] = { "http", "h2", "h3", "hq", "spdy", "grpc" };

	for (size_t i = 0; i < COUNT(prefixes); i++)
		if (protocol.left >= strlen(prefixes[i]) &&
		    strncasecmp((const char *)protocol.at, prefixes[i], strlen(prefixes[i])) == 0)
			return true;
	return false;
}

bool client_hello_excludes_http(const struct client_hello *hello)
{
	struct cursor list = { (const uint8_t *)hello->protocols.data, hello->protocols.size,
			       false };

	while (list.left)
		if (is_http(take_vector(&list, 1)))
			return false;
	return hello->protocols.size > 0;
}

void client_hello_free(struct client_hello *hello)
{
	free_pointer(&hello->name);
	buf_free(&hello->protocols);
}
