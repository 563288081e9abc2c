#include "orders.h"

static bool takes_input(const struct command *command)
{
	return command->child.streams[STREAM_IN] >= 0 && !command->input_ended &&
	       !(command->flags & COMMAND_NO_INPUT);
}

static bool may_feed(const struct caller *caller)
{
	return caller->feeds || caller->shares;
}

static enum verdict judge(const struct caller *caller, uint8_t type)
{
	const struct command *command = caller->command;

	if (type == FRAME_RESIZE && !(command->flags & COMMAND_TERMINAL))
		return VERDICT_NO_TERMINAL;
	if (type == FRAME_STDIN && !takes_input(command))
		return VERDICT_CLOSED;
	if (type != FRAME_SIGNAL && !may_feed(caller))
		return VERDICT_NOT_FEEDING;
	if (type != FRAME_CLOSE && !command->child.pid)
		return VERDICT_ENDED;
	return type == FRAME_STDIN && command->input.size >= WINDOW ? VERDICT_FULL : VERDICT_DONE;
}

static void carry_out(struct command *command, const struct frame *frame)
{
	if (frame->type == FRAME_STDIN)
		command_add_input(command, frame->data, frame->size);
	else if (frame->type == FRAME_SIGNAL)
		command_signal(command, (int)field_number(frame, FIELD_SIGNAL));
	else if (frame->type == FRAME_RESIZE)
		spawn_resize(command->child.streams[STREAM_IN], frame);
	else if (frame->type == FRAME_CLOSE && takes_input(command))
		command_end_input(command);
}

void order_take(struct caller *caller, const struct frame *frame)
{
	const enum verdict verdict = judge(caller, frame->type);
	const size_t begun = frame_begin(&caller->out, FRAME_RECEIPT);

	field_add_number(&caller->out, FIELD_STATUS, verdict);
	frame_end(&caller->out, begun);
	if (verdict == VERDICT_DONE)
		carry_out(caller->command, frame);
	else if (verdict == VERDICT_FULL)
		caller->turned_away = true;
}

void order_invite(struct caller *caller)
{
	if (!caller->turned_away || (may_feed(caller) && caller->command->input.size > WINDOW / 2))
		return;
	caller->turned_away = false;
	frame_add(&caller->out, FRAME_ROOM, NULL, 0);
}
