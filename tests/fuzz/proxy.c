/*
 * Fuzzes the gateway's HTTP proxy, between a guest and upstream servers that may send anything. An
 * input is one byte of `enum mode` flags, followed by steps. Each step is a letter, a 2-byte
 * length, and that many bytes:
 *
 *   g        the guest sends the bytes        G        the guest closes its side
 *   0 to 7   the Nth server sends the bytes   a to f   the first to the sixth server closes
 *   s        the guest stops or resumes reading
 *   r        the policy revokes the newest grant
 *
 * When the guest's connection has ended, the guest opens another.
 */
#include "fuzz.h"

#include <signal.h>
#include <string.h>
#include <strings.h>
#include <sys/socket.h>

#include "../../cmd/space-gateway/ask_user.h"
#include "../../cmd/space-gateway/egress_log.h"
#include "../../cmd/space-gateway/inject_secrets.h"
#include "../../cmd/space-gateway/redact_response.h"
#include "../../cmd/space-gateway/tls_intercept.h"
#include "../../cmd/space-gateway/upstream_connect.h"
#include "../../cmd/space-gateway/upstream_pool.h"
#include "base/io.h"

#define SECRET "s3(ret"
#define FORBIDDEN "/no"
#define SERVERS 8
#define STEP_HEAD 3
/*
 * Above this size a parse error is tolerated, as the added headers may take a head past the limit.
 */
#define LONG_HEAD (16 << 10)

enum mode {
	GUEST_H2 = 1,
	OVER_TLS = 2,
	SERVER_H2 = 4, /* if the gateway offers HTTP/2 */
	WITH_SECRET = 8,
};

struct peer {
	int fd;
	char *name; /* only for a server */
	struct buf received;
};

static struct scenario {
	unsigned mode;
	const char *next, *end;
	struct peer guest, servers[SERVERS];
	size_t server_count;
	bool stalled, over;
} scenario;

static int connect_peer(struct peer *peer)
{
	int pair[2];

	holds(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair) == 0);
	peer->fd = pair[0];
	return pair[1];
}

static void drain_peer(struct peer *peer)
{
	while (buf_read(&peer->received, peer->fd, QUEUE_LIMIT) > 0)
		;
}

static void end_scenario(void)
{
	/* The gateway must not keep waiting once every peer has closed its side. */
	holds(!scenario.over);
	scenario.over = true;
	scenario.stalled = false;
	shutdown(scenario.guest.fd, SHUT_WR);
	for (size_t i = 0; i < scenario.server_count; i++)
		shutdown(scenario.servers[i].fd, SHUT_WR);
}

static void play_step(struct flow *flow)
{
	const uint8_t *head = (const uint8_t *)scenario.next;
	const char letter = *scenario.next, *bytes = scenario.next + STEP_HEAD;
	const size_t declared = (size_t)head[1] << 8 | head[2],
		     left = (size_t)(scenario.end - bytes);
	const size_t size = declared < left ? declared : left;

	scenario.next = bytes + size;
	if (letter == 'g')
		send(scenario.guest.fd, bytes, size, 0);
	else if (letter == 'G')
		shutdown(scenario.guest.fd, SHUT_WR);
	else if (letter >= '0' && (size_t)(letter - '0') < scenario.server_count)
		send(scenario.servers[letter - '0'].fd, bytes, size, 0);
	else if (letter >= 'a' && letter <= 'f' && (size_t)(letter - 'a') < scenario.server_count)
		shutdown(scenario.servers[letter - 'a'].fd, SHUT_WR);
	else if (letter == 'r' && flow->grants)
		flow->grants->revoked = true;
	scenario.stalled ^= letter == 's';
}

/* The stubs from here to egress_log_failure() replace the gateway's functions at link time. */

void flow_poll(struct flow *flow, struct pollfd *fds, size_t count, deadline_t deadline)
{
	if (!scenario.stalled)
		drain_peer(&scenario.guest);
	for (size_t i = 0; i < scenario.server_count; i++)
		drain_peer(&scenario.servers[i]);
	if (poll(fds, count, 0) > 0)
		return;
	if (scenario.end - scenario.next >= STEP_HEAD)
		play_step(flow);
	else
		end_scenario();
}

unsigned flow_policy_number(const struct flow *flow)
{
	return 1;
}

deadline_t ask_user(const struct flow *flow, const struct authorization *authorization)
{
	return 0;
}

bool authorize_connection(const struct connection *connection, struct authorization *authorization)
{
	struct policy_query *query = &authorization->query;

	query->address_source = ADDRESS_RESOLVED;
	authorization->needs_lookup = true;
	return query->name && ends_with(query->name, ".test") &&
	       !starts_with(query->target, FORBIDDEN);
}

bool authorize_reuse(const struct connection *connection, const struct policy_query *earlier,
		     struct authorization *authorization)
{
	return authorize_connection(connection, authorization);
}

int upstream_connect(struct flow *flow, const struct policy_query *query,
		     enum connect_mode connect_mode, bool tunnel, struct channel *channel,
		     struct error *err)
{
	if (scenario.server_count == SERVERS || scenario.over)
		return fail(err, STATUS_FAILED, "Connection refused");

	struct peer *server = &scenario.servers[scenario.server_count++];

	server->name = copy_string(query->name);
	*channel = CHANNEL(connect_peer(server));
	return 0;
}

int authorize_and_connect(struct connection *connection, struct authorization *authorization,
			  bool tunnel, struct grant *grant, struct channel *upstream,
			  struct error *err)
{
	grant_hold(connection->flow, grant, &authorization->query);
	return upstream_connect(connection->flow, &authorization->query, CONNECT_FULL_TIMEOUT,
				tunnel, upstream, err);
}

bool secrets_inject(const struct connection *connection, struct exchange *exchange)
{
	if (scenario.mode & WITH_SECRET)
		redactor_add_pattern(&redaction_ensure(exchange)->redactor, SECRET);
	return true;
}

static bool offered_h2;

SSL *tls_client(const char *name, uint16_t port, enum alpn_offer offer)
{
	offered_h2 = offer == ALPN_HTTP2_AND_HTTP1;
	return NULL;
}

bool tls_chose_h2(const SSL *tls)
{
	return offered_h2 && (scenario.mode & SERVER_H2);
}

int channel_handshake(struct flow *flow, struct channel *channel, struct error *err)
{
	return 0;
}

void channel_start_tls(struct channel *channel, SSL *tls)
{
}

/* This does nothing, so that no result depends on timing. */
void redaction_flush_on_pause(struct redaction *redaction, int socket)
{
}

void egress_log_verdict(const struct policy_query *query, const struct policy_verdict *verdict)
{
}

void egress_log_refusal(const struct policy_query *query, const char *cause)
{
}

void egress_log_failure(const struct policy_query *query, const char *cause)
{
}

static bool contains(struct buf *bytes, const char *text)
{
	return memmem(buf_string(bytes), bytes->size, text, strlen(text));
}

/*
 * Parses what SERVER received as an HTTP/1 server would. All of it must be requests that are
 * allowed to go to that server.
 */
static void check_requests(struct peer *server)
{
	struct buf *in = &server->received;
	int whole = !starts_with(buf_string(in), "PRI * HTTP/2.0");
	struct error err;

	while (whole > 0) {
		CLEANUP(http_head_free) struct http_head head = { 0 };
		CLEANUP(headers_free) struct http_headers trailers = { 0 };
		autobuf struct buf body = { 0 };
		const bool is_long = in->size > LONG_HEAD;
		struct http_body framing;

		whole = http_read_request(in, &head, &err);
		holds(whole >= 0 || is_long);
		if (whole <= 0)
			return;

		const char *host = headers_get(&head.headers, "host");

		holds(host && strncasecmp(host, server->name, strlen(server->name)) == 0);
		holds(!starts_with(head.target, FORBIDDEN));
		holds(http_request_framing(&head, &framing, &err) == 0);
		if (headers_get(&head.headers, "upgrade"))
			return;
		whole = http_body_read(&framing, in, &body, &trailers, &err);
		holds(whole >= 0 || is_long);
	}
}

/*
 * The secret can reach the guest without a leak: the guest may have sent it itself, or the bytes
 * that frame a message may happen to spell it.
 */
static bool could_spell_secret(const struct buf *input)
{
	autobuf struct buf sent = { 0 };

	for (size_t at = 1; at + STEP_HEAD <= input->size;) {
		const uint8_t *head = (const uint8_t *)input->data + at;
		const size_t size = (size_t)head[1] << 8 | head[2];

		at += STEP_HEAD;
		if (*head == 'g')
			buf_add(&sent, input->data + at,
				size < input->size - at ? size : input->size - at);
		at += size;
	}
	return contains(&sent, SECRET) || contains(&scenario.guest.received, "websocket") ||
	       contains(&scenario.guest.received, "application/");
}

static void serve_guest(void)
{
	static char name[] = "a.test";
	struct flow flow = { 0 };
	struct connection connection = { .flow = &flow,
					 .guest = CHANNEL(connect_peer(&scenario.guest)),
					 .port = 80,
					 .intercepted_name =
						 scenario.mode & OVER_TLS ? name : NULL };

	proxy_serve(&connection, scenario.mode & GUEST_H2);
	holds(!flow.grants);
	channel_send(&connection.guest);
	channel_close(&connection.guest, false);
	drain_peer(&scenario.guest);
	close_fd(&scenario.guest.fd);
}

/* An input counts as valid if the guest receives a body of "hello". */
bool fuzz(const struct buf *input)
{
	if (!input->size)
		return false;
	signal(SIGPIPE, SIG_IGN);
	scenario = (struct scenario){ .mode = (uint8_t)*input->data,
				      .next = input->data + 1,
				      .end = input->data + input->size };
	while (!scenario.over)
		serve_guest();
	upstream_pool_expire(true);

	const bool valid = contains(&scenario.guest.received, "hello");

	if ((scenario.mode & WITH_SECRET) && !could_spell_secret(input))
		holds(!contains(&scenario.guest.received, SECRET));
	buf_free(&scenario.guest.received);
	for (struct peer *server = scenario.servers;
	     server < scenario.servers + scenario.server_count; server++) {
		drain_peer(server);
		/* The gateway must have closed its end. */
		holds(poll(&(struct pollfd){ .fd = server->fd }, 1, 0) == 1);
		check_requests(server);
		close_fd(&server->fd);
		buf_free(&server->received);
		free_pointer(&server->name);
	}
	return valid;
}
