#include "net/routing.h"

#include <errno.h>
#include <libmnl/libmnl.h>
#include <linux/rtnetlink.h>

#include "base/cleanup.h"
#include "net/netns.h"

#define LOOPBACK_INDEX 1

union message {
	struct nlmsghdr header;
	char bytes[1024];
};

static struct rtmsg *begin(union message *message, uint16_t type, uint16_t flags)
{
	mnl_nlmsg_put_header(message);
	message->header.nlmsg_type = type;
	message->header.nlmsg_flags = NLM_F_REQUEST | flags;
	return mnl_nlmsg_put_extra_header(&message->header, sizeof(struct rtmsg));
}

/* Sends MESSAGE, and overwrites it with the kernel's reply. */
static int netlink_request(int netlink, union message *message)
{
	if (send(netlink, message, message->header.nlmsg_len, 0) < 0 ||
	    recv(netlink, message, sizeof *message, 0) < 0)
		return -1;
	if (message->header.nlmsg_type != NLMSG_ERROR)
		return 0;
	errno = -((const struct nlmsgerr *)mnl_nlmsg_get_payload(&message->header))->error;
	return errno ? -1 : 0;
}

bool route_is_local(int family, const void *address)
{
	autoclose int netlink = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
	const size_t size = family == AF_INET ? 4 : 16;
	union message message = { .bytes = { 0 } };
	struct rtmsg *route = begin(&message, RTM_GETROUTE, 0);

	route->rtm_family = (uint8_t)family;
	route->rtm_dst_len = (uint8_t)(8 * size);
	mnl_attr_put(&message.header, RTA_DST, size, address);
	if (netlink_request(netlink, &message) < 0)
		return errno != ENETUNREACH && errno != EHOSTUNREACH && errno != EOPNOTSUPP;
	return route->rtm_type != RTN_UNICAST;
}

int route_add_local_default(int netns, struct error *err)
{
	autoclose int netlink = netns_socket(netns, AF_NETLINK, SOCK_RAW, NETLINK_ROUTE, err);
	union message message = { .bytes = { 0 } };

	if (netlink < 0 || link_set_up(netlink, "lo", 0, err) < 0)
		return -1;
	*begin(&message, RTM_NEWROUTE, NLM_F_CREATE | NLM_F_ACK) = (struct rtmsg){
		.rtm_family = AF_INET,
		.rtm_table = RT_TABLE_MAIN,
		.rtm_protocol = RTPROT_STATIC,
		.rtm_scope = RT_SCOPE_HOST,
		.rtm_type = RTN_LOCAL,
	};
	mnl_attr_put_u32(&message.header, RTA_OIF, LOOPBACK_INDEX);
	return netlink_request(netlink, &message) < 0
		       ? fail_errno(err, "cannot add the local route")
		       : 0;
}
