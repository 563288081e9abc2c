#include "base/encoding.h"

#include <iconv.h>
#include <stdbool.h>
#include <string.h>

/* The first match wins, because the mark of UTF-32LE starts with the mark of UTF-16LE. */
static const struct byte_order_mark {
	const char *bytes;
	size_t size;
	const char *encoding; /* null for UTF-8 */
} marks[] = {
	{ "\xef\xbb\xbf", 3, NULL },	   { "\xff\xfe\0\0", 4, "UTF-32LE" },
	{ "\0\0\xfe\xff", 4, "UTF-32BE" }, { "\xff\xfe", 2, "UTF-16LE" },
	{ "\xfe\xff", 2, "UTF-16BE" },
};

static struct byte_order_mark find_byte_order_mark(const struct buf *contents)
{
	for (const struct byte_order_mark *mark = marks; mark < marks + COUNT(marks); mark++)
		if (contents->size >= mark->size &&
		    memcmp(contents->data, mark->bytes, mark->size) == 0)
			return *mark;
	return (struct byte_order_mark){ 0 };
}

static int convert(const char *encoding, char *bytes, size_t size, struct buf *utf8,
		   struct error *err)
{
	iconv_t converter = iconv_open("UTF-8", encoding);

	if (converter == (iconv_t)-1) /* NOLINT(performance-no-int-to-ptr): so iconv(3) fails */
		return fail_errno(err, "cannot convert text from %s", encoding);

	/* Two input bytes become at most three bytes of UTF-8. */
	size_t capacity = 2 * size;
	char *const start = buf_reserve(utf8, capacity), *end = start;
	const bool converted = iconv(converter, &bytes, &size, &end, &capacity) != (size_t)-1;

	iconv_close(converter);
	utf8->size += (size_t)(end - start);
	return converted ? 0
			 : fail(err, STATUS_INVALID,
				"invalid %s after the byte order mark; save the file as UTF-8",
				encoding);
}

int text_decode(const struct buf *contents, struct buf *text, struct error *err)
{
	const struct byte_order_mark mark = find_byte_order_mark(contents);
	const size_t size = contents->size - mark.size;
	autobuf struct buf utf8 = { 0 };

	if (!size)
		return 0;
	if (!mark.encoding)
		buf_add(&utf8, contents->data + mark.size, size);
	else if (convert(mark.encoding, contents->data + mark.size, size, &utf8, err) < 0)
		return -1;

	const char *rest = buf_string(&utf8);

	if (strlen(rest) != utf8.size)
		return fail(err, STATUS_INVALID,
			    "the text contains NUL bytes; save the file as UTF-8");
	for (const char *end; (end = strchr(rest, '\r')); rest = end + (end[1] == '\n' ? 2 : 1)) {
		buf_add(text, rest, (size_t)(end - rest));
		buf_add_string(text, "\n");
	}
	buf_add_string(text, rest);
	return 0;
}
