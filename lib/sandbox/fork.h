/* New sandboxes from the state of one that exists. */
#pragma once

#include "sandbox/launch.h"
#include "sandbox/lifecycle.h"

struct fork_wishes {
	const char *checkpoint; /* or null for the present */
	size_t count;
	const char *name;	    /* or null; several get NAME-INDEX */
	const struct json *changes; /* as for sandbox_amend() */
};

/* Returns 1 if they were booted, as there was no memory for them to go on from. */
int sandbox_fork(const struct target *parent, const struct fork_wishes *wishes, struct brood *brood,
		 struct error *err);
