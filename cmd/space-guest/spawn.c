#include "spawn.h"

#include <errno.h>
#include <grp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "account.h"
#include "base/file.h"
#include "base/io.h"
#include "base/process.h"
#include "boot.h"
#include "ca_environment.h"
#include "etc.h"

/* Holds a copy of PATH, if the sandbox or the command sets PATH. */
#define LOGIN_PATH_VARIABLE "SPACE_LOGIN_PATH"

static int switch_user(const struct account *account, struct error *err)
{
	/*
	 * Give the user the command's streams, so that it can open /dev/stdout and /dev/tty. Skip
	 * this for a service, which is no session leader and has the console on these descriptors.
	 */
	for (int fd = 0; fd < STREAMS && account->uid && getsid(0) == getpid(); fd++)
		(void)!fchown(fd, account->uid, (gid_t)-1);
	if (setgroups(account->group_count, account->groups) < 0 || setgid(account->gid) < 0 ||
	    setuid(account->uid) < 0)
		return fail_errno(err, "cannot switch to uid %u", account->uid);
	return 0;
}

/* The rescue system has neither the template's users nor its directories. */
static bool ignores_default(const struct frame *request, enum default_flag which)
{
	return boot_is_rescue() && (field_number(request, FIELD_DEFAULTS) & which);
}

static int enter_directory(const struct frame *request, const char *home, struct error *err)
{
	autolist struct list steps = { 0 };

	(void)!chdir(home);
	field_list(request, FIELD_DIRECTORY, &steps);
	for (size_t i = ignores_default(request, DEFAULT_DIRECTORY); i < steps.count; i++)
		if (chdir(steps.items[i]) < 0)
			return fail_with_cause(err, errno, STATUS_CANNOT_RUN,
					       "working directory %s: %s", steps.items[i],
					       strerror(errno));
	return 0;
}

int spawn_become_user(const struct frame *request, struct account *account, struct error *err)
{
	autofree char *user =
		ignores_default(request, DEFAULT_USER) ? NULL : field_string(request, FIELD_USER);

	if (account_find(user ? user : "root", account, err) < 0 || switch_user(account, err) < 0)
		return -1;
	return enter_directory(request, account->home, err);
}

/* This part of the environment is built as root, because it may write to the agent's directory. */
static void read_environment(const struct frame *request, struct list *environment)
{
	autolist struct list given = { 0 };
	autoclose int root = dir_open(AT_FDCWD, "/", NULL);

	field_list(request, FIELD_ENV, &given);
	pairs_merge(environment, &given);
	ca_environment_merge(environment, root, &guest_ca_paths);
}

static void add_default(struct list *environment, const char *name, const char *value)
{
	if (value && !pairs_get(environment, name))
		list_adopt(environment, format_string("%s=%s", name, value));
}

static void add_defaults(const struct account *account, struct list *environment)
{
	struct utsname kernel;

	uname(&kernel);
	add_default(environment, LOGIN_PATH_VARIABLE, pairs_get(environment, "PATH"));
	add_default(environment, "PATH", DEFAULT_PATH);
	add_default(environment, "HOME", account->home);
	add_default(environment, "SHELL", account->shell);
	add_default(environment, "USER", account->name);
	add_default(environment, "LOGNAME", account->name);
	add_default(environment, "HOSTNAME", kernel.nodename);
}

void spawn_install_login_script(void)
{
	/* The name sorts first, so that the other scripts in the directory can extend PATH. */
	etc_write_text(
		"/etc/profile.d/00-space-path.sh",
		"# Written at boot. Restores the sandbox's own PATH, which /etc/profile resets.\n"
		"PATH=${" LOGIN_PATH_VARIABLE ":-$PATH}\n");
}

static void report_directory(int status_pipe)
{
	struct error message = { 0 };

	if (getcwd(message.text, sizeof message.text))
		write_all(status_pipe, &message, sizeof message);
}

/* Returns only on failure. */
static int execute(const struct frame *request, const int *streams, int status_pipe,
		   struct error *err)
{
	autolist struct list argv = { 0 };
	autolist struct list environment = { 0 };
	struct account account;

	process_reset_signals();
	if (setsid() < 0 || process_arrange_fds(streams, STREAMS) < 0 ||
	    ((field_number(request, FIELD_FLAGS) & COMMAND_TERMINAL) && ioctl(0, TIOCSCTTY, 0) < 0))
		return fail_errno(err, "cannot set up the command's standard streams");
	read_environment(request, &environment);
	if (spawn_become_user(request, &account, err) < 0)
		return -1;
	report_directory(status_pipe);
	add_defaults(&account, &environment);
	field_list(request, FIELD_ARG, &argv);

	const char *program = argv.count ? argv.items[0] : account.shell;

	if (!argv.count)
		list_adopt(&argv, format_string("-%s", basename(program)));
	environ = environment.items;
	execvp(program, argv.items);
	if (errno == ENOENT && !strchr(program, '/'))
		return fail_with_cause(err, ENOENT, STATUS_NO_COMMAND, "%s: command not found",
				       program);
	return fail_with_cause(err, errno, errno == ENOENT ? STATUS_NO_COMMAND : STATUS_CANNOT_RUN,
			       "%.400s: %s", program, strerror(errno));
}

void spawn_resize(int terminal, const struct frame *frame)
{
	const struct winsize size = {
		.ws_row = (unsigned short)field_number(frame, FIELD_ROWS),
		.ws_col = (unsigned short)field_number(frame, FIELD_COLUMNS),
	};

	ioctl(terminal, TIOCSWINSZ, &size);
}

static int duplicate(int fd)
{
	return fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

static int open_terminal(const struct frame *request, int pts, int *ours, int *theirs)
{
	const int master = file_open(pts, "ptmx", O_RDWR | O_NONBLOCK, NULL);

	ours[STREAM_OUT] = master;
	if (master < 0 || ioctl(master, TIOCSPTLCK, &(int){ 0 }) < 0)
		return -1;
	spawn_resize(master, request);
	ours[STREAM_IN] = duplicate(master);
	for (enum stream i = 0; i < STREAMS; i++)
		theirs[i] = ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
	return ours[STREAM_IN] < 0 || theirs[STREAM_ERR] < 0 ? -1 : 0;
}

static int open_pipe(bool we_read, int *ours, int *theirs)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return -1;
	*ours = ends[!we_read];
	*theirs = ends[we_read];
	return fcntl(*ours, F_SETFL, O_NONBLOCK);
}

static int open_pipes(uint64_t flags, int *ours, int *theirs)
{
	if (open_pipe(false, &ours[STREAM_IN], &theirs[STREAM_IN]) < 0 ||
	    open_pipe(true, &ours[STREAM_OUT], &theirs[STREAM_OUT]) < 0)
		return -1;
	if (!(flags & COMMAND_MERGE_STDERR))
		return open_pipe(true, &ours[STREAM_ERR], &theirs[STREAM_ERR]);
	theirs[STREAM_ERR] = duplicate(theirs[STREAM_OUT]);
	return theirs[STREAM_ERR];
}

int spawn(const struct frame *request, int pts, int cgroup, struct child *child, struct error *err)
{
	const uint64_t flags = field_number(request, FIELD_FLAGS);
	int theirs[STREAMS] = { -1, -1, -1 };
	autoclose int status_pipe = -1;

	child->pid = -1;
	if ((flags & COMMAND_TERMINAL ? open_terminal(request, pts, child->streams, theirs)
				      : open_pipes(flags, child->streams, theirs)) >= 0 &&
	    open_pipe(true, &child->status_pipe, &status_pipe) == 0)
		child->pid = process_clone(0, cgroup, NULL);
	if (child->pid == 0) {
		execute(request, theirs, status_pipe, err);
		write_all(status_pipe, err, sizeof *err);
		_exit((int)err->status);
	}
	for (enum stream i = 0; i < STREAMS; i++)
		close_fd(&theirs[i]);
	return child->pid < 0 ? fail_errno(err, "cannot start a process in the sandbox") : 0;
}
