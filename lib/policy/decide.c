#include "policy/decide.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "policy/path_prefix.h"
#include "policy/service_name.h"

const char *const protocol_names[PROTOCOL_COUNT] = { "dns", "http", "https", "tls",
						     "tcp", "udp",  "quic",  "icmp" };

/* A query, with its address unwrapped and classified by the guardrails. */
struct facts {
	const struct policy_query *query;
	struct address address;
	struct address_class address_class;
	const char *service_domain; /* for DNS; see service_name_domain() */
};

bool protocol_is_udp(enum protocol protocol)
{
	return protocol == PROTOCOL_UDP || protocol == PROTOCOL_QUIC;
}

/* DNS look-ups and pings concern a host as a whole. */
static bool has_no_port(const struct policy_query *query)
{
	return query->protocol == PROTOCOL_DNS || query->protocol == PROTOCOL_ICMP;
}

bool policy_query_has_address(const struct policy_query *query)
{
	return query->address_source == ADDRESS_FROM_GUEST ||
	       query->address_source == ADDRESS_RESOLVED;
}

void policy_query_set_address(struct policy_query *query, enum address_source source,
			      const struct address *address)
{
	const struct address inner = guardrail_unwrap_ipv4(address);

	query->address_source = source;
	query->address = *address;
	query->is_host_address = address_is_local(address) ||
				 (!address_same(address, &inner) && address_is_local(&inner));
}

static struct facts gather_facts(const struct policy_query *query,
				 const struct open_ranges *open_ranges)
{
	struct facts facts = { .query = query, .address = guardrail_unwrap_ipv4(&query->address) };

	if (query->protocol == PROTOCOL_DNS && query->name)
		facts.service_domain = service_name_domain(query->name);
	if (policy_query_has_address(query))
		facts.address_class =
			guardrail_classify(&facts.address, query->is_host_address, open_ranges);
	return facts;
}

static bool matches_name(const struct rule *rule, const char *name)
{
	if (!name || !rule->name)
		return false;
	if (rule->kind == RULE_NAME)
		return same(name, rule->name);
	return ends_with(name, rule->name) && strlen(name) > strlen(rule->name) &&
	       name[strlen(name) - strlen(rule->name) - 1] == '.';
}

static bool covers_name(const struct rule *rule, const struct facts *facts)
{
	return matches_name(rule, facts->query->name) || matches_name(rule, facts->service_domain);
}

static bool covers_address(const struct rule *rule, const struct facts *facts)
{
	if (facts->query->address_source == ADDRESS_NONE)
		return false;
	if (rule->kind == RULE_PUBLIC)
		return !facts->address_class.guardrail;
	return rule->kind == RULE_RANGE && policy_query_has_address(facts->query) &&
	       (prefix_contains(&rule->range, &facts->address) ||
		prefix_contains(&rule->range, &facts->query->address));
}

static bool covers_port(const struct rule *rule, const struct policy_query *query)
{
	if (rule->udp && !protocol_is_udp(query->protocol))
		return false;
	for (size_t i = 0; i < rule->port_count; i++)
		if (rule->ports[i] == query->port)
			return true;
	return rule->port_count == 0;
}

static bool covers(const struct rule *rule, const struct facts *facts)
{
	return (covers_name(rule, facts) || covers_address(rule, facts)) &&
	       covers_port(rule, facts->query);
}

static bool denies_request(const struct rule *rule, const struct policy_query *query)
{
	bool listed = !rule->methods.count;

	/* A request that cannot be seen might be exactly the one that the rule denies. */
	if (!query->method)
		return true;
	for (size_t i = 0; i < rule->methods.count; i++)
		listed |= strcasecmp(rule->methods.items[i], query->method) == 0;
	return listed &&
	       (!rule->path_prefix || path_might_be_under(query->target, rule->path_prefix));
}

static bool denies(const struct rule *rule, const struct facts *facts)
{
	if (has_no_port(facts->query) && (rule->port_count || rule_filters_http(rule)))
		return false;
	return covers(rule, facts) && denies_request(rule, facts->query);
}

static bool allows_request(const struct rule *rule, const struct policy_query *query)
{
	if (!rule_filters_http(rule))
		return true;
	return query->method && (!rule->methods.count || list_has(&rule->methods, query->method)) &&
	       (!rule->path_prefix || path_is_under(query->target, rule->path_prefix));
}

/*
 * A rule for a name covers UDP only if it says so. With no port, it means HTTP on port 80 and HTTPS
 * on port 443.
 */
static bool name_rule_covers_port(const struct rule *rule, const struct policy_query *query)
{
	if (rule->udp != protocol_is_udp(query->protocol))
		return false;
	if (rule->port_count)
		return covers_port(rule, query);
	return query->protocol != PROTOCOL_TCP && !query->not_http &&
	       query->port == (query->protocol == PROTOCOL_HTTP ? 80 : 443);
}

static bool allows_name(const struct rule *rule, const struct facts *facts)
{
	const struct policy_query *query = facts->query;

	if (query->address_source == ADDRESS_FROM_GUEST || !covers_name(rule, facts))
		return false;
	if (facts->address_class.guardrail &&
	    !(rule->pinned && prefix_contains(&rule->range, &facts->address)))
		return false;
	return has_no_port(query) ||
	       (name_rule_covers_port(rule, query) && allows_request(rule, query));
}

static bool allows_address(const struct rule *rule, const struct facts *facts)
{
	const struct policy_query *query = facts->query;

	if (query->protocol == PROTOCOL_DNS)
		return rule->kind == RULE_PUBLIC;
	/* A wide range such as 0.0.0.0/0 must not open the private ranges inside it. */
	return covers_address(rule, facts) && rule->range.bits >= facts->address_class.min_bits &&
	       (has_no_port(query) || (covers_port(rule, query) && allows_request(rule, query)));
}

static const struct rule *first_match(const struct rules *rules, const struct facts *facts,
				      bool (*test)(const struct rule *, const struct facts *))
{
	items_each(rule, rules->items, rules->count)
		if (test(rule, facts))
			return rule;
	return NULL;
}

static bool covers_with_http_filter(const struct rule *rule, const struct facts *facts)
{
	return rule_filters_http(rule) && covers(rule, facts);
}

static void set_verdict(struct policy_verdict *verdict, bool allowed, const struct rule *rule)
{
	autofree char *text = rule_format(rule);

	verdict->allowed = allowed;
	snprintf(verdict->rule, sizeof verdict->rule, "%s %.380s", allowed ? "allow" : "deny",
		 text);
}

static struct policy_verdict apply_rules(const struct policy *policy,
					 const struct open_ranges *open_ranges,
					 const struct policy_query *query)
{
	const struct facts facts = gather_facts(query, open_ranges);
	const struct address_class *address_class = &facts.address_class;
	struct policy_verdict verdict = { 0 };
	const struct rule *rule;

	if (!address_class->guardrail || address_class->openable) {
		rule = first_match(&policy->deny, &facts, denies);
		if (rule) {
			set_verdict(&verdict, false, rule);
			return verdict;
		}
		rule = first_match(&policy->allow, &facts, allows_name);
		verdict.by_name = rule != NULL;
		rule = rule ? rule : first_match(&policy->allow, &facts, allows_address);
		verdict.http_filtered = (rule && rule_filters_http(rule)) ||
					first_match(&policy->deny, &facts, covers_with_http_filter);
		if (rule) {
			set_verdict(&verdict, true, rule);
			return verdict;
		}
	}
	if (address_class->guardrail) {
		snprintf(verdict.rule, sizeof verdict.rule, "guardrail: %s",
			 address_class->guardrail);
		return verdict;
	}
	/*
	 * The default allows a name with no address only for its DNS look-up. For a connection, the
	 * address has to be checked too.
	 */
	verdict.allowed = policy->default_allow && (query->address_source != ADDRESS_NONE ||
						    query->protocol == PROTOCOL_DNS);
	verdict.by_default = true;
	COPY_INTO(verdict.rule, verdict.allowed ? "default allow" : "default deny");
	return verdict;
}

static bool covers_tls_name(const struct rule *rule, const struct facts *facts)
{
	return covers_name(rule, facts) && name_rule_covers_port(rule, facts->query);
}

static bool is_exempt(const struct policy *policy, const struct facts *facts)
{
	return policy->interception == INTERCEPT_OFF || first_match(&policy->exempt, facts, covers);
}

static bool sets_headers(const struct policy *policy, const struct policy_query *query)
{
	items_each(rule, policy->headers.items, policy->headers.count)
		if (query->port == HEADER_RULE_PORT && header_rule_matches_host(rule, query->name))
			return true;
	return false;
}

static bool needs_interception(const struct policy *policy, const struct facts *facts)
{
	return policy->interception == INTERCEPT_ON ||
	       (!facts->query->not_http &&
		(sets_headers(policy, facts->query) ||
		 first_match(&policy->allow, facts, covers_tls_name) ||
		 first_match(&policy->allow, facts, covers_with_http_filter) ||
		 first_match(&policy->deny, facts, covers_with_http_filter)));
}

bool policy_may_intercept(const struct policy *policy, const struct policy_query *query)
{
	const struct facts facts = gather_facts(query, &(struct open_ranges){ .count = 0 });

	return query->name && !is_exempt(policy, &facts);
}

bool policy_intercepts(const struct policy *policy, const struct policy_query *query)
{
	const struct facts facts = gather_facts(query, &(struct open_ranges){ .count = 0 });

	return policy_may_intercept(policy, query) && needs_interception(policy, &facts);
}

static bool is_for_a_name_on_port(const struct rule *rule, const struct facts *facts)
{
	return rule->name && covers_port(rule, facts->query);
}

/*
 * In QUIC the gateway sees neither the server name nor the requests. VERDICT, which allows the UDP,
 * therefore becomes a refusal wherever the gateway would check either of them in TLS.
 */
static void check_quic(const struct policy *policy, struct policy_query query,
		       struct policy_verdict *verdict)
{
	const struct address_text address = address_format(&query.address);

	query.protocol = PROTOCOL_TLS;
	/* An exemption for addresses does not apply to traffic that is allowed by name. */
	if (verdict->by_name)
		query.address_source = ADDRESS_ASSUMED_PUBLIC;

	const struct facts facts = gather_facts(&query, &(struct open_ranges){ .count = 0 });
	const struct rule *denied = first_match(&policy->deny, &facts, is_for_a_name_on_port);
	autofree char *text = denied ? rule_format(denied) : NULL;

	if (!denied && (is_exempt(policy, &facts) ||
			(!verdict->by_name && !needs_interception(policy, &facts))))
		return;
	*verdict = (struct policy_verdict){ .allowed = false };
	if (denied)
		snprintf(verdict->rule, sizeof verdict->rule,
			 "QUIC would bypass the rule 'deny %.300s'", text);
	else
		snprintf(verdict->rule, sizeof verdict->rule,
			 "QUIC would bypass TLS interception; to allow it, use --no-intercept %s",
			 query.name ? query.name : address.text);
}

struct policy_verdict policy_decide(const struct policy *policy,
				    const struct open_ranges *open_ranges,
				    const struct policy_query *query)
{
	struct policy_verdict verdict = apply_rules(policy, open_ranges, query);

	if (verdict.allowed && query->protocol == PROTOCOL_QUIC &&
	    query->address_source != ADDRESS_NONE)
		check_quic(policy, *query, &verdict);
	return verdict;
}
