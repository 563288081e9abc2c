/* The checks. Each adds one finding or more, and none changes anything. */
#pragma once

#include "cli/listing.h"
#include "store/settings.h"

enum level {
	FINE,
	WARNING, /* it works, but not as well or as safely as it could */
	FAILURE,
};

struct doctor {
	struct listing listing;
	struct settings settings;
	bool failed;
};

/* CURE is null if there is nothing to do. */
void report(struct doctor *doctor, enum level level, const char *check, const char *cure,
	    const char *format, ...) PRINTF(5, 6);

void check_host(struct doctor *doctor);
void check_production(struct doctor *doctor);
void check_store(struct doctor *doctor);
