#include "dockerfile/dockerfile.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/encoding.h"
#include "base/text.h"
#include "json/json.h"

#define BLANKS " \t"
#define MAX_FLAGS 256 /* of one instruction */
#define BOOLEAN_FLAGS "link parents keep-git-dir unpack"
#define REPEATABLE_FLAGS "mount exclude"

static const struct syntax {
	const char *name;
	const char *flags; /* the allowed flags; null if "--" starts ordinary text */
	enum keyword keyword;
	bool has_heredocs;
} syntaxes[] = {
	{ "FROM", "platform", KEYWORD_FROM, false },
	{ "RUN", "mount network security", KEYWORD_RUN, true },
	{ "COPY", "from chown chmod link parents exclude", KEYWORD_COPY, true },
	{ "ADD", "chown chmod link exclude checksum keep-git-dir unpack", KEYWORD_ADD, true },
	{ "ENV", "", KEYWORD_ENV, false },
	{ "ARG", "", KEYWORD_ARG, false },
	{ "WORKDIR", "", KEYWORD_WORKDIR, false },
	{ "USER", "", KEYWORD_USER, false },
	{ "SHELL", "", KEYWORD_SHELL, false },
	{ "ONBUILD", NULL, KEYWORD_ONBUILD, false },
	{ "CMD", NULL, KEYWORD_CMD, false },
	{ "ENTRYPOINT", NULL, KEYWORD_ENTRYPOINT, false },
	{ "EXPOSE", NULL, KEYWORD_METADATA, false },
	{ "HEALTHCHECK", NULL, KEYWORD_METADATA, false },
	{ "LABEL", NULL, KEYWORD_METADATA, false },
	{ "MAINTAINER", NULL, KEYWORD_METADATA, false },
	{ "STOPSIGNAL", NULL, KEYWORD_METADATA, false },
	{ "VOLUME", NULL, KEYWORD_METADATA, false },
};

struct reader {
	char *rest;
	size_t line; /* the number of the line that was last returned */
	const char *name;
	struct problems *problems; /* null to stop at the first problem */
	size_t first_line;	   /* of the current instruction */
	bool in_stage, has_misplaced;
};

/* Returns 0 if the reader goes on after the problem ERR. */
static int add_problem(struct reader *reader, struct error *err)
{
	if (!reader->problems)
		return -1;
	error_prefix(err, "%s:%zu", reader->name, reader->first_line);
	problems_add(reader->problems, reader->first_line, err);
	return 0;
}

static char *next_line(struct reader *reader)
{
	char *line = reader->rest, *end = line + strcspn(line, "\r\n");

	if (!*line)
		return NULL;
	reader->rest = end + (starts_with(end, "\r\n") ? 2 : *end != '\0');
	reader->line++;
	*end = '\0';
	return line;
}

static bool is_blank_or_comment(const char *line)
{
	line += strspn(line, BLANKS);
	return !*line || *line == '#';
}

/* Returns whether a `syntax` directive names Docker's own dialect, which this parser implements. */
static bool is_standard_syntax(const char *image)
{
	static const char *const standard[] = { "docker/dockerfile",
						"docker.io/docker/dockerfile" };
	autofree char *name = copy_bytes(image, strcspn(image, ":@"));

	return same(name, standard[0]) || same(name, standard[1]);
}

/*
 * Returns 1 if LINE is a parser directive. Only the very first lines of a file can be directives.
 */
static int read_directive(const char *line, struct dockerfile *file, struct error *err)
{
	autofree char *copy = copy_string(line + strspn(line, BLANKS));
	char *equals = *copy == '#' ? strchr(copy, '=') : NULL;

	if (!equals)
		return 0;
	*equals = '\0';

	const char *key = trim(copy + 1), *value = trim(equals + 1);

	const bool is_syntax = strcasecmp(key, "syntax") == 0,
		   is_check = strcasecmp(key, "check") == 0;
	const char *name = is_check ? "the check directive" : "the syntax directive";

	if ((is_check || (is_syntax && !is_standard_syntax(value))) &&
	    !list_has(&file->ignored, name))
		list_add(&file->ignored, name);
	if (strcasecmp(key, "escape") != 0)
		return is_syntax || is_check;
	if (!same(value, "\\") && !same(value, "`"))
		return fail(err, STATUS_INVALID, "the escape character must be \\ or `");
	file->escape = *value;
	return 1;
}

static void join_lines(struct reader *reader, const char *line, char escape, struct buf *joined)
{
	while (line) {
		size_t size = strlen(line);

		while (size && strchr(BLANKS, line[size - 1]))
			size--;

		const bool continued =
			size && line[size - 1] == escape && (size == 1 || line[size - 2] != escape);

		buf_add(joined, line, size - continued);
		if (!continued)
			return;
		while ((line = next_line(reader)) && is_blank_or_comment(line))
			;
	}
}

static bool is_among(const char *name, const char *names)
{
	autolist struct list known = { 0 };

	list_split(&known, names, " ");
	return list_has(&known, name);
}

/* Consumes one flag and the blanks after it. Returns it without "--", quotes and backslashes. */
static char *take_flag(const char **text)
{
	autobuf struct buf flag = { 0 };
	const char *next = *text + 2;

	for (char quote = 0; *next && (quote || !strchr(BLANKS, *next)); next++) {
		if (*next == quote) {
			quote = 0;
		} else if (!quote && strchr("'\"", *next)) {
			quote = *next;
		} else {
			next += *next == '\\' && next[1];
			buf_add(&flag, next, 1);
		}
	}
	*text = next + strspn(next, BLANKS);
	return copy_string(buf_string(&flag));
}

static int add_flag(const char *flag, const struct syntax *syntax, struct instruction *instruction,
		    struct error *err)
{
	autofree char *name = copy_bytes(flag, strcspn(flag, "="));

	if (!is_among(name, syntax->flags))
		return fail(err, STATUS_INVALID, "%s --%.40s is not supported%s%s", syntax->name,
			    name, *syntax->flags ? "; the flags are: " : "", syntax->flags);
	if (!strchr(flag, '=') && !is_among(name, BOOLEAN_FLAGS))
		return fail(err, STATUS_INVALID, "--%s needs '=' and a value", name);
	if (!is_among(name, REPEATABLE_FLAGS) && pairs_get(&instruction->flags, name))
		return fail(err, STATUS_INVALID, "--%s is given twice", name);
	if (instruction->flags.count == MAX_FLAGS)
		return fail(err, STATUS_INVALID, "too many flags (the limit is %d)", MAX_FLAGS);
	list_adopt(&instruction->flags,
		   format_string("%s%s", flag, strchr(flag, '=') ? "" : "=true"));
	return 0;
}

static int read_flags(struct reader *reader, const char **text, const struct syntax *syntax,
		      struct instruction *instruction, struct error *err)
{
	while (starts_with(*text, "--")) {
		autofree char *flag = take_flag(text);

		if (!*flag)
			break;
		if (add_flag(flag, syntax, instruction, err) < 0 && add_problem(reader, err) < 0)
			return -1;
	}
	return 0;
}

static void read_array(struct instruction *instruction)
{
	const char *text = instruction->text;
	autojson struct json *array = *text == '[' ? json_parse(text, strlen(text), NULL) : NULL;

	json_each(item, array)
		if (item->type != JSON_STRING)
			return;
	json_each(item, array)
		list_add(&instruction->array, item->text);
}

static int read_heredoc(struct reader *reader, const char *marker, const char *word,
			bool without_tabs, struct instruction *instruction, struct error *err)
{
	autobuf struct buf name = { 0 };
	autobuf struct buf body = { 0 };

	for (const char *character = word; *character && !strchr(";&|<>)", *character); character++)
		if (!strchr("'\"\\", *character))
			buf_add(&name, character, 1);
	for (const char *line; (line = next_line(reader));) {
		line += without_tabs ? strspn(line, "\t") : 0;
		if (!same(line, buf_string(&name))) {
			buf_printf(&body, "%s\n", line);
			continue;
		}
		instruction->heredocs =
			reallocate(instruction->heredocs, instruction->heredoc_count + 1,
				   sizeof *instruction->heredocs);
		instruction->heredocs[instruction->heredoc_count++] = (struct heredoc){
			.marker = copy_string(marker),
			.name = copy_string(line),
			.body = copy_string(buf_string(&body)),
			.literal = strpbrk(word, "'\"\\") != NULL,
		};
		return 0;
	}
	return fail(err, STATUS_INVALID, "unterminated here-document %.60s", buf_string(&name));
}

/* `<< EOF` is normalized to `<<EOF`, so that later code can treat a marker as one word. */
static int read_heredocs(struct reader *reader, struct instruction *instruction, struct error *err)
{
	autolist struct list words = { 0 };
	autobuf struct buf text = { 0 };
	const char *rest = instruction->text;
	bool arithmetic = false;

	words_split(rest, '\\', &words);
	for (size_t i = 0; i < words.count && *words.items[i] != '#'; i++) {
		const char *first = words.items[i], *word = first + strspn(first, DIGITS);
		const size_t size = strspn(rest, BLANKS) + strlen(first);

		buf_add(&text, rest, size);
		rest += size;
		/* Inside (( )), << is the shift operator. */
		arithmetic = (arithmetic || strstr(first, "((")) && !strstr(first, "))");
		if (arithmetic || !starts_with(word, "<<") || word[2] == '<' || strstr(first, "))"))
			continue;

		const bool without_tabs = word[2] == '-';

		word += 2 + without_tabs;
		if (!*word && i + 1 == words.count)
			return fail(err, STATUS_INVALID,
				    "missing here-document delimiter after <<");

		autofree char *marker =
			format_string("%s%s", first, *word ? "" : words.items[i + 1]);

		rest += *word ? 0 : strspn(rest, BLANKS);
		if (read_heredoc(reader, marker, marker + (word - first), without_tabs, instruction,
				 err) < 0)
			return -1;
	}
	buf_add_string(&text, rest);
	free(instruction->text);
	instruction->text = copy_string(buf_string(&text));
	return 0;
}

static void instruction_free(struct instruction *instruction)
{
	for (size_t at = 0; at < instruction->heredoc_count; at++) {
		free(instruction->heredocs[at].marker);
		free(instruction->heredocs[at].name);
		free(instruction->heredocs[at].body);
	}
	free(instruction->heredocs);
	free(instruction->text);
	list_free(&instruction->flags);
	list_free(&instruction->array);
}

static int read_instruction(struct reader *reader, const char *text,
			    struct instruction *instruction, struct error *err);

/* Validates an ONBUILD's trigger now, and appends its here-documents to the ONBUILD's text. */
static int read_trigger(struct reader *reader, struct instruction *onbuild, struct error *err)
{
	CLEANUP(instruction_free) struct instruction trigger = { .is_trigger = true };
	autobuf struct buf text = { 0 };

	if (read_instruction(reader, onbuild->text, &trigger, err) < 0)
		return fail_context(err, "ONBUILD");
	buf_add_string(&text, onbuild->text);
	items_each(document, trigger.heredocs, trigger.heredoc_count)
		buf_printf(&text, "\n%s%s", document->body, document->name);
	free(onbuild->text);
	onbuild->text = copy_string(buf_string(&text));
	return 0;
}

static int read_instruction(struct reader *reader, const char *text,
			    struct instruction *instruction, struct error *err)
{
	autofree char *name = copy_bytes(text, strcspn(text, BLANKS));
	const struct syntax *syntax = syntaxes;

	upper_case(name);
	while (syntax < syntaxes + COUNT(syntaxes) && !same(syntax->name, name))
		syntax++;
	if (!utf8_valid(text))
		return fail(err, STATUS_INVALID, "the line is not valid UTF-8");
	if (syntax == syntaxes + COUNT(syntaxes))
		return fail(err, STATUS_INVALID, "the instruction %.40s is not supported", name);
	if (instruction->is_trigger &&
	    (syntax->keyword == KEYWORD_FROM || syntax->keyword == KEYWORD_ONBUILD))
		return fail(err, STATUS_INVALID, "%s is not allowed as a trigger", name);
	text += strlen(name);
	text += strspn(text, BLANKS);
	instruction->keyword = syntax->keyword;
	instruction->name = syntax->name;
	if (syntax->flags && read_flags(reader, &text, syntax, instruction, err) < 0)
		return -1;
	instruction->text = copy_string(text);
	read_array(instruction);
	/* An empty CMD or ENTRYPOINT resets that of the base image. */
	if (!*text && !is_among(name, "CMD ENTRYPOINT"))
		return fail(err, STATUS_INVALID, "%s needs an argument", name);
	if (syntax->keyword == KEYWORD_SHELL && !instruction->array.count)
		return fail(err, STATUS_INVALID, "SHELL takes a JSON array of strings");
	if (syntax->keyword == KEYWORD_ONBUILD)
		return read_trigger(reader, instruction, err);
	return syntax->has_heredocs && !instruction->array.count
		       ? read_heredocs(reader, instruction, err)
		       : 0;
}

/* Reads the instruction that starts on LINE, and appends it to FILE. */
static int add_instruction(struct reader *reader, const char *line, bool is_trigger,
			   struct dockerfile *file, struct error *err)
{
	CLEANUP(instruction_free)
	struct instruction instruction = { .line = reader->first_line, .is_trigger = is_trigger };
	autobuf struct buf joined = { 0 };

	if (file->count == MAX_INSTRUCTIONS) {
		*reader->rest = '\0';
		return fail(err, STATUS_INVALID, "too many instructions (the limit is %d)",
			    MAX_INSTRUCTIONS);
	}
	join_lines(reader, line, file->escape, &joined);
	if (read_instruction(reader, trim(buf_string(&joined)), &instruction, err) < 0)
		return -1;
	reader->in_stage |= instruction.keyword == KEYWORD_FROM;
	if (!reader->in_stage && instruction.keyword != KEYWORD_ARG) {
		/* One missing FROM is one problem, however many instructions follow. */
		if (reader->has_misplaced)
			return 0;
		reader->has_misplaced = true;
		return fail(err, STATUS_INVALID, "%s is not allowed before the first FROM",
			    instruction.name);
	}
	file->instructions =
		reallocate(file->instructions, file->count + 1, sizeof *file->instructions);
	file->instructions[file->count++] = instruction;
	instruction = (struct instruction){ 0 };
	return 0;
}

int dockerfile_add_trigger(struct dockerfile *file, const char *trigger, size_t line,
			   struct error *err)
{
	autofree char *copy = copy_string(trigger);
	struct reader reader = { .rest = copy, .first_line = line, .in_stage = true };
	const char *first = next_line(&reader);

	if (!first || is_blank_or_comment(first))
		return fail(err, STATUS_INVALID, "the trigger has no instruction");
	if (add_instruction(&reader, first, true, file, err) < 0)
		return -1;
	for (const char *rest; (rest = next_line(&reader));)
		if (!is_blank_or_comment(rest))
			return fail(err, STATUS_INVALID,
				    "the trigger has more than one instruction");
	return 0;
}

void dockerfile_parse(const char *name, const struct buf *text, struct dockerfile *file,
		      struct problems *problems)
{
	autobuf struct buf decoded = { 0 };
	struct reader reader = { .name = name, .problems = problems };
	struct error err;
	int directive = 1;

	*file = (struct dockerfile){ .escape = '\\' };
	if (text_decode(text, &decoded, &err) < 0) {
		error_prefix(&err, "%s", name);
		problems_add(problems, 0, &err);
		return;
	}
	reader.rest = buf_string(&decoded);
	for (const char *line; !problems->is_incomplete && (line = next_line(&reader));) {
		reader.first_line = reader.line;
		directive = directive ? read_directive(line, file, &err) : 0;
		if (directive < 0 || (!is_blank_or_comment(line) &&
				      add_instruction(&reader, line, false, file, &err) < 0))
			add_problem(&reader, &err);
	}
	if (!reader.in_stage && !problems->count) {
		error_set(&err, STATUS_INVALID, "%s has no FROM instruction", name);
		problems_add(problems, 0, &err);
	}
}

void dockerfile_free(struct dockerfile *file)
{
	items_each(instruction, file->instructions, file->count)
		instruction_free(instruction);
	list_free(&file->ignored);
	free(file->instructions);
	*file = (struct dockerfile){ 0 };
}
