#include "dns_server.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "config.h"
#include "dns_history.h"
#include "dns_resolver.h"
#include "egress_log.h"

#define MAX_DATAGRAM 1500
#define TCP_IDLE_TIMEOUT SECONDS(30)

struct datagram {
	int socket;
	struct buf bytes;
	struct sockaddr_in sender;
	/* The address that the guest sent the query to, which must be the source of the reply. */
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct in_pktinfo))];
};

static struct dns_answer addresses_for(struct flow *flow, const struct policy_query *policy_query)
{
	struct dns_answer answer = dns_resolve(flow, policy_query->name);

	for (size_t i = 0; i < answer.count && address_is_v4(&answer.addresses[i]); i++)
		dns_history_add(policy_query->name, &answer.addresses[i]);
	if (answer.count ? address_is_v4(&answer.addresses[0]) : !config.proxy_host) {
		if (!answer.count)
			egress_log_failure(policy_query, dns_resolve_error(&answer));
		return answer;
	}
	return (struct dns_answer){ .ttl = answer.ttl,
				    .addresses = { dns_history_fake_address(policy_query->name) },
				    .count = 1 };
}

/* Appends nothing to REPLY if MESSAGE is not a DNS query. */
static void answer_query(struct flow *flow, const struct buf *message, struct buf *reply)
{
	struct dns_answer answer = { .code = ns_r_nxdomain };
	struct policy_query policy_query = { .protocol = PROTOCOL_DNS };
	struct dns_query query;

	if (!dns_read_query(message, &query)) {
		egress_log_refusal(&policy_query, "invalid DNS query");
		return;
	}

	autofree char *name = host_name_normalize(query.name);

	policy_query.name = name;
	if (name) {
		const struct policy_verdict verdict = flow_decide(flow, &policy_query);

		/*
		 * Clients send an AAAA query with each A query, so logging both would add nothing.
		 */
		if (query.type != ns_t_aaaa)
			egress_log_verdict(&policy_query, &verdict);
		if (verdict.allowed)
			answer = query.type == ns_t_a ? addresses_for(flow, &policy_query)
						      : (struct dns_answer){ .code = ns_r_noerror };
	} else {
		egress_log_refusal(&policy_query, "invalid host name in the DNS query");
	}
	dns_write_answer(reply, &query, &answer);
}

static struct msghdr datagram_msghdr(struct datagram *datagram, struct iovec *bytes)
{
	return (struct msghdr){
		.msg_name = &datagram->sender,
		.msg_namelen = sizeof datagram->sender,
		.msg_iov = bytes,
		.msg_iovlen = 1,
		.msg_control = datagram->control,
		.msg_controllen = sizeof datagram->control,
	};
}

static void datagram_free(struct datagram *datagram)
{
	buf_free(&datagram->bytes);
	free(datagram);
}

static void serve_datagram(struct flow *flow, void *argument)
{
	struct datagram *datagram = argument;
	struct in_pktinfo *route = (void *)CMSG_DATA((struct cmsghdr *)datagram->control);
	autobuf struct buf reply = { 0 };

	answer_query(flow, &datagram->bytes, &reply);
	route->ipi_spec_dst = route->ipi_addr;

	struct iovec bytes = { reply.data, reply.size };
	const struct msghdr header = datagram_msghdr(datagram, &bytes);

	if (reply.size)
		sendmsg(datagram->socket, &header, MSG_DONTWAIT);
	datagram_free(datagram);
}

void dns_server_accept(int socket)
{
	struct datagram *datagram = allocate(sizeof *datagram);
	struct iovec bytes = { buf_reserve(&datagram->bytes, MAX_DATAGRAM), MAX_DATAGRAM };
	struct msghdr header = datagram_msghdr(datagram, &bytes);
	const ssize_t got = recvmsg(socket, &header, 0);
	struct error err;

	datagram->socket = socket;
	datagram->bytes.size = got < 0 ? 0 : (size_t)got;
	if (got >= 0 && flow_start(FLOW_DNS_QUERY, serve_datagram, datagram, &err) == 0)
		return;
	if (got >= 0)
		egress_log_refusal(&(struct policy_query){ .protocol = PROTOCOL_DNS }, err.text);
	datagram_free(datagram);
}

void dns_server_serve_tcp(struct flow *flow, struct channel *guest)
{
	while (channel_backlog(guest) < QUEUE_LIMIT) {
		autobuf struct buf message = { 0 };
		autobuf struct buf reply = { 0 };

		if (dns_unframe(&guest->in, &message)) {
			answer_query(flow, &message, &reply);
			if (!reply.size)
				return;
			dns_frame(&guest->out, &reply);
			channel_send(guest);
		} else if (guest->read_ended ||
			   channel_await(flow, guest, deadline_in(TCP_IDLE_TIMEOUT)) < 0) {
			return;
		}
	}
}
