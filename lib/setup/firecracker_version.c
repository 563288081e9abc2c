#include "setup/firecracker_version.h"

#include <string.h>

#include "base/cleanup.h"

/* Ordered from the worst problem to the mildest. The first row that covers a version applies. */
static const struct {
	const char *first, *fixed;
	const char *problem;
} known_problems[] = {
	{ "1.14.0", "1.14.2", "corrupts the saved memory of guests with more than 3 GiB" },
	{ "0", "1.16.1",
	  "is no longer supported, and its restored guests can crash on a host with Linux 6.18 or later" },
	{ "0", FIRECRACKER_PINNED, "is no longer supported" },
};

const char *firecracker_version_problem(const char *version)
{
	for (size_t i = 0; i < COUNT(known_problems); i++)
		if (strverscmp(version, known_problems[i].first) >= 0 &&
		    strverscmp(version, known_problems[i].fixed) < 0)
			return known_problems[i].problem;
	return NULL;
}
