#include "net/netns.h"

#include <errno.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/ioctl.h>

#include <linux/if_tun.h>

#include "base/file.h"
#include "base/text.h"

#define autorestore CLEANUP(restore_netns)

static int open_current(struct error *err)
{
	return file_open(AT_FDCWD, "/proc/thread-self/ns/net", O_RDONLY, err);
}

static void restore_netns(int *original)
{
	/* Continuing would create later sockets in the wrong namespace. */
	if (*original >= 0 && setns(*original, CLONE_NEWNET) < 0)
		abort();
	close_fd(original);
}

/* Enters NETNS, or a new namespace if NETNS is -1. Returns a descriptor for the original one. */
static int enter_netns(int netns, struct error *err)
{
	autoclose int original = open_current(err);

	if (original < 0)
		return -1;
	if ((netns < 0 ? unshare(CLONE_NEWNET) : setns(netns, CLONE_NEWNET)) < 0)
		return fail_errno(err, "cannot enter a network namespace");
	return take_fd(&original);
}

int netns_create(struct error *err)
{
	autorestore int original = enter_netns(-1, err);

	if (original < 0)
		return -1;
	link_disable_ipv6();
	/* If ICMP rejections were rate-limited, the guest would see timeouts instead. */
	file_write_value(AT_FDCWD, "/proc/sys/net/ipv4/icmp_ratemask", "0", NULL);
	/* Every address will be local, but only the gateway may answer a ping. */
	file_write_value(AT_FDCWD, "/proc/sys/net/ipv4/icmp_echo_ignore_all", "1", NULL);
	return open_current(err);
}

int netns_socket(int netns, int family, int type, int protocol, struct error *err)
{
	autorestore int original = enter_netns(netns, err);

	if (original < 0)
		return -1;

	const int fd = socket(family, type | SOCK_CLOEXEC | SOCK_NONBLOCK, protocol);

	return fd < 0 ? fail_errno(err, "cannot create a socket") : fd;
}

int netns_add_tap(int netns, const struct link *link, uid_t owner, struct error *err)
{
	struct ifreq request = { .ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR };
	struct ifreq hardware = { .ifr_hwaddr.sa_family = ARPHRD_ETHER };
	autorestore int original = enter_netns(netns, err);

	if (original < 0)
		return -1;

	autoclose int config_socket = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	autoclose int tap = file_open(AT_FDCWD, "/dev/net/tun", O_RDWR, err);

	if (tap < 0)
		return -1;
	COPY_INTO(request.ifr_name, link->tap);
	link_mac_bytes(link, (uint8_t *)hardware.ifr_hwaddr.sa_data);
	if (ioctl(tap, TUNSETIFF, &request) < 0 ||
	    ioctl(tap, TUNSETOWNER, (unsigned long)owner) < 0 ||
	    ioctl(tap, SIOCSIFHWADDR, &hardware) < 0 || ioctl(tap, TUNSETPERSIST, 1UL) < 0)
		return fail_errno(err, "cannot create TAP device %s", link->tap);
	return link_configure(config_socket, link->tap, link->host_address, err);
}
