#include "json/json.h"

#include <string.h>

#include "base/text.h"

#define ONE_LINE (-1)

static void write_string(struct buf *out, const char *text)
{
	buf_add_string(out, "\"");
	for (size_t left = strlen(text); left;) {
		const size_t plain = strspn(text, ALPHANUMERICS " +-./:=_");
		const size_t length = plain ? plain : utf8_length(text, left);
		const uint8_t byte = (uint8_t)*text;

		if (!length)
			buf_add_string(out, "\\ufffd");
		else if (byte == '"' || byte == '\\')
			buf_printf(out, "\\%c", byte);
		else if (byte == '\n')
			buf_add_string(out, "\\n");
		else if (byte < ' ' || byte == 0x7f)
			buf_printf(out, "\\u%04x", byte);
		else
			buf_add(out, text, length);
		text += length ? length : 1;
		left -= length ? length : 1;
	}
	buf_add_string(out, "\"");
}

static void break_line(struct buf *out, int depth)
{
	if (depth != ONE_LINE)
		buf_printf(out, "\n%*s", depth * 2, "");
}

static void write_value(struct buf *out, const struct json *value, int depth)
{
	const int inner = depth == ONE_LINE ? ONE_LINE : depth + 1;

	if (value->type == JSON_STRING) {
		write_string(out, value->text);
		return;
	}
	if (value->type != JSON_ARRAY && value->type != JSON_OBJECT) {
		buf_add_string(out, value->type == JSON_NULL ? "null" : value->text);
		return;
	}
	buf_add_string(out, value->type == JSON_ARRAY ? "[" : "{");
	json_each(child, value) {
		break_line(out, inner);
		if (child->key) {
			write_string(out, child->key);
			buf_add_string(out, depth == ONE_LINE ? ":" : ": ");
		}
		write_value(out, child, inner);
		if (child->next)
			buf_add_string(out, ",");
		else
			break_line(out, depth);
	}
	buf_add_string(out, value->type == JSON_ARRAY ? "]" : "}");
}

void json_write(struct buf *out, const struct json *value)
{
	write_value(out, value, ONE_LINE);
}

void json_write_indented(struct buf *out, const struct json *value)
{
	write_value(out, value, 0);
}

int json_save(int dir, const char *name, const struct json *value, enum durability durability,
	      struct error *err)
{
	autobuf struct buf text = { 0 };

	json_write_indented(&text, value);
	buf_add_string(&text, "\n");
	return file_replace(dir, name, &text, durability, err);
}
