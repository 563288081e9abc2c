/* Tests how a network policy is checked against a policy ceiling, and clipped to it. */
#include "unit.h"

#include "base/text.h"
#include "policy/ceiling.h"
#include "policy/decide.h"

/* WORD is a HOST, optionally followed by any number of ",METHOD" and by ",/PATH". */
static void add(struct rules *rules, const char *word)
{
	autolist struct list parts = { 0 };
	autorule struct rule rule;

	list_split(&parts, word, ",");
	assert_int_equal(rule_parse(parts.items[0], &rule, NULL), 0);
	for (size_t i = 1; i < parts.count; i++)
		if (*parts.items[i] == '/')
			rule.path_prefix = copy_string(parts.items[i]);
		else
			list_add(&rule.methods, parts.items[i]);
	assert_int_equal(rules_add(rules, &rule, NULL), 0);
}

/*
 * TEXT is a list of words. "all" allows by default, and "on" and "off" set TLS interception. Any
 * other word is a rule: to deny if it starts with '!', to exempt from interception if it starts
 * with '~', and otherwise to allow.
 */
static struct policy build_policy(const char *text)
{
	autolist struct list words = { 0 };
	struct policy policy = { 0 };

	list_split(&words, text, " ");
	for (size_t i = 0; i < words.count; i++) {
		const char *word = words.items[i];

		if (same(word, "all"))
			policy.default_allow = true;
		else if (same(word, "on") || same(word, "off"))
			policy.interception = same(word, "on") ? INTERCEPT_ON : INTERCEPT_OFF;
		else if (*word == '!' || *word == '~')
			add(*word == '!' ? &policy.deny : &policy.exempt, word + 1);
		else
			add(&policy.allow, word);
	}
	return policy;
}

static struct open_ranges open_ranges(void)
{
	struct open_ranges opened;

	assert_int_equal(open_ranges_parse("192.0.2.1 10.9.9.9", &opened, NULL), 0);
	return opened;
}

/*
 * Each row has a ceiling, a policy, and the part that the refusal names, or NULL if it is accepted.
 */
static const char *const examples[][3] = {
	{ "", "", NULL },
	{ "", "a.test", "allow a.test" },
	{ "a.test", "a.test !b.test", NULL },
	{ "a.test", "a.test b.test", "allow b.test" },
	{ "a.test", "*.a.test", "allow *.a.test" },
	{ "*.a.test", "x.a.test *.x.a.test *.a.test", NULL },
	{ "*.a.test", "a.test", "allow a.test" },
	{ "*.a.test", "xa.test", "allow xa.test" },
	{ "a.test", "203.0.113.1", "allow 203.0.113.1" },
	{ "a.test", "public", "allow public" },
	{ "a.test", "all", "default allow" },
	{ "public", "all a.test:22 *.a.test 203.0.113.0/24 0.0.0.0/0 ::/0", NULL },
	{ "all", "public", NULL },
	{ "0.0.0.0/0 ::/0", "a.test", "allow a.test" },

	{ "a.test", "a.test:443", "allow a.test:443" },
	{ "a.test:443", "a.test", "allow a.test" },
	{ "a.test:80 a.test:443", "a.test a.test:443", NULL },
	{ "public:443", "a.test:443 203.0.113.1:443", NULL },
	{ "public:443", "203.0.113.1", "allow 203.0.113.1" },
	{ "public:443", "all", "default allow" },

	{ "a.test,GET a.test,POST", "a.test,GET,POST,/v1", NULL },
	{ "a.test,GET", "a.test,GET,POST", "allow a.test GET,POST" },
	{ "a.test,GET", "a.test", "allow a.test" },
	{ "a.test,/v1", "a.test,/v1/x a.test,GET,/v1/", NULL },
	{ "a.test,/v1", "a.test,/v10", "allow a.test /v10" },
	{ "a.test,/v1", "a.test,GET", "allow a.test GET" },

	{ "203.0.113.0/24", "203.0.113.128/25", NULL },
	{ "203.0.113.0/25", "203.0.113.0/24", "allow 203.0.113.0/24" },
	{ "10.0.0.0/8", "10.1.0.0/16", NULL },
	{ "all", "10.1.0.0/16", "allow 10.1.0.0/16" },
	{ "0.0.0.0/0", "10.1.0.0/16", "allow 10.1.0.0/16" },
	{ "all ::/0", "fd00::/64", "allow fd00::/64" },
	{ "all ::/0", "64:ff9b::a01:1", "allow 64:ff9b::a01:1" },
	{ "all ::/0", "2002:a01:1::1", "allow 2002:a01:1::1" },
	{ "all", "127.0.0.1", "allow 127.0.0.1" },
	{ "all", "192.0.2.1", "allow 192.0.2.1" },
	{ "10.0.0.0/8", "10.9.9.9", "allow 10.9.9.9" },
	{ "192.0.2.1", "192.0.2.1", NULL },

	{ "a.test", "a.test=10.1.0.0/16", "allow a.test=10.1.0.0/16" },
	{ "all", "a.test=0.0.0.0/0", "allow a.test=0.0.0.0/0" },
	{ "all", "a.test=192.0.2.0/24", "allow a.test=192.0.2.0/24" },
	{ "a.test", "a.test=203.0.113.0/24", NULL },
	{ "*.a.test=10.0.0.0/8", "x.a.test=10.1.0.0/16 y.a.test", NULL },
	{ "a.test=10.1.0.0/16", "a.test=10.0.0.0/8", "allow a.test=10.0.0.0/8" },
	{ "public 10.0.0.0/8", "a.test=10.1.0.0/16", NULL },
	{ "public 10.0.0.0/8", "a.test=10.9.0.0/16", "allow a.test=10.9.0.0/16" },
	{ "10.0.0.0/8", "a.test=10.1.0.0/16", "allow a.test=10.1.0.0/16" },

	{ "a.test:443", "udp://a.test:443", "allow udp://a.test:443" },
	{ "udp://a.test:443", "a.test:443", "allow a.test:443" },
	{ "udp://*.a.test:22 10.0.0.0/8", "udp://x.a.test:22 udp://10.1.0.0/16", NULL },
	{ "udp://public", "udp://a.test:22 203.0.113.200", "allow 203.0.113.200" },
	{ "udp://a.test:443", "udp://a.test:443 ~a.test", "exempt a.test" },

	{ "a.test", "a.test off", "tls_interception off" },
	{ "a.test", "a.test ~a.test", "exempt a.test" },
	{ "*.a.test", "*.a.test ~x.a.test", "exempt x.a.test" },
	{ "a.test", "a.test ~public", "exempt public" },
	{ "a.test b.test", "a.test ~b.test", NULL },
	{ "*.a.test ~x.a.test", "*.a.test ~x.a.test", NULL },
	{ "a.test ~a.test", "a.test off", NULL },
	{ "a.test off", "a.test off ~a.test", NULL },
	{ "all", "a.test off ~a.test", NULL },
	{ "all a.test=10.1.0.0/16", "a.test=10.1.0.0/16 off", "tls_interception off" },
	{ "all !a.test,POST", "all off", "tls_interception off" },
	{ "all on", "all off", "tls_interception off" },
	{ "all on", "all ~a.test", "exempt a.test" },
};

static void a_policy_is_refused_for_the_rule_that_goes_beyond(void **state)
{
	const struct open_ranges opened = open_ranges();

	for (size_t i = 0; i < COUNT(examples); i++) {
		autopolicy struct policy outer = build_policy(examples[i][0]);
		autopolicy struct policy inner = build_policy(examples[i][1]);
		autofree char *expected =
			examples[i][2]
				? format_string("'%s' exceeds the policy ceiling", examples[i][2])
				: copy_string("");
		struct error err = { 0 };

		ceiling_enforce(&(struct ceiling){ &outer, &opened }, &inner, &err);
		if (!same(err.text, expected))
			print_error("%s under %s\n", examples[i][1], examples[i][0]);
		assert_string_equal(err.text, expected);
	}
}

static char *policy_as_json(const struct policy *policy)
{
	autojson struct json *value = policy_to_json(policy);
	autobuf struct buf text = { 0 };

	json_write(&text, value);
	return copy_string(buf_string(&text));
}

static void clipping_keeps_what_both_allow_and_adds_the_denies(void **state)
{
	static const char *const cases[][3] = {
		{ "a.test", "a.test b.test !c.test", "a.test !c.test" },
		{ "a.test b.test:22 10.0.0.0/8", "all", "a.test b.test:22" },
		{ "x.a.test,GET b.test", "*.a.test off", "x.a.test,GET" },
		{ "a.test", "a.test ~a.test", "a.test" },
		{ "all on !a.test !b.test", "public !b.test off", "public !b.test !a.test on" },
	};
	const struct open_ranges opened = open_ranges();

	for (size_t i = 0; i < COUNT(cases); i++) {
		autopolicy struct policy outer = build_policy(cases[i][0]);
		autopolicy struct policy inner = build_policy(cases[i][1]);
		autopolicy struct policy wanted = build_policy(cases[i][2]);

		ceiling_clip(&(struct ceiling){ &outer, &opened }, &inner);

		autofree char *got = policy_as_json(&inner);
		autofree char *expected = policy_as_json(&wanted);

		assert_string_equal(got, expected);
	}
}

static size_t pick(size_t *number, size_t count)
{
	const size_t chosen = *number % count;

	*number /= count;
	return chosen;
}

/* Enumerates every combination of the values below. Returns false once NUMBER is past the last. */
static bool nth_query(size_t number, struct policy_query *query)
{
	static const char *const names[] = { NULL, "a.test", "x.a.test", "b.test" };
	static const char *const addresses[] = { "203.0.113.200", "10.1.0.1", "10.9.9.9",
						 "192.0.2.1", "64:ff9b::a01:1" };
	static const char *const requests[][2] = { { "GET", "/v1/x" }, { "POST", "/v10" } };
	static const uint16_t ports[] = { 22, 80, 443 };
	const size_t address = pick(&number, COUNT(addresses));
	const char *const *request = requests[pick(&number, COUNT(requests))];

	*query = (struct policy_query){ .is_host_address = address == 2 || address == 3 };
	query->name = names[pick(&number, COUNT(names))];
	query->port = ports[pick(&number, COUNT(ports))];
	query->protocol = (enum protocol)pick(&number, PROTOCOL_COUNT);
	query->address_source = pick(&number, 2) ? ADDRESS_FROM_GUEST : ADDRESS_RESOLVED;
	address_parse(addresses[address], &query->address);
	if (query->protocol == PROTOCOL_DNS)
		query->address_source = ADDRESS_NONE;
	if (query->protocol == PROTOCOL_HTTP || query->protocol == PROTOCOL_HTTPS) {
		query->method = request[0];
		query->target = request[1];
	}
	return number == 0;
}

/*
 * Clips each example's policy to each example's ceiling, and checks the result with the gateway's
 * own policy_decide().
 */
static void a_clipped_policy_admits_only_what_both_did(void **state)
{
	const struct open_ranges opened = open_ranges();
	struct policy_query query;
	size_t admitted = 0;

	for (size_t pair = 0; pair < COUNT(examples) * COUNT(examples); pair++) {
		const char *above = examples[pair / COUNT(examples)][0];
		const char *below = examples[pair % COUNT(examples)][1];
		autopolicy struct policy outer = build_policy(above);
		autopolicy struct policy before = build_policy(below);
		autopolicy struct policy after = build_policy(below);
		const struct ceiling ceiling = { &outer, &opened };

		ceiling_clip(&ceiling, &after);
		assert_int_equal(ceiling_enforce(&ceiling, &after, NULL), 0);
		for (size_t i = 0;
		     (after.allow.count || after.default_allow) && nth_query(i, &query); i++) {
			if (!policy_decide(&after, &opened, &query).allowed)
				continue;
			admitted++;
			/* Exemptions are limited separately, so QUIC need only be allowed as UDP.
			 */
			if (query.protocol == PROTOCOL_QUIC)
				query.protocol = PROTOCOL_UDP;

			const bool by_both = policy_decide(&outer, &opened, &query).allowed &&
					     policy_decide(&before, &opened, &query).allowed;

			if (!by_both)
				print_error("%s under %s: question %zu\n", below, above, i);
			assert_true(by_both);
		}
	}
	assert_true(admitted > 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_policy_is_refused_for_the_rule_that_goes_beyond),
		cmocka_unit_test(clipping_keeps_what_both_allow_and_adds_the_denies),
		cmocka_unit_test(a_clipped_policy_admits_only_what_both_did),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
