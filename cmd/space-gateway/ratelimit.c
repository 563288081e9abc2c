#include "ratelimit.h"

#include <errno.h>
#include <stdatomic.h>

#define LONGEST_WAIT_US 3000000

/* Returns how many microseconds the operations must wait, or -1 if that exceeds MAX_WAIT_US. */
static int64_t reserve(const struct ratelimit *limit, uint64_t count, uint64_t max_wait_us)
{
	const uint64_t now = monotonic_us(), interval_us = 1000000 / limit->per_second;
	const uint64_t burst_until = now + limit->burst * interval_us;
	uint64_t reserved = *limit->reserved_until_us, next;

	do {
		next = (reserved > now ? reserved : now) + count * interval_us;
		if (next > burst_until + max_wait_us)
			return -1;
	} while (!atomic_compare_exchange_weak(limit->reserved_until_us, &reserved, next));
	return next > burst_until ? (int64_t)(next - burst_until) : 0;
}

int ratelimit_wait(struct flow *flow, const struct ratelimit *limit)
{
	const int64_t wait_us = reserve(limit, 1, LONGEST_WAIT_US);

	if (wait_us < 0) {
		errno = ETIMEDOUT;
		return -1;
	}
	if (wait_us && flow_wait(flow, -1, 0, deadline_in((uint64_t)wait_us / 1000)) < 0 &&
	    errno != ETIMEDOUT)
		return -1;
	return 0;
}

bool ratelimit_take(const struct ratelimit *limit, uint64_t count)
{
	return reserve(limit, count, 0) == 0;
}
