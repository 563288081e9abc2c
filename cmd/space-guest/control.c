#include "control.h"

#include <errno.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <linux/rtnetlink.h>

#include "base/file.h"
#include "base/text.h"
#include "guest/protocol.h"
#include "net/netns.h"

#define DEVICE "control"
#define RETRY_MS 200

/* Returns the index of the device with our MAC address in the workload's namespace, or 0. */
static int find_device(int socket)
{
	struct if_nameindex *devices = if_nameindex();
	uint8_t mac[6];
	int found = 0;

	link_mac_bytes(&control_link, mac);
	for (const struct if_nameindex *device = devices; device && device->if_index; device++) {
		struct ifreq request = { 0 };

		COPY_INTO(request.ifr_name, device->if_name);
		if (ioctl(socket, SIOCGIFHWADDR, &request) == 0 &&
		    memcmp(request.ifr_hwaddr.sa_data, mac, sizeof mac) == 0)
			found = (int)device->if_index;
	}
	if (devices)
		if_freenameindex(devices);
	return found;
}

static int claim_device(const struct control *control, struct error *err)
{
	autoclose int kernel = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
	const struct {
		struct nlmsghdr header;
		struct ifinfomsg device;
		struct rtattr netns_tag;
		int netns;
		struct rtattr name_tag;
		char name[sizeof DEVICE];
	} move = {
		{ .nlmsg_len = sizeof move,
		  .nlmsg_type = RTM_SETLINK,
		  .nlmsg_flags = NLM_F_REQUEST },
		{ .ifi_index = find_device(kernel) },
		{ RTA_LENGTH(sizeof(int)), IFLA_NET_NS_FD },
		control->netns,
		{ RTA_LENGTH(sizeof DEVICE), IFLA_IFNAME },
		DEVICE,
	};

	/* The kernel has acted when send() returns. If it refused, configuring fails. */
	if (move.device.ifi_index && send(kernel, &move, sizeof move, 0) < 0)
		return fail_errno(err, "move the control NIC");
	return link_configure(control->listener, DEVICE, control_link.guest_address, err);
}

static int announce(const struct control *control, struct error *err)
{
	const struct sockaddr_in host = ipv4_address(control_link.host_address, BOOTED_PORT);
	autoclose int fd = netns_socket(control->netns, AF_INET, SOCK_DGRAM, 0, err);

	if (fd < 0 || sendto(fd, "", 1, 0, (const struct sockaddr *)&host, sizeof host) < 0)
		return fail_errno(err, "call the host");
	return 0;
}

int control_open(struct control *control, const struct anchors *anchors, struct error *err)
{
	const struct sockaddr_in any = ipv4_address("0.0.0.0", AGENT_PORT);
	const struct sockaddr_nl links = { .nl_family = AF_NETLINK, .nl_groups = RTMGRP_LINK };
	autoclose int workload = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	*control =
		(struct control){ .anchors = anchors, .netns = netns_create(err), .retry = NEVER };
	if (control->netns < 0 || link_raise(workload, "lo", 0, err) < 0)
		return -1;
	control->listener = netns_socket(control->netns, AF_INET, SOCK_STREAM, 0, err);
	control->changes = netns_socket(control->netns, AF_NETLINK, SOCK_RAW, NETLINK_ROUTE, err);
	/* Connections inherit both options. */
	setsockopt(control->listener, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	setsockopt(control->listener, SOL_SOCKET, SO_LINGER, &(struct linger){ .l_onoff = 1 },
		   sizeof(struct linger));
	if (bind(control->listener, (const struct sockaddr *)&any, sizeof any) < 0 ||
	    listen(control->listener, SOMAXCONN) < 0 ||
	    bind(control->changes, (const struct sockaddr *)&links, sizeof links) < 0)
		return fail_errno(err, "listen on the control NIC");
	return claim_device(control, err) < 0 ? -1 : announce(control, err);
}

static void probe_bus(int sys, const char *path)
{
	autoclose int bus = dir_open(sys, path, NULL);
	autolist struct list devices = { 0 };

	dir_list(bus, "devices", &devices, NULL);
	for (size_t i = 0; i < devices.count; i++)
		file_set(bus, "drivers_probe", devices.items[i], NULL);
}

void control_mend(struct control *control)
{
	char ignored;

	while (recv(control->changes, &ignored, 1, 0) >= 0 || errno == ENOBUFS)
		;
	control->retry = NEVER;
	if (link_raise(control->listener, DEVICE, 0, NULL) == 0)
		return;
	boot_load_drivers(control->anchors->drivers, NULL);
	probe_bus(control->anchors->sys, "bus/platform");
	probe_bus(control->anchors->sys, "bus/virtio");
	if (claim_device(control, NULL) < 0)
		control->retry = deadline_in(RETRY_MS);
}
