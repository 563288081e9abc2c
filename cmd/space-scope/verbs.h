/*
 * The verbs of space-scope. Each returns 0 on success, -1 with ERR set, or the exit status of an
 * error that it has already reported.
 */
#pragma once

#include "cli/listing.h"
#include "tenant/scope_limits.h"

/* The option value that lifts a limit. */
#define NONE "none"

struct limit_option {
	bool given;
	uint64_t value;
};

struct job {
	struct store store;
	struct scope scope;
	struct limit_option sandboxes, memory, cpus, disk;
	const char *policy_path;
	struct listing listing;
};

typedef int verb_function(struct job *job, struct error *err);

verb_function scope_set, scope_rm;		   /* edit.c */
verb_function scope_ls, scope_current, scope_show; /* list.c */
