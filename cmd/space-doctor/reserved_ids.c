/*
 * Checks that no local account has a user or group ID that space reserves. A process with such an
 * ID could send signals to a VMM or a gateway.
 */
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "doctor.h"

#define CHECK "ids"
/* This range is documented in space-security(7). */
#define FIRST_RESERVED_ID 0x70000000
#define LAST_RESERVED_ID 0x7200ffff

static const struct id_file {
	const char *path;
	bool has_ranges; /* lines are NAME:FIRST:COUNT, not NAME:PASSWORD:ID */
} files[] = {
	{ "/etc/passwd", false },
	{ "/etc/group", false },
	{ "/etc/subuid", true },
	{ "/etc/subgid", true },
};

static bool uses_reserved_id(const struct id_file *file, const char *line)
{
	const char *second = strchr(line, ':'), *third = second ? strchr(second + 1, ':') : NULL;

	if (!third || *line == '#')
		return false;

	const uint64_t first = strtoull((file->has_ranges ? second : third) + 1, NULL, 10);
	const uint64_t count = file->has_ranges ? strtoull(third + 1, NULL, 10) : 1;

	return count && first <= LAST_RESERVED_ID &&
	       (first >= FIRST_RESERVED_ID || count > FIRST_RESERVED_ID - first);
}

void check_reserved_ids(struct doctor *doctor)
{
	bool are_free = true;

	items_each(file, files, COUNT(files)) {
		autolist struct list lines = { 0 };

		file_read_lines(file->path, &lines, NULL);
		items_each(line, lines.items, lines.count) {
			if (!uses_reserved_id(file, *line))
				continue;
			report(doctor, SEVERITY_WARNING, CHECK,
			       "give the account IDs outside the reserved range; see space-security(7)",
			       "%s: %.*s has IDs that are reserved for space, so it could signal VMMs and gateways",
			       file->path, (int)strcspn(*line, ":"), *line);
			are_free = false;
		}
	}
	if (are_free)
		report(doctor, SEVERITY_OK, CHECK, NULL,
		       "no local account has an ID that is reserved for space");
}
