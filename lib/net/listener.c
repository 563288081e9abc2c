#include "net/listener.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"

int listener_open(const char *text, struct error *err)
{
	autofree char *whole =
		format_string("%s%s", consists_of(text, DIGITS, 5) ? "127.0.0.1:" : "", text);
	const bool any_port = ends_with(whole, ":0");
	autofree char *written = copy_bytes(whole, strlen(whole) - (any_port ? 2 : 0));
	uint16_t port = 0;
	autofree char *host = split_host_port(written, &port);
	union socket_address where;
	struct address address;

	if (!host || !address_parse(host, &address) || any_port == (port != 0))
		return fail(err, STATUS_INVALID,
			    "--listen: '%s' is not ADDRESS:PORT, such as 127.0.0.1:8080", text);

	const socklen_t size = address_to_socket(&address, port, &where);
	autoclose int listener = socket(where.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);

	setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
	if (bind(listener, &where.any, size) < 0 || listen(listener, SOMAXCONN) < 0)
		return fail_errno(err, "cannot listen on %s", whole);
	return take_fd(&listener);
}

static struct address local_address(int socket, uint16_t *port)
{
	union socket_address where = { 0 };

	*port = 0;
	getsockname(socket, &where.any, &(socklen_t){ sizeof where });
	return where.any.sa_family == AF_INET || where.any.sa_family == AF_INET6
		       ? address_from_socket(&where, port)
		       : (struct address){ 0 };
}

uint16_t listener_port(int socket)
{
	uint16_t port;

	local_address(socket, &port);
	return port;
}

struct listener_text listener_name(int socket)
{
	struct listener_text name;
	uint16_t port;
	const struct address address = local_address(socket, &port);

	snprintf(name.text, sizeof name.text, address_is_v4(&address) ? "%s:%u" : "[%s]:%u",
		 address_format(&address).text, port);
	return name;
}
