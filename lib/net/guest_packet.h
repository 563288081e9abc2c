/*
 * Sends UDP and ICMP to a guest, from any address and port. RAW is the raw socket of a struct
 * tproxy. As on any network, a packet that does not fit in the queue is lost without an error.
 */
#pragma once

#include "net/icmp.h"
#include "net/tproxy.h"

/* Sends PAYLOAD from the destination of ENDS to their source. */
void guest_packet_reply_udp(int raw, const struct datagram_ends *ends, const struct buf *payload);
/* Sends "port unreachable" for a datagram that had these ENDS. */
void guest_packet_reject_udp(int raw, const struct datagram_ends *ends);

void guest_packet_reply_echo(int raw, const struct icmp_echo *request);
/* Sends "administratively prohibited" for PACKET, which was received from RAW. */
void guest_packet_reject(int raw, const struct buf *packet);
