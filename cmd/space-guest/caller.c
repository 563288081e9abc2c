#include "caller.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/io.h"
#include "base/text.h"
#include "guest/stream.h"
#include "identity.h"
#include "orders.h"
#include "service.h"
#include "shutdown.h"
#include "sockets.h"

#define MAX_RUNNING 1024

void callers_accept(struct agent *agent)
{
	const int socket = accept4(agent->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

	if (socket < 0)
		return;

	struct caller *caller = allocate(sizeof *caller);

	*caller = (struct caller){ .next = agent->callers,
				   .socket = socket,
				   .credit = { 0, WINDOW, WINDOW } };
	agent->callers = caller;
	caller_receive(agent, caller);
}

void callers_prune(struct agent *agent)
{
	for (struct caller **link = &agent->callers, *caller; (caller = *link);) {
		if (caller->socket >= 0) {
			link = &caller->next;
			continue;
		}
		/* A pipe's writer has gone. A terminal waits for the next person. */
		if (caller->feeds && !caller->joined &&
		    !(caller->command->flags & COMMAND_TERMINAL))
			command_end_input(caller->command);
		/* Interrupted before it learnt of the command, so nobody else ever will. */
		if (caller->started && !caller->answered)
			command_signal(caller->command, SIGKILL);
		if (caller->command)
			caller->command->watchers--;
		*link = caller->next;
		buf_free(&caller->in);
		buf_free(&caller->out);
		free(caller);
	}
}

static void accept_request(struct caller *caller, uint64_t flags)
{
	protocol_add_acceptance(&caller->out, flags);
	caller->answered = true;
}

static int greet(struct agent *agent, struct caller *caller, const struct frame *request,
		 struct error *err)
{
	autofree char *id = field_string(request, FIELD_ID);
	const bool new = !same_or_null(id, agent->id);

	COPY_INTO(agent->id, id ? id : "");
	agent->busy_us = monotonic_us();
	/* Their other ends stayed behind, with the VM that was saved. */
	for (struct caller *other = agent->callers; other; other = other->next)
		if (other != caller)
			close_fd(&other->socket);
	/* So have those of the services, which undo what they had half done. */
	cell_signal(&agent->services, SERVICE_CUT_OFF);
	if (identity_assume(request, new, err) < 0)
		return -1;
	if (field_number(request, FIELD_FLAGS) & GREETING_RESET_TCP)
		sockets_abort_outward();
	accept_request(caller, 0);
	caller_flush(caller);
	/* The host need not wait for this, and no command is read until it is done. */
	if (new)
		identity_record(request);
	return 0;
}

static void watch(struct caller *caller, struct command *command)
{
	caller->command = command;
	command->watchers++;
}

static unsigned count_running(const struct agent *agent)
{
	unsigned running = 0;

	for (const struct command *command = agent->commands; command; command = command->next)
		running += command->child.pid > 0;
	return running;
}

static struct command *start(struct agent *agent, const struct frame *request, struct error *err)
{
	if (count_running(agent) >= MAX_RUNNING) {
		error_set(err, STATUS_FAILED, "%d commands are running already", MAX_RUNNING);
		return NULL;
	}

	struct command *command = command_start(request, agent->anchors.pts, err);

	if (!command && cells_restore(NULL) == 0)
		command = command_start(request, agent->anchors.pts, err);
	if (command) {
		command->next = agent->commands;
		agent->commands = command;
	}
	return command;
}

static int execute(struct agent *agent, struct caller *caller, const struct frame *request,
		   struct error *err)
{
	struct command *command = start(agent, request, err);

	if (!command)
		return -1;
	watch(caller, command);
	caller->started = true;
	caller->feeds = !(command->flags & COMMAND_NO_INPUT);
	return 0;
}

static void stop_feeding(struct caller *caller)
{
	caller->feeds = false;
	if (!caller->joined)
		protocol_add_close(&caller->out, STREAM_IN);
}

static void take_over_feeding(const struct agent *agent, struct caller *caller)
{
	for (struct caller *other = agent->callers; other; other = other->next)
		if (other->command == caller->command && other->feeds)
			stop_feeding(other);
	caller->feeds = true;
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

/* The newest is first. */
static struct command *find_running(const struct agent *agent, const struct frame *request,
				    struct error *err)
{
	autofree char *tag = field_string(request, FIELD_TAG);
	const uint64_t pid = field_number(request, FIELD_PID);

	for (struct command *command = agent->commands; command; command = command->next)
		if (command->child.pid &&
		    (tag ? same_or_null(command->tag, tag) : (uint64_t)command->pid == pid))
			return command;
	error_set(err, STATUS_NOT_FOUND, "no command with that %s is running", tag ? "tag" : "pid");
	return NULL;
}

static int signal_command(const struct agent *agent, const struct frame *request, struct error *err)
{
	const struct command *command = find_command(agent, request, err);

	if (command)
		command_signal_all(command, (int)field_number(request, FIELD_SIGNAL));
	return command ? 0 : -1;
}

static int list_commands(const struct agent *agent, struct caller *caller)
{
	accept_request(caller, 0);
	for (const struct command *command = agent->commands; command; command = command->next)
		if (command->phase != PHASE_REFUSED)
			command_describe(command, &caller->out);
	stream_add_done(&caller->out, 0);
	return 0;
}

static int hand_over(struct agent *agent, struct caller *caller, const struct frame *request,
		     struct error *err)
{
	if (service_start(agent, caller->socket, request, err) < 0)
		return -1;
	close_fd(&caller->socket);
	return 0;
}

static int attach(struct agent *agent, struct caller *caller, const struct frame *request,
		  struct error *err)
{
	struct command *command = find_command(agent, request, err);

	if (!command)
		return -1;
	caller->deaf = field_number(request, FIELD_FLAGS) & COMMAND_NO_OUTPUT;
	watch(caller, command);
	if (!(command->flags & field_number(request, FIELD_FLAGS) & COMMAND_TERMINAL))
		return 0;
	take_over_feeding(agent, caller);
	spawn_resize(command->child.streams[STREAM_IN], request);
	return 0;
}

static int join(struct agent *agent, struct caller *caller, const struct frame *request,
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

	const struct backlog *log = &command->log;
	const uint64_t after =
		flags & COMMAND_NEW_OUTPUT ? log->count : field_number(request, FIELD_COUNT);

	watch(caller, command);
	caller->joined = true;
	caller->deaf = flags & COMMAND_NO_OUTPUT;
	caller->shares = flags & COMMAND_SHARE;
	caller->skipped = after < log->dropped || after > log->count ? log->dropped : after;
	caller->position = backlog_after(log, caller->skipped);
	if (flags & COMMAND_FEED)
		take_over_feeding(agent, caller);
	return 0;
}

static int take_request(struct agent *agent, struct caller *caller, const struct frame *request,
			struct error *err)
{
	uint64_t answer = 0;

	switch (field_number(request, FIELD_VERSION) <= PROTOCOL_VERSION ? request->type : 0) {
	case FRAME_GREET:
		return greet(agent, caller, request, err);
	case FRAME_EXEC:
		return execute(agent, caller, request, err);
	case FRAME_ATTACH:
		return attach(agent, caller, request, err);
	case FRAME_JOIN:
		return join(agent, caller, request, err);
	case FRAME_LIST:
		return list_commands(agent, caller);
	case FRAME_SERVICE:
		return hand_over(agent, caller, request, err);
	case FRAME_KILL:
		if (signal_command(agent, request, err) < 0)
			return -1;
		break;
	case FRAME_SYNC:
		sync();
		break;
	case FRAME_CLOCK:
		if (identity_set_clock(request, err) < 0)
			return -1;
		break;
	case FRAME_IDLE:
		answer = count_running(agent) ? 0 : (monotonic_us() - agent->busy_us) / 1000;
		break;
	case FRAME_SHUT_DOWN:
		/* An interactive shell heeds no other signal. */
		for (const struct command *command = agent->commands; command;
		     command = command->next)
			if (command->flags & COMMAND_TERMINAL)
				command_signal(command, SIGHUP);
		shut_down();
		break;
	default:
		return fail(err, STATUS_FAILED,
			    "this sandbox's guest agent is too old for that request");
	}
	accept_request(caller, answer);
	return 0;
}

static void take_frame(struct caller *caller, const struct frame *frame)
{
	struct command *command = caller->command;

	if (caller->joined && frame->type != FRAME_CREDIT) {
		order_take(caller, frame);
		return;
	}
	if (frame->type == FRAME_STDIN) {
		caller->fed += frame->size;
		if (caller->feeds)
			command_add_input(command, frame->data, frame->size);
		return;
	}

	const uint64_t stream = field_number(frame, FIELD_STREAM);

	if (stream >= STREAMS)
		return;
	if (frame->type == FRAME_CREDIT)
		caller->credit[stream] += (int64_t)field_number(frame, FIELD_COUNT);
	else if (frame->type == FRAME_SIGNAL)
		command_signal(command, (int)field_number(frame, FIELD_SIGNAL));
	else if (frame->type == FRAME_RESIZE && caller->feeds)
		spawn_resize(command->child.streams[STREAM_IN], frame);
	else if (frame->type == FRAME_CLOSE && stream != STREAM_IN && caller->started)
		command_close_output(command, (enum stream)stream);
	else if (frame->type == FRAME_CLOSE && stream == STREAM_IN && caller->feeds)
		command_end_input(command);
}

void caller_receive(struct agent *agent, struct caller *caller)
{
	const ssize_t got = buf_read(&caller->in, caller->socket, caller->asked ? MAX_DATA : 4096);
	struct frame frame;
	struct error err;
	int whole;

	while ((whole = frame_peek(caller->in.data, caller->in.size, MAX_REQUEST, &frame)) > 0) {
		if (caller->command)
			take_frame(caller, &frame);
		else if (!caller->asked && take_request(agent, caller, &frame, &err) < 0)
			protocol_add_refusal(&caller->out, &err);
		caller->asked = true;
		buf_consume(&caller->in, frame_span(&frame));
	}
	if (whole < 0 || got == 0 || (got < 0 && !try_again()))
		close_fd(&caller->socket);
}

static void introduce(struct caller *caller)
{
	accept_request(caller, caller->command->flags);
	if (!caller->joined)
		return;

	const size_t begun = frame_begin(&caller->out, FRAME_JOINED);

	field_add_string(&caller->out, FIELD_ID, caller->command->id);
	field_add_number(&caller->out, FIELD_PID, (uint64_t)caller->command->pid);
	field_add_number(&caller->out, FIELD_COUNT, caller->skipped);
	frame_end(&caller->out, begun);
}

static void queue_gap(struct caller *caller, const struct backlog *log)
{
	const size_t begun = frame_begin(&caller->out, FRAME_GAP);

	field_add_number(&caller->out, FIELD_COUNT, log->dropped);
	frame_end(&caller->out, begun);
	caller->position = log->start;
}

static void queue_output(struct caller *caller, const struct backlog *log)
{
	if (caller->deaf)
		caller->position = log->end;
	if (caller->position < log->start) {
		/* One that has stalled gets one gap, when it goes on. */
		if (log->start < log->end && caller->credit[backlog_at(log, log->start).type] <= 0)
			return;
		queue_gap(caller, log);
	}
	while (caller->position < log->end) {
		const struct frame frame = backlog_at(log, caller->position);

		if (caller->credit[frame.type] <= 0)
			return;
		caller->credit[frame.type] -= (int64_t)frame.size;
		frame_add(&caller->out, frame.type, frame.data, frame.size);
		caller->position += frame_span(&frame);
	}
}

static void queue_news(struct caller *caller)
{
	const struct command *command = caller->command;

	if (command->phase == PHASE_STARTING || caller->told)
		return;
	if (!caller->answered && command->phase != PHASE_REFUSED)
		introduce(caller);
	queue_output(caller, &command->log);
	caller->told = (command->phase == PHASE_ENDED || command->phase == PHASE_REFUSED) &&
		       caller->position == command->log.end;
	if (caller->told)
		buf_add(&caller->out, command->ending.data, command->ending.size);
	else if (caller->joined)
		order_invite(caller);
	else if (caller->feeds && command->child.streams[STREAM_IN] < 0 &&
		 command->phase == PHASE_RUNNING)
		stop_feeding(caller);
}

void caller_flush(struct caller *caller)
{
	if (caller->socket < 0)
		return;
	if (caller->command)
		queue_news(caller);
	if (caller->out.size && buf_send(&caller->out, caller->socket) < 0 && !try_again())
		close_fd(&caller->socket);
}

bool callers_want_output(const struct agent *agent, const struct command *command,
			 enum stream stream)
{
	if (command->phase == PHASE_STARTING || command->child.streams[stream] < 0)
		return false;
	if (command->phase == PHASE_ENDED)
		return true;

	bool has_reader = false;

	for (const struct caller *caller = agent->callers; caller; caller = caller->next) {
		if (caller->command != command || caller->deaf)
			continue;
		if (caller->credit[stream] > 0 && caller->position == command->log.end)
			return true;
		has_reader = true;
	}
	return !has_reader;
}

void callers_feed(const struct agent *agent, struct command *command)
{
	const size_t taken = command_write_input(command);

	for (struct caller *caller = agent->callers; caller; caller = caller->next)
		if (caller->command == command && caller->feeds && !caller->joined) {
			/* The rest was another's, from whom it has taken over. */
			const size_t own = taken < caller->fed ? taken : caller->fed;

			caller->fed -= own;
			protocol_return_credit(&caller->out, STREAM_IN, &caller->owed, own);
		}
}
