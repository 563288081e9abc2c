#include "request.h"

#include <signal.h>
#include <unistd.h>

#include "base/text.h"
#include "disk.h"
#include "freeblocks.h"
#include "guest/stream.h"
#include "identity.h"
#include "init_handover.h"
#include "run_directory.h"
#include "service.h"
#include "shutdown.h"
#include "tcp_reset.h"
#include "timekeeping.h"
#include "volumes.h"

#define MAX_RUNNING 1024

static int handshake(struct agent *agent, struct client *client, const struct frame *request,
		     struct error *err)
{
	autofree char *id = field_string(request, FIELD_ID);
	const bool new = !same_or_null(id, agent->sandbox_id);

	COPY_INTO(agent->sandbox_id, id ? id : "");
	agent->last_busy_us = monotonic_us();
	/* After a restore, the host's ends of all other connections no longer exist. */
	for (struct client *other = agent->clients; other; other = other->next)
		if (other != client)
			close_fd(&other->socket);
	/* The same applies to the services, which then undo their unfinished work. */
	command_cgroup_signal(&agent->service_cgroup, SERVICE_DISCONNECT_SIGNAL);
	if (identity_apply(request, new, err) < 0)
		return -1;
	if (field_number(request, FIELD_FLAGS) & HANDSHAKE_RESET_TCP)
		tcp_reset_external();
	client_accept_request(client, disk_has_errors(agent->pinned.error_count)
					      ? HANDSHAKE_REPLY_DISK_ERRORS
					      : 0);
	client_flush(client);
	/* The host need not wait for these writes, since no command is read until they are done. */
	if (new)
		identity_write_files(request);
	return 0;
}

static void attach_client(struct client *client, struct command *command)
{
	client->command = command;
	command->client_count++;
}

static unsigned count_running(const struct agent *agent)
{
	unsigned running = 0;

	for (const struct command *command = agent->commands; command; command = command->next)
		running += command_is_activity(command);
	return running;
}

static struct command *start(struct agent *agent, const struct frame *request, struct error *err)
{
	if (count_running(agent) >= MAX_RUNNING) {
		error_set(err, STATUS_FAILED, "too many commands are running; the limit is %d",
			  MAX_RUNNING);
		return NULL;
	}

	struct command *command = command_start(request, agent->pinned.pts, err);

	if (!command && command_cgroups_reset_limits(NULL) == 0)
		command = command_start(request, agent->pinned.pts, err);
	if (command) {
		command->next = agent->commands;
		agent->commands = command;
	}
	return command;
}

static int execute(struct agent *agent, struct client *client, const struct frame *request,
		   struct error *err)
{
	struct command *command = start(agent, request, err);

	if (!command)
		return -1;
	attach_client(client, command);
	client->started_command = true;
	client->owns_input = !(command->flags & COMMAND_NO_INPUT);
	return 0;
}

static struct command *find_command(const struct agent *agent, const struct frame *request,
				    struct error *err)
{
	autofree char *id = field_string(request, FIELD_ID);
	struct command *command = agent->commands;

	while (command && !(id && same(command->id, id)))
		command = command->next;
	if (!command)
		error_set(err, STATUS_NOT_FOUND, "no command %s in the sandbox", id ? id : "");
	return command;
}

/* Finds a running command by its tag or PID. If several match, the newest is returned. */
static struct command *find_running(const struct agent *agent, const struct frame *request,
				    struct error *err)
{
	autofree char *tag = field_string(request, FIELD_TAG);
	const uint64_t pid = field_number(request, FIELD_PID);

	for (struct command *command = agent->commands; command; command = command->next)
		if (command->child.pid &&
		    (tag ? same_or_null(command->tag, tag) : (uint64_t)command->pid == pid))
			return command;
	error_set(err, STATUS_NOT_FOUND, "no command with that %s is running", tag ? "tag" : "PID");
	return NULL;
}

static int signal_command(const struct agent *agent, const struct frame *request, struct error *err)
{
	const struct command *command = find_command(agent, request, err);

	if (command)
		command_signal_all(command, (int)field_number(request, FIELD_SIGNAL));
	return command ? 0 : -1;
}

static int list_commands(const struct agent *agent, struct client *client)
{
	client_accept_request(client, 0);
	for (const struct command *command = agent->commands; command; command = command->next)
		if (command->phase != PHASE_EXEC_FAILED)
			command_describe(command, &client->out);
	stream_add_done(&client->out, 0);
	return 0;
}

static int start_service(struct agent *agent, struct client *client, const struct frame *request,
			 struct error *err)
{
	if (service_start(agent, client->socket, request, err) < 0)
		return -1;
	close_fd(&client->socket);
	return 0;
}

static int attach(struct agent *agent, struct client *client, const struct frame *request,
		  struct error *err)
{
	struct command *command = find_command(agent, request, err);

	if (!command)
		return -1;
	client->ignores_output = field_number(request, FIELD_FLAGS) & COMMAND_NO_OUTPUT;
	attach_client(client, command);
	if (!(command->flags & field_number(request, FIELD_FLAGS) & COMMAND_TERMINAL))
		return 0;
	client_take_over_input(agent, client);
	spawn_resize(command->child.streams[STREAM_IN], request);
	return 0;
}

static int join(struct agent *agent, struct client *client, const struct frame *request,
		struct error *err)
{
	const uint64_t flags = field_number(request, FIELD_FLAGS);
	struct frame field;
	struct command *command = field_find(request, FIELD_ID, &field)
					  ? find_command(agent, request, err)
					  : find_running(agent, request, err);

	if (!command && field_find(request, FIELD_ARG, &field))
		command = start(agent, request, err);
	if (!command)
		return -1;

	const struct output_buffer *output = &command->output;
	const uint64_t after = flags & COMMAND_NEW_OUTPUT ? output->total_frames
							  : field_number(request, FIELD_COUNT);

	attach_client(client, command);
	client->joined = true;
	client->ignores_output = flags & COMMAND_NO_OUTPUT;
	client->shares_input = flags & COMMAND_SHARE_INPUT;
	client->skipped_frames = after < output->dropped_frames || after > output->total_frames
					 ? output->dropped_frames
					 : after;
	client->position = output_buffer_position_after(output, client->skipped_frames);
	if (flags & COMMAND_OWN_INPUT)
		client_take_over_input(agent, client);
	return 0;
}

static int start_init(const struct frame *request, struct error *err)
{
	autofree char *program = field_string(request, FIELD_PATH);

	return init_hand_over(program ? program : "", err);
}

int request_take(struct agent *agent, struct client *client, const struct frame *request,
		 struct error *err)
{
	uint64_t reply_flags = 0;

	switch (field_number(request, FIELD_VERSION) <= PROTOCOL_VERSION ? request->type : 0) {
	case FRAME_HANDSHAKE:
		return handshake(agent, client, request, err);
	case FRAME_EXEC:
		return execute(agent, client, request, err);
	case FRAME_ATTACH:
		return attach(agent, client, request, err);
	case FRAME_JOIN:
		return join(agent, client, request, err);
	case FRAME_LIST:
		return list_commands(agent, client);
	case FRAME_SERVICE:
		return start_service(agent, client, request, err);
	case FRAME_KILL:
		if (signal_command(agent, request, err) < 0)
			return -1;
		break;
	case FRAME_SYNC:
		if (sync_in_background(client->socket)) {
			close_fd(&client->socket);
			return 0;
		}
		sync();
		break;
	case FRAME_FIND_FREE:
		if (freeblocks_reply(&agent->pinned, client->socket, request, err) < 0)
			return -1;
		close_fd(&client->socket);
		return 0;
	case FRAME_MOUNT_VOLUME:
	case FRAME_UNMOUNT_VOLUME:
	case FRAME_FREEZE_VOLUMES:
		if (volumes_serve(client->socket, request, err) < 0)
			return -1;
		close_fd(&client->socket);
		return 0;
	case FRAME_GROW_DISK:
		if (disk_grow_root(field_number(request, FIELD_SIZE), err) < 0)
			return -1;
		break;
	case FRAME_UNMOUNT_RUN:
		if (run_directory_unmount(err) < 0)
			return -1;
		break;
	case FRAME_START_INIT:
		if (start_init(request, err) < 0)
			return -1;
		break;
	case FRAME_CLOCK:
		if (timekeeping_correct(request, &reply_flags, err) < 0)
			return -1;
		break;
	case FRAME_IDLE:
		reply_flags =
			count_running(agent) ? 0 : (monotonic_us() - agent->last_busy_us) / 1000;
		break;
	case FRAME_SHUT_DOWN:
		/* An interactive shell ignores SIGTERM, but exits on SIGHUP. */
		for (const struct command *command = agent->commands; command;
		     command = command->next)
			if (command->flags & COMMAND_TERMINAL)
				command_signal(command, SIGHUP);
		init_stop_services();
		shut_down();
		break;
	default:
		return fail(err, STATUS_FAILED,
			    "this sandbox's guest agent is too old for that request");
	}
	client_accept_request(client, reply_flags);
	return 0;
}
