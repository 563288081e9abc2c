#include "base/frame.h"

#include <endian.h>
#include <string.h>

int frame_peek(const char *bytes, size_t size, size_t limit, struct frame *frame)
{
	uint32_t length;

	if (size < FRAME_HEADER_SIZE)
		return 0;
	memcpy(&length, bytes + 1, sizeof length);
	length = be32toh(length);
	if (length > limit)
		return -1;
	if (length > size - FRAME_HEADER_SIZE)
		return 0;
	*frame = (struct frame){ (uint8_t)bytes[0], bytes + FRAME_HEADER_SIZE, length };
	return 1;
}

size_t frame_total_size(const struct frame *frame)
{
	return FRAME_HEADER_SIZE + frame->size;
}

size_t frame_begin(struct buf *out, uint8_t type)
{
	const uint8_t header[FRAME_HEADER_SIZE] = { type };

	buf_add(out, header, sizeof header);
	return out->size;
}

void frame_put_header(char header[FRAME_HEADER_SIZE], uint8_t type, size_t size)
{
	const uint32_t length = htobe32((uint32_t)size);

	header[0] = (char)type;
	memcpy(header + 1, &length, sizeof length);
}

void frame_end(struct buf *out, size_t frame_start)
{
	char *header = out->data + frame_start - FRAME_HEADER_SIZE;

	frame_put_header(header, (uint8_t)*header, out->size - frame_start);
}

void frame_add(struct buf *out, uint8_t type, const void *data, size_t size)
{
	const size_t frame_start = frame_begin(out, type);

	buf_add(out, data, size);
	frame_end(out, frame_start);
}

void field_add_number(struct buf *out, uint8_t tag, uint64_t number)
{
	const uint64_t value = htobe64(number);

	frame_add(out, tag, &value, sizeof value);
}

void field_add_string(struct buf *out, uint8_t tag, const char *string)
{
	if (string)
		frame_add(out, tag, string, strlen(string));
}

void field_add_list(struct buf *out, uint8_t tag, const struct list *list)
{
	for (size_t i = 0; i < list->count; i++)
		field_add_string(out, tag, list->items[i]);
}

/* Consumes REST up to and including the next field with that tag. */
static bool next_field(struct frame *rest, uint8_t tag, struct frame *field)
{
	while (frame_peek(rest->data, rest->size, rest->size, field) > 0) {
		rest->data += frame_total_size(field);
		rest->size -= frame_total_size(field);
		if (field->type == tag)
			return true;
	}
	return false;
}

bool field_find(const struct frame *frame, uint8_t tag, struct frame *field)
{
	struct frame rest = *frame;

	return next_field(&rest, tag, field);
}

uint64_t field_number(const struct frame *frame, uint8_t tag)
{
	struct frame field;
	uint64_t value;

	if (!field_find(frame, tag, &field) || field.size != sizeof value)
		return 0;
	memcpy(&value, field.data, sizeof value);
	return be64toh(value);
}

char *field_string(const struct frame *frame, uint8_t tag)
{
	struct frame field;

	return field_find(frame, tag, &field) ? copy_bytes(field.data, field.size) : NULL;
}

void field_list(const struct frame *frame, uint8_t tag, struct list *list)
{
	struct frame rest = *frame, field;

	while (next_field(&rest, tag, &field))
		list_adopt(list, copy_bytes(field.data, field.size));
}
