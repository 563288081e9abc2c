#include "server.h"

#include <errno.h>
#include <string.h>

#include "base/io.h"

#define CHUNK (64 << 10)

int bond_send(struct bond *bond, struct json *message, int fd)
{
	CLEANUP(buf_wipe) struct buf line = { 0 };

	if (fd >= 0)
		json_add_bool(message, "fd", true);
	json_write(&line, message);
	json_release(&message);
	buf_add_string(&line, "\n");
	errno = EMSGSIZE;
	if (line.size > bond->most_out)
		return -1;
	if (fd >= 0 &&
	    message_send(bond->fds, &(struct buf){ .data = line.data, .size = 1 }, fd) < 0)
		return -1;
	return send_all(bond->words, &line, -1, NEVER);
}

struct json *bond_receive(struct bond *bond, int *fd)
{
	struct buf *in = &bond->in;
	autobuf struct buf carrier = { 0 };

	/* Each side waits for the other, so a line is all that there can be. */
	while (!in->size || in->data[in->size - 1] != '\n') {
		const ssize_t got = in->size > bond->most_in ? 0 : buf_read(in, bond->words, CHUNK);

		if (got == 0 || (got < 0 && errno != EINTR))
			return NULL;
	}

	autojson struct json *message = json_parse_within(in->data, in->size, bond->most_in, NULL);

	buf_wipe(in);
	if (fd && json_true(message, "fd") && message_receive(bond->fds, &carrier, 1, fd) < 0)
		return NULL;
	return take(message);
}
