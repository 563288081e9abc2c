#include "http/multipart.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"

/*
 * Reads a token or a quoted string. Senders often leave backslashes unescaped, as in a Windows
 * path, so a backslash escapes only a quote or another backslash.
 */
static bool take_value(const char **text, struct buf *value)
{
	const char *at = *text;

	if (*at != '"') {
		*text += strcspn(at, "; \t");
		buf_add(value, at, (size_t)(*text - at));
		return true;
	}
	for (at++; *at && *at != '"'; at++) {
		at += *at == '\\' && (at[1] == '"' || at[1] == '\\');
		buf_add(value, at, 1);
	}
	*text = at + (*at == '"');
	return *at == '"';
}

/* Returns the named parameter of the header value FIELD, for the caller to free, or NULL. */
static char *parameter(const char *field, const char *name)
{
	while ((field = strchr(field, ';'))) {
		const char *key = field + 1 + strspn(field + 1, " \t");
		const size_t size = strcspn(key, "=;");
		autobuf struct buf value = { 0 };

		field = key + size;
		if (*field != '=')
			continue;
		field++;
		if (take_value(&field, &value) && size == strlen(name) &&
		    strncasecmp(key, name, size) == 0)
			return copy_string(buf_string(&value));
	}
	return NULL;
}

int multipart_open(struct multipart *parser, const char *type, struct error *err)
{
	autofree char *boundary = parameter(type, "boundary");

	*parser = (struct multipart){ 0 };
	if (!boundary || !*boundary || strlen(boundary) > MULTIPART_MAX_BOUNDARY)
		return fail(err, STATUS_INVALID,
			    "the Content-Type needs a boundary of 1 to %d bytes",
			    MULTIPART_MAX_BOUNDARY);
	snprintf(parser->delimiter, sizeof parser->delimiter, "\r\n--%s", boundary);
	return 0;
}

void multipart_free(struct multipart *parser)
{
	free_pointer(&parser->name);
	free_pointer(&parser->filename);
}

/*
 * Moves to DATA every byte that precedes the delimiter or cannot be part of it. DATA may be null.
 * Returns whether the delimiter was found, and consumed.
 */
static bool find_delimiter(const struct multipart *parser, struct buf *in, struct buf *data)
{
	const size_t size = strlen(parser->delimiter);
	const char *found =
		in->size < size ? NULL : memmem(in->data, in->size, parser->delimiter, size);
	const size_t before = found		? (size_t)(found - in->data)
			      : in->size < size ? 0
						: in->size - size + 1;

	if (data && before)
		buf_add(data, in->data, before);
	buf_consume(in, before + (found ? size : 0));
	return found;
}

static int parse_part_header(struct multipart *parser, char *line, struct error *err)
{
	char *value = line;
	const char *name = strsep(&value, ":");

	if (!value)
		return fail(err, STATUS_INVALID, "malformed multipart headers");
	value = trim(value);
	if (strcasecmp(name, "content-disposition") == 0) {
		multipart_free(parser);
		parser->name = parameter(value, "name");
		parser->filename = parameter(value, "filename");
	}
	if (strcasecmp(name, "content-transfer-encoding") == 0 &&
	    strcasecmp(value, "binary") != 0 && strcasecmp(value, "8bit") != 0 &&
	    strcasecmp(value, "7bit") != 0)
		return fail(err, STATUS_INVALID,
			    "a part's Content-Transfer-Encoding must be binary, 8bit or 7bit");
	return 0;
}

/* IN starts with the rest of the delimiter's line. */
static int read_head(struct multipart *parser, struct buf *in, struct error *err)
{
	const size_t limit = in->size < MULTIPART_MAX_HEAD ? in->size : MULTIPART_MAX_HEAD;
	const char *end = limit ? memmem(in->data, limit, "\r\n\r\n", 4) : NULL;
	autolist struct list lines = { 0 };

	if (in->size >= 2 && memcmp(in->data, "--", 2) == 0) {
		parser->state = PART_EPILOGUE;
		buf_consume(in, in->size);
		return 0;
	}
	if (!end)
		return limit < MULTIPART_MAX_HEAD
			       ? 0
			       : fail(err, STATUS_INVALID, "the multipart headers are too large");

	const size_t size = (size_t)(end - in->data) + 4;
	autofree char *head = copy_bytes(in->data, size);
	const char *fields = head + strspn(head, " \t");

	if (strlen(head) != size || !starts_with(fields, "\r\n"))
		return fail(err, STATUS_INVALID, "malformed multipart headers");
	multipart_free(parser);
	list_split(&lines, fields, "\r\n");
	for (size_t i = 0; i < lines.count; i++)
		if (parse_part_header(parser, lines.items[i], err) < 0)
			return -1;
	buf_consume(in, size);
	parser->state = PART_DATA;
	return 1;
}

int multipart_read(struct multipart *parser, struct buf *in, struct buf *data, struct error *err)
{
	/* The first delimiter does not need the CRLF before it. */
	const char *first = parser->delimiter + 2;

	if (parser->state == PART_START && in->size >= strlen(first)) {
		parser->state =
			memcmp(in->data, first, strlen(first)) == 0 ? PART_HEAD : PART_PREAMBLE;
		buf_consume(in, parser->state == PART_HEAD ? strlen(first) : 0);
	}
	if ((parser->state == PART_PREAMBLE || parser->state == PART_DATA) &&
	    find_delimiter(parser, in, parser->state == PART_DATA ? data : NULL))
		parser->state = PART_HEAD;
	if (parser->state == PART_EPILOGUE)
		buf_consume(in, in->size);
	return parser->state == PART_HEAD ? read_head(parser, in, err) : 0;
}

bool multipart_is_complete(const struct multipart *parser)
{
	return parser->state == PART_EPILOGUE;
}
