#include "net/link.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/file.h"
#include "base/text.h"

const struct link control_link = { "control", "02:53:50:00:00:01", "198.18.0.1", "198.18.0.2" };
const struct link egress_link = { "egress", "02:53:50:00:00:02", "198.18.0.5", "198.18.0.6" };

void reset_on_close(int socket)
{
	setsockopt(socket, SOL_SOCKET, SO_LINGER, &(struct linger){ .l_onoff = 1 },
		   sizeof(struct linger));
}

void send_without_delay(int socket)
{
	setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
}

struct sockaddr_in ipv4_address(const char *address, uint16_t port)
{
	struct sockaddr_in result = { .sin_family = AF_INET, .sin_port = htons(port) };

	inet_pton(AF_INET, address, &result.sin_addr);
	return result;
}

void link_mac_bytes(const struct link *link, uint8_t bytes[6])
{
	for (size_t i = 0; i < 6; i++)
		bytes[i] = (uint8_t)strtoul(link->mac + 3 * i, NULL, 16);
}

int link_set_up(int socket, const char *device, short extra_flags, struct error *err)
{
	struct ifreq request = { 0 };

	COPY_INTO(request.ifr_name, device);
	if (ioctl(socket, SIOCGIFFLAGS, &request) == 0) {
		request.ifr_flags = (short)(request.ifr_flags | IFF_UP | extra_flags);
		if (ioctl(socket, SIOCSIFFLAGS, &request) == 0)
			return 0;
	}
	return fail_errno(err, "cannot bring up network interface %s", device);
}

static int set_address(int socket, const char *device, unsigned long which, const char *address)
{
	const struct sockaddr_in value = ipv4_address(address, 0);
	struct ifreq request = { 0 };

	COPY_INTO(request.ifr_name, device);
	memcpy(&request.ifr_addr, &value, sizeof value);
	return ioctl(socket, which, &request);
}

int link_configure(int socket, const char *device, const char *address, struct error *err)
{
	if (set_address(socket, device, SIOCSIFADDR, address) < 0 ||
	    set_address(socket, device, SIOCSIFNETMASK, "255.255.255.252") < 0)
		return fail_errno(err, "cannot set the address of network interface %s", device);
	return link_set_up(socket, device, IFF_NOARP, err);
}

void link_disable_ipv6(void)
{
	file_write_value(AT_FDCWD, "/proc/sys/net/ipv6/conf/default/disable_ipv6", "1", NULL);
}
