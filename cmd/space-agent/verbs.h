/*
 * What space-agent does. OPERANDS are those after the verb or the profile. Each function returns
 * the exit status, or -1 with an error.
 */
#pragma once

#include "options.h"

typedef int verb_function(struct agent_options *options, char *const *operands, struct error *err);

/* run.c: its first operand is the profile. */
verb_function agent_run;
/* manage.c */
verb_function agent_ls, agent_pull, agent_push, agent_rm, agent_login, agent_profiles;
