#include "net/tproxy.h"

#include <string.h>
#include <unistd.h>

#include "base/cleanup.h"
#include "net/guest_packet.h"
#include "net/netns.h"

static int open_socket(int netns, int type, uint16_t port, struct error *err)
{
	const struct sockaddr_in address = ipv4_address(egress_link.host_address, port);
	autoclose int fd = netns_socket(netns, AF_INET, type, 0, err);
	const int on = 1;

	if (fd < 0)
		return -1;
	if (setsockopt(fd, SOL_IP, IP_TRANSPARENT, &on, sizeof on) < 0 ||
	    (type == SOCK_DGRAM &&
	     setsockopt(fd, SOL_IP, IP_RECVORIGDSTADDR, &on, sizeof on) < 0) ||
	    bind(fd, (const struct sockaddr *)&address, sizeof address) < 0 ||
	    (type == SOCK_STREAM && listen(fd, SOMAXCONN) < 0))
		return fail_errno(err, "cannot listen for the guest's traffic");
	return take_fd(&fd);
}

static int open_raw_socket(int netns, struct error *err)
{
	autoclose int fd = netns_socket(netns, AF_INET, SOCK_RAW, IPPROTO_ICMP, err);
	const int on = 1;

	if (fd < 0)
		return fail_context(err, "cannot listen for the guest's pings");
	if (setsockopt(fd, SOL_IP, IP_HDRINCL, &on, sizeof on) < 0 ||
	    setsockopt(fd, SOL_IP, IP_NODEFRAG, &on, sizeof on) < 0 ||
	    setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, egress_link.tap,
		       (socklen_t)strlen(egress_link.tap)) < 0)
		return fail_errno(err, "cannot listen for the guest's pings");
	return take_fd(&fd);
}

int tproxy_open(struct tproxy *tproxy, int netns, struct error *err)
{
	tproxy->tcp = open_socket(netns, SOCK_STREAM, TPROXY_TCP_PORT, err);
	tproxy->udp = open_socket(netns, SOCK_DGRAM, TPROXY_UDP_PORT, err);
	tproxy->raw = open_raw_socket(netns, err);
	return tproxy->tcp < 0 || tproxy->udp < 0 || tproxy->raw < 0
		       ? -1
		       : tproxy_load_rules(netns, err);
}

bool tproxy_receive(int udp, struct datagram_ends *ends, struct buf *payload)
{
	_Alignas(struct cmsghdr) char control[128];
	struct iovec bytes = { buf_reserve(payload, MAX_IP_PACKET), MAX_IP_PACKET };
	struct msghdr message = { .msg_name = &ends->source,
				  .msg_namelen = sizeof ends->source,
				  .msg_iov = &bytes,
				  .msg_iovlen = 1,
				  .msg_control = control,
				  .msg_controllen = sizeof control };
	const ssize_t size = recvmsg(udp, &message, 0);

	if (size < 0)
		return false;
	for (struct cmsghdr *item = CMSG_FIRSTHDR(&message); item;
	     item = CMSG_NXTHDR(&message, item)) {
		if (item->cmsg_level == SOL_IP && item->cmsg_type == IP_ORIGDSTADDR) {
			memcpy(&ends->destination, CMSG_DATA(item), sizeof ends->destination);
			payload->size = (size_t)size;
			return true;
		}
	}
	return false;
}

void tproxy_reject_pending(const struct tproxy *tproxy)
{
	for (int i = 0; i < SOMAXCONN; i++) {
		autoclose int connection = accept4(tproxy->tcp, NULL, NULL, SOCK_CLOEXEC);
		autobuf struct buf payload = { 0 };
		autobuf struct buf ping = { 0 };
		struct datagram_ends ends;
		const bool has_datagram = tproxy_receive(tproxy->udp, &ends, &payload);

		if (connection >= 0)
			reset_on_close(connection);
		if (has_datagram)
			guest_packet_reject_udp(tproxy->raw, &ends);
		if (buf_read(&ping, tproxy->raw, MAX_IP_PACKET) > 0)
			guest_packet_reject(tproxy->raw, &ping);
		else if (connection < 0 && !has_datagram)
			return;
	}
}

void tproxy_close(struct tproxy *tproxy)
{
	close_fd(&tproxy->tcp);
	close_fd(&tproxy->udp);
	close_fd(&tproxy->raw);
}
