#include "caller.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "base/io.h"
#include "orders.h"
#include "request.h"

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

void caller_answer(struct caller *caller, uint64_t flags)
{
	protocol_add_acceptance(&caller->out, flags);
	caller->answered = true;
}

static void stop_feeding(struct caller *caller)
{
	caller->feeds = false;
	if (!caller->joined)
		protocol_add_close(&caller->out, STREAM_IN);
}

void caller_take_over_input(const struct agent *agent, struct caller *caller)
{
	for (struct caller *other = agent->callers; other; other = other->next)
		if (other->command == caller->command && other->feeds)
			stop_feeding(other);
	caller->feeds = true;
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
		else if (!caller->asked && request_take(agent, caller, &frame, &err) < 0)
			protocol_add_refusal(&caller->out, &err);
		caller->asked = true;
		buf_consume(&caller->in, frame_span(&frame));
	}
	if (whole < 0 || got == 0 || (got < 0 && !try_again()))
		close_fd(&caller->socket);
}

static void introduce(struct caller *caller)
{
	caller_answer(caller, caller->command->flags);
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
