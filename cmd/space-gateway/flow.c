#include "flow.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>

#include "base/units.h"
#include "config.h"
#include "egress_log.h"
#include "tenant_limits.h"

#define WAKE_SIGNAL SIGUSR1
#define STACK_SIZE (256 * KIB)
#define POLICY_APPLY_TIMEOUT SECONDS(5)

static const struct {
	unsigned count;
	const char *plural;
} limits[FLOW_KIND_COUNT] = {
	[FLOW_CONNECTION] = { 2048, "connections" },
	[FLOW_DNS_QUERY] = { 64, "DNS queries" },
	[FLOW_UDP] = { 512, "UDP flows" },
	[FLOW_PING] = { 64, "pings" },
};

/* A reference-counted policy, which lives as long as it is current or any flow still uses it. */
struct policy_version {
	struct policy policy;
	unsigned number, users;
};

static struct {
	pthread_mutex_t lock;
	struct flow *first;
	unsigned counts[FLOW_KIND_COUNT];
	struct policy_version *current;
	_Atomic unsigned number;
	pthread_attr_t attributes;
	sigset_t while_waiting;
} flows = { .lock = PTHREAD_MUTEX_INITIALIZER };

static void interrupt(int number)
{
}

void flows_init(void)
{
	sigset_t wake_up;

	/*
	 * The signal is unblocked only inside ppoll(), so it cannot be lost between check and wait.
	 */
	sigemptyset(&wake_up);
	sigaddset(&wake_up, WAKE_SIGNAL);
	sigprocmask(SIG_BLOCK, &wake_up, &flows.while_waiting);
	sigaction(WAKE_SIGNAL, &(struct sigaction){ .sa_handler = interrupt }, NULL);
	pthread_attr_init(&flows.attributes);
	pthread_attr_setstacksize(&flows.attributes, STACK_SIZE);
	pthread_attr_setdetachstate(&flows.attributes, PTHREAD_CREATE_DETACHED);
}

/* Call with the lock held. */
static void replace_version(struct policy_version **held, struct policy_version *next)
{
	if (next)
		next->users++;
	if (*held && --(*held)->users == 0) {
		policy_free(&(*held)->policy);
		free(*held);
	}
	*held = next;
}

static bool wake_outdated_flows(void)
{
	bool any = false;

	pthread_mutex_lock(&flows.lock);
	for (const struct flow *flow = flows.first; flow; flow = flow->next) {
		if (flow->applied_version != flows.number) {
			pthread_kill(flow->thread, WAKE_SIGNAL);
			any = true;
		}
	}
	pthread_mutex_unlock(&flows.lock);
	return any;
}

bool flows_set_policy(struct policy *policy)
{
	const deadline_t deadline = deadline_in(POLICY_APPLY_TIMEOUT);
	struct policy_version *version = allocate(sizeof *version);

	*version = (struct policy_version){ *policy, flows.number + 1, 0 };
	*policy = (struct policy){ 0 };
	pthread_mutex_lock(&flows.lock);
	replace_version(&flows.current, version);
	flows.number = version->number;
	pthread_mutex_unlock(&flows.lock);
	/*
	 * Policy changes are rare. Polling here saves every flow from taking a lock at each wait.
	 */
	while (wake_outdated_flows()) {
		if (deadline_left(deadline) == 0)
			return false;
		poll(NULL, 0, 1);
	}
	return true;
}

static void *run(void *argument)
{
	struct flow *flow = argument;

	flow->job(flow, flow->argument);
	pthread_mutex_lock(&flows.lock);
	*flow->link = flow->next;
	if (flow->next)
		flow->next->link = flow->link;
	flows.counts[flow->kind]--;
	replace_version(&flow->version, NULL);
	pthread_mutex_unlock(&flows.lock);
	tenant_release_thread();
	free(flow);
	return NULL;
}

int flow_start(enum flow_kind kind, flow_job *job, void *argument, struct error *err)
{
	if (tenant_take_thread(err) < 0)
		return -1;

	struct flow *flow = allocate(sizeof *flow);

	/* The lock keeps the thread from exiting before it is on the list. */
	pthread_mutex_lock(&flows.lock);
	*flow = (struct flow){
		.next = flows.first,
		.link = &flows.first,
		.kind = kind,
		.applied_version = flows.number,
		.job = job,
		.argument = argument,
	};
	replace_version(&flow->version, flows.current);

	const bool started = flows.counts[kind] < limits[kind].count &&
			     pthread_create(&flow->thread, &flows.attributes, run, flow) == 0;

	if (started) {
		if (flow->next)
			flow->next->link = &flow->next;
		flows.first = flow;
		flows.counts[kind]++;
	} else {
		replace_version(&flow->version, NULL);
		free(flow);
	}
	pthread_mutex_unlock(&flows.lock);
	if (started)
		return 0;
	tenant_release_thread();
	return fail(err, STATUS_NO_CAPACITY, "the sandbox has too many concurrent %s",
		    limits[kind].plural);
}

const struct policy *flow_policy(const struct flow *flow)
{
	return &flow->version->policy;
}

unsigned flow_policy_number(const struct flow *flow)
{
	return flow->version->number;
}

struct policy_verdict flow_decide(const struct flow *flow, const struct policy_query *query)
{
	return policy_decide(flow_policy(flow), &config.open_ranges, query);
}

void grant_hold(struct flow *flow, struct grant *grant, const struct policy_query *query)
{
	struct policy_query copy = *query;

	copy.name = copy_optional(query->name);
	copy.method = copy_optional(query->method);
	copy.target = copy_optional(query->target);
	grant_release(flow, grant);
	*grant = (struct grant){ .next = flow->grants, .query = copy, .held = true };
	flow->grants = grant;
}

void grant_release(struct flow *flow, struct grant *grant)
{
	struct grant **link = &flow->grants;

	if (!grant->held)
		return;
	while (*link != grant)
		link = &(*link)->next;
	*link = grant->next;
	free_pointer(&grant->query.name);
	free_pointer(&grant->query.method);
	free_pointer(&grant->query.target);
	*grant = (struct grant){ 0 };
}

/*
 * Switches to the current policy and checks every grant again. Returns whether the policy was new.
 */
static bool apply_new_policy(struct flow *flow)
{
	if (flow->version->number == flows.number)
		return false;
	pthread_mutex_lock(&flows.lock);
	replace_version(&flow->version, flows.current);
	pthread_mutex_unlock(&flows.lock);
	for (struct grant *grant = flow->grants; grant; grant = grant->next) {
		struct policy_verdict verdict = flow_decide(flow, &grant->query);

		if (verdict.allowed && grant->query.protocol == PROTOCOL_TLS &&
		    policy_intercepts(flow_policy(flow), &grant->query))
			verdict = (struct policy_verdict){
				.rule = "the new policy requires TLS interception"
			};
		if (!verdict.allowed && !grant->revoked) {
			grant->revoked = true;
			egress_log_verdict(&grant->query, &verdict);
		}
	}
	return true;
}

void flow_poll(struct flow *flow, struct pollfd *fds, size_t count, deadline_t deadline)
{
	const int left = deadline_left(deadline);
	const struct timespec timeout = { left / 1000, left % 1000 * 1000000L };

	for (size_t i = 0; i < count; i++)
		fds[i].revents = 0;
	if (apply_new_policy(flow))
		return;
	/*
	 * Report the policy as applied only now that the caller has had a chance to close what was
	 * revoked.
	 */
	flow->applied_version = flow->version->number;
	ppoll(fds, count, left < 0 ? NULL : &timeout, &flows.while_waiting);
	apply_new_policy(flow);
}

int flow_wait(struct flow *flow, int fd, short events, deadline_t deadline)
{
	struct pollfd one = { .fd = fd, .events = events };

	for (;;) {
		errno = flow->connecting_grant && flow->connecting_grant->revoked ? ECANCELED
			: deadline_left(deadline) == 0				  ? ETIMEDOUT
										  : 0;
		if (one.revents && errno != ECANCELED)
			return 0;
		if (errno)
			return -1;
		flow_poll(flow, &one, 1, deadline);
	}
}
