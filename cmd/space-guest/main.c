/*
 * space-guest: the guest agent, which is PID 1 of every sandbox. It boots the guest, and then
 * serves the host's requests (lib/guest/protocol.h): it runs commands and starts services. The
 * agent is a single process with a single poll loop, so that a workload can neither kill a part of
 * it nor starve it of process IDs.
 *
 * Under other names, the same program is the kernel's modprobe and a wrapper for runc.
 */

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/reboot.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#include "balloon.h"
#include "base/file.h"
#include "base/process.h"
#include "base/text.h"
#include "client.h"
#include "modules.h"
#include "network.h"
#include "paths.h"
#include "retention.h"
#include "runc_wrapper.h"

enum {
	WATCH_LISTENER,
	WATCH_CHILDREN,
	FIXED_WATCHES
};

struct watches {
	struct pollfd *fds;
	size_t count, capacity;
};

static void add_watch(struct watches *watches, int fd, short events)
{
	if (watches->count == watches->capacity) {
		watches->capacity = 2 * watches->capacity + 16;
		watches->fds = reallocate(watches->fds, watches->capacity, sizeof *watches->fds);
	}
	watches->fds[watches->count++] = (struct pollfd){ .fd = fd, .events = events };
}

/* True for most commands, which have ended and are kept only as records. */
static bool needs_no_polling(const struct command *command)
{
	const struct child *child = &command->child;

	return command->deadline == NEVER && child->status_pipe < 0 &&
	       child->streams[STREAM_IN] < 0 && child->streams[STREAM_OUT] < 0 &&
	       child->streams[STREAM_ERR] < 0;
}

/* serve() reads the results in the order in which the descriptors are added here. */
static void wait_for_events(const struct agent *agent, int children, struct watches *watches)
{
	deadline_t deadline = balloon_cache_drop_due(agent);

	watches->count = 0;
	add_watch(watches, agent->listener, POLLIN);
	add_watch(watches, children, POLLIN);
	for (const struct command *command = agent->commands; command; command = command->next) {
		if (needs_no_polling(command))
			continue;
		add_watch(watches, command->child.status_pipe, POLLIN);
		add_watch(watches, command->input.size ? command->child.streams[STREAM_IN] : -1,
			  POLLOUT);
		for (enum stream i = STREAM_OUT; i < STREAMS; i++) {
			const bool wanted = clients_want_output(agent, command, i);

			add_watch(watches, wanted ? command->child.streams[i] : -1, POLLIN);
			if (wanted && command->unread[i])
				deadline = 0;
		}
		deadline = deadline_earlier(deadline, command->deadline);
	}
	for (const struct client *client = agent->clients; client; client = client->next)
		add_watch(watches, client->socket, client->out.size ? POLLIN | POLLOUT : POLLIN);
	poll(watches->fds, watches->count, deadline_left(deadline));
}

static const struct pollfd *serve_command(const struct agent *agent, struct command *command,
					  const struct pollfd *ready)
{
	if ((ready++)->revents)
		command_check_start(command);
	if ((ready++)->revents)
		clients_write_input(agent, command);
	for (enum stream i = STREAM_OUT; i < STREAMS; i++, ready++)
		if (ready->fd >= 0 && (ready->revents || command->unread[i]))
			command_read_output(command, i);
	if (deadline_left(command->deadline) == 0)
		command_deadline_passed(command);
	return ready;
}

/* Moves the command to the front of the list, so that records are dropped in order of exit. */
static void child_exited(struct agent *agent, pid_t pid, int status)
{
	struct command **link = &agent->commands;

	while (*link && (*link)->child.pid != pid)
		link = &(*link)->next;

	struct command *command = *link;

	if (!command)
		return;
	command_exited(command, status);
	agent->last_busy_us = monotonic_us();
	*link = command->next;
	command->next = agent->commands;
	agent->commands = command;
}

static void reap(struct agent *agent, int children)
{
	int status;

	while (signals_next(children))
		;
	for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
		child_exited(agent, pid, status);
	for (struct command *command = agent->commands; command; command = command->next)
		if (command->child.pid)
			command_cgroup_raise_limit(&command->cgroup);
}

static void serve(struct agent *agent, int children, const struct pollfd *fds)
{
	const struct pollfd *ready = fds + FIXED_WATCHES;

	for (struct command *command = agent->commands; command; command = command->next)
		if (!needs_no_polling(command))
			ready = serve_command(agent, command, ready);
	for (struct client *client = agent->clients; client; client = client->next, ready++)
		if (client->socket >= 0 && (ready->revents & ~POLLOUT))
			client_receive(agent, client);
	if (fds[WATCH_CHILDREN].revents)
		reap(agent, children);
	if (fds[WATCH_LISTENER].revents)
		clients_accept(agent);

	for (struct client *client = agent->clients; client; client = client->next)
		client_flush(client);
	clients_free_closed(agent);
	retention_enforce(agent);
	balloon_drop_cache_if_due(agent);
	if (fds[WATCH_CHILDREN].revents)
		command_cgroups_remove_empty();
}

static int start(struct agent *agent, struct error *err)
{
	autoclose int reports = -1;

	if (boot_early(err) < 0)
		return -1;
	agent->listener = network_setup(&reports, err);
	if (agent->listener < 0 || boot(reports, &agent->pinned, err) < 0 ||
	    command_cgroups_init(agent->pinned.cgroups, err) < 0)
		return -1;
	agent->pinned.root = dir_open(AT_FDCWD, "/", err);
	return agent->pinned.root < 0 ? -1 : network_send_boot_report(reports, BOOT_READY, err);
}

int main(int argc, char **argv)
{
	static struct agent agent = { .service_cgroup.dir = -1 };
	struct watches watches = { 0 };
	struct error err;

	if (argc > 1 && same(*argv, RUNC_WRAPPER_PATH))
		return runc_wrapper_main(argv + 1);
	if (argc > 1 && same(*argv, MODPROBE_PATH))
		return modules_modprobe_main(argc, argv);
	if (getpid() != 1) {
		fputs("space-guest: this program runs only as PID 1 of a sandbox; see space-guest(8)\n",
		      stderr);
		return STATUS_INVALID;
	}
	signal(SIGPIPE, SIG_IGN);

	const int children = signals_open((const int[]){ SIGCHLD, 0 });

	if (start(&agent, &err) < 0) {
		fprintf(stderr, "space-guest: %s\n", err.text);
		tcdrain(STDERR_FILENO);
		reboot(RB_AUTOBOOT);
		return STATUS_FAILED;
	}
	for (;;) {
		wait_for_events(&agent, children, &watches);
		serve(&agent, children, watches.fds);
	}
}
