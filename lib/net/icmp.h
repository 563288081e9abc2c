/* Parses and builds the ICMP messages of ping, and the errors that reject a packet. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>

#include "base/buf.h"

#define MAX_IP_PACKET 65535

struct icmp_echo {
	struct in_addr source, destination;
	bool is_reply;
	uint16_t id, sequence;
	const char *payload; /* borrowed */
	size_t payload_size;
};

/* The checksum of RFC 1071. It is 0 for a message that contains its own checksum. */
uint16_t internet_checksum(const void *bytes, size_t size);

/*
 * PACKET starts with its IPv4 header, as a raw socket delivers it. Accepts only an echo request or
 * reply with a correct checksum.
 */
bool icmp_read_echo(const struct buf *packet, struct icmp_echo *echo);
/* These append an ICMP message with no IP header. */
void icmp_write_echo(struct buf *out, const struct icmp_echo *echo);
/* The error quotes the start of PACKET, which is not parsed. */
void icmp_write_unreachable(struct buf *out, uint8_t code, const struct buf *packet);
