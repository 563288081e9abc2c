/*
 * A flow is a thread that serves one connection, DNS query, stream of UDP or ping. A flow waits in
 * flow_poll(), which is also where it picks up a new policy. That is how a change of policy takes
 * effect on connections that are already open.
 */
#pragma once

#include <poll.h>
#include <pthread.h>

#include "base/clock.h"
#include "policy/decide.h"

/*
 * A connection or request that the policy has allowed. It is checked again whenever the policy
 * changes, and marked as revoked if it is no longer allowed.
 */
struct grant {
	struct grant *next;
	struct policy_query query; /* owns its copies of the strings */
	bool held, revoked;
};

enum flow_kind {
	FLOW_CONNECTION,
	FLOW_DNS_QUERY,
	FLOW_UDP,
	FLOW_PING,
	FLOW_KIND_COUNT,
};

struct policy_version;
struct flow;

typedef void flow_job(struct flow *flow, void *argument);

struct flow {
	struct grant *grants;
	const struct grant *connecting_grant; /* if this is revoked, flow_wait() fails */

	/* Private to flow.c. */
	struct flow *next, **link;
	pthread_t thread;
	enum flow_kind kind;
	struct policy_version *version;
	_Atomic unsigned applied_version;
	flow_job *job;
	void *argument;
};

void flows_init(void);
/*
 * Takes ownership of the policy's contents, and waits until every flow has applied it. Returns
 * false if some flow has not done so within 5 seconds.
 */
bool flows_set_policy(struct policy *policy);
/*
 * Runs JOB in a new thread. Fails if the sandbox has too many flows of that kind, or if its tenant
 * has too many in total.
 */
int flow_start(enum flow_kind kind, flow_job *job, void *argument, struct error *err);

const struct policy *flow_policy(const struct flow *flow);
/* Returns a number that changes whenever flow_policy() does. */
unsigned flow_policy_number(const struct flow *flow);
struct policy_verdict flow_decide(const struct flow *flow, const struct policy_query *query);

/*
 * Holding a grant that is already held replaces its query. Releasing a grant that is not held does
 * nothing.
 */
void grant_hold(struct flow *flow, struct grant *grant, const struct policy_query *query);
void grant_release(struct flow *flow, struct grant *grant);

/*
 * Like poll(2), but may return early. The caller must check whether its grants have been revoked
 * before it transfers any more bytes.
 */
void flow_poll(struct flow *flow, struct pollfd *fds, size_t count, deadline_t deadline);
/*
 * Waits for one descriptor, which may be -1. Fails with errno set to ETIMEDOUT, or to ECANCELED if
 * `connecting_grant` has been revoked.
 */
int flow_wait(struct flow *flow, int fd, short events, deadline_t deadline);
