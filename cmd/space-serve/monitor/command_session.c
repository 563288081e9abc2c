/* The monitor's verb that starts a session of ../commands/. ../protocol.h describes it. */
#include "monitor.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "../commands/commands.h"

/* The session outlives the monitor, so it must hold neither the monitor's sockets nor its slot. */
static _Noreturn void run_session(struct monitor *monitor, int socket)
{
	struct command_user user;

	setsid();
	close(monitor->connection->ipc->message_socket);
	close(monitor->connection->ipc->fd_socket);
	close(monitor->connection->slot->lock);
	close_fd(&monitor->key_lock);
	close_fd(&monitor->fd);
	command_user_from_token(monitor->store, &monitor->token, &user);
	session_serve(monitor->server, &user, socket, true);
	_exit(0);
}

struct json *verb_command_session(struct monitor *monitor, const struct json *args,
				  struct error *err)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0) {
		error_set_errno(err, "cannot create a socket pair");
		return NULL;
	}
	monitor->fd = ends[0];

	autoclose int socket = ends[1];
	const pid_t child = fork();

	if (child == 0)
		run_session(monitor, socket);
	if (child > 0)
		return json_new(JSON_OBJECT);
	error_set(err, STATUS_NO_CAPACITY, "cannot start a process: %s", strerror(errno));
	return NULL;
}
