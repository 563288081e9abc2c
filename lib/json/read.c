/*
 * The JSON parser. The jsmn library locates the tokens but validates almost nothing. So this file
 * follows the grammar itself, in step with jsmn's tokens, and checks every byte between and inside
 * them.
 */
#include "json/json.h"

#include <stdlib.h>
#include <string.h>

#define JSMN_STATIC
#define JSMN_PARENT_LINKS
#include <jsmn.h>

#include "base/text.h"

#define MAX_TOKENS (1 << 20)

struct reader {
	const char *text; /* NUL-terminated, with no other NUL */
	size_t at;
	const jsmntok_t *token, *end;
	struct error *err;
};

/* Returns a hint if the text here is a common mistake in hand-written or pasted JSON, or NULL. */
static const char *hint_at(const struct reader *reader)
{
	static const struct {
		const char *start, *hint;
	} mistakes[] = {
		{ "//", "JSON has no comments" },
		{ "/*", "JSON has no comments" },
		{ "#", "JSON has no comments" },
		{ "```", "remove the Markdown fence" },
		{ "'", "strings go in double quotes" },
		{ "\xe2\x80\x9c", "replace the curly quotes with straight ones" },
		{ "\xc2\xa0", "replace the no-break space with an ordinary one" },
	};
	const char *here = reader->text + reader->at;
	size_t before = reader->at;

	while (before && strchr(" \t\r\n", reader->text[before - 1]))
		before--;
	if (!*here)
		return before ? "the text ends here" : "the text is empty";
	if (strchr("]}", *here) && before && reader->text[before - 1] == ',')
		return "remove the trailing comma";
	for (size_t i = 0; i < COUNT(mistakes); i++)
		if (starts_with(here, mistakes[i].start))
			return mistakes[i].hint;
	return NULL;
}

static int syntax_error(const struct reader *reader, const char *cause)
{
	size_t line = 1, column = 1;

	for (size_t i = 0; i < reader->at; i++) {
		line += reader->text[i] == '\n';
		column = reader->text[i] == '\n' ? 1 : column + 1;
	}
	return fail(reader->err, STATUS_INVALID, "line %zu, column %zu: %s", line, column, cause);
}

/* CAUSE says what was expected at this position. */
static int syntax_error_with_hint(const struct reader *reader, const char *cause)
{
	const char *hint = hint_at(reader);
	autofree char *both = hint ? format_string("%s; %s", cause, hint) : NULL;

	return syntax_error(reader, both ? both : cause);
}

static void skip_space(struct reader *reader)
{
	reader->at += strspn(reader->text + reader->at, " \t\r\n");
}

static bool accept_byte(struct reader *reader, char byte)
{
	skip_space(reader);
	if (reader->text[reader->at] != byte)
		return false;
	reader->at++;
	return true;
}

static bool is_number(const char *text)
{
	size_t digits;

	text += *text == '-';
	digits = strspn(text, DIGITS);
	if (!digits || (digits > 1 && *text == '0'))
		return false;
	text += digits;
	if (*text == '.') {
		digits = strspn(++text, DIGITS);
		text += digits;
	}
	if (digits && (*text == 'e' || *text == 'E')) {
		text += text[1] == '+' || text[1] == '-' ? 2 : 1;
		digits = strspn(text, DIGITS);
		text += digits;
	}
	return digits && !*text;
}

/* Reads \uXXXX. Returns 0 for anything else. */
static uint32_t read_code_unit(struct reader *reader)
{
	const char *escape = reader->text + reader->at;
	char digits[5] = "";

	if (!starts_with(escape, "\\u") || strnlen(escape, 6) < 6)
		return 0;
	memcpy(digits, escape + 2, 4);
	if (!consists_of(digits, HEX_DIGITS "ABCDEF", 4))
		return 0;
	reader->at += 6;
	return (uint32_t)strtoul(digits, NULL, 16);
}

static int read_escape(struct reader *reader, struct buf *out)
{
	static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
	static const uint8_t leads[] = { 0x00, 0xc0, 0xe0, 0xf0 };
	const char *letter = memchr(letters, reader->text[reader->at + 1], sizeof letters - 1);

	if (letter) {
		buf_add(out, &meanings[letter - letters], 1);
		reader->at += 2;
		return 0;
	}

	uint32_t point = read_code_unit(reader);

	if (point >> 10 == 0xd800 >> 10) {
		const uint32_t low = read_code_unit(reader);

		point = low >> 10 == 0xdc00 >> 10
				? 0x10000 + ((point & 0x3ff) << 10) + (low & 0x3ff)
				: 0;
	}
	if (point == 0 || point >> 10 == 0xdc00 >> 10)
		return syntax_error(reader, "a string has an invalid escape or a NUL");

	const unsigned tail = point >= 0x10000 ? 3 : point >= 0x800 ? 2 : point >= 0x80;

	buf_add(out, &(uint8_t){ (uint8_t)(leads[tail] | point >> (6 * tail)) }, 1);
	for (unsigned i = tail; i > 0; i--)
		buf_add(out, &(uint8_t){ 0x80 | (point >> (6 * (i - 1)) & 0x3f) }, 1);
	return 0;
}

static int read_string(struct reader *reader, size_t end, struct json *value)
{
	autobuf struct buf string = { 0 };

	for (reader->at++; reader->at < end;) {
		const char *next = reader->text + reader->at;
		/* strspn() cannot run past the string, because the closing quote stops it. */
		const size_t plain = strspn(next, ALPHANUMERICS " +-./:=_");
		const size_t length = plain ? plain : utf8_length(next, end - reader->at);

		if (!length || (uint8_t)*next < ' ')
			return syntax_error(reader,
					    "a string has a control character or is not UTF-8");
		if (*next != '\\') {
			buf_add(&string, next, length);
			reader->at += length;
		} else if (read_escape(reader, &string) < 0) {
			return -1;
		}
	}
	reader->at++;
	value->type = JSON_STRING;
	value->text = copy_string(buf_string(&string));
	return 0;
}

static int read_primitive(struct reader *reader, size_t end, struct json *value)
{
	value->text = copy_bytes(reader->text + reader->at, end - reader->at);
	if (same(value->text, "true") || same(value->text, "false"))
		value->type = JSON_BOOL;
	else if (is_number(value->text))
		value->type = JSON_NUMBER;
	else if (!same(value->text, "null"))
		return syntax_error_with_hint(reader, "expected a value");
	reader->at = end;
	return 0;
}

static int check_keys(const struct reader *reader, const struct json *object)
{
	autolist struct list keys = { 0 };

	json_each(field, object)
		list_add(&keys, field->key);
	list_sort(&keys);
	for (size_t i = 1; i < keys.count; i++) {
		if (same(keys.items[i - 1], keys.items[i])) {
			autofree char *cause =
				format_string("the key '%s' is repeated", keys.items[i]);

			return syntax_error(reader, cause);
		}
	}
	return 0;
}

static int read_value(struct reader *reader, struct json *value);

static int read_children(struct reader *reader, enum json_type type, struct json *parent)
{
	const char closer = type == JSON_OBJECT ? '}' : ']';

	parent->type = type;
	reader->at++;
	if (accept_byte(reader, closer))
		return 0;
	do {
		autojson struct json *key = json_new(JSON_NULL);

		skip_space(reader);
		if (type == JSON_OBJECT) {
			if (reader->text[reader->at] != '"')
				return syntax_error_with_hint(reader,
							      "expected a key in double quotes");
			if (read_value(reader, key) < 0)
				return -1;
			if (!accept_byte(reader, ':'))
				return syntax_error_with_hint(reader, "expected ':'");
		}
		if (read_value(reader, json_add(parent, key->text, json_new(JSON_NULL))) < 0)
			return -1;
	} while (accept_byte(reader, ','));
	if (!accept_byte(reader, closer))
		return syntax_error_with_hint(reader, type == JSON_OBJECT ? "expected ',' or '}'"
									  : "expected ',' or ']'");
	return type == JSON_OBJECT ? check_keys(reader, parent) : 0;
}

static int read_value(struct reader *reader, struct json *value)
{
	const jsmntok_t *token = reader->token;

	skip_space(reader);
	if (token == reader->end ||
	    (size_t)token->start != reader->at + (token->type == JSMN_STRING))
		return syntax_error_with_hint(reader, "expected a value");
	reader->token++;
	if (token->type == JSMN_STRING)
		return read_string(reader, (size_t)token->end, value);
	if (token->type == JSMN_PRIMITIVE)
		return read_primitive(reader, (size_t)token->end, value);
	return read_children(reader, token->type == JSMN_OBJECT ? JSON_OBJECT : JSON_ARRAY, value);
}

/*
 * Checks the nesting depth before jsmn runs, because jsmn's time grows with the square of the
 * depth. For jsmn a colon also opens a nesting level. This also sets *TOKENS to an upper bound on
 * the number of tokens in a valid text.
 */
static int prescan(struct reader *reader, size_t size, unsigned *tokens)
{
	bool quoted = false, after_colon = false;
	int depth = 0, stray_colons = 0;

	for (*tokens = 1; reader->at < size; reader->at++) {
		const char byte = reader->text[reader->at];

		if (!byte)
			return syntax_error(reader, "unexpected NUL byte; JSON must be UTF-8");
		if (quoted && byte == '\\' && reader->text[reader->at + 1])
			reader->at++;
		quoted ^= byte == '"';
		if (quoted || !strchr("[]{},:", byte))
			continue;
		depth += (byte == '[' || byte == '{') - (byte == ']' || byte == '}');
		if (depth > JSON_MAX_DEPTH)
			return syntax_error(reader, "nested too deeply");
		/*
		 * Allow a few, so that read_value() can tell a missing comma from other mistakes.
		 */
		stray_colons += after_colon && byte == ':';
		if (depth < 0 || stray_colons > JSON_MAX_DEPTH)
			return syntax_error(reader, "misplaced punctuation");
		after_colon = byte == ':';
		if (++*tokens > MAX_TOKENS)
			return syntax_error(reader, "too many values");
	}
	reader->at = 0;
	return 0;
}

static int read_document(struct reader *reader, size_t size, struct json *value)
{
	jsmn_parser parser;
	unsigned max_tokens;

	if (prescan(reader, size, &max_tokens) < 0)
		return -1;

	autofree jsmntok_t *tokens = reallocate(NULL, max_tokens, sizeof *tokens);

	/* Ignore jsmn's result: read_value() stops at the same place, with a better message. */
	jsmn_init(&parser);
	jsmn_parse(&parser, reader->text, size, tokens, max_tokens);
	reader->token = tokens;
	reader->end = tokens + parser.toknext;
	if (read_value(reader, value) < 0)
		return -1;
	skip_space(reader);
	return reader->at == size
		       ? 0
		       : syntax_error_with_hint(reader, "unexpected text after the JSON value");
}

struct json *json_parse(const char *text, size_t size, struct error *err)
{
	return json_parse_with_limit(text, size, JSON_MAX_SIZE, err);
}

struct json *json_parse_with_limit(const char *text, size_t size, size_t limit, struct error *err)
{
	if (size > limit) {
		error_set(err, STATUS_INVALID, "more than %zu bytes of JSON", limit);
		return NULL;
	}

	autofree char *copy = copy_bytes(text, size);
	autojson struct json *value = json_new(JSON_NULL);
	struct reader reader = { .text = copy, .err = err };

	return read_document(&reader, size, value) < 0 ? NULL : take(value);
}

struct json *json_load(int dir, const char *name, struct error *err)
{
	autobuf struct buf text = { 0 };

	if (file_read(dir, name, JSON_MAX_SIZE, &text, err) < 0)
		return NULL;

	struct json *value = json_parse(text.data, text.size, err);

	if (!value)
		error_set(err, STATUS_FAILED, "%s is damaged: %s", name, err ? err->text : "");
	return value;
}
