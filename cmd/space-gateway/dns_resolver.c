#include "dns_resolver.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/id.h"
#include "base/io.h"
#include "base/text.h"
#include "config.h"
#include "ratelimit.h"
#include "tenant_limits.h"
#include "upstream_connect.h"

#define CACHE_SLOTS 512
#define MAX_TTL 60
#define NEGATIVE_TTL 1
#define ATTEMPTS 2
#define ATTEMPT_TIMEOUT SECONDS(2)
/* How long to wait for the IPv6 answer once the IPv4 addresses have arrived. */
#define IPV6_GRACE_MS 50

enum {
	IPV4,
	IPV6,
	FAMILIES
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct entry {
	char *name;
	struct dns_answer answer;
	deadline_t expires;
} cache[CACHE_SLOTS];

static void add_address(struct dns_answer *answer, const struct address *address)
{
	if (answer->count < DNS_MAX_ADDRESSES)
		answer->addresses[answer->count++] = *address;
}

static void search_hosts(const char *name, struct dns_answer answers[FAMILIES])
{
	for (size_t i = 0; i < config.hosts.count; i++) {
		autofree char *line =
			copy_bytes(config.hosts.items[i], strcspn(config.hosts.items[i], "#"));
		autolist struct list words = { 0 };
		struct address address;

		lower_case(line);
		list_split(&words, line, " \t");
		if (list_has(&words, name) && address_parse(words.items[0], &address))
			add_address(&answers[address_is_v4(&address) ? IPV4 : IPV6], &address);
	}
}

static void query_over_tcp(struct flow *flow, const struct endpoint *resolver,
			   const struct dns_query *query, struct dns_answer *answer)
{
	const deadline_t deadline = deadline_in(ATTEMPT_TIMEOUT);
	struct channel channel = CHANNEL(upstream_connect_start(resolver, SOCK_STREAM));
	autobuf struct buf message = { 0 };

	dns_write_query(&message, query);
	dns_frame(&channel.out, &message);
	while (channel.fd >= 0 && !dns_unframe(&channel.in, &message) && !channel.read_ended &&
	       channel_await(flow, &channel, deadline) == 0)
		;
	*answer = (struct dns_answer){ .code = ns_r_servfail, .ttl = MAX_TTL };
	dns_read_answer(&message, query, answer);
	channel_close(&channel, true);
}

static bool is_final(const struct dns_answer *answer)
{
	return answer->code == ns_r_noerror || answer->code == ns_r_nxdomain;
}

/* Uses a new socket each time, so that a forger has to guess the port as well as the ID. */
static void query_resolver(struct flow *flow, const struct endpoint *resolver, const char *name,
			   struct dns_answer answers[FAMILIES])
{
	struct dns_query queries[FAMILIES] = { { .type = ns_t_a }, { .type = ns_t_aaaa } };
	autoclose int fd = upstream_connect_start(resolver, SOCK_DGRAM);
	deadline_t deadline = deadline_in(ATTEMPT_TIMEOUT);
	bool answered[FAMILIES] = { false };

	for (size_t i = 0; i < FAMILIES; i++) {
		autobuf struct buf message = { 0 };

		answers[i] = (struct dns_answer){ .code = ns_r_servfail, .ttl = MAX_TTL };
		random_bytes(&queries[i].id, sizeof queries[i].id);
		COPY_INTO(queries[i].name, name);
		dns_write_query(&message, &queries[i]);
		if (buf_send(&message, fd) < 0)
			return;
	}
	while (!(answered[IPV4] && answered[IPV6]) && deadline_left(deadline) &&
	       flow_wait(flow, fd, POLLIN, deadline) == 0) {
		autobuf struct buf message = { 0 };

		if (buf_read(&message, fd, 4096) < 0 && !errno_is_transient())
			return;
		for (size_t i = 0; i < FAMILIES; i++) {
			if (answered[i] || !dns_read_answer(&message, &queries[i], &answers[i]))
				continue;
			answered[i] = true;
			if (answers[i].truncated)
				query_over_tcp(flow, resolver, &queries[i], &answers[i]);
			if (i == IPV4 && answers[i].count)
				deadline = deadline_in(IPV6_GRACE_MS);
		}
	}
}

static int wait_for_ratelimit(struct flow *flow)
{
	static _Atomic uint64_t sandbox_reserved_until_us;
	const struct ratelimit sandbox = { 200, 200, &sandbox_reserved_until_us };
	const struct ratelimit tenant = { 2000, 2000, tenant_dns_ratelimit_state() };

	return ratelimit_wait(flow, &sandbox) < 0 ? -1 : ratelimit_wait(flow, &tenant);
}

static struct dns_answer look_up(struct flow *flow, const char *name)
{
	struct dns_answer answers[FAMILIES] = { { .ttl = NEGATIVE_TTL }, { .ttl = NEGATIVE_TTL } };
	struct dns_answer *all = &answers[IPV4];

	search_hosts(name, answers);
	if (!answers[IPV4].count && !answers[IPV6].count) {
		all->code = ns_r_servfail;
		for (size_t i = 0; i < ATTEMPTS * config.resolver_count && !is_final(all); i++) {
			if (wait_for_ratelimit(flow) < 0)
				return (struct dns_answer){ .code = ns_r_refused };
			query_resolver(flow, &config.resolvers[i % config.resolver_count], name,
				       answers);
		}
	}
	for (size_t i = 0; i < answers[IPV6].count; i++)
		add_address(all, &answers[IPV6].addresses[i]);
	all->code = all->count ? ns_r_noerror : is_final(all) ? all->code : ns_r_servfail;
	all->ttl = all->count && all->ttl > NEGATIVE_TTL ? all->ttl : NEGATIVE_TTL;
	return *all;
}

struct dns_answer dns_resolve(struct flow *flow, const char *name)
{
	struct entry *entry = &cache[text_hash(name) % CACHE_SLOTS];
	struct dns_answer answer;

	pthread_mutex_lock(&lock);

	const int left = entry->name && same(entry->name, name) ? deadline_left(entry->expires) : 0;

	answer = entry->answer;
	pthread_mutex_unlock(&lock);
	if (left) {
		answer.ttl = (uint32_t)left / 1000;
		return answer;
	}
	answer = look_up(flow, name);
	pthread_mutex_lock(&lock);
	free(entry->name);
	*entry = (struct entry){ copy_string(name), answer,
				 is_final(&answer) ? deadline_in(SECONDS(answer.ttl)) : 0 };
	pthread_mutex_unlock(&lock);
	return answer;
}

const char *dns_resolve_error(const struct dns_answer *answer)
{
	return answer->code == ns_r_refused    ? "the rate limit for DNS lookups has been reached"
	       : answer->code == ns_r_servfail ? "the DNS server failed or did not answer"
					       : "the host name does not resolve";
}
