/*
 * The Unix socket for the users of this host. Each connection opens the store for itself, so the
 * listener can start before the store exists, and does not keep it from being destroyed.
 */
#include "commands.h"

#include <errno.h>
#include <grp.h>
#include <poll.h>
#include <pwd.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "api/fleet.h"
#include "base/text.h"

/* A socket that a killed server has left is replaced. Any other file is not. */
static void remove_if_stale(const struct sockaddr_un *address)
{
	autoclose int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	struct stat info;

	if (lstat(address->sun_path, &info) == 0 && S_ISSOCK(info.st_mode) &&
	    connect(probe, (const struct sockaddr *)address, sizeof *address) < 0 &&
	    errno == ECONNREFUSED)
		unlink(address->sun_path);
}

int unix_socket_open(const char *path, struct error *err)
{
	const int inherited = inherited_listener();
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	if (inherited >= 0)
		return inherited;
	if (!*path || !COPY_INTO(address.sun_path, path))
		return fail(err, STATUS_INVALID,
			    "--listen: the path of a socket must have 1 to %zu bytes",
			    sizeof address.sun_path - 1);

	const struct group *group = getgrnam(USERS_GROUP);
	autoclose int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (!group)
		return fail(err, STATUS_FAILED,
			    "the group " USERS_GROUP " does not exist; create it with "
			    "`groupadd --system " USERS_GROUP "`");
	remove_if_stale(&address);

	const mode_t before = umask(0117);
	const int bound = bind(listener, (const struct sockaddr *)&address, sizeof address);

	umask(before);
	if (bound < 0 || lchown(path, 0, group->gr_gid) < 0 || listen(listener, SOMAXCONN) < 0)
		return fail_errno(err, "cannot listen on %s", path);
	return take_fd(&listener);
}

static void serve_user(struct server *server, int connection)
{
	struct command_user user;
	struct error err;

	if (store_open(&server->store, NULL, &err) < 0 ||
	    command_user_from_peer(&server->store, connection, &user, &err) < 0 ||
	    (!server->log && access_log_prepare(server, &err) < 0) ||
	    slots_open(&server->slots, &server->store, server->max_connections, &err) < 0) {
		remote_send_failure(connection, &err);
		return;
	}
	server->in_fleet = fleet_is_joined(&server->store);
	session_serve(server, &user, connection, false);
}

static void start_connection(struct server *server, int listener, int connection)
{
	const pid_t child = fork();
	struct error err;

	if (child == 0) {
		close(listener);
		setsid();
		signal(SIGCHLD, SIG_DFL);
		serve_user(server, connection);
		_exit(0);
	}
	if (child > 0)
		return;
	error_set(&err, STATUS_NO_CAPACITY, "the server cannot start a process; try again later");
	remote_send_failure(connection, &err);
}

int unix_socket_serve(struct server *server, int listener, struct error *err)
{
	signal(SIGCHLD, SIG_IGN);
	signal(SIGPIPE, SIG_IGN);
	/* Load the modules of the name service now, and not for each connection. */
	getpwuid(0);
	getgrnam(USERS_GROUP);
	for (;;) {
		struct pollfd ready = { listener, POLLIN, 0 };

		poll(&ready, 1, -1);
		if (ready.revents & ~POLLIN)
			return fail(err, STATUS_FAILED, "the listening socket has been shut down");

		autoclose int connection = accept4(listener, NULL, NULL, SOCK_CLOEXEC);

		/* Without free descriptors or memory the socket stays readable. */
		if (connection < 0)
			poll(NULL, 0, 100);
		else
			start_connection(server, listener, connection);
	}
}
