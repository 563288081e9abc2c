/*
 * Ask mode: a connection or request that no rule covers waits, so that the user can add a rule for
 * it. The question is a record in the egress log, which `space-net pending` shows, and the answer
 * is a new policy. The guest has no part in either.
 */
#pragma once

#include "authorize_connection.h"

/* Whether the policy leaves it to the user to decide on what it has refused with VERDICT. */
bool ask_user_applies(const struct flow *flow, const struct policy_verdict *verdict);

/*
 * Asks the user about the refusal in AUTHORIZATION, unless that has been done. Returns until when
 * the caller should wait for a policy that allows it, or 0 if the refusal stands.
 */
deadline_t ask_user(const struct flow *flow, const struct authorization *authorization);
