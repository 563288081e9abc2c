#include "cli/envfile.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

#include "base/encoding.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/interpolate.h"
#include "cli/key_value.h"
#include "remote/user.h"

#define MAX_REPORTED 32
#define MAX_EXPANSION (16 * MIB)
#define BLANKS " \t\v\f"
#define NO_BREAK_SPACE "\xc2\xa0"

struct parser {
	const char *at;
	struct list *variables;
	struct envfile_report *report;
	struct interpolation interpolation;
};

void envfile_report_free(struct envfile_report *report)
{
	list_free(&report->inherited);
	list_free(&report->unset);
}

static void report_name(struct list *names, const char *name)
{
	if (names->count <= MAX_REPORTED && !list_has(names, name))
		list_add(names, names->count < MAX_REPORTED ? name : "...");
}

/* As in Compose, the user's environment takes precedence over the file's own definitions. */
static const char *look_up(void *context, const char *name)
{
	struct parser *parser = context;
	const char *inherited = user_getenv(name);

	if (inherited)
		report_name(&parser->report->inherited, name);
	return inherited ? inherited : pairs_get(parser->variables, name);
}

static void report_unset(void *context, const char *name)
{
	struct parser *parser = context;

	report_name(&parser->report->unset, name);
}

static const char *skip_blanks(const char *text)
{
	for (text += strspn(text, BLANKS); starts_with(text, NO_BREAK_SPACE);
	     text += strspn(text, BLANKS))
		text += strlen(NO_BREAK_SPACE);
	return text;
}

/* Returns a copy of the SIZE bytes at TEXT, without trailing blanks. */
static char *copy_trimmed(const char *text, size_t size)
{
	const size_t wide = strlen(NO_BREAK_SPACE);

	for (;;) {
		if (size && strchr(BLANKS, text[size - 1]))
			size--;
		else if (size >= wide && starts_with(text + size - wide, NO_BREAK_SPACE))
			size -= wide;
		else
			return copy_bytes(text, size);
	}
}

/* Letters and digits may be those of any script. */
static bool is_name(const char *name)
{
	if (consists_of(name, ALPHANUMERICS "_.-[]", MAX_PAIR_KEY))
		return true;

	locale_t unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
	wchar_t characters[MAX_PAIR_KEY + 1] = { 0 };

	if (!unicode)
		return false;

	locale_t before = uselocale(unicode);
	bool valid = *name && strlen(name) <= MAX_PAIR_KEY &&
		     mbstowcs(characters, name, MAX_PAIR_KEY) != (size_t)-1;

	for (const wchar_t *character = characters; valid && *character; character++)
		valid = iswalnum((wint_t)*character) || wcschr(L"_.-[]", *character);
	uselocale(before);
	freelocale(unicode);
	return valid;
}

/* Reads the \0NNN at TEXT, which is a code point of up to 255 in three octal digits. */
static bool read_octal(const char *text, unsigned *code_point)
{
	if (text[1] != '0' || strspn(text + 2, "01234567") < 3 || text[2] > '3')
		return false;
	*code_point = (unsigned)((text[2] - '0') << 6 | (text[3] - '0') << 3 | (text[4] - '0'));
	return true;
}

/* Reads the escape sequence at the parser's backslash, inside double quotes. */
static int read_escape(struct parser *parser, struct buf *out, struct error *err)
{
	static const char letters[] = "abfnrtv\\\"", meanings[] = "\a\b\f\n\r\t\v\\\"";
	const char *letter = memchr(letters, parser->at[1], sizeof letters - 1);
	unsigned code_point = 0;

	if (read_octal(parser->at, &code_point)) {
		if (!code_point)
			return fail(err, STATUS_INVALID, "a value cannot contain a NUL byte");
		if (code_point >= 0x80)
			buf_printf(out, "%c%c", 0xc0 | code_point >> 6, 0x80 | (code_point & 0x3f));
		else
			buf_printf(out, "%c", code_point);
		parser->at += strlen("\\0NNN");
	} else if (letter) {
		buf_add(out, &meanings[letter - letters], 1);
		parser->at += 2;
	} else if (parser->at[1] == '$') {
		/* Interpolation comes next, and turns "$$" into a literal '$'. */
		buf_add_string(out, "$$");
		parser->at += 2;
	} else {
		buf_add(out, parser->at++, 1);
	}
	return 0;
}

/* Inside single quotes only \' is an escape sequence, but \\ does not start one. */
static void read_backslash(struct parser *parser, struct buf *out)
{
	const char next = parser->at[1];

	buf_add_string(out, next == '\'' ? "'" : next == '\\' ? "\\\\" : "\\");
	parser->at += next == '\'' || next == '\\' ? 2 : 1;
}

static int read_quoted(struct parser *parser, struct buf *out, struct error *err)
{
	const char quote = *parser->at++;

	while (*parser->at != quote) {
		if (!*parser->at)
			return fail(err, STATUS_INVALID, "the quoted value has no closing %c",
				    quote);
		if (*parser->at != '\\')
			buf_add(out, parser->at++, 1);
		else if (quote == '\'')
			read_backslash(parser, out);
		else if (read_escape(parser, out, err) < 0)
			return -1;
	}
	parser->at++;
	/* Compose would cut the value short here, and take the rest for another variable. */
	if (skip_blanks(parser->at) == parser->at && !strchr("#\n", *parser->at))
		return fail(err, STATUS_INVALID,
			    "text follows the closing quote; inside the value, write \\%c", quote);
	return 0;
}

/* In a value with no quotes, a '#' starts a comment only after a space. */
static size_t size_before_comment(const char *start, const char *end)
{
	for (const char *at = start; at < end; at++)
		if (starts_with(at, " #") || starts_with(at, NO_BREAK_SPACE "#"))
			return (size_t)(at - start);
	return (size_t)(end - start);
}

static int read_value(struct parser *parser, struct buf *value, struct error *err)
{
	autobuf struct buf quoted = { 0 };

	if (*parser->at == '\'')
		return read_quoted(parser, value, err);
	if (*parser->at == '"')
		return read_quoted(parser, &quoted, err) < 0
			       ? -1
			       : interpolate(&parser->interpolation, buf_string(&quoted), value,
					     err);

	const char *const start = parser->at;

	parser->at = strchrnul(start, '\n');

	autofree char *text = copy_trimmed(start, size_before_comment(start, parser->at));

	return interpolate(&parser->interpolation, text, value, err);
}

static int set(struct parser *parser, const char *name, const char *value, struct error *err)
{
	if (!utf8_valid(value))
		return fail(err, STATUS_INVALID,
			    "the value of %s is not UTF-8; save the file as UTF-8 text", name);
	return env_var_add(parser->variables, name, value, err);
}

/* A name without a value takes its value from the user's environment. */
static int inherit(struct parser *parser, const char *name, struct error *err)
{
	if (user_getenv(name))
		return set(parser, name, look_up(parser, name), err);
	if (!pairs_get(parser->variables, name))
		report_unset(parser, name);
	return 0;
}

static int read_variable(struct parser *parser, struct error *err)
{
	const size_t keyword = strlen("export");

	if (starts_with(parser->at, "export") && strspn(parser->at + keyword, BLANKS))
		parser->at = skip_blanks(parser->at + keyword);

	const size_t size = strcspn(parser->at, "=:\n");
	autofree char *name = copy_trimmed(parser->at, size);
	autobuf struct buf value = { 0 };

	if (!is_name(name))
		return fail(err, STATUS_INVALID,
			    "expected NAME=VALUE, where NAME has up to %d "
			    "letters, digits and _.-[]",
			    MAX_PAIR_KEY);
	parser->at += size;
	if (!*parser->at || *parser->at == '\n')
		return inherit(parser, name, err);
	parser->at = skip_blanks(parser->at + 1);
	return read_value(parser, &value, err) < 0 ? -1
						   : set(parser, name, buf_string(&value), err);
}

static size_t line_number(const char *text, const char *at)
{
	size_t line = 1;

	for (; text < at; text++)
		line += *text == '\n';
	return line;
}

int envfile_parse(const struct buf *contents, struct list *variables, struct envfile_report *report,
		  struct error *err)
{
	autobuf struct buf decoded = { 0 };

	if (text_decode(contents, &decoded, err) < 0)
		return -1;

	const char *const text = buf_string(&decoded);
	struct parser parser = { text, variables, report,
				 .interpolation = { look_up, report_unset, &parser,
						    MAX_EXPANSION } };

	if (decoded.size && line_number(text, text + decoded.size - 1) > MAX_TEXT_LINES)
		return fail(err, STATUS_INVALID, "the file has more than %d lines", MAX_TEXT_LINES);
	while (*(parser.at = skip_blanks(parser.at))) {
		const char *start = parser.at;

		if (*start == '\n')
			parser.at++;
		else if (*start == '#')
			parser.at = strchrnul(start, '\n');
		else if (read_variable(&parser, err) < 0)
			return fail_context(err, "line %zu", line_number(text, start));
	}
	return 0;
}
