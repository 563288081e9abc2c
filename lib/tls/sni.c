#include "tls/sni.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define MAX_WIRE_BYTES (60 << 10)
#define HANDSHAKE_RECORD 22
#define CLIENT_HELLO 1
#define SERVER_NAME_EXTENSION 0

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

static int read_body(struct cursor body, char **result, struct error *err)
{
	autofree char *name = NULL;

	take_bytes(&body, 2 + 32); /* version and random */
	take_vector(&body, 1);	   /* session ID */
	take_vector(&body, 2);	   /* cipher suites */
	take_vector(&body, 1);	   /* compression */

	struct cursor extensions = body.left ? take_vector(&body, 2) : body;

	while (extensions.left) {
		const size_t type = take_number(&extensions, 2);
		const struct cursor data = take_vector(&extensions, 2);

		if (type == SERVER_NAME_EXTENSION && !read_name(data, &name))
			return malformed(err);
	}
	if (extensions.broken || body.left)
		return malformed(err);
	*result = take(name);
	return 1;
}

int sni_read(const struct buf *bytes, char **name, struct error *err)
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
			return message.left ? malformed(err) : read_body(body, name, err);
	}
	return bytes->size < MAX_WIRE_BYTES
		       ? 0
		       : fail(err, STATUS_INVALID, "the TLS ClientHello is too large");
}
