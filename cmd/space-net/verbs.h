/* The verbs of space-net. Each returns the exit status, or -1 with an error. */
#pragma once

#include "cli/listing.h"
#include "record/record.h"

struct job {
	const struct store *store;
	const struct sandbox *sandbox;
	const char *verb;
	int dir;	       /* the sandbox's directory */
	char *const *operands; /* the operands after SANDBOX */
	struct list exempt;    /* the values of --no-intercept */
	bool follow;
	const char *method;
	struct listing listing;
};

typedef int verb_function(struct job *job, struct error *err);

verb_function net_allow, net_deny, net_revoke, net_set, net_show; /* edit.c */
verb_function net_check;					  /* check.c */
verb_function net_log;						  /* log.c */
verb_function net_suggest, net_blocked;				  /* refusals.c */
