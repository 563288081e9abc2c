/* Describes a pulled branch to the user. Commit messages and paths from a guest are escaped. */
#pragma once

#include <stdio.h>

#include "repository.h"

struct summary {
	const struct repository *repository;
	bool is_nested;
	const char *attempt_name, *branch;
	const char *base; /* what the agent started from; null if that is no longer known */
	const char *commit;
};

void summary_print(FILE *stream, const struct summary *summary);
