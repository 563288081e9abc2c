/* space-port: joins stdio, or a listener on the host, to a TCP port in a sandbox. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/shuttle.h"
#include "base/text.h"
#include "cli/each.h"
#include "cli/tool.h"
#include "net/address.h"
#include "net/link.h"
#include "sandbox/errand.h"

#define MAX_CONNECTIONS 512

struct job {
	const char *listen, *port;
};

static const struct option_spec specs[] = {
	{ 0, "listen", "ADDRESS:PORT", set_text, offsetof(struct job, listen),
	  "accept connections here, and print the address; port 0 is any" },
	{ 0 },
};

static int join(const struct target *target, const char *port, int input, int output,
		struct error *err)
{
	autosession struct session session = SESSION_INIT;
	struct call *call = &session.call;

	if (errand_begin(&session, target,
			 &(struct errand_request){ SERVICE_CONNECT, 0, NULL, { port }, NULL, NULL },
			 err) < 0)
		return -1;
	/* Only a socket can be told that the server has ended while it goes on sending. */
	if (shuttle(call->socket, &call->in, input, output, input != output, call->cancel) < 0) {
		error_set_errno(err, "port %s", port);
		return session_explain(&session, err);
	}
	setsockopt(call->socket, SOL_SOCKET, SO_LINGER, &(struct linger){ 0 },
		   sizeof(struct linger));
	return 0;
}

static int open_listener(const char *text, struct error *err)
{
	const bool any_port = ends_with(text, ":0");
	autofree char *written = copy_bytes(text, strlen(text) - (any_port ? 2 : 0));
	uint16_t port = 0;
	autofree char *host = split_host_port(written, &port);
	union socket_address where;
	struct address address;

	if (!host || !address_parse(host, &address) || any_port == (port != 0))
		return fail(err, STATUS_INVALID,
			    "--listen: '%s' is not ADDRESS:PORT, such as 127.0.0.1:8080", text);

	socklen_t size = address_to_socket(&address, port, &where);
	autoclose int listener = socket(where.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);

	setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
	if (bind(listener, &where.any, size) < 0 || listen(listener, SOMAXCONN) < 0 ||
	    getsockname(listener, &where.any, &size) < 0)
		return fail_errno(err, "listen on %s", text);
	address = address_from_socket(&where, &port);
	printf(address_is_v4(&address) ? "%s:%u\n" : "[%s]:%u\n", address_format(&address).text,
	       port);
	return fflush(stdout) == 0 ? take_fd(&listener) : fail_errno(err, "standard output");
}

static _Noreturn void serve_one(const struct target *target, const char *port, int connection)
{
	struct error err;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	send_without_delay(connection);
	if (join(target, port, connection, connection, &err) == 0)
		_exit(0);
	reset_on_close(connection);
	_exit(err.cause == ECONNRESET || err.cause == EPIPE ? 0 : tool_report(&err));
}

static int forward(const struct target *target, void *context, struct error *err)
{
	const struct job *job = context;
	size_t busy = 0;

	if (!job->listen)
		return join(target, job->port, STDIN_FILENO, STDOUT_FILENO, err);

	autoclose int listener = open_listener(job->listen, err);

	while (listener >= 0) {
		autoclose int connection = accept4(listener, NULL, NULL, SOCK_CLOEXEC);

		if (!file_exists(target->dir, RECORD_FILE))
			return fail(err, STATUS_NOT_FOUND, "it has been removed");

		const pid_t child = connection < 0 ? -1 : fork();

		if (child == 0) {
			close_fd(&listener);
			serve_one(target, job->port, connection);
		}
		busy += child > 0;
		close_fd(&connection);
		while (busy && waitpid(-1, NULL, busy < MAX_CONNECTIONS ? WNOHANG : 0) > 0)
			busy--;
	}
	return -1;
}

int main(int argc, char **argv)
{
	struct job job = { 0 };
	const struct tool tool = {
		.name = "space-port",
		.operands = "SANDBOX PORT",
		.summary =
			"Join stdio, or each connection to a listener, to a TCP port in a sandbox.",
		.example = "space-port --listen 127.0.0.1:8080 web 80",
		.groups = { { specs, &job } },
		.least = 2,
		.most = 2,
	};
	char **operands = tool_start(&tool, argc, argv);
	struct error err;
	uint64_t port;

	if (parse_number(operands[1], 1, UINT16_MAX, &port, &err) < 0)
		tool_usage_error("the port: %s", err.text);
	job.port = operands[1];
	return one_sandbox(operands[0], forward, &job);
}
