#include "network.h"

#include <net/if.h>
#include <net/route.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <linux/rtnetlink.h>

#include "base/file.h"
#include "base/text.h"
#include "net/netns.h"

#define DEVICE "control"
#define WORKLOAD_DEVICE "eth0"

/* Returns the index of the device with the link's MAC address in the workload's namespace, or 0. */
static int find_device(int socket, const struct link *link)
{
	struct if_nameindex *devices = if_nameindex();
	uint8_t mac[6];
	int found = 0;

	link_mac_bytes(link, mac);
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

static int move_control_nic(int netns, int listener, struct error *err)
{
	autoclose int netlink = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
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
		{ .ifi_index = find_device(netlink, &control_link) },
		{ RTA_LENGTH(sizeof(int)), IFLA_NET_NS_FD },
		netns,
		{ RTA_LENGTH(sizeof DEVICE), IFLA_IFNAME },
		DEVICE,
	};

	/*
	 * The move is complete when send() returns. If the kernel refused it, link_configure()
	 * fails.
	 */
	if (move.device.ifi_index && send(netlink, &move, sizeof move, 0) < 0)
		return fail_errno(err, "cannot move the control NIC to its network namespace");
	return link_configure(listener, DEVICE, control_link.guest_address, err);
}

/* From here on the workload controls the second NIC, and is free to reconfigure it. */
static int set_up_workload_nic(struct error *err)
{
	const struct sockaddr_in anywhere = ipv4_address("0.0.0.0", 0),
				 host = ipv4_address(egress_link.host_address, 0);
	autoclose int any = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct ifreq rename = { .ifr_newname = WORKLOAD_DEVICE };
	struct rtentry route = { .rt_flags = RTF_UP | RTF_GATEWAY };

	if (!if_indextoname((unsigned)find_device(any, &egress_link), rename.ifr_name) ||
	    ioctl(any, SIOCSIFNAME, &rename) < 0)
		return fail_errno(err, "cannot set up the NIC " WORKLOAD_DEVICE);
	/* Without an IPv6 address, a client that tries IPv6 first fails immediately. */
	file_write_value(AT_FDCWD, "/proc/sys/net/ipv6/conf/" WORKLOAD_DEVICE "/disable_ipv6", "1",
			 NULL);
	if (link_configure(any, WORKLOAD_DEVICE, egress_link.guest_address, err) < 0)
		return -1;
	memcpy(&route.rt_dst, &anywhere, sizeof anywhere);
	memcpy(&route.rt_genmask, &anywhere, sizeof anywhere);
	memcpy(&route.rt_gateway, &host, sizeof host);
	return ioctl(any, SIOCADDRT, &route) < 0 ? fail_errno(err, "cannot add the default route")
						 : 0;
}

int network_send_boot_report(int reports, enum boot_report report, struct error *err)
{
	const struct sockaddr_in host = ipv4_address(control_link.host_address, BOOT_REPORT_PORT);
	const uint8_t byte = (uint8_t)report;

	if (sendto(reports, &byte, sizeof byte, 0, (const struct sockaddr *)&host, sizeof host) < 0)
		return fail_errno(err, "cannot send a boot report to the host");
	return 0;
}

int network_setup(int *reports, struct error *err)
{
	const struct sockaddr_in any = ipv4_address("0.0.0.0", AGENT_PORT);
	autoclose int workload = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	autoclose int netns = netns_create(err);
	autoclose int listener = netns < 0 ? -1 : netns_socket(netns, AF_INET, SOCK_STREAM, 0, err);

	if (listener < 0 || link_set_up(workload, "lo", 0, err) < 0)
		return -1;
	/* Connections inherit both options. */
	send_without_delay(listener);
	reset_on_close(listener);
	if (bind(listener, (const struct sockaddr *)&any, sizeof any) < 0 ||
	    listen(listener, SOMAXCONN) < 0)
		return fail_errno(err, "cannot listen on the control NIC");
	if (move_control_nic(netns, listener, err) < 0 || set_up_workload_nic(err) < 0)
		return -1;
	*reports = netns_socket(netns, AF_INET, SOCK_DGRAM, 0, err);
	return *reports < 0 ? -1 : take_fd(&listener);
}
