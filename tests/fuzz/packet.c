/* Fuzzes what the gateway reads in a guest's packets: ICMP echo messages and the header of QUIC. */
#include "fuzz.h"

#include <string.h>

#include "net/icmp.h"
#include "net/quic.h"

#define IP_HEADER_SIZE 20

static void check_round_trip(const struct buf *input, const struct icmp_echo *echo)
{
	autobuf struct buf packet = { 0 };
	struct icmp_echo read;

	holds(echo->payload + echo->payload_size == input->data + input->size);
	buf_add(&packet, input->data, IP_HEADER_SIZE);
	packet.data[0] = 0x45; /* version 4, with no options */
	icmp_write_echo(&packet, echo);
	holds(icmp_read_echo(&packet, &read));
	holds(read.is_reply == echo->is_reply && read.id == echo->id &&
	      read.sequence == echo->sequence && read.payload_size == echo->payload_size &&
	      memcmp(read.payload, echo->payload, read.payload_size) == 0);
}

bool fuzz(const struct buf *input)
{
	autobuf struct buf error = { 0 };
	struct icmp_echo echo;

	icmp_write_unreachable(&error, 0, input);
	holds(internet_checksum(error.data, error.size) == 0);
	if (!icmp_read_echo(input, &echo))
		return quic_has_long_header(input);
	check_round_trip(input, &echo);
	return true;
}
