#include "dns_server.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "ask_user.h"
#include "base/text.h"
#include "config.h"
#include "dns/record_type.h"
#include "dns/reverse_name.h"
#include "dns_history.h"
#include "dns_resolver.h"
#include "egress_log.h"
#include "ipc/gateway.h"

#define MAX_PTR_RECORDS 8
#define PTR_TTL 1
#define UNAPPROVED_TTL 1
#define TCP_IDLE_TIMEOUT SECONDS(30)

struct datagram {
	struct datagram_ends ends;
	struct buf bytes;
};

static struct dns_answer addresses_for(struct flow *flow, const struct policy_query *policy_query)
{
	struct dns_answer answer = dns_resolve(flow, policy_query->name);

	for (size_t i = 0; i < answer.count && address_is_v4(&answer.addresses[i]); i++)
		dns_history_add(policy_query->name, &answer.addresses[i]);
	if (answer.count ? address_is_v4(&answer.addresses[0]) : !config.proxy_host) {
		if (!answer.count)
			egress_log_failure(policy_query, dns_resolve_error(answer.code));
		return answer;
	}
	return (struct dns_answer){ .ttl = answer.ttl,
				    .addresses = { dns_history_fake_address(policy_query->name) },
				    .count = 1 };
}

static struct dns_records records_for(struct flow *flow, const struct policy_query *policy_query)
{
	struct dns_records records =
		dns_resolve_records(flow, policy_query->name, policy_query->record_type);

	/* Every name has an address if there is an upstream proxy, so every name exists. */
	if (config.proxy_host && records.code != ns_r_refused)
		records.code = ns_r_noerror;
	if (records.code == ns_r_refused || records.code == ns_r_servfail)
		egress_log_failure(policy_query, dns_resolve_error(records.code));
	return records;
}

/*
 * Answers a reverse look-up with the allowed names that the gateway has resolved to ADDRESS, which
 * needs no resolver. If there are any, VERDICT becomes that of the first.
 */
static void add_known_names(struct flow *flow, const struct address *address,
			    struct policy_verdict *verdict, struct dns_records *records)
{
	autolist struct list names = { 0 };

	dns_history_names(address, &names);
	for (size_t i = 0; i < names.count && records->answers < MAX_PTR_RECORDS; i++) {
		const struct policy_verdict for_name =
			flow_decide(flow, &(struct policy_query){ .protocol = PROTOCOL_DNS,
								  .name = names.items[i] });

		if (!for_name.allowed)
			continue;
		if (!records->answers)
			*verdict = for_name;
		records->code = ns_r_noerror;
		dns_records_add_ptr(records, names.items[i], PTR_TTL);
	}
}

/* Returns whether to ask the resolver. Otherwise RECORDS, which starts as NXDOMAIN, is the answer.
 */
static bool authorize_query(struct flow *flow, const struct policy_query *query,
			    struct dns_records *records)
{
	struct policy_verdict verdict = flow_decide(flow, query);
	struct address address;
	const bool is_reverse = dns_reverse_name_parse(query->name, &address);

	if (verdict.allowed && !dns_type_is_queryable(query->record_type)) {
		egress_log_refusal(query, "the gateway answers only queries for DNS records");
		records->code = ns_r_notimpl;
		return false;
	}
	/* Reverse look-ups must not let a guest list the hosts of a network that it cannot reach.
	 */
	if (is_reverse && verdict.allowed && !verdict.by_name) {
		struct policy_query host = { .protocol = PROTOCOL_ICMP };

		policy_query_set_address(&host, ADDRESS_FROM_GUEST, &address);
		verdict = flow_decide(flow, &host);
	}

	const bool ask = verdict.allowed;

	if (is_reverse && !ask && query->record_type == ns_t_ptr)
		add_known_names(flow, &address, &verdict, records);
	/* Clients send an AAAA query with each A query, so logging both would add nothing. */
	if (query->record_type != ns_t_aaaa)
		egress_log_verdict(query, &verdict);
	return ask;
}

/*
 * In ask mode, a name that no rule covers is not looked up, but gets a fake address. The user is
 * asked when the guest connects to that address.
 */
static bool may_be_approved(const struct flow *flow, const struct policy_query *query)
{
	const struct policy_verdict verdict = flow_decide(flow, query);

	return ask_user_applies(flow, &verdict) && strchr(query->name, '.') &&
	       !ends_with(query->name, ".arpa");
}

/* Appends nothing to REPLY if MESSAGE is not a DNS query. */
static void answer_query(struct flow *flow, const struct buf *message, bool over_tcp,
			 struct buf *reply)
{
	autorecords struct dns_records records = { .code = ns_r_nxdomain };
	struct policy_query policy_query = { .protocol = PROTOCOL_DNS };
	struct dns_query query;

	if (!dns_read_query(message, &query)) {
		egress_log_refusal(&policy_query, "invalid DNS query");
		return;
	}

	autofree char *name = host_name_normalize(query.name);

	policy_query.name = name;
	policy_query.record_type = query.type;
	if (!name) {
		egress_log_refusal(&policy_query, "invalid host name in the DNS query");
	} else if (authorize_query(flow, &policy_query, &records)) {
		if (query.type == ns_t_a) {
			const struct dns_answer answer = addresses_for(flow, &policy_query);

			dns_write_answer(reply, &query, &answer);
			return;
		}
		/* The guest has no IPv6, so an IPv6 address would only be tried in vain. */
		records = query.type == ns_t_aaaa ? (struct dns_records){ .code = ns_r_noerror }
						  : records_for(flow, &policy_query);
	} else if (may_be_approved(flow, &policy_query)) {
		if (query.type == ns_t_a) {
			dns_write_answer(reply, &query,
					 &(struct dns_answer){
						 .ttl = UNAPPROVED_TTL,
						 .addresses = { dns_history_fake_address(name) },
						 .count = 1 });
			return;
		}
		records.code = ns_r_noerror;
	}
	dns_write_records(reply, &query, &records, over_tcp);
}

/* The reply must come from the address that the guest sent the query to. */
static void send_reply(struct datagram_ends ends, const struct buf *reply)
{
	const struct in_pktinfo route = { .ipi_spec_dst = ends.destination.sin_addr };
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof route)] = { 0 };
	const struct msghdr message = { .msg_name = &ends.source,
					.msg_namelen = sizeof ends.source,
					.msg_iov = &(struct iovec){ reply->data, reply->size },
					.msg_iovlen = 1,
					.msg_control = control,
					.msg_controllen = sizeof control };
	struct cmsghdr *item = CMSG_FIRSTHDR(&message);

	item->cmsg_len = CMSG_LEN(sizeof route);
	item->cmsg_level = SOL_IP;
	item->cmsg_type = IP_PKTINFO;
	memcpy(CMSG_DATA(item), &route, sizeof route);
	sendmsg(GATEWAY_UDP_FD, &message, MSG_DONTWAIT);
}

static void datagram_free(struct datagram *datagram)
{
	buf_free(&datagram->bytes);
	free(datagram);
}

static void serve_datagram(struct flow *flow, void *argument)
{
	struct datagram *datagram = argument;
	autobuf struct buf reply = { 0 };

	answer_query(flow, &datagram->bytes, false, &reply);
	if (reply.size)
		send_reply(datagram->ends, &reply);
	datagram_free(datagram);
}

void dns_server_accept(const struct datagram_ends *ends, const struct buf *message)
{
	struct datagram *datagram = allocate(sizeof *datagram);
	struct error err;

	datagram->ends = *ends;
	buf_add(&datagram->bytes, message->data, message->size);
	if (flow_start(FLOW_DNS_QUERY, serve_datagram, datagram, &err) == 0)
		return;
	egress_log_refusal(&(struct policy_query){ .protocol = PROTOCOL_DNS }, err.text);
	datagram_free(datagram);
}

void dns_server_serve_tcp(struct flow *flow, struct channel *guest)
{
	while (channel_backlog(guest) < QUEUE_LIMIT) {
		autobuf struct buf message = { 0 };
		autobuf struct buf reply = { 0 };

		if (dns_unframe(&guest->in, &message)) {
			answer_query(flow, &message, true, &reply);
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
