/* The verbs of space-net. Each returns the exit status, or -1 with an error. */
#pragma once

#include "cli/listing.h"
#include "policy/policy.h"
#include "record/record.h"

struct job {
	const struct store *store;
	const struct sandbox *sandbox; /* null if pending was given no sandbox */
	const char *verb;
	int dir;		   /* the sandbox's directory */
	char *const *operands;	   /* the operands after SANDBOX */
	struct list hosts, exempt; /* those operands, and the values of --no-intercept */
	bool follow, remember;
	const char *method, *set_to_save;
	struct listing listing;
};

typedef int verb_function(struct job *job, struct error *err);

verb_function net_allow, net_deny, net_revoke, net_ask, net_set, net_show; /* edit.c */
verb_function net_check;						   /* check.c */
verb_function net_log;							   /* log.c */
verb_function net_suggest, net_blocked;					   /* refusals.c */
verb_function net_pending;						   /* pending.c */

/*
 * refusals.c: returns the rule that would allow what the log's RECORD refused, or NULL. With
 * ONLY_UNDECIDED, it also returns NULL if POLICY has a deny rule for that. The caller frees it.
 */
char *suggest_rule(const struct policy *policy, const struct json *record, bool only_undecided);

/* save_hosts.c */

enum answer {
	ANSWER_ALLOW,
	ANSWER_DENY,
	ANSWER_REVOKE,
};

/* Prints what `suggest` prints, and adds those hosts to the user's host set SET. */
int save_suggestions(const char *sandbox, const char *set, struct error *err);
/* Returns the name of the host set for the sandbox's repository, for the caller to free. */
char *remembered_set_of(const char *sandbox, struct error *err);
int remember_hosts(const char *set, enum answer answer, const struct list *hosts,
		   struct error *err);
