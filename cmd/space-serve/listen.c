/*
 * The accept loop. It consumes no byte from a client, and the connections that are being served
 * carry on if it exits.
 */
#include "server.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "accept_queue.h"
#include "base/id.h"
#include "base/process.h"
#include "base/units.h"
#include "cli/cli.h"
#include "tls_key.h"

#define LISTEN_FDS_START 3
/* How often the listener checks the clock and the slot table while connections are queued. */
#define QUEUE_TICK_MS 50
/* How many anonymous connections may have processes, as a multiple of slots_anonymous_limit(). */
#define BURST_FACTOR 4

struct listener {
	struct server *server;
	int socket, signals;
	struct accept_queue queue;
};

int inherited_listener(void)
{
	const char *pid = getenv("LISTEN_PID");
	uint64_t listen_pid;
	int listening = 0;

	if (!pid || parse_number(pid, 1, INT32_MAX, &listen_pid, NULL) < 0 ||
	    (pid_t)listen_pid != getpid())
		return -1;
	getsockopt(LISTEN_FDS_START, SOL_SOCKET, SO_ACCEPTCONN, &listening,
		   &(socklen_t){ sizeof listening });
	/*
	 * With systemd's Accept=yes, the descriptor is the connection, which is on stdin as well.
	 */
	fcntl(LISTEN_FDS_START, F_SETFD, FD_CLOEXEC);
	return listening ? LISTEN_FDS_START : -1;
}

static void reject_connection(const struct server *server, int connection)
{
	autobuf struct buf body = { 0 };
	autobuf struct buf reply = { 0 };
	char id[ID_SIZE];

	server->slots.counters->refused++;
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
	/* Closing a socket with unread data sends a reset, which could overtake the reply. */
	recv(connection, NULL, MIB, MSG_DONTWAIT | MSG_TRUNC);
}

/*
 * Takes ownership of CONNECTION. The slot is taken before the fork, so that it counts even before
 * the child has run.
 */
static void start_connection(struct listener *listener, int connection)
{
	const struct server *server = listener->server;
	struct slot slot = { .lock = -1 };
	struct error err;
	const pid_t child = slot_take(&server->slots, &slot, &err) < 0 ? -1 : fork();

	if (child == 0) {
		close(listener->socket);
		close(listener->signals);
		accept_queue_close(&listener->queue);
		/*
		 * In a session of its own, the connection survives a Ctrl-C that is meant for the
		 * listener.
		 */
		setsid();
		_exit(serve_connection(server, &slot, connection, connection, &err) < 0
			      ? cli_report_error(&err)
			      : 0);
	}
	if (child < 0) {
		reject_connection(server, connection);
		slot_release(&slot);
	}
	close_fd(&slot.lock);
	close(connection);
}

static void accept_one(struct listener *listener)
{
	const struct slot_table *slots = &listener->server->slots;
	const int connection = accept4(listener->socket, NULL, NULL, SOCK_CLOEXEC);

	if (connection < 0)
		/*
		 * Without free descriptors or memory the socket stays readable, so avoid a busy
		 * loop.
		 */
		poll(NULL, 0, errno == EAGAIN || errno == ECONNABORTED ? 0 : 100);
	else if (!listener->queue.count &&
		 slots_count_anonymous(slots) < slots_anonymous_limit(slots))
		start_connection(listener, connection);
	else
		accept_queue_add(&listener->queue, connection);
}

/*
 * Older anonymous connections close themselves when they are crowded out (see slot_should_evict()),
 * so newer connections never have to be refused.
 */
static void start_ready(struct listener *listener)
{
	const struct slot_table *slots = &listener->server->slots;
	int connection;

	accept_queue_update(&listener->queue);
	while (slots_count_anonymous(slots) < BURST_FACTOR * slots_anonymous_limit(slots) &&
	       (connection = accept_queue_take_ready(&listener->queue)) >= 0)
		start_connection(listener, connection);
}

static int accept_loop(struct listener *listener, struct error *err)
{
	for (;;) {
		struct pollfd fds[] = {
			{ listener->socket, accept_queue_make_space(&listener->queue) ? POLLIN : 0,
			  0 },
			{ listener->signals, POLLIN, 0 },
			{ listener->queue.epoll, POLLIN, 0 },
		};

		poll(fds, COUNT(fds), listener->queue.count ? QUEUE_TICK_MS : -1);
		for (int number; (number = signals_next(listener->signals));)
			if (number == SIGHUP && listener->server->tls &&
			    tls_key_load(listener->server, err) < 0)
				cli_warn("the old certificate stays in use: %s", err->text);
		while (waitpid(-1, NULL, WNOHANG) > 0)
			;
		if (fds[0].revents & ~POLLIN)
			return fail(err, STATUS_FAILED, "the listening socket has been shut down");
		if (fds[0].revents)
			accept_one(listener);
		if (listener->queue.count)
			start_ready(listener);
	}
}

int accept_forever(struct server *server, int socket, struct error *err)
{
	autoclose int signals = signals_open((const int[]){ SIGCHLD, SIGHUP, 0 });
	struct listener listener = { .server = server, .socket = socket, .signals = signals };

	if (signals < 0 || fcntl(socket, F_SETFL, O_NONBLOCK) < 0)
		return fail_errno(err, "cannot prepare to accept connections");
	slots_sweep(&server->slots);
	if (accept_queue_open(&listener.queue, server->tls, server->timeout_ms, err) == 0)
		accept_loop(&listener, err);
	accept_queue_close(&listener.queue);
	return -1;
}
