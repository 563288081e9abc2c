#include "net/tproxy.h"

#include <unistd.h>

#include "base/cleanup.h"
#include "net/netns.h"

static int open_socket(int netns, int type, uint16_t port, struct error *err)
{
	const struct sockaddr_in address = ipv4_address(egress_link.host_address, port);
	autoclose int fd = netns_socket(netns, AF_INET, type, 0, err);
	const int on = 1;

	if (fd < 0)
		return -1;
	if (setsockopt(fd, SOL_IP, IP_TRANSPARENT, &on, sizeof on) < 0 ||
	    (type == SOCK_DGRAM && setsockopt(fd, SOL_IP, IP_PKTINFO, &on, sizeof on) < 0) ||
	    bind(fd, (const struct sockaddr *)&address, sizeof address) < 0 ||
	    (type == SOCK_STREAM && listen(fd, SOMAXCONN) < 0))
		return fail_errno(err, "cannot listen for the guest's traffic");
	return take_fd(&fd);
}

int tproxy_open(struct tproxy *tproxy, int netns, struct error *err)
{
	tproxy->tcp = open_socket(netns, SOCK_STREAM, TPROXY_TCP_PORT, err);
	tproxy->udp = open_socket(netns, SOCK_DGRAM, TPROXY_UDP_PORT, err);
	return tproxy->tcp < 0 || tproxy->udp < 0 ? -1 : tproxy_load_rules(netns, err);
}

void tproxy_reject_pending(const struct tproxy *tproxy)
{
	for (int i = 0; i < SOMAXCONN; i++) {
		autoclose int connection = accept4(tproxy->tcp, NULL, NULL, SOCK_CLOEXEC);

		if (connection >= 0)
			reset_on_close(connection);
		if (recv(tproxy->udp, NULL, 0, 0) < 0 && connection < 0)
			return;
	}
}

void tproxy_close(struct tproxy *tproxy)
{
	close_fd(&tproxy->tcp);
	close_fd(&tproxy->udp);
}
