/*
 * ssh-preload.so is preloaded into Dropbear and sftp-server in a guest; see ssh-launcher.c.
 *
 * Dropbear expects to authenticate a user of /etc/passwd, and to build a login environment. Here it
 * already runs as the right user, who may have no account at all. So this library answers every
 * login with the current user, and gives each session the environment that the launcher had. It is
 * not a security boundary: space has decided who may connect before the server starts.
 */
#include <errno.h>
#include <grp.h>
#include <libgen.h>
#include <limits.h>
#include <netinet/in.h>
#include <nss.h>
#include <pwd.h>
#include <shadow.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../space-ssh/guest_files.h"

#define DEFAULT_SHELL "/bin/sh"
#define SSH_PORT 22
#define MAX_PASSWD_ENTRY 4096

static char **saved_environment;
static char *dir; /* that holds the servers */
static bool is_sftp_server;
static bool shell_is_listed;

static void *checked(void *allocation)
{
	if (!allocation)
		abort();
	return allocation;
}

static bool has_prefix(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

static bool has_file_name(const char *path, const char *name)
{
	const char *slash = strrchr(path, '/');

	return slash && strcmp(slash + 1, name) == 0;
}

__attribute__((constructor)) static void initialize(void)
{
	/* The server's clearenv() and putenv() replace `environ`, but leave this array. */
	saved_environment = environ;
	dir = dirname(checked(strdup(program_invocation_name)));
	is_sftp_server = has_file_name(program_invocation_name, SFTP_SERVER_FILE);
	/* Any other source would load a module of the guest's into the host's C library. */
	__nss_configure_lookup("passwd", "files");
	__nss_configure_lookup("group", "files");
	__nss_configure_lookup("services", "files");
	__nss_configure_lookup("hosts", "files dns");
}

/* PREFIX includes the '='. */
static char *saved_value(const char *prefix, const char *fallback)
{
	for (char **variable = saved_environment; *variable; variable++)
		if (has_prefix(*variable, prefix))
			return *variable + strlen(prefix);
	return (char *)fallback;
}

/* Images often run as a system account without a shell, which space-exec accepts too. */
static char *user_shell(void)
{
	char *shell = saved_value(SAVED_PREFIX "SHELL=", DEFAULT_SHELL);
	const bool is_usable = *shell == '/' && access(shell, X_OK) == 0 &&
			       !has_file_name(shell, "nologin") && !has_file_name(shell, "false");

	return is_usable ? shell : (char *)DEFAULT_SHELL;
}

static struct passwd *current_user(void)
{
	static char number[16];
	static struct passwd user;

	snprintf(number, sizeof number, "%u", getuid());
	user = (struct passwd){
		.pw_name = saved_value(SAVED_PREFIX "USER=", number),
		.pw_passwd = (char *)"",
		.pw_uid = getuid(),
		.pw_gid = getgid(),
		.pw_gecos = (char *)"",
		/* Dropbear starts each session in this directory. */
		.pw_dir = is_sftp_server ? saved_value(SAVED_PREFIX "HOME=", "/") : (char *)".",
		.pw_shell = user_shell(),
	};
	return &user;
}

struct passwd *getpwnam(const char *name)
{
	static char strings[MAX_PASSWD_ENTRY];
	static struct passwd entry;
	struct passwd *found = current_user();

	if (is_sftp_server && strcmp(name, found->pw_name) != 0)
		getpwnam_r(name, &entry, strings, sizeof strings, &found);
	return found;
}

struct passwd *getpwuid(uid_t uid)
{
	static char strings[MAX_PASSWD_ENTRY];
	static struct passwd entry;
	struct passwd *found = current_user();

	if (uid != found->pw_uid)
		getpwuid_r(uid, &entry, strings, sizeof strings, &found);
	return found;
}

struct spwd *getspnam(const char *name)
{
	return NULL;
}

/* Dropbear gives a terminal to the group tty, which only root could do. */
struct group *getgrnam(const char *name)
{
	static char *no_members[1];
	static struct group group;

	group = (struct group){ (char *)"", (char *)"", getgid(), no_members };
	return &group;
}

/* The guest agent has set the groups. */
int initgroups(const char *user, gid_t group)
{
	return 0;
}

/* These take the place of /etc/shells. */
void setusershell(void)
{
	shell_is_listed = false;
}

char *getusershell(void)
{
	if (shell_is_listed)
		return NULL;
	shell_is_listed = true;
	return user_shell();
}

/* The connection is a Unix socket, but Dropbear and the readers of SSH_CONNECTION expect TCP. */
static int socket_address(long call, int fd, void *address, socklen_t *size, uint16_t port)
{
	const struct sockaddr_in loopback = { .sin_family = AF_INET,
					      .sin_port = htons(port),
					      .sin_addr = { htonl(INADDR_LOOPBACK) } };

	if (fd != STDIN_FILENO || *size < sizeof loopback)
		return (int)syscall(call, fd, address, size);
	memcpy(address, &loopback, sizeof loopback);
	*size = sizeof loopback;
	return 0;
}

int getsockname(int fd, __SOCKADDR_ARG address, socklen_t *size)
{
	return socket_address(SYS_getsockname, fd, address.__sockaddr__, size, SSH_PORT);
}

int getpeername(int fd, __SOCKADDR_ARG address, socklen_t *size)
{
	return socket_address(SYS_getpeername, fd, address.__sockaddr__, size, 0);
}

static char *own_file(const char *name)
{
	char *path;

	return checked(asprintf(&path, "%s/%s", dir, name) < 0 ? NULL : path);
}

/* For the SFTP subsystem, Dropbear has the shell run a path that differs between distributions. */
static bool runs_sftp_server(char *const *argv)
{
	return argv[1] && argv[2] && *argv[2] == '/' && !strpbrk(argv[2], " \t\n;&|") &&
	       has_file_name(argv[2], SFTP_SERVER_FILE);
}

static void execute_sftp_server(void)
{
	const char *const argv[] = { LOADER_ARGUMENTS(own_file(LOADER_FILE), dir,
						      own_file(PRELOAD_FILE)),
				     own_file(SFTP_SERVER_FILE), NULL };

	execve(*argv, (char *const *)argv, saved_environment);
}

/* Of the variables that Dropbear has set, only those that describe the session are kept. */
static void restore_environment(void)
{
	static const char *const kept[] = { "TERM", "SSH_TTY", "SSH_CONNECTION", "SSH_CLIENT",
					    "SSH_AUTH_SOCK" };
	const char *values[sizeof kept / sizeof *kept];

	for (size_t i = 0; i < sizeof kept / sizeof *kept; i++)
		values[i] = getenv(kept[i]);
	clearenv();
	for (char **variable = saved_environment; *variable; variable++)
		if (has_prefix(*variable, SAVED_PREFIX))
			putenv(*variable + strlen(SAVED_PREFIX));
	for (size_t i = 0; i < sizeof kept / sizeof *kept; i++)
		if (values[i])
			setenv(kept[i], values[i], true);
}

/* Dropbear calls this to start the shell of a session. */
int execv(const char *path, char *const *argv)
{
	const bool is_sftp = runs_sftp_server(argv);

	closefrom(STDERR_FILENO + 1);
	if (is_sftp) {
		execute_sftp_server();
	} else {
		restore_environment();
		execve(path, argv, environ);
	}

	const int cause = errno;

	dprintf(STDERR_FILENO, "space-ssh: cannot run %s in the sandbox: %s%s\n",
		is_sftp ? SFTP_SERVER_FILE : path, strerror(cause),
		is_sftp ? "" : "; use space-exec, which needs no shell");
	_exit(cause == ENOENT ? 127 : 126);
}
