/*
 * Forks the two processes of a connection, and removes all privileges from the front end, which
 * reads from the client.
 */
#include "server.h"

#include <netinet/tcp.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/io.h"
#include "base/process.h"
#include "base/units.h"
#include "cli/cli.h"
#include "jail/privilege.h"
#include "jail/seccomp_filter.h"
#include "net/link.h"
#include "store/runtime_dir.h"

#define MAX_UNSENT (128 * KIB)
#define MAX_CALL_BYTES JSON_MAX_SIZE
#define MAX_ANSWER_BYTES (256 * MIB)

/* The front end's descriptors. Descriptors 0 to 2 are /dev/null. */
enum {
	INPUT_FD = 3,
	OUTPUT_FD,
	MESSAGE_SOCKET_FD,
	FD_SOCKET_FD,
	FRONTEND_FD_COUNT,
};

static struct address_text peer_name(int socket)
{
	union socket_address peer = { 0 };
	uint16_t port;

	if (getpeername(socket, &peer.any, &(socklen_t){ sizeof peer }) < 0 ||
	    peer.any.sa_family == AF_UNIX)
		return (struct address_text){ "" };

	const struct address address = address_from_socket(&peer, &port);

	return address_format(&address);
}

/*
 * Runs before the front end reads a byte from the client. Afterwards the process has an empty root
 * directory, only the descriptors FDS, an unprivileged user and a seccomp filter.
 */
static int confine_frontend(const struct server *server, const int *fds, struct error *err)
{
	static const struct allowed_syscall set_timeout = {
		SCMP_SYS(setsockopt),
		2,
		{ { 1, SCMP_CMP_EQ, IPPROTO_TCP, 0 }, { 2, SCMP_CMP_EQ, TCP_USER_TIMEOUT, 0 } }
	};
	autofree char *empty = runtime_dir_path(&server->store, "empty");

	if (slots_unmap(&server->slots, err) < 0 || dir_create(AT_FDCWD, empty, 0700, err) < 0)
		return -1;
	if (chdir(empty) < 0 || chroot(".") < 0)
		return fail_errno(err, "cannot chroot to %s", empty);
	if (process_arrange_fds(fds, FRONTEND_FD_COUNT) < 0 ||
	    close_range(FRONTEND_FD_COUNT, ~0U, 0) < 0 ||
	    fcntl(INPUT_FD, F_SETFL, O_NONBLOCK) < 0 ||
	    fcntl(OUTPUT_FD, F_SETFL, fcntl(OUTPUT_FD, F_GETFL) | O_NONBLOCK) < 0)
		return fail_errno(err, "cannot set up the front end's file descriptors");
	/* The front end exits when the monitor does, after telling its client. */
	signal(SIGTERM, SIG_IGN);
	signal(SIGINT, SIG_IGN);
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
	return privilege_drop(SERVER_UID, err) < 0
		       ? -1
		       : seccomp_filter_allow_only(&set_timeout, 1, err);
}

int serve_connection(const struct server *server, struct slot *slot, int input, int output,
		     struct error *err)
{
	CLEANUP(slot_release) struct slot owned_slot = *slot;
	autoclose int dev_null = file_open(AT_FDCWD, "/dev/null", O_RDWR, err);
	const struct address_text peer = peer_name(input);
	struct ipc_channel ipc = { 0 };
	int message_sockets[2], fds[2];

	if (dev_null < 0)
		return -1;
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, message_sockets) < 0 ||
	    message_socketpair(&fds[0], &fds[1]) < 0)
		return fail_errno(err, "cannot create a socket pair");
	send_without_delay(output);
	/*
	 * Otherwise a client that reads nothing would hold megabytes of the kernel memory that all
	 * sockets share.
	 */
	setsockopt(output, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){ MAX_UNSENT }, sizeof(int));
	server->slots.counters->connections++;

	const pid_t frontend_pid = fork();

	if (frontend_pid < 0)
		return fail_errno(err, "cannot start a process for the connection");
	if (frontend_pid == 0) {
		if (confine_frontend(server,
				     (const int[]){ dev_null, dev_null, dev_null, input, output,
						    message_sockets[1], fds[1] },
				     err) < 0)
			_exit(cli_report_error(err));
		ipc = (struct ipc_channel){
			MESSAGE_SOCKET_FD, FD_SOCKET_FD, MAX_ANSWER_BYTES, MAX_CALL_BYTES, { 0 }
		};
		frontend_run(server, &ipc, INPUT_FD, OUTPUT_FD, peer.text);
		_exit(0);
	}
	/*
	 * The monitor keeps no descriptor of the connection. Under inetd, 0 to 2 all refer to it.
	 */
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		dup2(dev_null, fd);
	if (input > STDERR_FILENO)
		close(input);
	close(message_sockets[1]);
	close(fds[1]);
	ipc = (struct ipc_channel){ message_sockets[0], fds[0], MAX_CALL_BYTES, SIZE_MAX, { 0 } };
	monitor_run(server, &owned_slot, &ipc, frontend_pid);
	return 0;
}
