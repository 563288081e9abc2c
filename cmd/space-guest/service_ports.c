/* The services for the workload's TCP ports. */
#include "service.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/file.h"
#include "base/io.h"
#include "base/socket_relay.h"
#include "base/units.h"
#include "net/link.h"

#define POLL_INTERVAL_MS 50

static int connect_to(const void *address, socklen_t size)
{
	autoclose int fd = socket(((const struct sockaddr *)address)->sa_family,
				  SOCK_STREAM | SOCK_CLOEXEC, 0);

	return fd < 0 || connect(fd, address, size) < 0 ? -1 : take_fd(&fd);
}

static int connect_to_local_port(uint16_t port)
{
	const struct sockaddr_in loopback = ipv4_address("127.0.0.1", port),
				 own = ipv4_address(egress_link.guest_address, port);
	const struct sockaddr_in6 loopback6 = { .sin6_family = AF_INET6,
						.sin6_port = htons(port),
						.sin6_addr = IN6ADDR_LOOPBACK_INIT };
	int fd = connect_to(&loopback, sizeof loopback);

	fd = fd < 0 ? connect_to(&loopback6, sizeof loopback6) : fd;
	return fd < 0 ? connect_to(&own, sizeof own) : fd;
}

int service_connect_port(struct service_call *service, struct error *err)
{
	struct agent_call *call = &service->call;
	uint64_t port;

	if (parse_number(service->operands.items[0], 1, UINT16_MAX, &port, err) < 0)
		return -1;

	const int server = connect_to_local_port((uint16_t)port);

	if (server < 0)
		return fail(err, STATUS_NOT_FOUND, "nothing listens on port %s in the sandbox",
			    service->operands.items[0]);
	send_without_delay(server);
	if (service_accept(service, err) < 0)
		return -1;
	/*
	 * After an error both sides get a TCP reset. Otherwise close normally, so that the host
	 * receives all of the data.
	 */
	if (socket_relay(call->socket, &call->in, server, server, false, -1) < 0)
		reset_on_close(server);
	else
		setsockopt(call->socket, SOL_SOCKET, SO_LINGER, &(struct linger){ 0 },
			   sizeof(struct linger));
	_exit(0);
}

/*
 * Reads the kernel's socket table, because a trial connection would use up a server that accepts
 * only one.
 */
static bool is_listening(const char *table, unsigned long port)
{
	autobuf struct buf text = { 0 };
	autolist struct list lines = { 0 };

	file_read(AT_FDCWD, table, 16 * MIB, &text, NULL);
	list_split(&lines, buf_string(&text), "\n");
	for (size_t i = 1; i < lines.count; i++) {
		autolist struct list words = {
			0
		}; /* number, address, port, address, port, state */

		list_split(&words, lines.items[i], " :");
		if (words.count > 5 && strtoul(words.items[2], NULL, 16) == port &&
		    strcmp(words.items[5], "0A") == 0)
			return true;
	}
	return false;
}

int service_wait_for_port(struct service_call *service, struct error *err)
{
	const unsigned long port = strtoul(service->operands.items[0], NULL, 10);

	if (service_accept(service, err) < 0)
		return -1;
	while (!is_listening("/proc/net/tcp", port) && !is_listening("/proc/net/tcp6", port))
		if (wait_fd(service->call.socket, POLLIN, -1, deadline_in(POLL_INTERVAL_MS)) == 0)
			return fail(err, STATUS_FAILED, "lost the connection to the host");
	return service_finish(service, 0, err);
}
