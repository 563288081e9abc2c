/* The accept loop. It reads nothing from a client, and no connection needs it to stay. */
#include "server.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/id.h"
#include "base/process.h"
#include "base/units.h"
#include "cli/tool.h"

#define FIRST_INHERITED 3
#define IPV6_NETWORK_BYTES 8

struct slot {
	pid_t monitor;
	struct address peer;
};

struct house {
	struct slot *slots;
	size_t count;
};

int inherited_listener(void)
{
	const char *pid = getenv("LISTEN_PID");
	uint64_t meant;
	int listening = 0;

	if (!pid || parse_number(pid, 1, INT32_MAX, &meant, NULL) < 0 || (pid_t)meant != getpid())
		return -1;
	getsockopt(FIRST_INHERITED, SOL_SOCKET, SO_ACCEPTCONN, &listening,
		   &(socklen_t){ sizeof listening });
	/* With Accept=yes it is the connection, which is on stdin as well. */
	fcntl(FIRST_INHERITED, F_SETFD, FD_CLOEXEC);
	return listening ? FIRST_INHERITED : -1;
}

static void reap(struct house *house)
{
	for (pid_t pid; (pid = waitpid(-1, NULL, WNOHANG)) > 0;)
		for (size_t i = 0; i < house->count; i++)
			if (house->slots[i].monitor == pid)
				house->slots[i] = house->slots[--house->count];
}

static bool has_room(const struct server *server, const struct house *house,
		     const struct address *peer)
{
	uint64_t theirs = 0;

	for (size_t i = 0; i < house->count; i++)
		theirs += address_same(&house->slots[i].peer, peer);
	return house->count < server->max_connections && theirs < (server->max_connections + 1) / 2;
}

static void turn_away(const struct server *server, int connection)
{
	autobuf struct buf body = { 0 };
	autobuf struct buf reply = { 0 };
	char id[ID_SIZE];

	server->counters->refused++;
	if (server->tls)
		return;
	id_generate(id, "");
	buf_printf(&body,
		   "{\"code\":\"service_unavailable\",\"message\":\"too many connections\","
		   "\"request_id\":\"%s\",\"retryable\":true,\"details\":[]}\n",
		   id);
	buf_printf(&reply,
		   "HTTP/1.1 503 Service Unavailable\r\nContent-Type: application/json\r\n"
		   "Content-Length: %zu\r\nRetry-After: 1\r\nx-request-id: %s\r\n"
		   "Connection: close\r\n\r\n%s",
		   body.size, id, buf_string(&body));
	buf_send(&reply, connection);
	shutdown(connection, SHUT_WR);
	/* Closing with a request unread is a reset, which could overtake the reply. */
	recv(connection, NULL, MIB, MSG_DONTWAIT | MSG_TRUNC);
}

/* One IPv6 client has a whole network of addresses. */
static struct address peer_of(const union socket_address *from)
{
	struct address peer = { 0 };
	uint16_t port;

	if (from->any.sa_family != AF_UNIX)
		peer = address_from_socket(from, &port);
	if (!address_is_v4(&peer))
		memset(peer.bytes + IPV6_NETWORK_BYTES, 0, sizeof peer.bytes - IPV6_NETWORK_BYTES);
	return peer;
}

static void admit(const struct server *server, struct house *house, int listener, int children)
{
	union socket_address from = { 0 };
	autoclose int connection =
		accept4(listener, &from.any, &(socklen_t){ sizeof from }, SOCK_CLOEXEC);
	const struct address peer = peer_of(&from);
	struct error err;

	if (connection < 0) {
		/* Out of descriptors or memory, the listener would stay readable. */
		poll(NULL, 0, errno == EAGAIN || errno == ECONNABORTED ? 0 : 100);
		return;
	}

	const pid_t child = has_room(server, house, &peer) ? fork() : -1;

	if (child == 0) {
		close(listener);
		close(children);
		/* So that ^C ends the listener alone. */
		setsid();
		_exit(serve_connection(server, connection, connection, &err) < 0 ? tool_report(&err)
										 : 0);
	}
	if (child < 0)
		turn_away(server, connection);
	else
		house->slots[house->count++] = (struct slot){ child, peer };
}

int accept_forever(const struct server *server, int listener, struct error *err)
{
	autofree struct slot *slots = allocate(server->max_connections * sizeof *slots);
	autoclose int children = signals_open((const int[]){ SIGCHLD, 0 });
	struct house house = { slots, 0 };

	if (children < 0 || fcntl(listener, F_SETFL, O_NONBLOCK) < 0)
		return fail_errno(err, "prepare to accept");
	for (;;) {
		struct pollfd fds[] = { { listener, POLLIN, 0 }, { children, POLLIN, 0 } };

		poll(fds, COUNT(fds), -1);
		while (signals_next(children))
			;
		reap(&house);
		if (fds[0].revents & ~POLLIN)
			return fail(err, STATUS_FAILED, "the listener has been shut down");
		if (fds[0].revents)
			admit(server, &house, listener, children);
	}
}
