#include "http/head.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"

#define MAX_HEADERS 512
#define MAX_METHOD 32

struct span {
	const char *bytes;
	size_t size;
};

void http_head_free(struct http_head *head)
{
	free(head->method);
	free(head->target);
	free(head->reason);
	headers_free(&head->headers);
	*head = (struct http_head){ 0 };
}

static int malformed(struct error *err, const char *cause)
{
	return fail(err, STATUS_INVALID, "%s", cause);
}

/* Takes a line from REST, without its line ending. Returns false if there is no complete line. */
static bool next_line(struct span *rest, struct span *line, bool *saw_bare_lf)
{
	const char *end = rest->size ? memchr(rest->bytes, '\n', rest->size) : NULL;

	if (!end)
		return false;
	*line = (struct span){ rest->bytes, (size_t)(end - rest->bytes) };
	*rest = (struct span){ end + 1, rest->size - line->size - 1 };
	if (line->size && end[-1] == '\r')
		line->size--;
	else
		*saw_bare_lf = true;
	return true;
}

/* Finds the lines up to and including the first empty line. STRICT requires CRLF endings. */
static int find_block(const struct buf *in, bool strict, struct span *block, struct error *err)
{
	struct span rest = { in->data, in->size < HTTP_MAX_HEAD ? in->size : HTTP_MAX_HEAD }, line;
	bool saw_bare_lf = false;

	while (next_line(&rest, &line, &saw_bare_lf)) {
		if (saw_bare_lf && strict)
			return malformed(err, "an HTTP header line does not end in CRLF");
		if (line.size == 0) {
			*block = (struct span){ in->data, (size_t)(rest.bytes - in->data) };
			return 1;
		}
	}
	return in->size >= HTTP_MAX_HEAD ? malformed(err, "the HTTP headers are larger than 64 KiB")
					 : 0;
}

static int read_headers(struct span rest, struct http_headers *headers, struct error *err)
{
	struct span line;
	bool ignored;

	buf_reserve(&headers->text, rest.size);
	while (next_line(&rest, &line, &ignored) && line.size) {
		const char *colon = memchr(line.bytes, ':', line.size),
			   *end = line.bytes + line.size;
		const char *value = colon ? colon + 1 : end;

		while (value < end && (*value == ' ' || *value == '\t'))
			value++;
		while (end > value && (end[-1] == ' ' || end[-1] == '\t'))
			end--;
		if (!colon ||
		    !headers_add_checked(headers, line.bytes, (size_t)(colon - line.bytes), value,
					 (size_t)(end - value)))
			return malformed(err, "an HTTP header is malformed");
		if (headers->count > MAX_HEADERS)
			return malformed(err, "too many HTTP headers");
	}
	return 0;
}

static bool read_version(const char *text, struct http_head *head)
{
	head->is_http10 = same(text, "HTTP/1.0");
	return head->is_http10 || same(text, "HTTP/1.1");
}

bool http_is_target(const char *target)
{
	for (const char *byte = target; *byte; byte++)
		if ((unsigned char)*byte <= ' ' || *byte == 0x7f || *byte == '#')
			return false;
	return *target;
}

static bool read_request_line(char *line, struct http_head *head)
{
	const char *method = strsep(&line, " "), *target = strsep(&line, " ");

	if (!line || strlen(method) > MAX_METHOD || !http_is_token(method, strlen(method)) ||
	    !http_is_target(target))
		return false;
	head->method = copy_string(method);
	head->target = copy_string(target);
	return read_version(line, head);
}

static bool read_status_line(char *line, struct http_head *head)
{
	const char *version = strsep(&line, " "), *status = strsep(&line, " ");

	if (!status || strlen(status) != 3 || !consists_of(status, DIGITS, 3) || *status == '0' ||
	    (line && strchr(line, '\r')))
		return false;
	head->status = (unsigned)strtoul(status, NULL, 10);
	head->reason = copy_string(line ? line : "");
	return read_version(version, head);
}

static int read_head(struct buf *in, bool is_request, struct http_head *head, struct error *err)
{
	struct span block, first = { 0 };
	bool ignored;

	/* Some senders leave an extra CRLF after the previous body. */
	while (in->size >= 2 && memcmp(in->data, "\r\n", 2) == 0)
		buf_consume(in, 2);

	const int found = find_block(in, is_request, &block, err);

	if (found <= 0)
		return found;

	struct span rest = block;

	next_line(&rest, &first, &ignored);

	autofree char *line = copy_bytes(first.bytes, first.size);

	if (strlen(line) != first.size ||
	    !(is_request ? read_request_line : read_status_line)(line, head))
		return malformed(err, "the first line is not valid HTTP/1");
	if (read_headers(rest, &head->headers, err) < 0)
		return -1;
	buf_consume(in, block.size);
	return 1;
}

int http_read_request(struct buf *in, struct http_head *head, struct error *err)
{
	return read_head(in, true, head, err);
}

int http_read_response(struct buf *in, struct http_head *head, struct error *err)
{
	return read_head(in, false, head, err);
}

int http_read_trailers(struct buf *in, struct http_headers *headers, struct error *err)
{
	struct span block;
	const int found = find_block(in, true, &block, err);

	if (found <= 0)
		return found;
	if (read_headers(block, headers, err) < 0)
		return -1;
	buf_consume(in, block.size);
	return 1;
}

void http_write_request(struct buf *out, const struct http_head *head, const char *target_prefix)
{
	buf_printf(out, "%s %s%s HTTP/1.%d\r\n", head->method, target_prefix, head->target,
		   !head->is_http10);
	headers_write(out, &head->headers);
}

void http_write_response(struct buf *out, const struct http_head *head)
{
	buf_printf(out, "HTTP/1.%d %u %s\r\n", !head->is_http10, head->status,
		   head->reason ? head->reason : http_reason(head->status));
	headers_write(out, &head->headers);
}

bool http_wants_close(const struct http_head *head)
{
	return headers_have_token(&head->headers, "connection", "close") ||
	       (head->is_http10 && !headers_have_token(&head->headers, "connection", "keep-alive"));
}

const char *http_reason(unsigned status)
{
	static const struct {
		unsigned status;
		const char *reason;
	} reasons[] = {
		{ 100, "Continue" },
		{ 101, "Switching Protocols" },
		{ 200, "OK" },
		{ 201, "Created" },
		{ 202, "Accepted" },
		{ 204, "No Content" },
		{ 302, "Found" },
		{ 400, "Bad Request" },
		{ 401, "Unauthorized" },
		{ 403, "Forbidden" },
		{ 404, "Not Found" },
		{ 405, "Method Not Allowed" },
		{ 408, "Request Timeout" },
		{ 409, "Conflict" },
		{ 412, "Precondition Failed" },
		{ 413, "Content Too Large" },
		{ 415, "Unsupported Media Type" },
		{ 422, "Unprocessable Content" },
		{ 429, "Too Many Requests" },
		{ 431, "Request Header Fields Too Large" },
		{ 500, "Internal Server Error" },
		{ 502, "Bad Gateway" },
		{ 503, "Service Unavailable" },
	};

	for (size_t i = 0; i < COUNT(reasons); i++)
		if (reasons[i].status == status)
			return reasons[i].reason;
	return "";
}
