/*
 * space-connect: connects a client to the server at a URL, and relays the protocol of
 * lib/remote/protocol.h between the server and the socket on its standard input. It reports a
 * failure to connect as that protocol's REMOTE_FAILED.
 */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/io.h"
#include "base/text.h"
#include "connection.h"
#include "http/body.h"
#include "remote/protocol.h"
#include "json/json.h"

#define ANSWER_TIMEOUT SECONDS(30)
#define FLUSH_TIMEOUT SECONDS(10)
#define MAX_ERROR_BODY (64 * KIB)
#define BACKLOG (256 * KIB)
#define CLIENT STDIN_FILENO

static void add_request(struct buf *out, const struct url *url, const char *token)
{
	const int length = (int)strlen(url->target) - ends_with(url->target, "/");
	autofree char *target = format_string("%.*s" REMOTE_PATH, length, url->target);
	autofree char *credentials = format_string("Bearer %s", token);
	autofree char *method = copy_string("GET");
	struct http_head head = { .method = method, .target = target };

	headers_add(&head.headers, "Host", url->authority);
	headers_add(&head.headers, "Authorization", credentials);
	headers_add(&head.headers, "Connection", "Upgrade");
	headers_add(&head.headers, "Upgrade", REMOTE_UPGRADE);
	http_write_request(out, &head, "");
	headers_free(&head.headers);
}

/* Returns the JSON body of an error response, or NULL. */
static struct json *read_error_body(struct buffered_socket *server, const struct http_head *head,
				    deadline_t deadline)
{
	CLEANUP(headers_free) struct http_headers trailers = { 0 };
	autobuf struct buf body = { 0 };
	struct http_body framing;
	struct error err;

	if (http_response_framing(head, "GET", &framing, &err) < 0)
		return NULL;
	while (http_body_read(&framing, &server->in, &body, &trailers, &err) == 0 &&
	       body.size < MAX_ERROR_BODY && buffered_socket_wait_input(server, deadline) == 0)
		;
	return json_parse(buf_string(&body), body.size, &err);
}

static int fail_for_response(struct buffered_socket *server, const struct http_head *head,
			     deadline_t deadline, struct error *err)
{
	autojson struct json *body = read_error_body(server, head, deadline);
	const char *message = json_string(body, "message", http_reason(head->status));

	if (head->status == 401 || head->status == 403)
		return fail(err, STATUS_DENIED, "%.500s", message);
	if (head->status == 429 || (head->status >= 502 && head->status <= 504))
		return fail_try_later(err, "%.500s", message);
	if (head->status == 500 || head->status == 501)
		return fail(err, STATUS_FAILED, "%.500s", message);
	return fail(
		err, STATUS_FAILED,
		"the server answered with HTTP status %u; SPACE_HOST must name space-serve 0.2.0 "
		"or later, and any proxy must pass the Upgrade header on",
		head->status);
}

static int upgrade(struct buffered_socket *server, const struct url *url, struct error *err)
{
	const deadline_t deadline = deadline_in(ANSWER_TIMEOUT);
	const char *token = getenv("SPACE_TOKEN");
	CLEANUP(http_head_free) struct http_head head = { 0 };
	int complete;

	add_request(&server->out, url, token ? token : "");
	while (!(complete = http_read_response(&server->in, &head, err)))
		if (buffered_socket_wait_input(server, deadline) < 0)
			return fail_with_cause(err, EAGAIN, STATUS_FAILED, "the server %s",
					       errno == ETIMEDOUT ? "does not answer"
					       : server->tls	  ? "closed the connection"
								  : "closed the connection; it may "
								    "expect https://");
	if (complete < 0)
		return fail_context(err, "the answer is not HTTP");
	return head.status == 101 ? 0 : fail_for_response(server, &head, deadline, err);
}

static void relay(struct buffered_socket *server)
{
	while (server->in.size || !(server->ended || server->broken)) {
		const bool reading = server->in.size < BACKLOG;
		const bool is_over = server->ended || server->broken;
		struct pollfd fds[BUFFERED_SOCKET_POLL_FDS + 1];
		struct pollfd *client = &fds[BUFFERED_SOCKET_POLL_FDS];

		buffered_socket_prepare_poll(server, reading, fds);
		if (is_over)
			fds[0].fd = fds[1].fd = -1;
		*client = (struct pollfd){ CLIENT,
					   (short)((server->out.size < BACKLOG ? POLLIN : 0) |
						   (server->in.size ? POLLOUT : 0)),
					   0 };
		poll(fds, COUNT(fds), -1);
		buffered_socket_handle_poll(server, reading, fds);
		if ((client->revents & ~POLLOUT) && buf_read(&server->out, CLIENT, BACKLOG) <= 0) {
			buffered_socket_flush(server, FLUSH_TIMEOUT);
			buffered_socket_close(server);
			return;
		}
		buffered_socket_send_pending(server);
		if (server->in.size && buf_send(&server->in, CLIENT) < 0 && !errno_is_transient())
			buf_consume(&server->in, server->in.size);
	}
}

int main(int argc, char **argv)
{
	static struct buffered_socket server = { .cancel = CLIENT };
	autourl struct url url = { 0 };
	struct error err;

	if (argc != 2)
		return STATUS_INVALID;
	signal(SIGPIPE, SIG_IGN);
	if (url_parse(argv[1], &url, &err) < 0 || url.user || strchr(url.target, '?') ||
	    !http_is_target(url.target)) {
		error_set(&err, STATUS_INVALID,
			  "SPACE_HOST must be a URL such as https://host.example.com:8443, without "
			  "a user name or a query");
	} else if (connection_open(&server, &url, &err) < 0 || upgrade(&server, &url, &err) < 0) {
		error_prefix(&err, "%s", argv[1]);
	} else {
		relay(&server);
		return 0;
	}
	remote_send_failure(CLIENT, &err);
	return (int)err.status;
}
