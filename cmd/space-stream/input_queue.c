#include "input_queue.h"

#include <stdlib.h>

#include "base/base64.h"
#include "base/text.h"
#include "request.h"

#define MAX_LINE (2 * MIB)
#define MAX_QUEUED (4 * MIB)
#define MAX_REPLIES MIB
#define NO_SEQ UINT64_MAX

struct input_item {
	struct input_item *next;
	const struct line_type *line_type;
	uint64_t seq;
	struct buf body; /* what is still to be sent */
};

/* A value of an input line's `type`. With `overtakes`, the line may go ahead of stalled input. */
struct line_type {
	const char *name;
	enum frame_type type;
	bool overtakes;
	const char *allowed_fields; /* separated by spaces */
	int (*read)(const struct json *line, struct buf *body, struct error *err);
};

static int read_input(const struct json *line, struct buf *body, struct error *err)
{
	const char *text = json_string(line, "data_base64", NULL);

	if (!text || !base64_decode(body, text))
		return fail(err, STATUS_INVALID, "data_base64 must be padded base64");
	return 0;
}

static int read_close(const struct json *line, struct buf *body, struct error *err)
{
	field_add_number(body, FIELD_STREAM, STREAM_IN);
	return 0;
}

static int read_signal(const struct json *line, struct buf *body, struct error *err)
{
	const uint64_t number = json_number(line, "signal", 0);

	if (!number || number > 64)
		return fail(err, STATUS_INVALID, "signal must be from 1 to 64");
	field_add_number(body, FIELD_SIGNAL, number);
	return 0;
}

static int read_resize(const struct json *line, struct buf *body, struct error *err)
{
	uint64_t rows, columns;

	if (terminal_size_read(line, &rows, &columns, err) < 0)
		return -1;
	field_add_number(body, FIELD_ROWS, rows);
	field_add_number(body, FIELD_COLUMNS, columns);
	return 0;
}

static const struct line_type line_types[] = {
	{ "input", FRAME_STDIN, false, "type seq data_base64", read_input },
	{ "close_stdin", FRAME_CLOSE, false, "type seq", read_close },
	{ "signal", FRAME_SIGNAL, true, "type seq signal", read_signal },
	{ "resize", FRAME_RESIZE, true, "type seq cols rows", read_resize },
};

struct refusal {
	const char *message; /* null for a line that is accepted */
	enum reason reason;
};

static const struct refusal refusals[INPUT_STATUSES] = {
	[INPUT_CLOSED] = { "the command's standard input is closed", REASON_NONE },
	[INPUT_NOT_OWNER] = { "this caller does not control the command's input", REASON_NONE },
	[INPUT_NO_TERMINAL] = { "the command has no terminal", REASON_NONE },
	[INPUT_COMMAND_ENDED] = { "the command has ended", REASON_COMMAND_ENDED },
};

void input_queue_init(struct input_queue *queue, struct buf *replies)
{
	*queue = (struct input_queue){ .last = &queue->first, .replies = replies };
}

static void reply(const struct input_queue *queue, uint64_t seq, const char *request,
		  struct refusal refusal)
{
	autojson struct json *line = json_new(JSON_OBJECT);

	if (!refusal.message && seq == NO_SEQ)
		return;
	json_add_string(line, "type", refusal.message ? "refused" : "accepted");
	if (seq == NO_SEQ)
		json_add_optional(line, "seq", NULL);
	else
		json_add_number(line, "seq", seq);
	if (refusal.message) {
		json_add_optional(line, "request", request);
		json_add_string(line, "message", refusal.message);
		if (refusal.reason)
			json_add_string(line, "reason", reason_name(refusal.reason));
	}
	json_write(queue->replies, line);
	buf_add_string(queue->replies, "\n");
}

static int check_fields(const struct line_type *line_type, const struct json *line,
			struct error *err)
{
	autolist struct list known = { 0 };

	list_split(&known, line_type->allowed_fields, " ");
	json_each(field, line)
		if (field->type != JSON_NULL && !list_has(&known, field->key))
			return fail(err, STATUS_INVALID,
				    "a line of type %s cannot have the field '%.40s'",
				    line_type->name, field->key);
	return 0;
}

static int enqueue(struct input_queue *queue, const struct json *line, struct error *err)
{
	const struct json *seq = json_get(line, "seq");
	const struct line_type *line_type = line_types;
	struct input_item item = { .seq = json_number(line, "seq", NO_SEQ) };

	while (line_type < line_types + COUNT(line_types) &&
	       !same(line_type->name, json_string(line, "type", "")))
		line_type++;
	if (line_type == line_types + COUNT(line_types))
		return fail(err, STATUS_INVALID,
			    "type must be input, close_stdin, signal or resize");
	if (seq && seq->type != JSON_NULL && item.seq == NO_SEQ)
		return fail(err, STATUS_INVALID, "seq must be a whole number");
	if (check_fields(line_type, line, err) < 0 || line_type->read(line, &item.body, err) < 0) {
		buf_free(&item.body);
		return -1;
	}
	item.line_type = line_type;
	*queue->last = allocate(sizeof item);
	**queue->last = item;
	queue->last = &(*queue->last)->next;
	queue->queued_bytes += sizeof item + item.body.capacity;
	return 0;
}

bool input_queue_fill(struct input_queue *queue, struct line_reader *reader)
{
	while (queue->queued_bytes < MAX_QUEUED && queue->replies->size < MAX_REPLIES) {
		autojson struct json *line = NULL;
		struct error err;
		const int found = line_reader_next(reader, MAX_LINE, &line, &err);

		if (!found)
			return true;
		if (found < 0 || enqueue(queue, line, &err) < 0)
			reply(queue, json_number(line, "seq", NO_SEQ),
			      json_string(line, "type", NULL),
			      (struct refusal){ err.text, err.reason });
	}
	return false;
}

static size_t next_frame_size(const struct input_item *item)
{
	return item->body.size < MAX_FRAME_DATA ? item->body.size : MAX_FRAME_DATA;
}

void input_queue_send_next(struct input_queue *queue, struct buf *out)
{
	struct input_item **link = &queue->first;

	if (queue->sent)
		return;
	while (*link && queue->input_stalled && !(*link)->line_type->overtakes)
		link = &(*link)->next;
	if (!*link)
		return;
	frame_add(out, (*link)->line_type->type, (*link)->body.data, next_frame_size(*link));
	queue->sent = link;
}

static void finish_item(struct input_queue *queue, struct input_item **link, struct refusal refusal)
{
	struct input_item *item = *link;

	reply(queue, item->seq, item->line_type->name, refusal);
	*link = item->next;
	queue->last = item->next ? queue->last : link;
	queue->queued_bytes -= sizeof *item + item->body.capacity;
	buf_free(&item->body);
	free(item);
}

bool input_queue_handle_reply(struct input_queue *queue, const struct frame *frame)
{
	const uint64_t status = field_number(frame, FIELD_STATUS);

	if (frame->type == FRAME_INPUT_READY) {
		queue->input_stalled = false;
		return true;
	}

	struct input_item **link = take(queue->sent);

	if (!link || status >= INPUT_STATUSES ||
	    (status == INPUT_BUFFER_FULL && (*link)->line_type->overtakes))
		return false;
	if (status == INPUT_BUFFER_FULL) {
		queue->input_stalled = true;
		return true;
	}
	buf_consume(&(*link)->body, next_frame_size(*link));
	if (status != INPUT_ACCEPTED || !(*link)->body.size)
		finish_item(queue, link, refusals[status]);
	return true;
}

void input_queue_refuse_all(struct input_queue *queue)
{
	queue->sent = NULL;
	while (queue->first)
		finish_item(queue, &queue->first, refusals[INPUT_COMMAND_ENDED]);
}
