/* The client's lines, each a message. */
#pragma once

#include "json/json.h"

#define MAX_MESSAGE JSON_MAX_SIZE

/* All zeros is an empty one. */
struct inbox {
	struct buf in, line;
	bool too_long;
	/* The line with nothing inside its members, so that one that is refused still has an ID. */
	struct buf outline;
	size_t depth;
	bool quoted, escaped;
};

struct letter {
	struct json *message; /* only an outline, or null, if it is flawed */
	bool flawed, too_long;
	struct error flaw;
};

void inbox_free(struct inbox *inbox);
/* Consumes `in` up to the end of a line that is not blank. Returns false if there is none yet. */
bool inbox_next(struct inbox *inbox, struct letter *letter);
