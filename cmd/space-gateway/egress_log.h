/*
 * The log of the gateway's decisions, which `space-net log` prints. The gateway writes to a pipe
 * and the supervisor owns the file, so the gateway can only ever append.
 */
#pragma once

#include "policy/decide.h"

void egress_log_verdict(const struct policy_query *query, const struct policy_verdict *verdict);
/* Logs that a connection waits for the user until EXPIRES_AT, in Unix milliseconds. */
void egress_log_question(const struct policy_query *query, const char *rule, uint64_t expires_at);
/* Logs a refusal that no policy rule decided, such as that of a malformed request. */
void egress_log_refusal(const struct policy_query *query, const char *cause);
/* Logs the failure of something that the policy allowed. */
void egress_log_failure(const struct policy_query *query, const char *cause);
/* The same, with a REASON for programs to test. space-net(1) lists the reasons. */
void egress_log_failure_with_reason(const struct policy_query *query, const char *reason,
				    const char *cause);
