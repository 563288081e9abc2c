/* A rate limiter, for a guest's use of resources that the whole host shares. */
#pragma once

#include "flow.h"

struct ratelimit {
	uint64_t per_second, burst;
	_Atomic uint64_t *reserved_until_us; /* the limiter's state, initially 0 */
};

/*
 * Waits until the limit permits one more operation. Fails with ETIMEDOUT if that would take more
 * than 3 seconds, or with ECANCELED as flow_wait() does.
 */
int ratelimit_wait(struct flow *flow, const struct ratelimit *limit);
/* Returns whether the limit permits COUNT more operations now, and if so counts them. */
bool ratelimit_take(const struct ratelimit *limit, uint64_t count);
