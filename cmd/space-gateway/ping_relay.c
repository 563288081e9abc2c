#include "ping_relay.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/icmp.h>
#include <stdlib.h>
#include <string.h>

#include "authorize_connection.h"
#include "base/id.h"
#include "egress_log.h"
#include "ipc/gateway.h"
#include "net/guest_packet.h"
#include "ratelimit.h"
#include "tenant_limits.h"

#define PENDING_SLOTS 256
#define REPLY_TIMEOUT SECONDS(10)
#define TOKEN_SIZE 16

/* A ping that awaits its reply. The gateway's sequence number selects the slot. */
struct pending {
	struct buf packet; /* from the guest; empty if the slot is free */
	char token[TOKEN_SIZE];
};

static struct {
	int socket, open_errno;
	uint16_t id;

	pthread_mutex_t lock; /* for the members below */
	uint16_t sequence;
	bool listening;
	deadline_t listen_until;
	struct pending pending[PENDING_SLOTS];
} pings = { .lock = PTHREAD_MUTEX_INITIALIZER };

/* The kernel copies each ICMP packet for every raw socket that listens, so an idle one does not. */
static int set_listening(int fd, bool listening)
{
	const uint32_t ignored_types = listening ? ~(1U << ICMP_ECHOREPLY) : ~0U;

	pings.listening = listening;
	return setsockopt(fd, SOL_RAW, ICMP_FILTER, &ignored_types, sizeof ignored_types);
}

/* The filter is locked, so that even a compromised gateway sees no ICMP but its own replies. */
static int attach_filter(int fd)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LDX | BPF_B | BPF_MSH, 0), /* the length of the IP header */
		BPF_STMT(BPF_LD | BPF_B | BPF_IND, offsetof(struct icmphdr, type)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ICMP_ECHOREPLY, 0, 3),
		BPF_STMT(BPF_LD | BPF_H | BPF_IND, offsetof(struct icmphdr, un.echo.id)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, pings.id, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, MAX_IP_PACKET),
		BPF_STMT(BPF_RET | BPF_K, 0),
	};
	const struct sock_fprog program = { COUNT(code), code };

	return setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program) < 0
		       ? -1
		       : setsockopt(fd, SOL_SOCKET, SO_LOCK_FILTER, &(int){ 1 }, sizeof(int));
}

int ping_relay_init(void)
{
	/* A ping socket would need net.ipv4.ping_group_range, which many hosts leave empty. */
	autoclose int fd = socket(AF_INET, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, IPPROTO_ICMP);

	random_bytes(&pings.id, sizeof pings.id);
	pings.socket =
		fd < 0 || set_listening(fd, false) < 0 || attach_filter(fd) < 0 ? -1 : take_fd(&fd);
	pings.open_errno = errno;
	return pings.socket;
}

static int send_request(const struct buf *packet, struct in_addr destination)
{
	const struct sockaddr_in to = { .sin_family = AF_INET, .sin_addr = destination };
	autobuf struct buf message = { 0 };

	pthread_mutex_lock(&pings.lock);

	struct pending *pending = &pings.pending[++pings.sequence % PENDING_SLOTS];

	buf_free(&pending->packet);
	buf_add(&pending->packet, packet->data, packet->size);
	random_bytes(pending->token, sizeof pending->token);
	icmp_write_echo(&message, &(struct icmp_echo){ .id = pings.id,
						       .sequence = pings.sequence,
						       .payload = pending->token,
						       .payload_size = sizeof pending->token });
	if (!pings.listening)
		set_listening(pings.socket, true);
	pings.listen_until = deadline_in(REPLY_TIMEOUT);
	pthread_mutex_unlock(&pings.lock);
	return sendto(pings.socket, message.data, message.size, 0, (const struct sockaddr *)&to,
		      sizeof to) < 0
		       ? -1
		       : 0;
}

static int send_allowed(const struct buf *packet, struct in_addr destination,
			const struct authorization *authorization, struct error *err)
{
	static _Atomic uint64_t reserved_until_us;
	const struct ratelimit sandbox = { 100, PENDING_SLOTS, &reserved_until_us };
	const struct ratelimit tenant = { 1000, 1000, tenant_ratelimit_state(TENANT_RATE_PING) };

	if (config.proxy_host)
		return fail(err, STATUS_FAILED, PROXY_CARRIES_ONLY_TCP);
	if (authorization->needs_lookup)
		return fail(err, STATUS_FAILED, "the host has no IPv4 address to ping");
	if (pings.socket < 0)
		return fail(err, STATUS_FAILED, "the gateway could not open a raw socket: %s",
			    strerrordesc_np(pings.open_errno));
	if (!ratelimit_take(&sandbox, 1) || !ratelimit_take(&tenant, 1))
		return fail(err, STATUS_FAILED, "the rate limit for pings has been reached");
	return send_request(packet, destination) < 0 ? fail_errno(err, "cannot send the ping") : 0;
}

/* Logs the verdict or the failure, and returns whether the ping was sent. */
static bool forward(struct flow *flow, const struct buf *packet)
{
	struct authorization authorization;
	autofree char *name = NULL;
	struct icmp_echo echo;
	struct error err;

	if (!icmp_read_echo(packet, &echo) || echo.is_reply) {
		egress_log_refusal(&(struct policy_query){ .protocol = PROTOCOL_ICMP },
				   "invalid ping");
		return false;
	}

	const struct connection connection = { .flow = flow,
					       .address = address_from_v4(&echo.destination) };
	const bool allowed = authorize_unnamed(&connection, PROTOCOL_ICMP, &authorization, &name);

	if (allowed && send_allowed(packet, echo.destination, &authorization, &err) < 0) {
		egress_log_failure(&authorization.query, err.text);
		return false;
	}
	egress_log_verdict(&authorization.query, &authorization.verdict);
	return allowed;
}

static void serve(struct flow *flow, void *argument)
{
	autofree struct buf *packet = argument;

	if (!forward(flow, packet))
		guest_packet_reject(GATEWAY_RAW_FD, packet);
	buf_free(packet);
}

void ping_relay_accept(void)
{
	autofree struct buf *packet = allocate(sizeof *packet);
	struct error err;

	if (buf_read(packet, GATEWAY_RAW_FD, MAX_IP_PACKET) > 0) {
		if (flow_start(FLOW_PING, serve, packet, &err) == 0) {
			packet = NULL;
			return;
		}
		egress_log_refusal(&(struct policy_query){ .protocol = PROTOCOL_ICMP }, err.text);
		guest_packet_reject(GATEWAY_RAW_FD, packet);
	}
	buf_free(packet);
}

void ping_relay_receive_reply(void)
{
	autobuf struct buf packet = { 0 };
	struct icmp_echo reply, request;

	if (buf_read(&packet, pings.socket, MAX_IP_PACKET) <= 0 ||
	    !icmp_read_echo(&packet, &reply) || reply.payload_size != TOKEN_SIZE)
		return;
	pthread_mutex_lock(&pings.lock);

	struct pending *pending = &pings.pending[reply.sequence % PENDING_SLOTS];

	if (memcmp(reply.payload, pending->token, TOKEN_SIZE) == 0 &&
	    icmp_read_echo(&pending->packet, &request)) {
		guest_packet_reply_echo(GATEWAY_RAW_FD, &request);
		buf_free(&pending->packet);
	}
	pthread_mutex_unlock(&pings.lock);
}

void ping_relay_expire(void)
{
	pthread_mutex_lock(&pings.lock);
	if (pings.listening && deadline_left(pings.listen_until) == 0) {
		set_listening(pings.socket, false);
		items_each(pending, pings.pending, COUNT(pings.pending))
			buf_free(&pending->packet);
	}
	pthread_mutex_unlock(&pings.lock);
}
