#include "dockerfile/ignore.h"

#include <stdlib.h>
#include <string.h>

#include "base/buf.h"
#include "base/text.h"

#define MAX_PATTERN 1024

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

static void translate(const char *pattern, struct buf *out)
{
	buf_add_string(out, "^");
	for (; *pattern; pattern++) {
		if (starts_with(pattern, "**")) {
			pattern += strspn(pattern, "*") - 1;
			buf_add_string(out, pattern[1] == '/' ? "(.*/)?" : ".*");
			pattern += pattern[1] == '/';
		} else if (*pattern == '*' || *pattern == '?') {
			buf_add_string(out, *pattern == '*' ? "[^/]*" : "[^/]");
		} else if (*pattern == '[') {
			const char *end = strchrnul(pattern, ']');

			end -= !*end;
			buf_add(out, pattern, (size_t)(end - pattern) + 1);
			pattern = end;
		} else {
			pattern += *pattern == '\\' && pattern[1];
			buf_printf(out, "%s%c", strchr(".+*?()[{|^$\\", *pattern) ? "\\" : "",
				   *pattern);
		}
	}
	buf_add_string(out, "(/|$)");
}

static int add_pattern(struct ignore *ignore, char *line, struct error *err)
{
	const bool is_exception = *line == '!';
	autofree char *clean = path_clean(trim(line + is_exception));
	autobuf struct buf expression = { 0 };
	struct pattern *pattern = &ignore->patterns[ignore->count];

	if (!*clean)
		return 0;
	if (ignore->count == MAX_IGNORE_PATTERNS || strlen(clean) > MAX_PATTERN)
		return fail(err, STATUS_INVALID, "the limit is %d patterns of %d bytes",
			    MAX_IGNORE_PATTERNS, MAX_PATTERN);
	translate(clean, &expression);
	if (regcomp(&pattern->expression, buf_string(&expression), REG_EXTENDED | REG_NOSUB))
		return fail(err, STATUS_INVALID, "'%.200s' is not a pattern", line);
	pattern->is_exception = is_exception;
	ignore->has_exceptions |= is_exception;
	ignore->count++;
	return 0;
}

int ignore_parse(const char *name, const struct list *lines, struct ignore *ignore,
		 struct error *err)
{
	*ignore = (struct ignore){ .patterns = allocate(MAX_IGNORE_PATTERNS *
							sizeof *ignore->patterns) };
	for (size_t i = 0; i < lines->count; i++)
		if (*lines->items[i] != '#' && add_pattern(ignore, lines->items[i], err) < 0)
			return fail_in(err, "%s:%zu", name, i + 1);
	return 0;
}

void ignore_free(struct ignore *ignore)
{
	for (size_t i = 0; i < ignore->count; i++)
		regfree(&ignore->patterns[i].expression);
	free(ignore->patterns);
	*ignore = (struct ignore){ 0 };
}

bool ignore_matches(const struct ignore *ignore, const char *path)
{
	for (size_t i = ignore->count; i-- > 0;)
		if (regexec(&ignore->patterns[i].expression, path, 0, NULL, 0) == 0)
			return !ignore->patterns[i].is_exception;
	return false;
}
