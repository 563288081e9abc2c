/* The channel between a front end and its monitor. protocol.h describes the messages. */
#include "server.h"

#include <errno.h>
#include <string.h>

#include "base/io.h"

#define CHUNK (64 << 10)
#define STATUS(member) JSON_MEMBER(struct sandbox_status, member)

const struct json_mapping sandbox_status_mapping[] = {
	{ "state", &json_as_text, STATUS(state) },
	{ "reason", &json_as_text, STATUS(reason) },
	{ "lost", &json_as_bool, STATUS(lost) },
	{ "held_by_host", &json_as_bool, STATUS(held_by_host) },
	{ "operation_kind", &json_as_text, STATUS(operation_kind) },
	{ "port_closed", &json_as_bool, STATUS(port_closed) },
	{ "wakes_on_access", &json_as_bool, STATUS(wakes_on_access) },
	{ "wakes_on_command", &json_as_bool, STATUS(wakes_on_command) },
	{ 0 },
};

int ipc_channel_send(struct ipc_channel *ipc, struct json *message, int fd)
{
	CLEANUP(buf_wipe) struct buf line = { 0 };

	if (fd >= 0)
		json_add_bool(message, "fd", true);
	json_write(&line, message);
	json_free(&message);
	buf_add_string(&line, "\n");
	errno = EMSGSIZE;
	if (line.size > ipc->max_out_bytes)
		return -1;
	if (fd >= 0 &&
	    message_send(ipc->fd_socket, &(struct buf){ .data = line.data, .size = 1 }, fd) < 0)
		return -1;
	return send_all(ipc->message_socket, &line, -1, NEVER);
}

struct json *ipc_channel_receive(struct ipc_channel *ipc, int *fd)
{
	struct buf *in = &ipc->in;
	autobuf struct buf carrier = { 0 };

	/* The two sides take turns, so the buffer never holds more than one line. */
	while (!in->size || in->data[in->size - 1] != '\n') {
		const ssize_t got =
			in->size > ipc->max_in_bytes ? 0 : buf_read(in, ipc->message_socket, CHUNK);

		if (got == 0 || (got < 0 && errno != EINTR))
			return NULL;
	}

	autojson struct json *message =
		json_parse_with_limit(in->data, in->size, ipc->max_in_bytes, NULL);

	buf_wipe(in);
	if (fd && json_true(message, "fd") && message_receive(ipc->fd_socket, &carrier, 1, fd) < 0)
		return NULL;
	return take(message);
}
