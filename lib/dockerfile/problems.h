/* Collects what is wrong with a Dockerfile, so that all of it can be reported at once. */
#pragma once

#include <stdbool.h>

#include "base/cleanup.h"

#define MAX_PROBLEMS 100

/* A zeroed struct is an empty list. */
struct problems {
	struct problem {
		size_t line; /* 0 for the file as a whole */
		struct error error;
	} * items; /* in the order of their lines */
	size_t count;
	bool is_incomplete; /* there are more than MAX_PROBLEMS */
};

#define autoproblems CLEANUP(problems_free)

/* Does nothing if the list already has the same message. */
void problems_add(struct problems *problems, size_t line, const struct error *error);
void problems_free(struct problems *problems);
