/*
 * space-gateway: the only way out of a sandbox to the network. The sandbox's supervisor starts it
 * at the guest's first packet. It drops every privilege before it reads a byte from the guest.
 *
 * The main thread accepts connections, datagrams and pings, and starts threads (flow.h) for them. A
 * connection then passes through these files:
 *
 *   guest_connection.c      detects the protocol
 *   guest_tls.c             decides whether to intercept TLS
 *   authorize_connection.c  allows or refuses the connection, and connects to the server
 *   tcp_relay.c             copies the bytes of anything that is not parsed as HTTP
 *   http_proxy.c            runs the event loop for HTTP, with http1.c and http2.c
 *   http_dispatch.c         allows or refuses each HTTP request, and picks its upstream
 *   inject_secrets.c        adds secrets to an allowed request
 *   sign_request.c          signs it, if the secret is an AWS key
 *   redact_response.c       removes those secrets from the response
 *
 * dns_server.c answers DNS queries, udp_relay.c relays other UDP, and ping_relay.c answers pings.
 * The policy itself is evaluated in lib/policy/decide.c.
 */
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/io.h"
#include "base/text.h"
#include "base/units.h"
#include "config.h"
#include "dns_history.h"
#include "dns_server.h"
#include "drop_privileges.h"
#include "egress_log.h"
#include "guest_connection.h"
#include "inject_secrets.h"
#include "ipc/gateway.h"
#include "layout/layout.h"
#include "ping_relay.h"
#include "tenant_limits.h"
#include "tls_intercept.h"
#include "udp_relay.h"
#include "upstream_pool.h"

static void send_to_supervisor(const char *text)
{
	send(GATEWAY_CONTROL_FD, text, strlen(text), MSG_NOSIGNAL);
}

/*
 * Receives a policy from the supervisor and applies it. A missing or invalid file denies
 * everything.
 */
static int receive_policy(struct error *err)
{
	autobuf struct buf message = { 0 };
	autobuf struct buf text = { 0 };
	autopolicy struct policy policy = { 0 };
	autoclose int file = -1;

	if (message_receive(GATEWAY_CONTROL_FD, &message, 1, &file) <= 0)
		return fail(err, STATUS_FAILED, "the supervisor has exited");
	if (file >= 0 && (fd_read(file, JSON_MAX_SIZE, &text, err) < 0 ||
			  policy_parse(&text, &policy, err) < 0)) {
		error_prefix(err, "all traffic is denied because " POLICY_FILE " is damaged");
		egress_log_failure(&(struct policy_query){ .protocol = PROTOCOL_TCP }, err->text);
	}
	secrets_enable(same(buf_string(&message), WITH_KEEPER));
	if (!flows_set_policy(&policy))
		return fail(err, STATUS_FAILED,
			    "timed out applying the new network policy to open connections");
	upstream_pool_expire(true);
	send_to_supervisor(GATEWAY_OK);
	return 0;
}

struct ping_sockets {
	int from_guest, replies;
};

static int prepare(const char *uid_text, const char *threads_text, struct ping_sockets *pings,
		   struct error *err)
{
	autoclose int ca_dir = GATEWAY_CA_FD;
	/*
	 * A supervisor from release 0.1.0 that is still running passes no tenant's file, no
	 * thread limit and no raw socket. It captures no UDP but DNS, and has not set
	 * IP_RECVORIGDSTADDR.
	 */
	autoclose int tenant = threads_text ? GATEWAY_TENANT_FD : -1;
	uint64_t threads = UINT32_MAX;
	uint64_t uid;

	setsockopt(GATEWAY_UDP_FD, SOL_IP, IP_RECVORIGDSTADDR, &(int){ 1 }, sizeof(int));
	*pings = (struct ping_sockets){ threads_text ? GATEWAY_RAW_FD : -1, ping_relay_init() };
	/* Buffers are allocated and freed constantly, and should not each cost a system call. */
	mallopt(M_MMAP_THRESHOLD, (int)(4 * MIB));
	mallopt(M_TRIM_THRESHOLD, (int)(8 * MIB));
	mallopt(M_ARENA_MAX, 4);
	signal(SIGPIPE, SIG_IGN);
	flows_init();
	if (parse_number(uid_text, 1, UINT32_MAX - 1, &uid, err) < 0 || tls_init(err) < 0 ||
	    config_load(ca_dir, err) < 0 ||
	    (threads_text && parse_number(threads_text, 1, UINT32_MAX, &threads, err) < 0) ||
	    tenant_limits_init(tenant, threads, err) < 0)
		return -1;
	channels_init();
	close_fd(&ca_dir);
	close_fd(&tenant);
	return drop_privileges((uid_t)uid, err) < 0 ? -1 : dns_history_load(err);
}

static void receive_datagram(void)
{
	autobuf struct buf payload = { 0 };
	struct datagram_ends ends;

	if (!tproxy_receive(GATEWAY_UDP_FD, &ends, &payload))
		return;
	if (ntohs(ends.destination.sin_port) == DNS_PORT)
		dns_server_accept(&ends, &payload);
	else
		udp_relay_forward(&ends, &payload);
}

static int serve(const struct ping_sockets *pings, struct error *err)
{
	struct pollfd fds[] = {
		{ .fd = GATEWAY_CONTROL_FD, .events = POLLIN, .revents = POLLIN },
		{ .fd = GATEWAY_TCP_FD, .events = POLLIN },
		{ .fd = GATEWAY_UDP_FD, .events = POLLIN },
		{ .fd = pings->from_guest, .events = POLLIN },
		{ .fd = pings->replies, .events = POLLIN },
	};
	deadline_t idle_check = 0;

	while (!fds[0].revents || receive_policy(err) == 0) {
		if (fds[1].revents)
			guest_connection_accept(GATEWAY_TCP_FD);
		if (fds[2].revents)
			receive_datagram();
		if (fds[3].revents)
			ping_relay_accept();
		if (fds[4].revents)
			ping_relay_receive_reply();
		if (deadline_left(idle_check) == 0) {
			upstream_pool_expire(false);
			ping_relay_expire();
			idle_check = deadline_in(UPSTREAM_POOL_CHECK_MS);
		}
		poll(fds, COUNT(fds),
		     deadline_left(deadline_earlier(idle_check, tenant_check_socket_memory())));
	}
	return -1;
}

int main(int argc, char **argv)
{
	struct ping_sockets pings;
	struct error err;

	if (argc < 2 || getpid() != 1) {
		fputs("space-gateway: this program is not run by hand; see space-gateway(8)\n",
		      stderr);
		return STATUS_INVALID;
	}
	if (prepare(argv[1], argv[2], &pings, &err) == 0)
		serve(&pings, &err);
	send_to_supervisor(err.text);
	/*
	 * Other threads are still running, so skip the exit handlers, which would free their state.
	 */
	_exit(STATUS_FAILED);
}
