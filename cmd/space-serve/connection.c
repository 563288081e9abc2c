/* Splits into the two processes of a connection, and takes all rights from the one that reads it.
 */
#include "server.h"

#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/io.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "jail/filter.h"
#include "jail/privilege.h"
#include "net/link.h"

#define ACCESS_LOG LEDGER "/access.log"
#define LOG_SIZE (16 * MIB)
#define MAX_QUESTION JSON_MAX_SIZE
#define MAX_ANSWER (256 * MIB)

/* What the front keeps, after /dev/null three times. */
enum {
	INPUT_FD = 3,
	OUTPUT_FD,
	WORDS_FD,
	FDS_FD,
	LOG_FD,
	FRONT_FDS,
};

/* For each connection, so that a log that has been moved away is made anew. */
static int open_log(const struct server *server, struct error *err)
{
	const int dir = server->log ? AT_FDCWD : server->store.dir;
	struct stat about;

	if (same_or_null(server->log, "-"))
		return fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
	if (!server->log && fstatat(dir, ACCESS_LOG, &about, 0) == 0 &&
	    about.st_size > (off_t)LOG_SIZE)
		renameat(dir, ACCESS_LOG, dir, ACCESS_LOG ".1");
	return file_open(dir, server->log ? server->log : ACCESS_LOG, O_WRONLY | O_CREAT | O_APPEND,
			 err);
}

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

static int confine(const struct store *store, const int *fds, struct error *err)
{
	autoclose int empty = dir_open(store->dir, VOID_DIR, err);

	if (empty < 0)
		return -1;
	if (fchdir(empty) < 0 || chroot(".") < 0)
		return fail_errno(err, "enter " VOID_DIR);
	close_fd(&empty);
	if (process_arrange_fds(fds, FRONT_FDS) < 0 || close_range(FRONT_FDS, ~0U, 0) < 0 ||
	    fcntl(INPUT_FD, F_SETFL, O_NONBLOCK) < 0 ||
	    fcntl(OUTPUT_FD, F_SETFL, fcntl(OUTPUT_FD, F_GETFL) | O_NONBLOCK) < 0)
		return fail_errno(err, "arrange the descriptors");
	/* It ends when the monitor does, having told its client. */
	signal(SIGTERM, SIG_IGN);
	signal(SIGINT, SIG_IGN);
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
	return privilege_drop(SERVER_UID, err) < 0 ? -1 : filter_allow_only(NULL, 0, err);
}

int serve_connection(const struct server *server, int input, int output, struct error *err)
{
	autoclose int nothing = file_open(AT_FDCWD, "/dev/null", O_RDWR, err);
	autoclose int log = nothing < 0 ? -1 : open_log(server, err);
	const struct address_text peer = peer_name(input);
	struct bond bond = { 0 };
	int words[2], fds[2];

	if (log < 0)
		return -1;
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, words) < 0 ||
	    message_pair(&fds[0], &fds[1]) < 0)
		return fail_errno(err, "make a socket pair");
	send_without_delay(output);
	server->counters->connections++;

	const pid_t front = fork();

	if (front < 0)
		return fail_errno(err, "start a process for the connection");
	if (front == 0) {
		if (confine(&server->store,
			    (const int[]){ nothing, nothing, nothing, input, output, words[1],
					   fds[1], log },
			    err) < 0)
			_exit(STATUS_FAILED);
		bond = (struct bond){ WORDS_FD, FDS_FD, MAX_ANSWER, MAX_QUESTION, { 0 } };
		front_run(server, &bond, INPUT_FD, OUTPUT_FD, LOG_FD, peer.text);
		_exit(0);
	}
	/* Under inetd all three are the connection. */
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		dup2(nothing, fd);
	if (input > STDERR_FILENO)
		close(input);
	close(words[1]);
	close(fds[1]);
	bond = (struct bond){ words[0], fds[0], MAX_QUESTION, SIZE_MAX, { 0 } };
	monitor_run(&server->store, &bond);
	/* One that has said what it should not have is not waited for. */
	kill(front, SIGKILL);
	waitpid(front, NULL, 0);
	return 0;
}
