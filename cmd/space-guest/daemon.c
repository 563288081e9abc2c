#include "daemon.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/io.h"
#include "base/text.h"

#define REPLY_TIMEOUT SECONDS(60)

static struct sockaddr_un address_of(const char *name)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	copy_into(address.sun_path + 1, sizeof address.sun_path - 1, name);
	return address;
}

static int new_socket(void)
{
	return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
}

int daemon_listen(const char *name)
{
	const struct sockaddr_un address = address_of(name);
	autoclose int listener = new_socket();

	if (bind(listener, (const struct sockaddr *)&address, sizeof address) < 0 ||
	    listen(listener, SOMAXCONN) < 0)
		return -1;
	return take_fd(&listener);
}

pid_t daemon_fork(struct service_call *service)
{
	const pid_t pid = fork();

	if (pid == 0) {
		signal(SERVICE_DISCONNECT_SIGNAL, SIG_IGN);
		signal(SIGTERM, SIG_DFL);
		agent_call_close(&service->call);
	}
	return pid;
}

int daemon_query(const char *name, const struct buf *message, int *file, struct error *err)
{
	const struct sockaddr_un address = address_of(name);
	autoclose int connection = new_socket();
	autobuf struct buf reply = { 0 };

	*file = -1;
	if (connect(connection, (const struct sockaddr *)&address, sizeof address) < 0)
		return errno == ECONNREFUSED
			       ? 0
			       : fail_errno(err, "cannot connect to the guest's file %s", name);
	message_send(connection, message, -1);
	if (wait_fd(connection, POLLIN, -1, deadline_in(REPLY_TIMEOUT)) < 0)
		return fail_errno(err, "the guest's file %s does not answer", name);
	/* If the daemon exits before it has read the message, the kernel resets the connection. */
	if (message_receive(connection, &reply, MAX_FRAME_DATA, file) > 0 && *file < 0)
		return fail(err, STATUS_FAILED, "the guest's file %s is out of memory", name);
	return 0;
}
