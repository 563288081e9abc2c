/* Starts the tool that a client has asked for, as root and confined to the client's scope. */
#include "commands.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "api/tool_call.h"
#include "base/io.h"
#include "base/pidfd.h"
#include "base/process.h"
#include "base/text.h"
#include "jail/cpu_share.h"
#include "json/build.h"

struct tool_ends {
	int fds[SERVED_FD_COUNT];
};

static void tool_ends_close(struct tool_ends *ends)
{
	items_each(fd, &ends->fds[0], SERVED_FD_COUNT)
		close_fd(fd);
}

/* The client's own SPACE_SCOPE can only narrow its scope. */
static int build_environment(const struct session *session, const struct remote_request *request,
			     struct list *environment, struct error *err)
{
	const struct scope *limit = &session->user.caller.scope;
	struct api_caller caller = session->user.caller;

	if (request->scope && scope_parse(request->scope, &caller.scope, err) < 0)
		return fail_context(err, "SPACE_SCOPE");
	if (!scope_contains(limit, scope_text(&caller.scope)))
		return fail(err, STATUS_DENIED, "SPACE_SCOPE: %s is outside the caller's scope, %s",
			    scope_text(&caller.scope), scope_text(limit));
	tool_environment(&session->server->store, &caller, environment);
	list_add(environment, SERVED_VARIABLE "=1");
	if (same_or_null(request->wake, "no") || same_or_null(request->wake, "warm"))
		list_adopt(environment, format_string("SPACE_WAKE=%s", request->wake));
	return 0;
}

static int connect_descriptor(struct served_tool *tool, struct tool_ends *ends, int number)
{
	const bool is_output = number == CHANNEL_STDOUT || number == CHANNEL_STDERR;
	const int type = number == SERVED_CONTROL_FD ? SOCK_SEQPACKET : SOCK_STREAM;
	int pair[2];

	if ((is_output ? pipe2(pair, O_CLOEXEC)
		       : socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, pair)) < 0)
		return -1;
	tool->fds[number] = pair[0];
	ends->fds[number] = pair[1];
	return fcntl(pair[0], F_SETFL, O_NONBLOCK);
}

static int connect_descriptors(struct served_tool *tool, struct tool_ends *ends,
			       bool has_one_output, struct error *err)
{
	for (int number = 0; number < SERVED_REQUEST_FD; number++) {
		if (number == CHANNEL_STDERR && has_one_output)
			ends->fds[number] = fcntl(ends->fds[CHANNEL_STDOUT], F_DUPFD_CLOEXEC, 0);
		else if (connect_descriptor(tool, ends, number) < 0)
			return fail_try_later(err, "cannot start the tool: %s", strerror(errno));
	}
	/*
	 * If this process is killed, the tool must not take that for the end of its input, and
	 * store half a file. Closing a socket that has an unread byte gives its peer an error.
	 */
	return write_all(ends->fds[CHANNEL_STDIN], "", 1) < 0
		       ? fail_errno(err, "cannot set up the tool's input")
		       : 0;
}

/* The arguments go in a file, because any user of this host could read them in a command line. */
static int spawn(struct served_tool *tool, const struct session *session,
		 const struct tool_ends *ends, const struct list *environment, struct error *err)
{
	autofree char *relative = format_string("bin/%s", tool->name);
	autofree char *program = installed_path(relative);
	const pid_t parent = getpid();
	const pid_t child = cpu_share_fork(session->server->store.cgroup,
					   session->user.caller.scope.path, CPU_SHARE_TOOLS, NULL);

	if (child == 0) {
		setsid();
		process_reset_signals();
		if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent &&
		    process_arrange_fds(ends->fds, SERVED_FD_COUNT) == 0)
			execve(program, (char *const *)ARGV(tool->name), environment->items);
		dprintf(STDERR_FILENO, "space-serve: cannot run %s: %m\n", program);
		_exit(STATUS_FAILED);
	}
	if (child < 0)
		return fail_try_later(err, "cannot start the tool: %s", strerror(errno));
	tool->pid = child;
	tool->pidfd = sys_pidfd_open(child);
	return tool->pidfd < 0 ? fail_errno(err, "cannot watch the tool") : 0;
}

int served_tool_start(struct served_tool *tool, const struct session *session,
		      const struct frame *start, struct error *err)
{
	const struct buf contents = { .data = (char *)start->data, .size = start->size };
	CLEANUP(tool_ends_close) struct tool_ends ends = { { -1, -1, -1, -1, -1, -1 } };
	autoremoterequest struct remote_request request = { 0 };
	autolist struct list environment = { 0 };

	if (remote_request_read(start, &request, err) < 0)
		return -1;
	if (!remote_tool_is_served(request.tool))
		return fail(err, STATUS_DENIED, "the server does not run '%.100s' for clients",
			    request.tool);
	if (session->user.read_only && !remote_tool_only_reads(request.tool))
		return fail(err, STATUS_DENIED, READ_ONLY_REFUSAL);
	tool->name = take(request.tool);
	tool->started_us = monotonic_us();
	if (build_environment(session, &request, &environment, err) < 0 ||
	    connect_descriptors(tool, &ends, request.has_one_output, err) < 0 ||
	    (ends.fds[SERVED_REQUEST_FD] = memfd_from_buf(&contents, err)) < 0)
		return -1;
	return spawn(tool, session, &ends, &environment, err);
}

void served_tool_reap(struct served_tool *tool)
{
	if (tool->pid && kill(tool->pid, SIGKILL) == 0)
		waitpid(tool->pid, &tool->wait_status, 0);
	tool->pid = 0;
	close_fd(&tool->pidfd);
}

/* The arguments are left out, because they may contain credentials. */
static void log_command(const struct served_tool *tool, const struct session *session)
{
	const int status = WIFEXITED(tool->wait_status) ? WEXITSTATUS(tool->wait_status)
							: 128 + WTERMSIG(tool->wait_status);
	autojson struct json *line = OBJECT({ "time", json_of_time(realtime_ms()) },
					    { "actor", json_of_string(session->user.caller.actor) },
					    { "tool", json_of_string(tool->name) },
					    { "exit_status", json_of_number((uint64_t)status) });

	json_add_seconds(line, "seconds", monotonic_us() - tool->started_us);
	access_log_write(session->server, line);
}

void served_tool_close(struct served_tool *tool, const struct session *session)
{
	served_tool_reap(tool);
	if (tool->fds[SERVED_CONTROL_FD] >= 0)
		log_command(tool, session);
	items_each(fd, &tool->fds[0], COUNT(tool->fds))
		close_fd(fd);
	free_pointer(&tool->name);
}
