/* Checks whether a sandbox in a given scope may have a given network policy. */
#pragma once

#include "policy/guardrail.h"
#include "tenant/scope_limits.h"

/*
 * Enforces each policy ceiling in CHAIN on POLICY, as ceiling_enforce() does. If there is no
 * ceiling, a confined caller is limited to public addresses.
 */
int policy_impose_ceilings(const struct limits_chain *chain, struct policy *policy,
			   struct error *err);

/*
 * Checks that the secrets of each credential rule exist for SCOPE and are meant for the rule's host
 * and header. Bindings that the OLD policy also has are skipped, so that the loss of a secret does
 * not prevent a policy from being tightened. OLD may be null.
 */
int policy_check_credentials(const struct store *store, const struct scope *scope,
			     const struct policy *policy, const struct policy *old,
			     struct error *err);

/*
 * Rejects rules that could never work. It fails with REASON_ADDRESS_BLOCKED for an allow rule whose
 * addresses the gateway would all refuse, and also fails for a credential rule whose host is exempt
 * from TLS interception. Rules that the OLD policy also has are skipped, so that a stored policy
 * can still be edited. OLD may be null.
 */
int policy_check_new_rules(const struct policy *policy, const struct policy *old,
			   struct error *err);

/* Loads the address ranges that `open_addresses` in space.conf exempts from the guardrails. */
int policy_load_open_ranges(struct open_ranges *open_ranges, struct error *err);

/* Removes from POLICY whatever exceeds the policy ceilings of SCOPE and its ancestors. */
int policy_clip_to_ceilings(const struct store *store, const struct scope *scope,
			    struct policy *policy, struct error *err);
/* The part of policy_check_new_rules() that is about header rules. */
int policy_check_header_rules(const struct policy *policy, const struct policy *old,
			      struct error *err);
