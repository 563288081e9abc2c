/*
 * space-port: connects stdio, or each connection to a listener on the host, to a TCP port in a
 * sandbox. With --url, it instead prints a signed preview link that space-serve accepts.
 */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "api/preview.h"
#include "base/io.h"
#include "base/socket_relay.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/on_server.h"
#include "net/link.h"
#include "net/listener.h"
#include "remote/user.h"
#include "sandbox/guest_service.h"
#include "tool/for_each.h"

#define MAX_CONNECTIONS 512
/* A client records this for each connection that it has accepted. */
#define HAS_CONNECTION "connection"
/* A client's process for a connection ends the listener with this. */
#define SANDBOX_REMOVED_SIGNAL SIGRTMIN

struct job {
	const char *listen, *port, *origin;
	uint64_t port_number, ttl_ms;
	bool url;
	int status;
};

static const struct option_spec specs[] = {
	{ 0, "listen", "[ADDRESS:]PORT", set_text, offsetof(struct job, listen),
	  "listen here and print the address; port 0 picks a free port" },
	{ 0, "url", NULL, set_flag, offsetof(struct job, url),
	  "print a signed link that opens the port through space-serve" },
	{ 0, "expires", "DURATION", set_duration, offsetof(struct job, ttl_ms),
	  "how long the link from --url is valid (default 1h)" },
	{ 0, "origin", "URL", set_text, offsetof(struct job, origin),
	  "scheme, domain and port at which browsers reach space-serve" },
	{ 0 },
};

static int relay_to_port(const struct sandbox_ref *target, const char *port, int input, int output,
			 struct error *err)
{
	autoguestcall struct guest_call guest = GUEST_CALL_INIT;
	struct agent_call *call = &guest.call;

	if (guest_service_begin(&guest, target,
				&(struct guest_service_request){ .service = SERVICE_CONNECT,
								 .operands = { port } },
				err) < 0)
		return -1;
	/*
	 * If the peer is a socket (INPUT is OUTPUT), it can be told by a half-close that the server
	 * has finished, and go on sending. Stdio cannot, so there the relay ends with the server's
	 * output.
	 */
	if (socket_relay(call->socket, &call->in, input, output, input != output, call->cancel_fd) <
	    0) {
		error_set_errno(err, "port %s", port);
		return guest_call_explain_error(&guest, err);
	}
	setsockopt(call->socket, SOL_SOCKET, SO_LINGER, &(struct linger){ 0 },
		   sizeof(struct linger));
	return 0;
}

/* A peer that breaks a connection off is not worth a message. */
static int report_connection_error(const struct error *err)
{
	return err->cause == ECONNRESET || err->cause == EPIPE ? STATUS_FAILED
							       : cli_report_error(err);
}

static int open_listener(const char *text, struct error *err)
{
	autoclose int listener = listener_open(text, err);

	if (listener >= 0 && (puts(listener_name(listener).text) < 0 || fflush(stdout) != 0))
		return fail_errno(err, "standard output");
	return take_fd(&listener);
}

/* Runs in a child process of its own for each accepted connection. Returns its exit status. */
static int serve_connection(const struct sandbox_ref *target, const char *port, int connection)
{
	struct error err;
	int status = 0;

	if (target) {
		status = relay_to_port(target, port, connection, connection, &err);
	} else {
		user_record(HAS_CONNECTION, &(struct buf){ 0 });
		status = on_server_try(&(struct on_server_options){ .connection = &connection },
				       &err);
	}
	if (status)
		reset_on_close(connection);
	if (status == STATUS_NOT_FOUND)
		kill(getppid(), SANDBOX_REMOVED_SIGNAL);
	return status < 0 ? report_connection_error(&err) : status;
}

/* TARGET is null in a client, which has the server relay each connection. */
static int accept_connections(const struct sandbox_ref *target, const struct job *job,
			      struct error *err)
{
	autoclose int listener = open_listener(job->listen, err);
	autofree char *path = target ? sandbox_path(target->id) : NULL;
	size_t children = 0;

	while (listener >= 0) {
		autoclose int connection = accept4(listener, NULL, NULL, SOCK_CLOEXEC);

		if (target && !file_matches_fd(target->store->dir, path, target->dir))
			return fail(err, STATUS_NOT_FOUND, "the sandbox was removed");

		const pid_t child = connection < 0 ? -1 : fork();

		if (child == 0) {
			close_fd(&listener);
			prctl(PR_SET_PDEATHSIG, SIGKILL);
			send_without_delay(connection);
			_exit(serve_connection(target, job->port, connection));
		}
		children += child > 0;
		close_fd(&connection);
		while (children && waitpid(-1, NULL, children < MAX_CONNECTIONS ? WNOHANG : 0) > 0)
			children--;
	}
	return -1;
}

static int forward(const struct sandbox_ref *target, void *context, struct error *err)
{
	struct job *job = context;

	if (!job->listen)
		return relay_to_port(target, job->port, user_input(), STDOUT_FILENO, err);
	if (!user_is_served())
		return accept_connections(target, job, err);
	if (!user_recorded(HAS_CONNECTION))
		puts(target->id);
	else if (relay_to_port(target, job->port, SERVED_TRANSFER_FD, SERVED_TRANSFER_FD, err) < 0)
		job->status = report_connection_error(err);
	return 0;
}

static void exit_not_found(int number)
{
	_exit(STATUS_NOT_FOUND);
}

/*
 * The listener is on the client's machine. A first run of the served tool finds the sandbox's ID,
 * so that no connection reaches another sandbox that has been given the same name.
 */
static int listen_as_client(const struct job *job)
{
	autoclose int output = memfd_create("output", MFD_CLOEXEC);
	struct list *arguments = &user_request()->arguments;
	const int status = on_server_run(&(struct on_server_options){ .output = &output });
	autofree char *id = file_read_value(AT_FDCWD, fd_path(output).text);
	struct error err;

	if (status)
		return status;
	list_free(arguments);
	list_add_all(arguments, "--listen", job->listen, id, job->port,
		     cli_wants_json() ? "--json" : NULL);
	signal(SANDBOX_REMOVED_SIGNAL, exit_not_found);
	accept_connections(NULL, job, &err);
	return cli_report_error(&err);
}

static int print_link(const struct sandbox_ref *target, void *context, struct error *err)
{
	const struct job *job = context;
	const uint64_t expires_at = realtime_ms() + (job->ttl_ms ? job->ttl_ms : SECONDS(3600));
	autofree char *url = preview_url(target->store, job->origin, target->id,
					 (uint16_t)job->port_number, expires_at, err);
	autojson struct json *link = json_new(JSON_OBJECT);

	if (!url ||
	    sandbox_audit_dir(target->store, target->dir, "sandbox.link", job->port, err) < 0)
		return -1;
	json_add_string(link, "url", url);
	json_add_time(link, "expires_at", expires_at);
	if (cli_wants_json())
		cli_print_json(link);
	else
		puts(url);
	return 0;
}

int main(int argc, char **argv)
{
	struct job job = { 0 };
	const struct cli_tool tool = {
		.name = "space-port",
		.operands = "SANDBOX PORT",
		.summary = "Connect stdin and stdout to a TCP port in a sandbox, or with --listen "
			   "forward\n"
			   "connections from the host to that port.",
		.example = "space-port --listen 127.0.0.1:8080 web 80",
		.groups = { { specs, &job } },
		.min_operands = 2,
		.max_operands = 2,
		.has_client_part = true,
	};
	char **operands = cli_parse(&tool, argc, argv);
	struct error err;

	if (job.url ? job.listen != NULL : job.origin || job.ttl_ms)
		cli_usage_error("--expires and --origin need --url, and --url cannot be used with "
				"--listen");
	if (parse_number(operands[1], 1, UINT16_MAX, &job.port_number, &err) < 0)
		cli_usage_error("PORT: %s", err.text);
	job.port = operands[1];
	if (user_needs_server())
		return job.listen ? listen_as_client(&job) : on_server_run(NULL);

	const int status = for_one_sandbox(operands[0], job.url ? print_link : forward, &job);

	return cli_finish(status ? status : job.status);
}
