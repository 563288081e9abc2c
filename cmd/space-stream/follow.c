#include "follow.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <unistd.h>

#include "base/base64.h"
#include "base/io.h"
#include "base/stdio_writer.h"
#include "base/text.h"
#include "input_queue.h"

/*
 * Output stays queued as frames until less than this much text is waiting for stdout, so that a
 * reply to an input line never waits behind much output.
 */
#define MAX_PENDING_TEXT (64 * KIB)
/* Some JSON readers cannot represent integers beyond 2^53 exactly. */
#define MAX_SEQ (UINT64_C(1) << 52)
#define MAX_GAP_SIZE (FRAME_HEADER_SIZE + sizeof(uint64_t))

struct follower {
	struct agent_call *call;
	const struct request *request;
	char id[ID_SIZE];
	uint64_t flags;
	struct line_reader *reader;
	struct input_queue queue;
	struct stdio_writer writer;
	struct buf frames, text; /* queued for stdout: first as frames, then as text */
	uint64_t seq;		 /* of the last output that was formatted as text */
	uint64_t received_seq;	 /* of the last output that was received */
	int64_t credit[STREAMS]; /* how many bytes the agent may still send */
	size_t owed[STREAMS];
	bool started, at_gap;
	bool agent_done; /* nothing more will come from the agent */
	bool finished;
	struct command_result result;
	struct error failure; /* reported after the output that did arrive is written */
};

enum {
	WATCH_INPUT,
	WATCH_OUTPUT,
	WATCH_CALL,
	WATCH_CANCEL,
	WATCHES
};

static void add_line(struct follower *self, const struct json *line)
{
	json_write(&self->text, line);
	buf_add_string(&self->text, "\n");
}

static void add_gap(struct follower *self, uint64_t seq)
{
	self->seq = seq;
	buf_printf(&self->text, "{\"type\":\"gap\",\"seq\":%" PRIu64 "}\n", seq);
}

static bool handle_joined(struct follower *self, const struct frame *frame)
{
	autojson struct json *line = json_new(JSON_OBJECT);
	autofree char *found = field_string(frame, FIELD_ID);
	const char *id = *self->request->id ? self->request->id : found;

	self->started = true;
	self->seq = self->received_seq = field_number(frame, FIELD_COUNT);
	if (self->seq > MAX_SEQ || field_number(frame, FIELD_PID) > INT32_MAX || !id ||
	    !id_valid(id, COMMAND_ID_PREFIX))
		return false;
	COPY_INTO(self->id, id);
	json_add_string(line, "type", "started");
	json_add_string(line, "id", self->id);
	json_add_number(line, "pid", field_number(frame, FIELD_PID));
	json_add_bool(line, "terminal", self->flags & COMMAND_TERMINAL);
	add_line(self, line);
	if (self->seq != self->request->after && !(self->request->flags & COMMAND_NEW_OUTPUT))
		add_gap(self, self->seq);
	return true;
}

/* The guest agent is not trusted. Returns false if the frame violates the protocol. */
static bool handle_frame(struct follower *self, const struct frame *frame)
{
	if (!self->started)
		return frame->type == FRAME_JOINED && handle_joined(self, frame);
	switch (frame->type) {
	case FRAME_STDOUT:
	case FRAME_STDERR:
		if (!frame->size || frame->size > MAX_OUTPUT_CHUNK ||
		    self->credit[frame->type] <= 0)
			return false;
		self->credit[frame->type] -= (int64_t)frame->size;
		frame_add(&self->frames, frame->type, frame->data, frame->size);
		self->received_seq++;
		self->at_gap = false;
		return true;
	case FRAME_GAP:
		/*
		 * A gap frame uses no credit. To keep the queue bounded, its size is limited, and
		 * there must be output between two gaps.
		 */
		if (self->at_gap || frame->size > MAX_GAP_SIZE ||
		    field_number(frame, FIELD_COUNT) < self->received_seq ||
		    field_number(frame, FIELD_COUNT) > MAX_SEQ)
			return false;
		self->received_seq = field_number(frame, FIELD_COUNT);
		frame_add(&self->frames, frame->type, frame->data, frame->size);
		self->at_gap = true;
		return true;
	case FRAME_INPUT_ACK:
	case FRAME_INPUT_READY:
		return input_queue_handle_reply(&self->queue, frame);
	case FRAME_ENDED:
		self->agent_done = true;
		return command_result_read(frame, &self->result);
	default:
		return false;
	}
}

static void handle_frames(struct follower *self)
{
	struct buf *in = &self->call->in;
	struct frame frame;
	int complete;

	while (!self->agent_done &&
	       (complete = frame_peek(in->data, in->size, MAX_FRAME_DATA, &frame))) {
		if (complete < 0 || !handle_frame(self, &frame)) {
			(void)protocol_violation(&self->failure);
			self->agent_done = true;
			return;
		}
		buf_consume(in, frame_total_size(&frame));
	}
}

static void lose_connection(struct follower *self)
{
	error_set(&self->failure, STATUS_CONFLICT, "lost the connection to the command");
	self->failure.cause = ECANCELED;
	self->agent_done = true;
}

static void receive(struct follower *self)
{
	const ssize_t got =
		buf_read(&self->call->in, self->call->socket, (size_t)2 * MAX_FRAME_DATA);

	if (got > 0)
		handle_frames(self);
	else if (got == 0 || !errno_is_transient())
		lose_connection(self);
}

static void add_output(struct follower *self, const struct frame *frame)
{
	size_t *owed = &self->owed[frame->type];
	const size_t due = *owed + frame->size;

	buf_printf(&self->text, "{\"type\":\"%s\",\"seq\":%" PRIu64 ",\"data_base64\":\"",
		   frame->type == FRAME_STDOUT ? "stdout" : "stderr", ++self->seq);
	base64_encode(&self->text, frame->data, frame->size);
	buf_add_string(&self->text, "\"}\n");
	protocol_return_credit(&self->call->out, frame->type, owed, frame->size);
	self->credit[frame->type] += (int64_t)(due - *owed);
}

static void finish(struct follower *self)
{
	autojson struct json *line = json_new(JSON_OBJECT);

	self->finished = true;
	if (self->failure.status)
		return;
	json_add_string(line, "type", "ended");
	exec_outcome_to_json(line, self->id, &self->result);
	add_line(self, line);
}

static void format_output(struct follower *self)
{
	struct frame frame;

	while (self->text.size < MAX_PENDING_TEXT &&
	       frame_peek(self->frames.data, self->frames.size, MAX_OUTPUT_CHUNK, &frame) > 0) {
		if (frame.type == FRAME_GAP)
			add_gap(self, field_number(&frame, FIELD_COUNT));
		else
			add_output(self, &frame);
		buf_consume(&self->frames, frame_total_size(&frame));
	}
	if (self->agent_done && !self->frames.size && !self->finished)
		finish(self);
}

/* Does all the work that needs no waiting. Returns whether more of stdin should be read. */
static bool advance(struct follower *self)
{
	const bool can_queue =
		self->started && !self->finished && input_queue_fill(&self->queue, self->reader);

	if (!self->agent_done)
		input_queue_send_next(&self->queue, &self->call->out);
	else if (!self->failure.status)
		input_queue_refuse_all(&self->queue);
	format_output(self);
	if (self->agent_done)
		buf_free(&self->call->out);
	else if (self->call->out.size)
		buf_send(&self->call->out, self->call->socket);
	return can_queue && !self->finished && !self->reader->ended;
}

static int step(struct follower *self, struct error *err)
{
	const bool reading = advance(self);
	const struct agent_call *call = self->call;
	/* An agent that keeps sending but never reads must not make our outgoing queue grow. */
	const short events = (short)((call->out.size < CREDIT_WINDOW ? POLLIN : 0) |
				     (call->out.size ? POLLOUT : 0));
	struct pollfd fds[WATCHES] = {
		[WATCH_INPUT] = { reading ? STDIN_FILENO : -1, POLLIN, 0 },
		[WATCH_OUTPUT] = { self->writer.fd, self->text.size ? POLLOUT : 0, 0 },
		[WATCH_CALL] = { self->agent_done ? -1 : call->socket, events, 0 },
		[WATCH_CANCEL] = { self->agent_done ? -1 : call->cancel_fd, POLLIN, 0 },
	};

	if (self->finished && !self->text.size)
		return 0;
	poll(fds, WATCHES, -1);
	errno = EPIPE;
	if ((fds[WATCH_OUTPUT].revents & ~POLLOUT) ||
	    (fds[WATCH_OUTPUT].revents && stdio_writer_write(&self->writer, &self->text) < 0 &&
	     !errno_is_transient()))
		return fail_errno(err, "standard output");
	if (fds[WATCH_INPUT].revents)
		line_reader_fill(self->reader);
	if (fds[WATCH_CALL].revents & ~POLLOUT)
		receive(self);
	else if (fds[WATCH_CANCEL].revents)
		lose_connection(self);
	return 0;
}

int follow(struct agent_call *call, const struct request *request, uint64_t flags,
	   struct line_reader *reader, struct error *err)
{
	struct follower self = { .call = call,
				 .request = request,
				 .flags = flags,
				 .reader = reader,
				 .credit = { 0, CREDIT_WINDOW, CREDIT_WINDOW } };
	int result = 0;

	input_queue_init(&self.queue, &self.text);
	stdio_writer_open(&self.writer, STDOUT_FILENO);
	handle_frames(&self);
	while (result == 0 && (!self.finished || self.text.size))
		result = step(&self, err);
	input_queue_refuse_all(&self.queue);
	stdio_writer_close(&self.writer);
	buf_free(&self.frames);
	buf_free(&self.text);
	if (result < 0 || !self.failure.status)
		return result;
	*err = self.failure;
	return -1;
}
