/*
 * The encoding of the messages between host and guest, and between a client and the server. A frame
 * is a type byte, a 32-bit big-endian length, and that many bytes. A frame holds either raw data or
 * a sequence of fields, and each field is encoded as a frame whose type is the field's tag.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buf.h"
#include "base/list.h"

#define FRAME_HEADER_SIZE 5

/* A parsed frame. `data` points into a buffer that the frame does not own. */
struct frame {
	uint8_t type;
	const char *data;
	size_t size;
};

/*
 * Parses the frame at the start of BYTES without consuming it. Returns 1 if the frame is complete,
 * 0 if more bytes are needed, and -1 if its contents are longer than LIMIT.
 */
int frame_peek(const char *bytes, size_t size, size_t limit, struct frame *frame);
/* Returns the size of the frame including its header. */
size_t frame_total_size(const struct frame *frame);

void frame_put_header(char header[FRAME_HEADER_SIZE], uint8_t type, size_t size);
void frame_add(struct buf *out, uint8_t type, const void *data, size_t size);
/*
 * Whatever is appended to OUT between these two calls becomes the frame's contents. Pass the result
 * of frame_begin() to frame_end().
 */
size_t frame_begin(struct buf *out, uint8_t type);
void frame_end(struct buf *out, size_t frame_start);

void field_add_number(struct buf *out, uint8_t tag, uint64_t number);
/* Adds nothing for a null string. */
void field_add_string(struct buf *out, uint8_t tag, const char *string);
void field_add_list(struct buf *out, uint8_t tag, const struct list *list);

/* A field that is missing or malformed reads as false, 0 or NULL. The caller frees the strings. */
bool field_find(const struct frame *frame, uint8_t tag, struct frame *field);
uint64_t field_number(const struct frame *frame, uint8_t tag);
char *field_string(const struct frame *frame, uint8_t tag);
void field_list(const struct frame *frame, uint8_t tag, struct list *list);
