/* Tests how network policies are parsed and written, and what they allow. */
#include "unit.h"

#include <string.h>

#include "base/text.h"
#include "policy/decide.h"
#include "policy/path_prefix.h"

static int parse(const char *json, struct policy *policy, struct error *err)
{
	autobuf struct buf text = { 0 };

	buf_add_string(&text, json);
	return policy_parse(&text, policy, err);
}

/* RULES is a list of words. Each is a host to allow, a host to deny if it starts with '!', or a
 * host to exempt from interception if it starts with '~'. The word "on" intercepts all TLS. */
static void build_policy(const char *rules, struct policy *policy)
{
	autolist struct list words = { 0 };

	list_split(&words, rules, " ");
	for (size_t i = 0; i < words.count; i++) {
		const char *word = words.items[i];
		struct rules *list = *word == '!'   ? &policy->deny
				     : *word == '~' ? &policy->exempt
						    : &policy->allow;

		if (same(word, "on"))
			policy->interception = INTERCEPT_ON;
		else
			assert_int_equal(
				rules_add_host(list, word + (list != &policy->allow), NULL), 0);
	}
}

struct example {
	const char *rules;
	enum protocol protocol;
	const char *name;
	enum address_source provenance;
	const char *address;
	uint16_t port;
	const char *rule;
};

static void check(const struct example *example, const char *opened)
{
	for (; example->rules; example++) {
		struct policy_query query = { example->protocol, example->name, example->provenance,
					      .port = example->port };
		autopolicy struct policy policy = { 0 };
		struct open_ranges open_ranges;

		build_policy(example->rules, &policy);
		assert_int_equal(open_ranges_parse(opened, &open_ranges, NULL), 0);
		assert_true(!example->address ||
			    address_parse_loosely(example->address, &query.address));

		const struct policy_verdict verdict = policy_decide(&policy, &open_ranges, &query);

		assert_string_equal(verdict.rule, example->rule);
		assert_int_equal(verdict.allowed, starts_with(example->rule, "allow"));
	}
}

TEST(a_name_opens_only_itself_on_its_ports_at_addresses_that_we_resolved)
{
	check((const struct example[]){ { "A.test.", PROTOCOL_HTTPS, "a.test", ADDRESS_RESOLVED,
					  "192.0.2.1", 443, "allow a.test" },
					{ "a.test", PROTOCOL_HTTPS, "a.test", ADDRESS_FROM_GUEST,
					  "192.0.2.1", 443, "default deny" },
					{ "a.test", PROTOCOL_HTTP, "a.test", ADDRESS_NONE, NULL,
					  443, "default deny" },
					{ "a.test", PROTOCOL_TCP, "a.test", ADDRESS_RESOLVED,
					  "192.0.2.1", 443, "default deny" },
					{ "a.test:22", PROTOCOL_TCP, "a.test", ADDRESS_RESOLVED,
					  "192.0.2.1", 22, "allow a.test:22" },
					{ "*.a.test", PROTOCOL_DNS, "x.y.a.test", ADDRESS_NONE,
					  NULL, 0, "allow *.a.test" },
					{ "*.a.test", PROTOCOL_DNS, "a.test", ADDRESS_NONE, NULL, 0,
					  "default deny" },
					{ "*.a.test", PROTOCOL_DNS, "evila.test", ADDRESS_NONE,
					  NULL, 0, "default deny" },
					{ "192.0.2.0/24", PROTOCOL_DNS, "a.test", ADDRESS_NONE,
					  NULL, 0, "default deny" },
					{ 0 } },
	      NULL);
}

TEST(a_deny_comes_before_an_allow)
{
	check((const struct example[]){ { "*.a.test !x.a.test", PROTOCOL_DNS, "x.a.test",
					  ADDRESS_NONE, NULL, 0, "deny x.a.test" },
					{ "public !a.test", PROTOCOL_TLS, "a.test",
					  ADDRESS_FROM_GUEST, "192.0.2.1", 8443, "deny a.test" },
					{ "a.test !192.0.2.0/24", PROTOCOL_HTTPS, "a.test",
					  ADDRESS_RESOLVED, "192.0.2.1", 443, "deny 192.0.2.0/24" },
					{ "a.test !192.0.2.0/24", PROTOCOL_HTTPS, "a.test",
					  ADDRESS_RESOLVED, "64:ff9b::c000:201", 443,
					  "deny 192.0.2.0/24" },
					{ "a.test !a.test:22", PROTOCOL_DNS, "a.test", ADDRESS_NONE,
					  NULL, 0, "allow a.test" },
					{ 0 } },
	      NULL);
}

/* Each case has rules and the deciding rule, for a.test at an address that the gateway resolved. */
static void check_resolved(enum protocol protocol, uint16_t port, const char *const cases[][2])
{
	for (; **cases; cases++)
		check((const struct example[]){ { (*cases)[0], protocol, "a.test", ADDRESS_RESOLVED,
						  "192.0.2.1", port, (*cases)[1] },
						{ 0 } },
		      NULL);
}

TEST(udp_needs_a_rule_for_udp_or_for_the_address)
{
	check_resolved(PROTOCOL_UDP, 123,
		       (const char *const[][2]){ { "a.test a.test:123", "default deny" },
						 { "udp://a.test:124", "default deny" },
						 { "udp://a.test:123", "allow udp://a.test:123" },
						 { "192.0.2.0/24:123", "allow 192.0.2.0/24:123" },
						 { "udp://a.test:123 !a.test", "deny a.test" },
						 { "public !udp://public", "deny udp://public" },
						 { 0 } });
	check_resolved(
		PROTOCOL_TCP, 123,
		(const char *const[][2]){ { "udp://a.test:123 udp://public", "default deny" },
					  { "public !udp://public", "allow public" },
					  { 0 } });
}

#define NEEDS_EXEMPTION "QUIC would bypass TLS interception; to allow it, use --no-intercept a.test"

TEST(quic_passes_only_where_tls_would_not_be_checked)
{
	check_resolved(
		PROTOCOL_QUIC, 443,
		(const char *const[][2]){
			{ "a.test ~a.test", "default deny" },
			{ "udp://a.test:443", NEEDS_EXEMPTION },
			{ "udp://a.test:443 ~192.0.2.1", NEEDS_EXEMPTION },
			{ "udp://a.test:443 ~a.test", "allow udp://a.test:443" },
			{ "public", "allow public" },
			{ "public a.test", NEEDS_EXEMPTION },
			{ "public on", NEEDS_EXEMPTION },
			{ "public on ~192.0.2.1", "allow public" },
			{ "public ~public !b.test", "QUIC would bypass the rule 'deny b.test'" },
			{ "public !b.test:22", "allow public" },
			{ 0 } });
}

TEST(any_rule_for_a_host_allows_ping)
{
	check_resolved(
		PROTOCOL_ICMP, 0,
		(const char *const[][2]){ { "b.test", "default deny" },
					  { "udp://a.test:123", "allow udp://a.test:123" },
					  { "192.0.2.1:22 !a.test:22", "allow 192.0.2.1:22" },
					  { "public !udp://public", "allow public" },
					  { "public !a.test", "deny a.test" },
					  { 0 } });
}

TEST(guardrails_hold_in_every_spelling)
{
	static const char *const loopbacks[] = {
		"127.0.0.1",	      "127.1",		 "0x7f.1",
		"2130706433",	      "0177.0.0.1",	 "::1",
		"[::ffff:127.0.0.1]", "64:ff9b::7f00:1", "2002:7f00:1::",
	};

	for (size_t i = 0; i < COUNT(loopbacks); i++)
		check((const struct example[]){ { "public a.test=127.0.0.0/8 127.0.0.0/8 ::1",
						  PROTOCOL_HTTP, "a.test", ADDRESS_RESOLVED,
						  loopbacks[i], 80, "guardrail: loopback" },
						{ 0 } },
		      NULL);
}

TEST(a_private_range_opens_only_to_a_rule_that_means_it)
{
	check((const struct example[]){ { "a.test public 0.0.0.0/0", PROTOCOL_HTTPS, "a.test",
					  ADDRESS_RESOLVED, "10.1.2.3", 443, "guardrail: private" },
					{ "10.1.0.0/16", PROTOCOL_TCP, NULL, ADDRESS_FROM_GUEST,
					  "10.1.2.3", 22, "allow 10.1.0.0/16" },
					{ "a.test=10.1.0.0/16", PROTOCOL_HTTPS, "a.test",
					  ADDRESS_RESOLVED, "10.1.2.3", 443,
					  "allow a.test=10.1.0.0/16" },
					{ "a.test=10.1.0.0/16 b.test", PROTOCOL_HTTPS, "b.test",
					  ADDRESS_RESOLVED, "10.1.2.3", 443, "guardrail: private" },
					{ "[fd00::/8]:22", PROTOCOL_TCP, NULL, ADDRESS_FROM_GUEST,
					  "fd00::1", 22, "allow [fd00::/8]:22" },
					{ "public", PROTOCOL_TCP, NULL, ADDRESS_FROM_GUEST,
					  "127.0.0.2", 22, "guardrail: loopback" },
					{ "127.0.0.2", PROTOCOL_TCP, NULL, ADDRESS_FROM_GUEST,
					  "127.0.0.2", 22, "allow 127.0.0.2" },
					{ "127.0.0.1", PROTOCOL_TCP, NULL, ADDRESS_FROM_GUEST,
					  "127.0.0.1", 22, "guardrail: loopback" },
					{ 0 } },
	      "127.0.0.2");
}

TEST(a_path_that_servers_could_read_differently_is_not_allowed_and_is_denied)
{
	static const char *const escapes[] = { "/api/../x",	    "/api/%2e%2e/x", "/api/..;/x",
					       "/api/%252e%252e/x", "/api/..\\x",    "/api/%00" };
	static const char *const disguises[] = { "/API/x", "//api", "/%61pi/x", "/api;v=1/x",
						 "/x/../api" };

	assert_true(path_is_under("/api", "/api/"));
	assert_true(path_is_under("/api/a%2fb?q=/../", "/api"));
	assert_false(path_is_under("/apis", "/api"));
	assert_false(path_might_be_under("/apis/api", "/api"));
	for (size_t i = 0; i < COUNT(escapes); i++)
		assert_false(path_is_under(escapes[i], "/api"));
	for (size_t i = 0; i < COUNT(disguises); i++) {
		assert_false(path_is_under(disguises[i], "/api"));
		assert_true(path_might_be_under(disguises[i], "/api"));
	}
}

TEST(a_host_that_is_not_clear_is_refused)
{
	static const char *const hosts[] = {
		"",
		"*",
		"a*.test",
		"a..test",
		"host",
		"https://a.test",
		"udp://a.test",
		"udp://a.test:53",
		"udp://udp://a.test:1",
		"udp://",
		"a.test/path",
		"a.test:0",
		"a.test:65536",
		"a.test:",
		"192.0.2.1/24",
		"192.0.2",
		"0x7f.1",
		"010.0.0.1",
		"192.0.2.0/33",
		"a.test=",
		"a.test:1=10.0.0.0/8:2",
		"b\xc3\xbc.test",
	};

	for (size_t i = 0; i < COUNT(hosts); i++) {
		autorule struct rule rule;

		assert_string_equal(rule_parse(hosts[i], &rule, NULL) < 0 ? "refused" : hosts[i],
				    "refused");
	}
}

TEST(a_policy_is_written_as_it_was_read)
{
	static const char json[] =
		"{\"version\":\"v1\",\"egress\":{\"default_action\":\"allow\",\"allow\":[{\"domain\":\"a.test\","
		"\"resolves_to\":\"10.0.0.0/8\",\"ports\":[1,2],\"methods\":[\"GET\"],\"path_prefix\":\"/a\"},{\"public\":true}],"
		"\"deny\":[{\"ip\":\"2001:db8::1\"},{\"cidr\":\"192.0.2.0/24\"}]},\"tls_interception\":\"on\","
		"\"tls_interception_exemptions\":[{\"wildcard_domain\":\"*.b.test\"}]}";
	autopolicy struct policy policy = { 0 };
	autobuf struct buf text = { 0 };

	assert_int_equal(parse(json, &policy, NULL), 0);

	autojson struct json *value = policy_to_json(&policy);

	json_write(&text, value);
	assert_string_equal(buf_string(&text), json);
}

TEST(a_mistake_in_a_policy_has_its_place)
{
	static const char *const cases[][2] = {
		{ "{}", "egress: missing" },
		{ "{\"egress\":{\"default_action\":\"deny\",\"denny\":[]}}",
		  "egress.denny: unknown field" },
		{ "{\"egress\":{\"default_action\":\"deny\",\"deny\":[{\"ip\":\"::1\"},{\"domain\":1}]}}",
		  "egress.deny[1].domain: expected a string" },
		{ "{\"egress\":{\"default_action\":\"deny\",\"allow\":[{\"ports\":[1]}]}}",
		  "egress.allow[0]: needs exactly one" },
		{ "{\"egress\":{\"default_action\":\"deny\",\"allow\":[{\"public\":true,\"ports\":[]}]}}",
		  "egress.allow[0].ports: the list is empty" },
		{ "{\"egress\":{\"default_action\":\"deny\",\"allow\":[{\"public\":true,\"protocol\":\"sctp\"}]}}",
		  "egress.allow[0].protocol: can only be" },
		{ "{\"egress\":{\"default_action\":\"deny\",\"allow\":[{\"public\":true,\"protocol\":\"udp\",\"methods\":[\"GET\"]}]}}",
		  "egress.allow[0]: a UDP rule cannot have methods" },
	};

	for (size_t i = 0; i < COUNT(cases); i++) {
		autopolicy struct policy policy = { 0 };
		struct error err;

		assert_int_equal(parse(cases[i][0], &policy, &err), -1);
		assert_memory_equal(err.text, cases[i][1], strlen(cases[i][1]));
		assert_int_equal(policy.deny.count, 0);
	}
}

#define POLICY_WITH_RULES(rule) \
	"{\"egress\":{\"default_action\":\"deny\"},\"network_credential_rules\":[" rule "]}"
#define CREDENTIAL_RULE(id, destination, header, secret, methods) \
	"{\"rule_id\":\"" id "\",\"destination\":{\"exact_host\":" destination "}," \
	"\"credential_header_bindings\":[{\"header_name\":\"" header "\"," \
	"\"credential_reference_id\":\"" secret "\"}],\"supported_http_methods\":[" methods "]}"
#define VALID_RULE \
	CREDENTIAL_RULE("a", "\"A.test\",\"path_prefix\":\"/v1\"", "X-Key", "ONE", "\"GET\"")

static void the_first_credential_rule_that_matches_gives_a_header(void **state)
{
	autopolicy struct policy policy;
	const struct credential_rules *rules = &policy.credentials;
	struct error err;

	assert_int_equal(parse(POLICY_WITH_RULES(VALID_RULE "," CREDENTIAL_RULE(
				       "b", "\"a.test\"", "x-key", "TWO", "\"GET\",\"POST\"")),
			       &policy, &err),
			 0);
	assert_string_equal(
		credential_rules_find_secret(rules, "a.test", 443, "GET", "/v1/x", "X-KEY"), "ONE");
	assert_string_equal(
		credential_rules_find_secret(rules, "a.test", 443, "POST", "/v1", "x-key"), "TWO");
	assert_string_equal(
		credential_rules_find_secret(rules, "a.test", 443, "GET", "/v1/../x", "x-key"),
		"TWO");
	assert_null(credential_rules_find_secret(rules, "a.test", 443, "PUT", "/v1", "x-key"));
	assert_null(credential_rules_find_secret(rules, "a.test", 8443, "GET", "/v1", "x-key"));
	assert_null(credential_rules_find_secret(rules, "b.test", 443, "GET", "/v1", "x-key"));
	assert_null(
		credential_rules_find_secret(rules, "a.test", 443, "GET", "/v1", "authorization"));
}

static void a_mistake_in_a_credential_rule_is_named(void **state)
{
	static const char *const cases[][2] = {
		{ POLICY_WITH_RULES("{}"), "[0]: rule_id: missing" },
		{ POLICY_WITH_RULES("7"), "[0]: expected an object" },
		{ POLICY_WITH_RULES(VALID_RULE "," VALID_RULE),
		  "[1]: rule_id: already used by an earlier rule" },
		{ POLICY_WITH_RULES(CREDENTIAL_RULE("a", "\"*.a.test\"", "x", "K", "\"GET\"")),
		  "wildcard" },
		{ POLICY_WITH_RULES(
			  CREDENTIAL_RULE("a", "\"a.test\",\"port\":0", "x", "K", "\"GET\"")),
		  "port: " },
		{ POLICY_WITH_RULES(
			  CREDENTIAL_RULE("a", "\"a.test\",\"path\":\"/\"", "x", "K", "\"GET\"")),
		  "path: unknown" },
		{ POLICY_WITH_RULES(CREDENTIAL_RULE("a", "\"a.test\"", "Host", "K", "\"GET\"")),
		  "'host' is not a header" },
		{ POLICY_WITH_RULES(CREDENTIAL_RULE("a", "\"a.test\"", "x", "K+acme", "\"GET\"")),
		  "not a valid secret name" },
		{ POLICY_WITH_RULES(CREDENTIAL_RULE("a", "\"a.test\"", "x", "K", "\"TRACE\"")),
		  "methods: expected" },
		{ POLICY_WITH_RULES(CREDENTIAL_RULE("a", "\"a.test\"", "x", "K", "")),
		  "methods: the list is empty" },
	};

	for (size_t i = 0; i < COUNT(cases); i++) {
		autopolicy struct policy policy;
		struct error err;

		assert_int_equal(parse(cases[i][0], &policy, &err), -1);
		assert_non_null(strstr(err.text, cases[i][1]));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(
			a_name_opens_only_itself_on_its_ports_at_addresses_that_we_resolved),
		cmocka_unit_test(a_deny_comes_before_an_allow),
		cmocka_unit_test(udp_needs_a_rule_for_udp_or_for_the_address),
		cmocka_unit_test(quic_passes_only_where_tls_would_not_be_checked),
		cmocka_unit_test(any_rule_for_a_host_allows_ping),
		cmocka_unit_test(guardrails_hold_in_every_spelling),
		cmocka_unit_test(a_private_range_opens_only_to_a_rule_that_means_it),
		cmocka_unit_test(
			a_path_that_servers_could_read_differently_is_not_allowed_and_is_denied),
		cmocka_unit_test(a_host_that_is_not_clear_is_refused),
		cmocka_unit_test(a_policy_is_written_as_it_was_read),
		cmocka_unit_test(a_mistake_in_a_policy_has_its_place),
		cmocka_unit_test(the_first_credential_rule_that_matches_gives_a_header),
		cmocka_unit_test(a_mistake_in_a_credential_rule_is_named),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
