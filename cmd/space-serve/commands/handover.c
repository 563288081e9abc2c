/* Each session that can be resumed listens on a socket in the store's runtime directory. */
#include "commands.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/io.h"
#include "base/text.h"
#include "store/runtime_dir.h"

#define SESSIONS_DIR "sessions"
#define HANDOVER_TIMEOUT SECONDS(1)

char *handover_name(const struct session *session, const struct frame *hello, struct error *err)
{
	char digits[2 * SESSION_ID_BYTES + 1];
	struct frame id;

	if (!field_find(hello, REMOTE_FIELD_SESSION, &id) || id.size != SESSION_ID_BYTES) {
		remote_violation(err);
		return NULL;
	}
	hex_encode(digits, (const uint8_t *)id.data, id.size);
	return format_string("%.32s-%s", session->user.payer.id, digits);
}

static int open_sessions_dir(const struct store *store, struct error *err)
{
	autofree char *path = runtime_dir_path(store, SESSIONS_DIR);

	return dir_create(AT_FDCWD, path, 0700, err) < 0 ? -1 : dir_open(AT_FDCWD, path, err);
}

int handover_listen(const struct store *store, const char *name, struct error *err)
{
	autoclose int dir = open_sessions_dir(store, err);
	const int listener = dir < 0 ? -1 : unix_listen(dir, name, SOCK_SEQPACKET | SOCK_NONBLOCK);

	return dir >= 0 && listener < 0 ? fail_errno(err, "cannot create the session's socket")
					: listener;
}

void handover_remove(const struct store *store, const char *name)
{
	autoclose int dir = open_sessions_dir(store, NULL);

	unlinkat(dir, name, 0);
}

int handover_send(const struct store *store, const char *name, int socket, uint64_t received,
		  struct error *err)
{
	autoclose int dir = open_sessions_dir(store, err);
	autoclose int session = dir < 0 ? -1 : unix_connect(dir, name, SOCK_SEQPACKET);
	const struct buf message = { .data = (char *)&received, .size = sizeof received };

	if (session < 0 || message_send(session, &message, socket) < 0)
		return fail(err, STATUS_NOT_FOUND, "the server no longer has the command");
	return 0;
}

int handover_receive(int listener, uint64_t *received)
{
	autoclose int sender = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
	autobuf struct buf message = { 0 };
	autoclose int socket = -1;

	if (sender < 0 || wait_fd(sender, POLLIN, -1, deadline_in(HANDOVER_TIMEOUT)) < 0 ||
	    message_receive(sender, &message, sizeof *received, &socket) != sizeof *received)
		return -1;
	memcpy(received, message.data, sizeof *received);
	return take_fd(&socket);
}
