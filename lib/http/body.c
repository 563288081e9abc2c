#include "http/body.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "base/units.h"

#define MAX_CHUNK_LINE 1024

static int ambiguous(struct error *err, const char *cause)
{
	return fail(err, STATUS_INVALID, "invalid HTTP body framing: %s", cause);
}

static int read_framing(const struct http_head *head, enum framing otherwise,
			struct http_body *body, struct error *err)
{
	const char *coding = headers_get(&head->headers, "transfer-encoding");
	const char *length = headers_get(&head->headers, "content-length");

	*body = (struct http_body){ .framing = coding	? FRAMING_CHUNKED
					       : length ? FRAMING_LENGTH
							: otherwise };
	if (coding && (head->is_http10 || strcasecmp(coding, "chunked") != 0 ||
		       headers_count(&head->headers, "transfer-encoding") > 1))
		return ambiguous(err, "Transfer-Encoding must be chunked, and needs HTTP/1.1");
	if (coding || !length)
		return 0;
	headers_each(header, &head->headers)
		if (strcasecmp(header.name, "content-length") == 0 && !same(header.value, length))
			return ambiguous(err, "conflicting Content-Length headers");
	if (parse_number(length, 0, INT64_MAX, &body->left, NULL) < 0)
		return ambiguous(err, "Content-Length is not a number");
	return 0;
}

int http_request_framing(const struct http_head *head, struct http_body *body, struct error *err)
{
	if (headers_count(&head->headers, "content-length") +
		    headers_count(&head->headers, "transfer-encoding") >
	    1)
		return ambiguous(err, "more than one Content-Length or Transfer-Encoding");
	return read_framing(head, FRAMING_LENGTH, body, err);
}

int http_response_framing(const struct http_head *head, const char *method, struct http_body *body,
			  struct error *err)
{
	*body = (struct http_body){ .framing = FRAMING_LENGTH };
	if (same(method, "HEAD") || head->status < 200 || head->status == 204 ||
	    head->status == 304)
		return 0;
	return read_framing(head, FRAMING_CLOSE, body, err);
}

static void move_data(struct http_body *body, struct buf *in, struct buf *out)
{
	const size_t size = in->size < body->left ? in->size : (size_t)body->left;

	buf_move(out, in, size);
	body->left -= size;
}

/* Chunk extensions are dropped, so the only check on them is that they hide no line ending. */
static int read_chunk_size(struct http_body *body, struct buf *in, struct error *err)
{
	const char *end = in->size ? memchr(in->data, '\n',
					    in->size < MAX_CHUNK_LINE ? in->size : MAX_CHUNK_LINE)
				   : NULL;

	if (!end)
		return in->size < MAX_CHUNK_LINE
			       ? 0
			       : ambiguous(err, "a chunk's size line is too long");

	const size_t size = (size_t)(end - in->data);
	autofree char *line = copy_bytes(in->data, size);
	const size_t digits = strspn(line, HEX_DIGITS "ABCDEF");
	const char after = line[digits + strspn(line + digits, " \t")];

	if (digits == 0 || digits > 16 || strchr(line, '\r') != line + size - 1 ||
	    (after != ';' && after != '\r'))
		return ambiguous(err, "a chunk's size is malformed");
	body->left = strtoull(line, NULL, 16);
	body->chunk_state = body->left ? CHUNK_DATA : CHUNK_TRAILERS;
	buf_consume(in, size + 1);
	return 1;
}

static int read_chunks(struct http_body *body, struct buf *in, struct buf *out,
		       struct http_headers *trailers, struct error *err)
{
	for (int step;;) {
		switch (body->chunk_state) {
		case CHUNK_SIZE_LINE:
			step = read_chunk_size(body, in, err);
			if (step <= 0)
				return step;
			break;
		case CHUNK_DATA:
			move_data(body, in, out);
			if (body->left)
				return 0;
			body->chunk_state = CHUNK_DATA_END;
			break;
		case CHUNK_DATA_END:
			if (in->size < 2)
				return 0;
			if (memcmp(in->data, "\r\n", 2) != 0)
				return ambiguous(err, "a chunk is longer than its declared size");
			buf_consume(in, 2);
			body->chunk_state = CHUNK_SIZE_LINE;
			break;
		case CHUNK_TRAILERS:
			return http_read_trailers(in, trailers, err);
		}
	}
}

int http_body_read(struct http_body *body, struct buf *in, struct buf *out,
		   struct http_headers *trailers, struct error *err)
{
	if (body->framing == FRAMING_CHUNKED)
		return read_chunks(body, in, out, trailers, err);
	if (body->framing == FRAMING_CLOSE)
		body->left = UINT64_MAX;
	move_data(body, in, out);
	return body->left == 0;
}

void http_body_write(enum framing framing, struct buf *data, struct buf *out)
{
	const bool chunk = framing == FRAMING_CHUNKED && data->size;

	if (chunk)
		buf_printf(out, "%zx\r\n", data->size);
	buf_move(out, data, data->size);
	if (chunk)
		buf_add_string(out, "\r\n");
}

void http_body_end(enum framing framing, const struct http_headers *trailers, struct buf *out)
{
	if (framing != FRAMING_CHUNKED)
		return;
	buf_add_string(out, "0\r\n");
	headers_write(out, trailers);
}
