/* Quoting and variable expansion in a Dockerfile, which are a small subset of the shell's. */
#include "dockerfile/dockerfile.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"

#define NAME_CHARACTERS ALPHANUMERICS "_"
#define MAX_NESTING 16
#define MAX_MATCHED 4096 /* bytes of a value and a pattern together */

struct expander {
	const char *next;
	char escape;
	bool has_quotes;
	const struct list *variables;
	size_t depth;
	bool in_pattern; /* escaped characters must stay escaped */
	bool met_unset;
};

void words_split(const char *text, char escape, struct list *words)
{
	while (*(text += strspn(text, " \t"))) {
		const char *end = text;

		for (char quote = 0; *end && (quote || !strchr(" \t", *end)); end++) {
			if (*end == escape && quote != '\'' && end[1])
				end++;
			else if (*end == quote)
				quote = 0;
			else if (!quote && strchr("'\"", *end))
				quote = *end;
		}
		list_adopt(words, copy_bytes(text, (size_t)(end - text)));
		text = end;
	}
}

static int expand_until(struct expander *expander, char end, struct buf *out, struct error *err);

/* Expands a pattern for fnmatch(3), through END. Only '*' and '?' are special in a Dockerfile. */
static int expand_pattern(struct expander *expander, char end, struct buf *pattern,
			  struct error *err)
{
	const bool was_in_pattern = expander->in_pattern;
	autobuf struct buf word = { 0 };

	expander->in_pattern = true;
	if (expand_until(expander, end, &word, err) < 0)
		return -1;
	expander->in_pattern = was_in_pattern;
	for (const char *next = buf_string(&word); *next; next++) {
		const bool is_escaped = *next == '\\' && next[1];

		next += is_escaped;
		buf_printf(pattern, "%s%c", is_escaped || strchr("[\\", *next) ? "\\" : "", *next);
	}
	return 0;
}

/* Returns whether PATTERN matches exactly the first SIZE bytes of TEXT. */
static bool matches_start(const char *pattern, char *text, size_t size)
{
	const char following = text[size];

	text[size] = '\0';

	const bool matches = fnmatch(pattern, text, 0) == 0;

	text[size] = following;
	return matches;
}

/* Implements ${NAME#PATTERN}, and likewise ##, % and %%. */
static void add_trimmed(struct buf *out, char *value, const char *pattern, bool front, bool longest)
{
	const size_t size = strlen(value);

	for (size_t i = 0; i <= size; i++) {
		const size_t cut = longest ? size - i : i;

		if (matches_start(pattern, front ? value : value + size - cut, cut)) {
			buf_add(out, front ? value + cut : value, size - cut);
			return;
		}
	}
	buf_add_string(out, value);
}

/* Implements ${NAME/PATTERN/REPLACEMENT}, and with ALL the form that has two slashes. */
static void add_replaced(struct buf *out, char *value, const char *pattern, const char *replacement,
			 bool all)
{
	autofree char *at_start = format_string("%s*", pattern);
	const size_t longest = strchr(pattern, '*') ? SIZE_MAX : strlen(pattern);

	if (!*value && fnmatch(pattern, value, 0) == 0)
		buf_add_string(out, replacement);
	for (bool searches = true; *value && searches && out->size <= MAX_DOCKERFILE;) {
		size_t size = fnmatch(at_start, value, 0) == 0 ? strnlen(value, longest) : 0;

		while (size && !matches_start(pattern, value, size))
			size--;
		buf_add(out, size ? replacement : value, size ? strlen(replacement) : 1);
		value += size ? size : 1;
		searches = all || !size;
	}
	buf_add_string(out, value);
}

/* Expands a form that starts with '#', '%' or '/'. Consumes the input through the '}'. */
static int expand_matched(struct expander *expander, const char *name, const char *value,
			  struct buf *out, struct error *err)
{
	const char sign = *expander->next;
	const bool doubled = expander->next[1] == sign;
	autofree char *copy = copy_string(value ? value : "");
	autobuf struct buf pattern = { 0 };
	autobuf struct buf replacement = { 0 };

	expander->next += 1 + doubled;
	if (expand_pattern(expander, sign == '/' ? '/' : '}', &pattern, err) < 0 ||
	    (sign == '/' && expand_until(expander, '}', &replacement, err) < 0))
		return -1;
	if (strlen(copy) + pattern.size > MAX_MATCHED)
		return fail(err, STATUS_INVALID,
			    "the variable %.60s and its pattern are longer than %d bytes", name,
			    MAX_MATCHED);
	if (sign == '/')
		add_replaced(out, copy, buf_string(&pattern), buf_string(&replacement), doubled);
	else
		add_trimmed(out, copy, buf_string(&pattern), sign == '#', doubled);
	return 0;
}

/* Expands a form such as ${NAME:-WORD}. Consumes the input from after NAME through the '}'. */
static int expand_modified(struct expander *expander, const char *name, const char *value,
			   struct buf *out, struct error *err)
{
	const bool colon = *expander->next == ':';
	const char sign = expander->next[colon];
	const bool set = value && (*value || !colon);
	autobuf struct buf word = { 0 };

	if (!*name || !sign || !strchr(colon ? "-+?" : "-+?#%/", sign))
		return fail(err, STATUS_INVALID, "unsupported variable substitution '${%.60s%.2s'",
			    name, expander->next);
	if (strchr("#%/", sign))
		return expand_matched(expander, name, value, out, err);
	expander->next += 1 + colon;
	if (expand_until(expander, '}', &word, err) < 0)
		return -1;
	if (sign == '?' && !set)
		return fail(err, STATUS_INVALID, "%.60s: %.400s", name,
			    word.size ? buf_string(&word) : "the variable is not set");
	if (set == (sign == '+'))
		buf_add(out, word.data, word.size);
	else if (set)
		buf_add_string(out, value);
	return 0;
}

/* As in a shell, a number or a character such as '@' is a whole name. */
static size_t name_length(const char *text)
{
	if (*text && strchr("@*#?-$!", *text))
		return 1;
	return strspn(text, strspn(text, DIGITS) ? DIGITS : NAME_CHARACTERS);
}

/* The dollar sign has already been consumed. */
static int expand_variable(struct expander *expander, struct buf *out, struct error *err)
{
	const bool braced = *expander->next == '{';
	const char *start = expander->next + braced;
	autofree char *name = copy_bytes(start, name_length(start));
	const char *value = pairs_get(expander->variables, name);

	expander->met_unset |= *name && !value;
	expander->next = start + strlen(name);
	if (braced && (!*name || *expander->next != '}'))
		return expand_modified(expander, name, value, out, err);
	expander->next += braced;
	buf_add_string(out, !*name ? "$" : value ? value : "");
	return 0;
}

static void take_escaped(struct expander *expander, char end, struct buf *out)
{
	const char character = *expander->next;
	const bool escapes_all = (expander->has_quotes || expander->in_pattern) && end != '"';

	if (character && (escapes_all || character == '$' || character == expander->escape ||
			  character == end)) {
		buf_add_string(out, expander->in_pattern ? "\\" : "");
		buf_add(out, expander->next++, 1);
	} else if (!escapes_all) {
		buf_add(out, &expander->escape, 1);
	}
}

static int expand_until(struct expander *expander, char end, struct buf *out, struct error *err)
{
	const bool special = end != '\'', quotes = special && expander->has_quotes && end != '"';
	int result = 0;

	if (++expander->depth > MAX_NESTING)
		return fail(err, STATUS_INVALID, "variables are nested more than %d levels deep",
			    MAX_NESTING);
	while (result == 0 && *expander->next != end) {
		const char character = *expander->next++;

		if (!character)
			return fail(err, STATUS_INVALID, "missing closing %c", end);
		if (special && character == '$')
			result = expand_variable(expander, out, err);
		else if (special && character == expander->escape)
			take_escaped(expander, end, out);
		else if (quotes && (character == '"' || character == '\''))
			result = expand_until(expander, character, out, err);
		else
			buf_add(out, &character, 1);
		if (out->size > MAX_DOCKERFILE)
			return fail(err, STATUS_INVALID, "an expanded value is longer than 1 MiB");
	}
	expander->next += result == 0 && end;
	expander->depth--;
	return result;
}

static char *expand(struct expander *expander, struct error *err)
{
	autobuf struct buf out = { 0 };

	return expand_until(expander, '\0', &out, err) < 0 ? NULL : copy_string(buf_string(&out));
}

static struct expander word_expander(const char *word, char escape, const struct list *variables)
{
	return (struct expander){
		.next = word, .escape = escape, .has_quotes = true, .variables = variables
	};
}

char *word_expand(const char *word, char escape, const struct list *variables, struct error *err)
{
	struct expander expander = word_expander(word, escape, variables);

	return expand(&expander, err);
}

bool word_has_unset_variable(const char *word, char escape, const struct list *variables)
{
	struct expander expander = word_expander(word, escape, variables);

	free(expand(&expander, NULL));
	return expander.met_unset;
}

char *heredoc_expand(const char *body, const struct list *variables, struct error *err)
{
	return expand(&(struct expander){ .next = body, .escape = '\\', .variables = variables },
		      err);
}

bool boolean_parse(const char *text, bool *value)
{
	*value = strcasecmp(text, "true") == 0 || strcasecmp(text, "t") == 0 || same(text, "1");
	return *value || strcasecmp(text, "false") == 0 || strcasecmp(text, "f") == 0 ||
	       same(text, "0");
}
