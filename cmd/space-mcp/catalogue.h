/* The tools that a model is offered, and what it is told. */
#pragma once

#include "job.h"

enum effect {
	READS,
	ADDS,
	DESTROYS,
};

struct offer {
	const char *name;
	job_function *function;
	enum effect effect;
	bool makes_sandboxes;
};

/* Returns NULL for an unknown name. */
const struct offer *offer_named(const char *name);

/* Returns an array, as tools/list has it. */
struct json *catalogue_describe(const struct server *server);
/* Returns what a model should know before it uses any. */
char *catalogue_instructions(const struct server *server);

/* Drops the members of ARGUMENTS that are null, and checks the others. */
int offer_check(const struct server *server, const struct offer *offer, struct json *arguments,
		struct error *err);
