#include "dockerfile/ignore.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "base/buf.h"
#include "base/text.h"

#define MAX_PATTERN 1024
#define TOO_MANY "too many or too long patterns (the limit is %d patterns of %d bytes each)"

char *path_clean(const char *path)
{
	autolist struct list names = { 0 };
	autobuf struct buf clean = { 0 };

	list_split(&names, path, "/");
	for (size_t i = 0; i < names.count; i++) {
		if (same(names.items[i], "..")) {
			const char *slash = strrchr(buf_string(&clean), '/');

			clean.size = slash ? (size_t)(slash - clean.data) : 0;
		} else if (!same(names.items[i], ".")) {
			buf_printf(&clean, "%s%s", clean.size ? "/" : "", names.items[i]);
		}
	}
	return copy_string(buf_string(&clean));
}

/*
 * Returns the end of the first token of PATTERN, or NULL for a character class that is not closed.
 * A token is a run of stars, a class, '?' or a literal byte, which may be escaped.
 */
static const char *token_end(const char *pattern)
{
	const size_t stars = strspn(pattern, "*");

	if (stars)
		return pattern + stars + (stars > 1 && pattern[stars] == '/');
	if (*pattern != '[')
		return pattern + 1 + (*pattern == '\\' && pattern[1]);
	for (const char *at = pattern + 1; *at; at++) {
		if (*at == ']')
			return at + 1;
		if (starts_with(at, "[:") && strstr(at, ":]"))
			at = strstr(at, ":]") + 1;
		else
			at += *at == '\\' && at[1];
	}
	return NULL;
}

static bool is_pattern(const char *pattern)
{
	while (pattern && *pattern)
		pattern = token_end(pattern);
	return pattern != NULL;
}

/* Returns how many bytes at the start of TEXT match TOKEN, which has no star. 0 is no match. */
static size_t token_match_length(const char *token, const char *end, const char *text)
{
	size_t width = 1;

	if (*token != '?' && *token != '[')
		return *text == end[-1];
	if (!*text || *text == '/')
		return 0;
	while ((text[width] & 0xc0) == 0x80)
		width++;
	if (*token == '?')
		return width;

	/* In Docker only '^' negates a class, so a leading '!' is escaped for fnmatch(3). */
	autofree char *class = format_string("[%s%.*s", token[1] == '!' ? "\\" : "",
					     (int)(end - token - 1), token + 1);

	return fnmatch(class, (const char[]){ *text, '\0' }, 0) == 0 ? width : 0;
}

/*
 * REACHED marks each offset in PATH up to which the tokens so far can match. This function and
 * match_character() advance the marks by one token, so matching takes time proportional to the
 * pattern's length times the path's. regcomp(3) has no such bound.
 */
static void match_stars(const char *token, const char *end, const char *path, size_t size,
			bool *reached)
{
	const bool crosses = end - token > 1, whole_names = end[-1] == '/';
	bool open = false;

	for (size_t at = 0; at <= size; at++) {
		reached[at] |= open && (!whole_names || path[at - 1] == '/');
		open = (open || reached[at]) && (crosses || path[at] != '/');
	}
}

static bool match_character(const char *token, const char *end, const char *path, size_t size,
			    bool *reached)
{
	bool any = false;

	for (bool *last; (last = memrchr(reached, true, size + 1));) {
		size = (size_t)(last - reached);

		const size_t width = token_match_length(token, end, path + size);

		*last = false;
		last[width] = width > 0;
		any |= width > 0;
	}
	return any;
}

bool pattern_matches(const char *pattern, const char *path)
{
	const size_t size = strlen(path);
	autofree bool *reached = allocate(size + 1);

	reached[0] = true;
	for (const char *end; *pattern; pattern = end) {
		end = token_end(pattern);
		if (*pattern == '*')
			match_stars(pattern, end, path, size, reached);
		else if (!match_character(pattern, end, path, size, reached))
			return false;
	}
	for (size_t at = 0; at < size; at++)
		if (reached[at] && path[at] == '/')
			return true;
	return reached[size];
}

bool pattern_may_match_below(const char *pattern, const char *dir_path)
{
	const char *end = pattern;

	/* Find the part of the pattern that has as many components as the directory. */
	for (const char *name = dir_path; name; name = strchr(name + 1, '/')) {
		const char *component = end + (end != pattern);
		const size_t size = strcspn(component, "/");

		if (memmem(component, size, "**", 2))
			break;
		if (!component[size])
			return false;
		end = component + size;
	}

	autofree char *start = copy_bytes(pattern, (size_t)(end - pattern));

	return !*start || pattern_matches(start, dir_path);
}

int pattern_check(const char *pattern, struct error *err)
{
	if (strlen(pattern) > MAX_PATTERN)
		return fail(err, STATUS_INVALID, TOO_MANY, MAX_IGNORE_PATTERNS, MAX_PATTERN);
	return is_pattern(pattern) ? 0
				   : fail(err, STATUS_INVALID,
					  "invalid pattern '%.200s': missing closing ]", pattern);
}

int ignore_add(struct ignore *ignore, const char *text, struct error *err)
{
	const bool is_exception = *text == '!';
	autofree char *copy = copy_string(text + is_exception);
	autofree char *clean = path_clean(trim(copy));

	if (!*clean)
		return 0;
	if (ignore->count == MAX_IGNORE_PATTERNS)
		return fail(err, STATUS_INVALID, TOO_MANY, MAX_IGNORE_PATTERNS, MAX_PATTERN);
	if (pattern_check(clean, err) < 0)
		return -1;
	ignore->patterns =
		reallocate(ignore->patterns, ignore->count + 1, sizeof *ignore->patterns);
	ignore->patterns[ignore->count++] = (struct pattern){ take(clean), is_exception };
	ignore->has_exceptions |= is_exception;
	return 0;
}

int ignore_parse(const char *name, const struct list *lines, struct ignore *ignore,
		 struct error *err)
{
	*ignore = (struct ignore){ 0 };
	for (size_t i = 0; i < lines->count; i++)
		if (*lines->items[i] != '#' && ignore_add(ignore, lines->items[i], err) < 0)
			return fail_context(err, "%s:%zu", name, i + 1);
	return 0;
}

void ignore_free(struct ignore *ignore)
{
	for (size_t i = 0; i < ignore->count; i++)
		free(ignore->patterns[i].text);
	free(ignore->patterns);
	*ignore = (struct ignore){ 0 };
}

bool ignore_matches(const struct ignore *ignore, const char *path)
{
	for (size_t i = ignore->count; i-- > 0;)
		if (pattern_matches(ignore->patterns[i].text, path))
			return !ignore->patterns[i].is_exception;
	return false;
}
