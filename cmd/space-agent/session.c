#include "session.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#include "base/io.h"
#include "base/pidfd.h"
#include "base/text.h"
#include "base/units.h"
#include "remote/user.h"
#include "tools.h"

#define MAX_SHARED_INPUT (16 * MIB)
#define MAX_LINE (64 * KIB)
#define OUTPUTS 2

/* The space-exec or space-attach that is connected to one agent. */
struct connection {
	const char *name;
	pid_t pid;
	int pidfd, status;
	/* If there are several agents, their stdout and stderr are read here. */
	struct output {
		int pipe;
		struct buf unfinished_line;
	} outputs[OUTPUTS];
};

struct session {
	const struct plan *plan;
	const char *workdir;
	bool has_terminal;
	struct buf shared_input;
	struct connection *connections;
	size_t count;
};

static void add_exec_arguments(struct list *argv, const struct session *session,
			       const struct attempt *attempt)
{
	const struct plan *plan = session->plan;

	list_add(argv, "--user=root");
	add_option(argv, "--workdir", session->workdir);
	add_option(argv, "--timeout", plan->options->timeout);
	add_options(argv, "--env", &plan->profile->env);
	add_options(argv, "--env", &plan->options->env);
	add_options(argv, "--env", &plan->access.env);
	list_adopt(argv, format_string("--env=SPACE_AGENT_NAME=%s", attempt->name));
	if (session->has_terminal && getenv("COLORTERM"))
		list_add(argv, "--env=COLORTERM");
	list_add_all(argv, attempt_id(attempt), "env", AGENT_MARKER);
	list_append(argv, &plan->profile->command);
	list_extend(argv, (const char *const *)plan->options->arguments);
}

/*
 * An agent with a terminal is started in the background and then attached to, because only then
 * does the end of the user's terminal not end the agent's.
 */
static int choose_command(const struct session *session, const struct attempt *attempt,
			  struct list *argv, struct error *err)
{
	autofree char *id = NULL;

	if (attempt_find_agent(attempt, &id, err) < 0)
		return -1;
	if (id)
		cli_warn("%s is still running; reconnecting%s", attempt->name,
			 *session->plan->options->arguments
				 ? ", so it does not get the arguments again"
				 : "");
	if (!id && session->has_terminal) {
		autolist struct list start = { 0 };

		list_add_all(&start, "space-exec", "--detach", "--tty");
		add_exec_arguments(&start, session, attempt);

		autojson struct json *started = sibling_query(LIST_ARGV(start), err);

		if (!started)
			return -1;
		id = json_copy_string(started, "id");
	}
	list_adopt(argv, sibling_path(id ? "space-attach" : "space-exec"));
	if (id)
		list_add_all(argv, "--", attempt_id(attempt), id);
	else
		add_exec_arguments(argv, session, attempt);
	return 0;
}

/* If this process is killed, the agent is to keep running, and so must get no signal. */
static void prepare_connection(void)
{
	ignore_hangup();
	prctl(PR_SET_PDEATHSIG, SIGKILL);
}

static pid_t start_with_pipes(const struct session *session, const struct list *argv,
			      struct connection *connection, struct error *err)
{
	autoclose int input = memfd_from_buf(&session->shared_input, err);
	int out[2] = { -1, -1 }, errors[2] = { -1, -1 };
	const bool has_pipes = pipe2(out, O_CLOEXEC) == 0 && pipe2(errors, O_CLOEXEC) == 0;
	autoclose int out_writer = out[1];
	autoclose int errors_writer = errors[1];

	connection->outputs[0].pipe = out[0];
	connection->outputs[1].pipe = errors[0];
	if (input < 0 || !has_pipes)
		return input < 0 ? -1 : fail_errno(err, "cannot create a pipe");
	return child_start(LIST_ARGV(*argv), (const int[]){ input, out_writer, errors_writer },
			   &(struct child_options){ .prepare = prepare_connection }, err);
}

static int connect_to(const struct session *session, const struct attempt *attempt,
		      struct connection *connection, struct error *err)
{
	autolist struct list argv = { 0 };

	if (choose_command(session, attempt, &argv, err) < 0)
		return -1;
	connection->pid =
		session->count > 1
			? start_with_pipes(session, &argv, connection, err)
			: child_start(LIST_ARGV(argv),
				      (const int[]){ STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO },
				      &(struct child_options){ .prepare = prepare_connection },
				      err);
	connection->pidfd = connection->pid < 0 ? -1 : sys_pidfd_open(connection->pid);
	return connection->pid < 0 ? -1 : 0;
}

/* Copies the complete lines of one output to the stream TO, each after the attempt's name. */
static void forward_lines(const char *name, struct output *output, int to)
{
	struct buf *text = &output->unfinished_line;
	autobuf struct buf lines = { 0 };

	if (buf_read(text, output->pipe, MAX_LINE) <= 0)
		close_fd(&output->pipe);
	while (text->size) {
		const char *newline = memchr(text->data, '\n', text->size);

		if (!newline && output->pipe >= 0 && text->size < MAX_LINE)
			break;
		buf_printf(&lines, "%s: ", name);
		buf_move(&lines, text, newline ? (size_t)(newline - text->data) + 1 : text->size);
		buf_add_string(&lines, newline ? "" : "\n");
	}
	write_all(to, lines.data, lines.size);
}

/* Returns true after a hang-up. */
static bool forward_signal(const struct session *session, int signals)
{
	struct signalfd_siginfo info;

	/* What the terminal sends, such as Ctrl-C, reaches the whole process group anyway. */
	if (read(signals, &info, sizeof info) != sizeof info ||
	    (info.ssi_code == SI_KERNEL && info.ssi_signo != SIGHUP))
		return false;
	items_each(connection, session->connections, session->count)
		sys_pidfd_send_signal(connection->pidfd,
				      info.ssi_signo == SIGHUP ? SIGKILL : (int)info.ssi_signo);
	return info.ssi_signo == SIGHUP;
}

static void reap(struct connection *connection)
{
	int status = 0;

	waitpid(connection->pid, &status, 0);
	connection->status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
	close_fd(&connection->pidfd);
}

/* Waits for one round of events. Returns false once nothing is left to wait for. */
static bool step(const struct session *session, int signals, bool *hung_up)
{
	const size_t each = 1 + OUTPUTS, count = 1 + each * session->count;
	autofree struct pollfd *fds = allocate(count * sizeof *fds);
	bool any = false;

	fds[count - 1] = (struct pollfd){ .fd = signals, .events = POLLIN };
	for (size_t i = 0; i < count - 1; i++) {
		const struct connection *connection = &session->connections[i / each];

		fds[i].fd = i % each == OUTPUTS ? connection->pidfd
						: connection->outputs[i % each].pipe;
		fds[i].events = POLLIN;
		any |= fds[i].fd >= 0;
	}
	if (!any)
		return false;
	poll(fds, count, -1);
	if (fds[count - 1].revents)
		*hung_up |= forward_signal(session, signals);
	for (size_t i = 0; i < count - 1; i++) {
		struct connection *connection = &session->connections[i / each];

		if (fds[i].revents && i % each == OUTPUTS)
			reap(connection);
		else if (fds[i].revents)
			forward_lines(connection->name, &connection->outputs[i % each],
				      STDOUT_FILENO + (int)(i % each));
	}
	return true;
}

/* Signals that came too late for the agents are not meant to keep their work from being pulled. */
static void allow_interruption(int signals)
{
	sigset_t set;

	while (signals_next(signals))
		;
	sigemptyset(&set);
	sigaddset(&set, SIGINT);
	sigaddset(&set, SIGTERM);
	sigprocmask(SIG_UNBLOCK, &set, NULL);
}

int session_run(const struct plan *plan, const char *workdir, struct error *err)
{
	autofree struct connection *connections = allocate(plan->count * sizeof *connections);
	struct session session = {
		.plan = plan,
		.workdir = workdir,
		.has_terminal = plan->count == 1 && isatty(STDIN_FILENO) && isatty(STDOUT_FILENO),
		.connections = connections,
		.count = plan->count,
	};
	bool hung_up = false;
	int status = 0;

	if (plan->count > 1 && !isatty(STDIN_FILENO) &&
	    fd_read(STDIN_FILENO, MAX_SHARED_INPUT, &session.shared_input, err) < 0) {
		buf_free(&session.shared_input);
		return fail_context(err, "standard input");
	}

	autoclose int signals = user_open_signals();
	struct termios modes;
	const bool has_modes = session.has_terminal && tcgetattr(STDIN_FILENO, &modes) == 0;

	for (size_t i = 0; i < plan->count; i++) {
		connections[i] =
			(struct connection){ .name = plan->attempts[i].name,
					     .pidfd = -1,
					     .outputs = { { .pipe = -1 }, { .pipe = -1 } } };
		if (connect_to(&session, &plan->attempts[i], &connections[i], err) < 0)
			connections[i].status = cli_report_error(err);
	}
	buf_free(&session.shared_input);
	while (step(&session, signals, &hung_up))
		;
	/* A space-attach that was killed has left the terminal in raw mode. */
	if (hung_up && has_modes)
		tcsetattr(STDIN_FILENO, TCSANOW, &modes);
	allow_interruption(signals);
	items_each(connection, connections, plan->count) {
		status = status ? status : connection->status;
		for (size_t i = 0; i < OUTPUTS; i++)
			buf_free(&connection->outputs[i].unfinished_line);
	}
	return hung_up ? 128 + SIGHUP : status;
}
