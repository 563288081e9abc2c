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

/* A query to a resolver, and its response. */
struct question {
	struct dns_query query;
	bool answered;
	struct buf response;
	struct dns_answer answer;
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

static bool search_hosts(const char *name, struct dns_answer answers[FAMILIES])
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
	return answers[IPV4].count || answers[IPV6].count;
}

static bool take_response(struct question *question, struct buf *message)
{
	question->answer = (struct dns_answer){ .code = ns_r_servfail, .ttl = MAX_TTL };
	buf_free(&question->response);
	if (!dns_read_answer(message, &question->query, &question->answer))
		return false;
	buf_move(&question->response, message, message->size);
	return true;
}

static void query_over_tcp(struct flow *flow, const struct endpoint *resolver,
			   struct question *question)
{
	const deadline_t deadline = deadline_in(ATTEMPT_TIMEOUT);
	struct channel channel = CHANNEL(upstream_connect_start(resolver, SOCK_STREAM));
	autobuf struct buf message = { 0 };

	dns_write_query(&message, &question->query);
	dns_frame(&channel.out, &message);
	while (channel.fd >= 0 && !dns_unframe(&channel.in, &message) && !channel.read_ended &&
	       channel_await(flow, &channel, deadline) == 0)
		;
	take_response(question, &message);
	channel_close(&channel, true);
}

static bool is_final(ns_rcode code)
{
	return code == ns_r_noerror || code == ns_r_nxdomain;
}

/* Uses a new socket each time, so that a forger has to guess the port as well as the ID. */
static void query_resolver(struct flow *flow, const struct endpoint *resolver,
			   struct question *questions, size_t count)
{
	autoclose int fd = upstream_connect_start(resolver, SOCK_DGRAM);
	deadline_t deadline = deadline_in(ATTEMPT_TIMEOUT);
	size_t unanswered = count;

	items_each(question, questions, count) {
		autobuf struct buf message = { 0 };

		question->answered = false;
		question->answer = (struct dns_answer){ .code = ns_r_servfail, .ttl = MAX_TTL };
		random_bytes(&question->query.id, sizeof question->query.id);
		dns_write_query(&message, &question->query);
		if (buf_send(&message, fd) < 0)
			return;
	}
	while (unanswered && deadline_left(deadline) &&
	       flow_wait(flow, fd, POLLIN, deadline) == 0) {
		autobuf struct buf message = { 0 };

		if (buf_read(&message, fd, 4096) < 0 && !errno_is_transient())
			return;
		items_each(question, questions, count) {
			if (question->answered || !take_response(question, &message))
				continue;
			question->answered = true;
			unanswered--;
			if (question->answer.truncated)
				query_over_tcp(flow, resolver, question);
			if (question->query.type == ns_t_a && question->answer.count)
				deadline = deadline_in(IPV6_GRACE_MS);
		}
	}
}

static int wait_for_ratelimit(struct flow *flow)
{
	static _Atomic uint64_t sandbox_reserved_until_us;
	const struct ratelimit sandbox = { 200, 200, &sandbox_reserved_until_us };
	const struct ratelimit tenant = { 2000, 2000, tenant_ratelimit_state(TENANT_RATE_DNS) };

	return ratelimit_wait(flow, &sandbox) < 0 ? -1 : ratelimit_wait(flow, &tenant);
}

/*
 * Tries the resolvers until the first question has a final answer. Returns that answer's code, or
 * else a code as dns_resolve() does. The caller frees the responses.
 */
static ns_rcode ask_resolvers(struct flow *flow, const char *name, struct question *questions,
			      size_t count)
{
	items_each(question, questions, count)
		COPY_INTO(question->query.name, name);
	for (size_t i = 0; i < ATTEMPTS * config.resolver_count; i++) {
		if (wait_for_ratelimit(flow) < 0)
			return ns_r_refused;
		query_resolver(flow, &config.resolvers[i % config.resolver_count], questions,
			       count);
		if (is_final(questions->answer.code))
			return questions->answer.code;
	}
	return ns_r_servfail;
}

static struct dns_answer look_up(struct flow *flow, const char *name)
{
	struct dns_answer answers[FAMILIES] = { { .ttl = NEGATIVE_TTL }, { .ttl = NEGATIVE_TTL } };
	struct dns_answer *all = &answers[IPV4];

	if (!search_hosts(name, answers)) {
		struct question questions[FAMILIES] = { { .query.type = ns_t_a },
							{ .query.type = ns_t_aaaa } };
		const ns_rcode code = ask_resolvers(flow, name, questions, FAMILIES);

		for (size_t i = 0; i < FAMILIES; i++) {
			answers[i] = questions[i].answer;
			buf_free(&questions[i].response);
		}
		if (code == ns_r_refused)
			return (struct dns_answer){ .code = code };
		all->code = code;
	}
	for (size_t i = 0; i < answers[IPV6].count; i++)
		add_address(all, &answers[IPV6].addresses[i]);
	all->code = all->count ? ns_r_noerror : all->code;
	all->ttl = all->count && all->ttl > NEGATIVE_TTL ? all->ttl : NEGATIVE_TTL;
	return *all;
}

struct dns_records dns_resolve_records(struct flow *flow, const char *name, uint16_t type)
{
	struct question question = { .query.type = type };
	struct dns_records records = { .code = ask_resolvers(flow, name, &question, 1) };

	if (is_final(records.code) &&
	    !dns_read_records(&question.response, &question.query, MAX_TTL, &records))
		records.code = ns_r_servfail;
	buf_free(&question.response);
	/* A name in /etc/hosts exists, whatever the resolver says. */
	if (records.code != ns_r_noerror && records.code != ns_r_refused &&
	    search_hosts(name, (struct dns_answer[FAMILIES]){ 0 }))
		records.code = ns_r_noerror;
	return records;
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
				 is_final(answer.code) ? deadline_in(SECONDS(answer.ttl)) : 0 };
	pthread_mutex_unlock(&lock);
	return answer;
}

const char *dns_resolve_error(ns_rcode code)
{
	return code == ns_r_refused    ? "the rate limit for DNS lookups has been reached"
	       : code == ns_r_servfail ? "the DNS server failed or did not answer"
				       : "the host name does not resolve";
}
