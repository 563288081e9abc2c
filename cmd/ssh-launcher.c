/*
 * ssh-launcher: serves one SSH connection on its standard input and output. space-ssh copies this
 * program into a guest and runs it there like any other command, so the guest agent has already
 * chosen its user, environment and working directory.
 *
 * Dropbear needs a socket, and a command has pipes, so the launcher stays to relay between them.
 */
#include <errno.h>
#include <libgen.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/base64.h"
#include "base/file.h"
#include "base/process.h"
#include "base/socket_relay.h"
#include "base/text.h"
#include "space-ssh/guest_files.h"

/* Dropbear's default of 24 KiB would make every upload wait for round trips. */
#define RECEIVE_WINDOW "1048576"

/* Returns a descriptor of the host key file, which stays open across exec. */
static int open_host_key(struct error *err)
{
	const char *text = getenv(HOST_KEY_VARIABLE);
	autobuf struct buf key = { 0 };

	if (!text || !base64_decode(&key, text))
		return fail(err, STATUS_INVALID,
			    "no host key; only space-ssh can run this program");
	unsetenv(HOST_KEY_VARIABLE);

	autoclose int file = memfd_from_buf(&key, err);

	if (file >= 0 && fcntl(file, F_SETFD, 0) < 0)
		return fail_errno(err, "cannot pass on the host key");
	return take_fd(&file);
}

/* Returns only on failure. */
static int execute_server(const char *dir, int connection, struct error *err)
{
	autoclose int key = open_host_key(err);
	autofree char *key_path = format_string("/proc/self/fd/%d", key);
	autofree char *loader = format_string("%s/" LOADER_FILE, dir);
	autofree char *preload = format_string("%s/" PRELOAD_FILE, dir);
	autofree char *server = format_string("%s/" SSH_SERVER_FILE, dir);
	autolist struct list argv = { 0 };
	autolist struct list environment = { 0 };

	if (key < 0)
		return -1;
	for (char **variable = environ; *variable; variable++)
		list_adopt(&environment, format_string(SAVED_PREFIX "%s", *variable));
	/* Inetd mode, no message of the day, and no authentication for an empty password. */
	list_add_all(&argv, LOADER_ARGUMENTS(loader, dir, preload), server, "-i", "-m", "-B", "-r",
		     key_path, "-W", RECEIVE_WINDOW);
	if (dup2(connection, STDIN_FILENO) >= 0 && dup2(connection, STDOUT_FILENO) >= 0)
		execve(loader, argv.items, environment.items);
	return fail_errno(err, "%s", loader);
}

static int serve(const char *dir, struct error *err)
{
	autobuf struct buf received = { 0 };
	int ends[2], status = 0;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return fail_errno(err, "cannot create a socket");

	const pid_t server = fork();

	if (server < 0)
		return fail_errno(err, "cannot start the SSH server");
	if (server == 0)
		return execute_server(dir, ends[1], err);
	close(ends[1]);
	signal(SIGPIPE, SIG_IGN);
	fcntl(ends[0], F_SETFL, O_NONBLOCK);
	/* A broken connection is for the SSH client to report. */
	socket_relay(ends[0], &received, STDIN_FILENO, STDOUT_FILENO, true, -1);
	close(ends[0]);
	/* Dropbear's exit status is 1 even after a normal disconnection. */
	if (waitpid(server, &status, 0) < 0 || !WIFSIGNALED(status))
		return 0;

	autofree char *how = describe_wait_status(status);

	return fail(err, STATUS_FAILED, "the SSH server %s", how);
}

int main(int argc, char **argv)
{
	autofree char *self = path_resolve("/proc/self/exe");
	struct error err;

	if (serve(dirname(self), &err) == 0)
		return 0;
	fprintf(stderr, "space-ssh: in the sandbox: %s\n", err.text);
	return (int)err.status;
}
