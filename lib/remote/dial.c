#include "remote/dial.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/process.h"
#include "base/text.h"
#include "remote/protocol.h"

#define MAX_TOKEN 256

static const char *variable(const char *name)
{
	const char *value = getenv(name);

	return value && *value ? value : NULL;
}

static int read_token_file(const char *path, char **token, struct error *err)
{
	CLEANUP(list_wipe) struct list lines = { 0 };

	if (file_read_lines(path, &lines, err) < 0)
		return fail(err, STATUS_INVALID, "SPACE_TOKEN_FILE: %s", err->text);
	items_each(line, lines.items, lines.count) {
		if (!**line)
			continue;
		if (*token)
			return fail(err, STATUS_INVALID,
				    "SPACE_TOKEN_FILE: %s must hold the token and nothing else",
				    path);
		*token = copy_string(*line);
	}
	return *token ? 0 : fail(err, STATUS_INVALID, "SPACE_TOKEN_FILE: %s is empty", path);
}

/* No message repeats the token. */
static int read_token(struct dialer *dialer, struct error *err)
{
	const char *path = variable("SPACE_TOKEN_FILE");
	autofree char *given = copy_optional(variable("SPACE_TOKEN"));

	if (given)
		dialer->token = copy_string(trim(given));
	else if (path && read_token_file(path, &dialer->token, err) < 0)
		return -1;
	if (dialer->token && !consists_of(dialer->token, ALPHANUMERICS "_", MAX_TOKEN))
		return fail(err, STATUS_INVALID,
			    "%s does not hold a token; a token starts with spt_, and has only "
			    "letters and digits after that",
			    given ? "SPACE_TOKEN" : "SPACE_TOKEN_FILE");
	if (!dialer->token && !dialer->socket_path)
		return fail(err, STATUS_DENIED,
			    "%s needs a token; set SPACE_TOKEN or SPACE_TOKEN_FILE", dialer->host);
	return 0;
}

int dialer_open(struct dialer *dialer, struct error *err)
{
	const char *host = variable("SPACE_HOST"), *store = variable("SPACE_ROOT");

	*dialer = (struct dialer){ .host = host ? host : UNIX_PREFIX DEFAULT_SOCKET,
				   .is_default = !host };
	if (starts_with(dialer->host, UNIX_PREFIX))
		dialer->socket_path = dialer->host + strlen(UNIX_PREFIX);
	else if (!starts_with(dialer->host, "https://") && !starts_with(dialer->host, "http://"))
		return fail(err, STATUS_INVALID,
			    "SPACE_HOST must be unix:PATH, https://HOST[:PORT] or "
			    "http://localhost:PORT, and not '%.200s'",
			    dialer->host);
	/* The default socket leads to the default store, which is not the one that was asked for.
	 */
	if (!host && store && !same(store, "/var/lib/space") && !same(store, "/var/lib/space/"))
		return fail(err, STATUS_DENIED,
			    "only root can choose a store with SPACE_ROOT; unset it, or set "
			    "SPACE_HOST to the server of that store");
	/* A token that is set for another host must not change who the user is on this one. */
	return host ? read_token(dialer, err) : 0;
}

static int fail_not_member(const char *path, struct error *err)
{
	const struct passwd *account = getpwuid(getuid());
	const char *name = account ? account->pw_name : "USER";
	const struct group *group = getgrnam(USERS_GROUP);

	if (group && group_member(group->gr_gid))
		return fail_with_cause(err, EACCES, STATUS_DENIED,
				       "the group " USERS_GROUP " cannot reach %s; have the "
				       "administrator check its permissions and its directories'",
				       path);
	for (char *const *member = group ? group->gr_mem : NULL; member && *member; member++)
		if (same(*member, name))
			return fail_with_cause(err, EACCES, STATUS_DENIED,
					       "you joined the group " USERS_GROUP
					       " after you logged in; log in again, or run "
					       "`newgrp " USERS_GROUP "`");
	return fail_with_cause(err, EACCES, STATUS_DENIED, NOT_A_MEMBER_MESSAGE, name);
}

static int connect_unix(const struct dialer *dialer, struct error *err)
{
	const char *path = dialer->socket_path;
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	autoclose int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (!*path || !COPY_INTO(address.sun_path, path))
		return fail(err, STATUS_INVALID,
			    "SPACE_HOST: the path of a socket must have 1 to %zu bytes",
			    sizeof address.sun_path - 1);
	if (connect(fd, (const struct sockaddr *)&address, sizeof address) == 0)
		return take_fd(&fd);
	if (errno == EACCES)
		return fail_not_member(path, err);
	if (errno != ENOENT && errno != ECONNREFUSED)
		return fail_errno(err, "cannot connect to %s", path);
	if (dialer->is_default)
		return fail_with_cause(err, errno, STATUS_FAILED,
				       "no server listens on %s; run `sudo systemctl enable --now "
				       "space-users.socket`, or use sudo, or set SPACE_HOST",
				       path);
	return fail_with_cause(err, errno, STATUS_FAILED,
			       "no server listens on %s; check SPACE_HOST, or have root run "
			       "`space-serve --listen unix:%s`",
			       path, path);
}

static void stop_helper(struct dialer *dialer)
{
	if (dialer->helper > 0 && kill(dialer->helper, SIGKILL) == 0)
		waitpid(dialer->helper, NULL, 0);
	dialer->helper = 0;
}

/* TLS is in a program of its own, so that no tool pays for loading OpenSSL at each start. */
static int connect_through_helper(struct dialer *dialer, struct error *err)
{
	autofree char *program = installed_path("libexec/space/space-connect");
	int ends[2];

	stop_helper(dialer);
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return fail_errno(err, "cannot create a socket pair");

	autoclose int ours = ends[0], theirs = ends[1];

	dialer->helper = fork();
	if (dialer->helper == 0) {
		/* The terminal's signals are for the served tool, which needs the connection. */
		setsid();
		process_reset_signals();
		if (setenv("SPACE_TOKEN", dialer->token, 1) == 0 &&
		    process_arrange_fds((const int[]){ theirs, theirs, theirs }, 3) == 0)
			execv(program, (char *const *)ARGV(program, dialer->host));
		error_set_errno(err, "cannot run %s", program);
		remote_send_failure(theirs, err);
		_exit(STATUS_FAILED);
	}
	return dialer->helper < 0 ? fail_errno(err, "cannot run %s", program) : take_fd(&ours);
}

int dialer_connect(struct dialer *dialer, struct error *err)
{
	return dialer->socket_path ? connect_unix(dialer, err)
				   : connect_through_helper(dialer, err);
}

/* The helper is left to pass on the client's last frames. It exits when its socket is closed. */
void dialer_free(struct dialer *dialer)
{
	if (dialer->token)
		explicit_bzero(dialer->token, strlen(dialer->token));
	free_pointer(&dialer->token);
}
