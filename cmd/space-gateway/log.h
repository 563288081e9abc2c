/* The log of decisions. The supervisor keeps it, so that we can only ever add to it. */
#pragma once

#include "policy/decide.h"

void log_verdict(const struct question *question, const struct verdict *verdict);
/* What was refused for its form, whatever the policy says. */
void log_refusal(const struct question *question, const char *cause);
/* What was allowed, and then failed. */
void log_failure(const struct question *question, const char *cause);
