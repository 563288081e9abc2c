#include "net/icmp.h"

#include <netinet/ip_icmp.h>
#include <string.h>

/* The longest IP header, and the 8 bytes after it by which the sender finds its socket. */
#define QUOTED_SIZE (60 + 8)

uint16_t internet_checksum(const void *bytes, size_t size)
{
	uint64_t sum = 0;

	for (size_t i = 0; i < size; i++)
		sum += (uint64_t)((const uint8_t *)bytes)[i] << (i % 2 ? 0 : 8);
	while (sum >> 16)
		sum = (sum & 0xffff) + (sum >> 16);
	return (uint16_t)~sum;
}

bool icmp_read_echo(const struct buf *packet, struct icmp_echo *echo)
{
	struct iphdr ip;
	struct icmphdr icmp;

	if (packet->size < sizeof ip)
		return false;
	memcpy(&ip, packet->data, sizeof ip);

	const size_t start = (size_t)4 * ip.ihl;

	if (ip.protocol != IPPROTO_ICMP || start < sizeof ip || packet->size < start + sizeof icmp)
		return false;
	memcpy(&icmp, packet->data + start, sizeof icmp);
	*echo = (struct icmp_echo){
		.source = { ip.saddr },
		.destination = { ip.daddr },
		.is_reply = icmp.type == ICMP_ECHOREPLY,
		.id = ntohs(icmp.un.echo.id),
		.sequence = ntohs(icmp.un.echo.sequence),
		.payload = packet->data + start + sizeof icmp,
		.payload_size = packet->size - start - sizeof icmp,
	};
	return (icmp.type == ICMP_ECHO || icmp.type == ICMP_ECHOREPLY) &&
	       internet_checksum(packet->data + start, packet->size - start) == 0;
}

static void write_message(struct buf *out, struct icmphdr header, const char *body, size_t size)
{
	const size_t start = out->size;

	buf_add(out, &header, sizeof header);
	buf_add(out, body, size);
	header.checksum = htons(internet_checksum(out->data + start, out->size - start));
	memcpy(out->data + start, &header, sizeof header);
}

void icmp_write_echo(struct buf *out, const struct icmp_echo *echo)
{
	write_message(out,
		      (struct icmphdr){ .type = echo->is_reply ? ICMP_ECHOREPLY : ICMP_ECHO,
					.un.echo = { htons(echo->id), htons(echo->sequence) } },
		      echo->payload, echo->payload_size);
}

void icmp_write_unreachable(struct buf *out, uint8_t code, const struct buf *packet)
{
	write_message(out, (struct icmphdr){ .type = ICMP_DEST_UNREACH, .code = code },
		      packet->data, packet->size < QUOTED_SIZE ? packet->size : QUOTED_SIZE);
}
