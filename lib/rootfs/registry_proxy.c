#include "rootfs/registry_proxy.h"

#include <errno.h>
#include <netdb.h>
#include <poll.h>
#include <sched.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/io.h"
#include "base/percent_encoding.h"
#include "base/process.h"
#include "base/socket_relay.h"
#include "base/text.h"
#include "http/basic_auth.h"
#include "http/head.h"
#include "jail/privilege.h"
#include "net/netns.h"
#include "net/url.h"
#include "policy/decide.h"
#include "store/settings.h"

#define PORT 3128
#define TIMEOUT SECONDS(30)
#define MAX_ADDRESSES 16

enum {
	LISTENER_FD = 3,
	RUNNING_FD,
	PROXY_FDS
};

struct proxy_config {
	const struct policy *policy;
	struct open_ranges open_ranges;
	struct url upstream; /* the upstream_proxy of space.conf; without one, its host is null */
};

struct addresses {
	struct address items[MAX_ADDRESSES];
	size_t count;
};

static struct addresses resolve(const char *host)
{
	struct addresses addresses = { 0 };
	struct addrinfo *found;

	if (getaddrinfo(host, NULL, &(struct addrinfo){ .ai_socktype = SOCK_STREAM }, &found) != 0)
		return addresses;
	for (const struct addrinfo *next = found; next && addresses.count < MAX_ADDRESSES;
	     next = next->ai_next) {
		union socket_address socket_address = { 0 };

		memcpy(&socket_address, next->ai_addr, next->ai_addrlen);
		addresses.items[addresses.count++] =
			address_from_socket(&socket_address, &(uint16_t){ 0 });
	}
	freeaddrinfo(found);
	return addresses;
}

static int connect_to_any(const struct addresses *addresses, const char *host, uint16_t port,
			  struct error *err)
{
	const struct timeval timeout = { .tv_sec = TIMEOUT / 1000 };

	error_set(err, STATUS_FAILED, "cannot resolve %s", host);
	items_each(address, &addresses->items[0], addresses->count) {
		union socket_address to;
		const socklen_t length = address_to_socket(address, port, &to);
		autoclose int fd = socket(to.any.sa_family, SOCK_STREAM, 0);

		if (fd >= 0 &&
		    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout) == 0 &&
		    connect(fd, &to.any, length) == 0 && fcntl(fd, F_SETFL, O_NONBLOCK) == 0)
			return take_fd(&fd);
		error_set_errno(err, "cannot connect to %s", host);
	}
	return -1;
}

/* The requests stay encrypted, so a rule with methods or a path prefix cannot allow them. */
static int require_allowed(const struct proxy_config *config, const struct policy_query *query,
			   const char *host, struct error *err)
{
	const struct policy_verdict verdict =
		policy_decide(config->policy, &config->open_ranges, query);

	if (!verdict.allowed || (verdict.http_filtered && query->protocol != PROTOCOL_DNS))
		return fail(err, STATUS_DENIED,
			    "denied: the build's network policy does not allow %s (%s)", host,
			    verdict.rule);
	return 0;
}

/*
 * Fills in the ADDRESSES of HOST, and fails unless all of them are allowed. A name is checked
 * before it is resolved, because the DNS query itself would leave the host.
 */
static int authorize(const struct proxy_config *config, const char *host, uint16_t port,
		     struct addresses *addresses, struct error *err)
{
	const bool is_address = address_parse_loosely(host, addresses->items);
	autofree char *name = is_address ? NULL : host_name_normalize(host);
	struct policy_query query = { .protocol = PROTOCOL_DNS, .name = name };

	if (!is_address && !name)
		return fail(err, STATUS_DENIED, "denied: invalid host name");
	if (name && require_allowed(config, &query, host, err) < 0)
		return -1;
	if (name)
		*addresses = resolve(name);
	else
		addresses->count = 1;
	query = (struct policy_query){ .protocol = PROTOCOL_TLS,
				       .name = name,
				       .address_source = ADDRESS_ASSUMED_PUBLIC,
				       .port = port };
	if (!addresses->count)
		return require_allowed(config, &query, host, err);
	items_each(address, &addresses->items[0], addresses->count) {
		policy_query_set_address(&query, name ? ADDRESS_RESOLVED : ADDRESS_FROM_GUEST,
					 address);
		if (require_allowed(config, &query, host, err) < 0)
			return -1;
	}
	return 0;
}

/* The upstream proxy's answer is then relayed to skopeo like the rest. */
static int ask_upstream_proxy(const struct url *upstream, struct http_head *request,
			      struct buf *to_server, struct error *err)
{
	const struct addresses addresses = resolve(upstream->host);

	if (upstream->user) {
		autofree char *credentials = basic_auth_encode(upstream->user);

		headers_add(&request->headers, "Proxy-Authorization", credentials);
	}
	http_write_request(to_server, request, "");
	return connect_to_any(&addresses, "the upstream proxy", upstream->port, err);
}

/* Returns a connection to which TO_SERVER is to be sent first. */
static int open_tunnel(const struct proxy_config *config, struct http_head *request,
		       struct buf *to_server, struct error *err)
{
	struct addresses addresses = { 0 };
	uint16_t port;
	autofree char *host = split_host_port(request->target, &port);

	if (!same(request->method, "CONNECT") || !host || !port)
		return fail(err, STATUS_DENIED, "denied: only HTTPS is allowed");
	if (authorize(config, host, port, &addresses, err) < 0)
		return -1;
	return config->upstream.host
		       ? ask_upstream_proxy(&config->upstream, request, to_server, err)
		       : connect_to_any(&addresses, host, port, err);
}

/* Skopeo shows the reason phrase of a refusal as its error. */
static void serve_connection(const struct proxy_config *config, int client)
{
	const deadline_t deadline = deadline_in(TIMEOUT);
	CLEANUP(http_head_free) struct http_head request = { 0 };
	autobuf struct buf in = { 0 };
	autobuf struct buf to_client = { 0 };
	autobuf struct buf to_server = { 0 };
	struct error err;
	int complete;

	while ((complete = http_read_request(&in, &request, &err)) == 0)
		if (receive_more(client, &in, -1, deadline) < 0)
			return;

	autoclose int server = complete < 0 ? -1 : open_tunnel(config, &request, &to_server, &err);

	if (server < 0)
		buf_printf(&to_client, "HTTP/1.1 403 %s\r\nContent-Length: 0\r\n\r\n", err.text);
	else if (!config->upstream.host)
		buf_add_string(&to_client, "HTTP/1.1 200 OK\r\n\r\n");
	if (send_all(client, &to_client, -1, deadline) == 0 && server >= 0)
		socket_relay(client, &to_server, server, server, false, -1);
}

/* This is process 1 of its PID namespace, so the connections' processes end with it. */
static _Noreturn void serve(const struct proxy_config *config, int listener, int running)
{
	const int null = open("/dev/null", O_RDWR);

	if (process_arrange_fds((const int[]){ null, null, null, listener, running }, PROXY_FDS) <
		    0 ||
	    close_range(PROXY_FDS, ~0U, 0) < 0 || privilege_drop(UNPACKER_UID, NULL) < 0)
		_exit(STATUS_FAILED);
	signal(SIGCHLD, SIG_IGN);
	signal(SIGPIPE, SIG_IGN);
	while (wait_fd(LISTENER_FD, POLLIN, RUNNING_FD, NEVER) == 0) {
		autoclose int client = accept4(LISTENER_FD, NULL, NULL, SOCK_NONBLOCK);

		if (client >= 0 && fork() == 0) {
			serve_connection(config, client);
			_exit(0);
		}
	}
	_exit(0);
}

static int load_config(struct proxy_config *config, struct error *err)
{
	autosettings struct settings settings = { 0 };

	if (settings_load(&settings, err) < 0 ||
	    open_ranges_parse(settings.open_addresses, &config->open_ranges, err) < 0 ||
	    (settings.upstream_proxy &&
	     url_parse(settings.upstream_proxy, &config->upstream, err) < 0))
		return -1;
	if (config->upstream.user)
		percent_decode(config->upstream.user);
	return 0;
}

static void config_free(struct proxy_config *config)
{
	url_free(&config->upstream);
}

int registry_proxy_start(struct registry_proxy *proxy, const struct policy *policy,
			 struct error *err)
{
	const struct sockaddr_in address = ipv4_address("127.0.0.1", PORT);
	CLEANUP(config_free) struct proxy_config config = { .policy = policy };
	autoclose int netns = load_config(&config, err) < 0 ? -1 : netns_create(err);
	autoclose int listener = netns < 0 ? -1 : netns_socket(netns, AF_INET, SOCK_STREAM, 0, err);
	int ends[2];

	if (listener < 0 || link_set_up(listener, "lo", 0, err) < 0)
		return -1;
	if (bind(listener, (const struct sockaddr *)&address, sizeof address) < 0 ||
	    listen(listener, SOMAXCONN) < 0 || pipe2(ends, O_CLOEXEC) < 0)
		return fail_errno(err, "cannot set up the proxy for the registry");

	autoclose int reader = ends[0], writer = ends[1];
	const pid_t pid = process_clone(CLONE_NEWPID, -1, NULL);

	if (pid < 0)
		return fail_errno(err, "cannot start the proxy for the registry");
	if (pid == 0)
		serve(&config, listener, reader);
	*proxy = (struct registry_proxy){ pid, take_fd(&netns), take_fd(&writer) };
	return 0;
}

void registry_proxy_stop(struct registry_proxy *proxy)
{
	if (!proxy->pid)
		return;
	close_fd(&proxy->running);
	close_fd(&proxy->netns);
	waitpid(proxy->pid, NULL, 0);
	proxy->pid = 0;
}
