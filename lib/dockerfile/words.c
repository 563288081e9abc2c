/* Quoting and variable expansion in a Dockerfile, which are a small subset of the shell's. */
#include "dockerfile/dockerfile.h"

#include <fnmatch.h>
#include <string.h>

#include "base/text.h"

#define NAME_CHARACTERS ALPHANUMERICS "_"
#define MAX_NESTING 16
#define MAX_TRIMMED 4096

struct expander {
	const char *next;
	char escape;
	bool has_quotes;
	const struct list *variables;
	size_t depth;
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

/* Implements ${NAME#PATTERN}, and likewise ##, % and %%. */
static void add_trimmed(struct buf *out, const char *value, const char *pattern, bool front,
			bool longest)
{
	const size_t size = strlen(value);

	for (size_t i = 0; i <= size; i++) {
		const size_t cut = longest ? size - i : i;
		autofree char *part = copy_bytes(front ? value : value + size - cut, cut);

		if (fnmatch(pattern, part, 0) == 0) {
			buf_add(out, front ? value + cut : value, size - cut);
			return;
		}
	}
	buf_add_string(out, value);
}

/* Expands a form such as ${NAME:-WORD}. Consumes the input from after NAME through the '}'. */
static int expand_modified(struct expander *expander, const char *name, const char *value,
			   struct buf *out, struct error *err)
{
	const bool colon = *expander->next == ':';
	const char sign = expander->next[colon];
	const bool trims = !colon && (sign == '#' || sign == '%');
	const bool longest = trims && expander->next[1] == sign;
	const bool set = value && (*value || !colon);
	autobuf struct buf word = { 0 };

	if (!*name || !sign || !(trims || strchr("-+?", sign)))
		return fail(err, STATUS_INVALID, "unsupported variable substitution '${%.60s%.2s'",
			    name, expander->next);
	expander->next += 1 + colon + longest;
	if (expand_until(expander, '}', &word, err) < 0)
		return -1;
	if (sign == '?' && !set)
		return fail(err, STATUS_INVALID, "%.60s: %.400s", name,
			    word.size ? buf_string(&word) : "the variable is not set");
	if (trims && set && strlen(value) + word.size > MAX_TRIMMED)
		return fail(err, STATUS_INVALID,
			    "the variable %.60s is too long for prefix or suffix removal", name);
	if (trims)
		add_trimmed(out, set ? value : "", buf_string(&word), sign == '#', longest);
	else if (set == (sign == '+'))
		buf_add(out, word.data, word.size);
	else if (set)
		buf_add_string(out, value);
	return 0;
}

/* The dollar sign has already been consumed. */
static int expand_variable(struct expander *expander, struct buf *out, struct error *err)
{
	const bool braced = *expander->next == '{';
	const char *start = expander->next + braced;
	autofree char *name = copy_bytes(start, strspn(start, NAME_CHARACTERS));
	const char *value = pairs_get(expander->variables, name);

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
	const bool escapes_all = expander->has_quotes && end != '"';

	if (character &&
	    (escapes_all || character == '$' || character == expander->escape || character == end))
		buf_add(out, expander->next++, 1);
	else if (!escapes_all)
		buf_add(out, &expander->escape, 1);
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

static char *expand(struct expander expander, struct error *err)
{
	autobuf struct buf out = { 0 };

	return expand_until(&expander, '\0', &out, err) < 0 ? NULL : copy_string(buf_string(&out));
}

char *word_expand(const char *word, char escape, const struct list *variables, struct error *err)
{
	return expand((struct expander){ word, escape, true, variables, 0 }, err);
}

char *heredoc_expand(const char *body, const struct list *variables, struct error *err)
{
	return expand((struct expander){ body, '\\', false, variables, 0 }, err);
}
