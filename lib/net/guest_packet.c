#include "net/guest_packet.h"

#include <netinet/ip_icmp.h>
#include <netinet/udp.h>
#include <stdatomic.h>

#include "net/link.h"

/* The most payload that fits in the tap's MTU of 1500 bytes. */
#define FRAGMENT_SIZE 1480

static struct iphdr ip_header(uint8_t protocol, struct in_addr source, struct in_addr destination)
{
	return (struct iphdr){ .version = IPVERSION,
			       .ihl = sizeof(struct iphdr) / 4,
			       .ttl = IPDEFTTL,
			       .protocol = protocol,
			       .saddr = source.s_addr,
			       .daddr = destination.s_addr };
}

/* The kernel fills in the length and the checksum of each header, but does not fragment. */
static void send_fragments(int raw, uint8_t protocol, struct in_addr source,
			   const struct buf *payload)
{
	static _Atomic uint32_t packets;
	struct sockaddr_in guest = ipv4_address(egress_link.guest_address, 0);
	struct iphdr header = ip_header(protocol, source, guest.sin_addr);

	/* The kernel would replace an ID of 0, with a different ID in each fragment. */
	header.id = htons((uint16_t)(1 + atomic_fetch_add(&packets, 1) % UINT16_MAX));
	for (size_t at = 0; at < payload->size && payload->size + sizeof header <= MAX_IP_PACKET;
	     at += FRAGMENT_SIZE) {
		const bool more = payload->size - at > FRAGMENT_SIZE;
		struct iovec parts[] = { { &header, sizeof header },
					 { payload->data + at,
					   more ? FRAGMENT_SIZE : payload->size - at } };

		header.frag_off = htons((uint16_t)(at / 8 | (more ? IP_MF : 0)));
		sendmsg(raw,
			&(struct msghdr){ .msg_name = &guest,
					  .msg_namelen = sizeof guest,
					  .msg_iov = parts,
					  .msg_iovlen = COUNT(parts) },
			MSG_DONTWAIT);
	}
}

/* IPv4 permits a checksum of 0, and a tap device corrupts nothing. */
static void add_udp_header(struct buf *out, const struct sockaddr_in *from,
			   const struct sockaddr_in *to, size_t payload_size)
{
	const struct udphdr header = { .source = from->sin_port,
				       .dest = to->sin_port,
				       .len = htons((uint16_t)(sizeof header + payload_size)) };

	buf_add(out, &header, sizeof header);
}

void guest_packet_reply_udp(int raw, const struct datagram_ends *ends, const struct buf *payload)
{
	autobuf struct buf datagram = { 0 };

	add_udp_header(&datagram, &ends->destination, &ends->source, payload->size);
	buf_add(&datagram, payload->data, payload->size);
	send_fragments(raw, IPPROTO_UDP, ends->destination.sin_addr, &datagram);
}

static void send_unreachable(int raw, uint8_t code, const struct buf *packet)
{
	autobuf struct buf message = { 0 };

	icmp_write_unreachable(&message, code, packet);
	send_fragments(raw, IPPROTO_ICMP, ipv4_address(egress_link.host_address, 0).sin_addr,
		       &message);
}

void guest_packet_reject_udp(int raw, const struct datagram_ends *ends)
{
	struct iphdr header =
		ip_header(IPPROTO_UDP, ends->source.sin_addr, ends->destination.sin_addr);
	autobuf struct buf packet = { 0 };

	header.tot_len = htons(sizeof header + sizeof(struct udphdr));
	header.check = htons(internet_checksum(&header, sizeof header));
	buf_add(&packet, &header, sizeof header);
	add_udp_header(&packet, &ends->source, &ends->destination, 0);
	send_unreachable(raw, ICMP_PORT_UNREACH, &packet);
}

void guest_packet_reply_echo(int raw, const struct icmp_echo *request)
{
	struct icmp_echo reply = *request;
	autobuf struct buf message = { 0 };

	reply.is_reply = true;
	icmp_write_echo(&message, &reply);
	send_fragments(raw, IPPROTO_ICMP, request->destination, &message);
}

void guest_packet_reject(int raw, const struct buf *packet)
{
	send_unreachable(raw, ICMP_PKT_FILTERED, packet);
}
