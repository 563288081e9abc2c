#include "inbox.h"

#include <string.h>

#include "base/units.h"

#define MAX_OUTLINE 4096

void inbox_free(struct inbox *inbox)
{
	buf_free(&inbox->in);
	buf_free(&inbox->line);
	buf_free(&inbox->outline);
}

static void trace(struct inbox *inbox, char byte)
{
	const size_t before = inbox->depth;

	if (inbox->escaped)
		inbox->escaped = false;
	else if (byte == '"')
		inbox->quoted = !inbox->quoted;
	else if (inbox->quoted)
		inbox->escaped = byte == '\\';
	else if (byte == '{' || byte == '[')
		inbox->depth++;
	else if ((byte == '}' || byte == ']') && inbox->depth)
		inbox->depth--;
	if ((before <= 1 || inbox->depth <= 1) && inbox->outline.size < MAX_OUTLINE)
		buf_add(&inbox->outline, &byte, 1);
}

static void open_line(struct inbox *inbox, struct letter *letter)
{
	*letter = (struct letter){ .too_long = inbox->too_long };
	if (inbox->too_long)
		error_set(&letter->flaw, STATUS_INVALID, "the message is longer than %s",
			  format_size(MAX_MESSAGE).text);
	else
		letter->message = json_parse(inbox->line.data, inbox->line.size, &letter->flaw);
	letter->flawed = !letter->message;
	if (letter->flawed)
		letter->message = json_parse(inbox->outline.data, inbox->outline.size, NULL);
}

bool inbox_next(struct inbox *inbox, struct letter *letter)
{
	struct buf *in = &inbox->in, *line = &inbox->line;
	bool found = false;

	while (in->size && !found) {
		const char *end = memchr(in->data, '\n', in->size);
		const size_t size = end ? (size_t)(end - in->data) : in->size;

		for (size_t i = 0; i < size; i++)
			trace(inbox, in->data[i]);
		inbox->too_long |= line->size + size > MAX_MESSAGE;
		if (!inbox->too_long)
			buf_add(line, in->data, size);
		buf_consume(in, size + (end != NULL));
		if (!end)
			break;
		found = inbox->too_long || strspn(buf_string(line), " \t\r") < line->size;
		if (found)
			open_line(inbox, letter);
		buf_free(line);
		buf_free(&inbox->outline);
		*inbox = (struct inbox){ .in = *in };
	}
	return found;
}
