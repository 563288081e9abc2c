#include "upstream_connect.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <string.h>

#include "dns_resolver.h"
#include "http/head.h"
#include "ipc/gateway.h"
#include "net/link.h"
#include "ratelimit.h"
#include "tenant_limits.h"

#define CONNECT_TIMEOUT SECONDS(30)
#define KEEPALIVE_SECONDS 60

/* New connections are rate-limited, as a closed one can hold a port of the host for a minute. */
static _Atomic uint64_t reserved_until_us;
static const struct ratelimit connect_limit = { .per_second = 200,
						.burst = 10000,
						.reserved_until_us = &reserved_until_us };

static int open_socket(const struct endpoint *to, int type)
{
	const int fd = socket(address_is_v4(&to->address) ? AF_INET : AF_INET6,
			      type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	if (fd >= 0 && type == SOCK_STREAM) {
		send_without_delay(fd);
		/* The guest's own keep-alive probes end at the gateway. */
		setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){ 1 }, sizeof(int));
		setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){ KEEPALIVE_SECONDS }, sizeof(int));
	}
	return fd;
}

static int start_connecting(int fd, const struct endpoint *to)
{
	union socket_address address;
	const socklen_t size = address_to_socket(&to->address, to->port, &address);

	return connect(fd, &address.any, size) < 0 && errno != EINPROGRESS ? -1 : 0;
}

int upstream_connect_start(const struct endpoint *to, int type)
{
	autoclose int fd = open_socket(to, type);

	return fd < 0 || start_connecting(fd, to) < 0 ? -1 : take_fd(&fd);
}

/* If TIMEOUT_MS is 0, returns without waiting for the connection to be established. */
static int connect_to(struct flow *flow, const struct endpoint *to, uint64_t timeout_ms,
		      struct channel *channel, struct error *err)
{
	if (ratelimit_wait(flow, &connect_limit) < 0)
		return fail(err, STATUS_FAILED,
			    "the rate limit for new connections has been reached");

	autoclose int fd = open_socket(to, SOCK_STREAM);

	if (fd >= 0 && tenant_take_port(fd, to, err) < 0)
		return -1;

	int cause = fd < 0 || start_connecting(fd, to) < 0 ? errno : 0;

	if (!cause && timeout_ms && flow_wait(flow, fd, POLLOUT, deadline_in(timeout_ms)) < 0)
		cause = errno;
	if (!cause)
		getsockopt(fd, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){ sizeof cause });
	if (cause) {
		tenant_forget_socket(fd, true);
		errno = cause;
		return fail_errno(err, "cannot connect to %s", address_format(&to->address).text);
	}
	*channel = CHANNEL(take_fd(&fd));
	return 0;
}

static int connect_udp(const struct endpoint *to, struct channel *channel, struct error *err)
{
	if (config.proxy_host)
		return fail(err, STATUS_FAILED, PROXY_CARRIES_ONLY_TCP);

	autoclose int fd = upstream_connect_start(to, SOCK_DGRAM);

	if (fd < 0)
		return fail_errno(err, "cannot connect to %s", address_format(&to->address).text);
	if (tenant_take_udp_port(fd, err) < 0)
		return -1;
	*channel = CHANNEL(take_fd(&fd));
	return 0;
}

static int connect_to_proxy(struct flow *flow, struct channel *channel, struct error *err)
{
	struct dns_answer proxy = { .count = 1 };

	if (!address_parse(config.proxy_host, &proxy.addresses[0]))
		proxy = dns_resolve(flow, config.proxy_host);
	error_set(err, STATUS_FAILED, "%s", dns_resolve_error(proxy.code));
	for (size_t i = 0; i < proxy.count; i++)
		if (connect_to(flow, &(struct endpoint){ proxy.addresses[i], config.proxy_port },
			       CONNECT_TIMEOUT, channel, err) == 0)
			return 0;
	return fail_context(err, "upstream proxy");
}

char *upstream_authority(const struct policy_query *query)
{
	if (query->address_source != ADDRESS_FROM_GUEST)
		return format_string("%s:%u", query->name, query->port);
	return format_string("%s:%u", address_format(&query->address).text, query->port);
}

static int open_tunnel(struct flow *flow, const struct policy_query *query, struct channel *channel,
		       struct error *err)
{
	const deadline_t deadline = deadline_in(CONNECT_TIMEOUT);
	CLEANUP(http_head_free)
	struct http_head request = { .method = copy_string("CONNECT"),
				     .target = upstream_authority(query) };
	CLEANUP(http_head_free) struct http_head response = { 0 };
	int complete;

	headers_add(&request.headers, "Host", request.target);
	if (config.proxy_credentials)
		headers_add(&request.headers, "Proxy-Authorization", config.proxy_credentials);
	http_write_request(&channel->out, &request, "");
	while ((complete = http_read_response(&channel->in, &response, err)) == 0)
		if (channel->read_ended || channel_await(flow, channel, deadline) < 0)
			return fail(err, STATUS_FAILED, "the upstream proxy did not answer");
	if (complete < 0)
		return fail_context(err, "upstream proxy");
	return response.status / 100 == 2
		       ? 0
		       : fail(err, STATUS_FAILED, "the upstream proxy answered with HTTP status %u",
			      response.status);
}

int upstream_connect(struct flow *flow, const struct policy_query *query, enum connect_mode mode,
		     bool tunnel, struct channel *channel, struct error *err)
{
	static const uint64_t timeout_ms[] = { [CONNECT_FULL_TIMEOUT] = CONNECT_TIMEOUT,
					       [CONNECT_SHORT_TIMEOUT] = SECONDS(3),
					       [CONNECT_NO_WAIT] = 0 };
	const struct endpoint server = { query->address, query->port };

	if (protocol_is_udp(query->protocol))
		return connect_udp(&server, channel, err);
	if (!config.proxy_host)
		return connect_to(flow, &server, timeout_ms[mode], channel, err);
	if (connect_to_proxy(flow, channel, err) < 0)
		return -1;
	if (!tunnel || open_tunnel(flow, query, channel, err) == 0)
		return 0;
	channel_close(channel, true);
	return -1;
}
