#include "setup/self_test_egress.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "base/io.h"
#include "base/text.h"
#include "dns/message.h"
#include "net/link.h"
#include "net/listener.h"

/*
 * If a name resolved to 127.0.0.1, the guest would connect to itself. So the guest looks up and
 * connects to ENTRY_NAME, and sends SERVER_NAME in the Host header, by which the gateway chooses
 * the upstream server. The gateway never connects to ENTRY_ADDRESS, which is private.
 */
#define ENTRY_NAME "entry.self-test.test"
#define ENTRY_ADDRESS "198.19.0.1"
#define SERVER_NAME "server.self-test.test"
#define SERVER_ADDRESS "127.0.0.1"
#define MAX_REQUEST_HEAD 8192

static const char fetch_script[] =
	"if command -v curl >/dev/null; then exec curl -qfsS -H \"$1\" \"$2\"; fi\n"
	"exec wget -q -O - --header \"$1\" \"$2\"\n";

int test_servers_open(struct test_servers *servers, struct buf *settings, struct error *err)
{
	const struct sockaddr_in address = ipv4_address(SERVER_ADDRESS, 0);

	servers->http = listener_open(SERVER_ADDRESS ":0", err);
	if (servers->http < 0)
		return -1;
	servers->dns = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (servers->dns < 0 || fcntl(servers->http, F_SETFL, O_NONBLOCK) < 0 ||
	    bind(servers->dns, (const struct sockaddr *)&address, sizeof address) < 0)
		return fail_errno(err, "cannot listen on the loopback interface");
	buf_printf(settings, "open_addresses = " SERVER_ADDRESS "\nresolver = %s\n",
		   listener_name(servers->dns).text);
	return 0;
}

void test_servers_close(struct test_servers *servers)
{
	close_fd(&servers->http);
	close_fd(&servers->dns);
}

static int allow_server(const struct test_vm *vm, uint16_t port, struct error *err)
{
	autojson struct json *request = supervisor_new_request("policy");
	autobuf struct buf policy = { 0 };

	buf_printf(&policy,
		   "{\"egress\": {\"default_action\": \"deny\", \"allow\": ["
		   "{\"domain\": \"" ENTRY_NAME "\", \"ports\": [%1$u]},"
		   "{\"domain\": \"" SERVER_NAME "\", \"ports\": [%1$u],"
		   " \"resolves_to\": \"" SERVER_ADDRESS "/32\"}]}}\n",
		   port);

	autoclose int file = memfd_from_buf(&policy, err);

	return file < 0 ? -1 : supervisor_ask(vm->staging.dir, request, file, err);
}

static void answer_query(int socket)
{
	struct dns_answer answer = { .code = ns_r_noerror, .ttl = 60, .count = 1 };
	autobuf struct buf message = { 0 };
	autobuf struct buf reply = { 0 };
	struct sockaddr_in sender;
	socklen_t size = sizeof sender;
	struct dns_query query;
	const ssize_t got = recvfrom(socket, buf_reserve(&message, NS_PACKETSZ), NS_PACKETSZ, 0,
				     (struct sockaddr *)&sender, &size);

	message.size = got < 0 ? 0 : (size_t)got;
	if (!dns_read_query(&message, &query))
		return;
	address_parse(same(query.name, SERVER_NAME) ? SERVER_ADDRESS : ENTRY_ADDRESS,
		      &answer.addresses[0]);
	dns_write_answer(&reply, &query, &answer);
	sendto(socket, reply.data, reply.size, 0, (const struct sockaddr *)&sender, size);
}

static void answer_request(int listener, const char *page, deadline_t deadline)
{
	autoclose int connection = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
	autobuf struct buf request = { 0 };
	autobuf struct buf response = { 0 };

	if (connection < 0)
		return;
	while (!strstr(buf_string(&request), "\r\n\r\n"))
		if (request.size > MAX_REQUEST_HEAD ||
		    receive_more(connection, &request, -1, deadline) < 0)
			return;
	buf_printf(&response,
		   "HTTP/1.1 200 OK\r\nContent-Length: %zu\r\nConnection: close\r\n\r\n%s",
		   strlen(page), page);
	send_all(connection, &response, -1, deadline);
}

/* The client in the guest prints nothing until it has the page, or has failed. */
static void serve_until_output(const struct test_servers *servers, const struct agent_call *call,
			       const char *page, deadline_t deadline)
{
	struct pollfd fds[] = {
		{ .fd = servers->dns, .events = POLLIN },
		{ .fd = servers->http, .events = POLLIN },
		{ .fd = call->socket, .events = POLLIN },
		{ .fd = call->cancel_fd, .events = POLLIN },
	};

	while (!call->in.size && !fds[2].revents && !fds[3].revents && deadline_left(deadline)) {
		poll(fds, COUNT(fds), deadline_left(deadline));
		if (fds[0].revents)
			answer_query(servers->dns);
		if (fds[1].revents)
			answer_request(servers->http, page, deadline);
	}
}

int test_egress(const struct test_servers *servers, const struct test_vm *vm, deadline_t deadline,
		struct error *err)
{
	const uint16_t port = listener_port(servers->http);
	autofree char *host = format_string("Host: " SERVER_NAME ":%u", port);
	autofree char *url = format_string("http://" ENTRY_NAME ":%u/", port);
	autoguestcall struct guest_call guest_call = GUEST_CALL_INIT;
	autobuf struct buf fetched = { 0 };
	char page[ID_SIZE];

	id_generate(page, "page_");
	if (allow_server(vm, port, err) < 0 ||
	    test_vm_begin_script(vm, &guest_call, fetch_script, (const char *[]){ host, url, NULL },
				 err) < 0)
		return -1;
	serve_until_output(servers, &guest_call.call, page, deadline);
	if (test_vm_finish_script(&guest_call, deadline, &fetched, err) < 0)
		return -1;
	if (!same(buf_string(&fetched), page))
		return fail(err, STATUS_FAILED, "the guest did not receive the test page");
	return 0;
}
