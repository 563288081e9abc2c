#include "base/glob.h"

#include <fnmatch.h>

#include "base/text.h"

bool glob_covers(const char *pattern, const char *path)
{
	autolist struct list parts = { 0 };
	autolist struct list names = { 0 };

	list_split(&parts, pattern, "/");
	list_split(&names, path, "/");

	/* Backtracking only ever returns to the latest "**", so the time is at most quadratic. */
	bool can_retry = parts.count == 1 && *pattern != '/';
	size_t retry_part = 0, retry_name = 0;

	for (size_t part = 0, name = 0; part < parts.count;) {
		if (same(parts.items[part], "**") || (!part && same(parts.items[part], "."))) {
			can_retry = same(parts.items[part++], "**");
			retry_part = part;
			retry_name = name;
		} else if (name < names.count &&
			   fnmatch(parts.items[part], names.items[name], 0) == 0) {
			part++;
			name++;
		} else if (can_retry && retry_name < names.count) {
			part = retry_part;
			name = ++retry_name;
		} else {
			return false;
		}
	}
	return parts.count > 0;
}

bool glob_any_covers(const struct list *patterns, const char *path)
{
	items_each(pattern, patterns->items, patterns->count)
		if (glob_covers(*pattern, path))
			return true;
	return false;
}
