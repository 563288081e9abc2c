#include "policy/ceiling.h"

#include <string.h>

#include "base/text.h"
#include "policy/path_prefix.h"

/* The rule that is equivalent to a default action of allow. */
static const struct rule allow_all_public = { .kind = RULE_PUBLIC };

/*
 * The check of one rule against a ceiling. A NAME=RANGE rule may be checked twice: for its name,
 * and for the range that the name is pinned to.
 */
struct rule_check {
	const struct rule *rule;
	bool checks_pin;		/* this check is of the range in NAME=RANGE */
	bool by_address;		/* a ceiling's rule for a name does not count */
	unsigned min_bits;		/* see guardrail_min_bits() */
	uint16_t ports[MAX_RULE_PORTS]; /* a single 0 means every port */
	size_t port_count;
	uint64_t granted[MAX_RULE_PORTS]; /* For each port, a bit for each granted method, or one
					     bit if the rule lists no methods. */
};

static bool name_within(const struct rule *inner, const struct rule *outer)
{
	if (!inner->name || !outer->name)
		return false;
	if (same(inner->name, outer->name))
		return inner->kind == outer->kind;
	return outer->kind == RULE_WILDCARD && ends_with(inner->name, outer->name) &&
	       inner->name[strlen(inner->name) - strlen(outer->name) - 1] == '.';
}

static bool range_within(const struct rule *inner, const struct rule *outer)
{
	return inner->range.bits >= outer->range.bits &&
	       prefix_contains(&outer->range, &inner->range.address);
}

static bool lists_port(const struct rule *rule, uint16_t port)
{
	for (size_t i = 0; i < rule->port_count; i++)
		if (rule->ports[i] == port)
			return true;
	return false;
}

static bool grants_host(const struct rule *outer, const struct rule_check *rule_check)
{
	const struct rule *inner = rule_check->rule;

	if (outer->kind == RULE_PUBLIC)
		return !rule_check->min_bits;
	if (outer->kind == RULE_RANGE)
		return (rule_check->checks_pin || inner->kind == RULE_RANGE) &&
		       range_within(inner, outer) && outer->range.bits >= rule_check->min_bits;
	return !rule_check->by_address && name_within(inner, outer) &&
	       (!rule_check->checks_pin || (outer->pinned && range_within(inner, outer)));
}

/* A rule for addresses allows both TCP and UDP, and a rule for a name allows only one of them. */
static bool grants_protocol(const struct rule *outer, const struct rule *inner)
{
	return outer->udp == inner->udp || (inner->udp && !outer->name);
}

static bool grants_path(const struct rule *outer, const struct rule *inner)
{
	return !outer->path_prefix ||
	       (inner->path_prefix && (same(inner->path_prefix, outer->path_prefix) ||
				       path_is_under(inner->path_prefix, outer->path_prefix)));
}

/*
 * A name with a port allows any TCP on that port, which is more than the name alone allows, even on
 * port 443.
 */
static bool grants_port(const struct rule *outer, const struct rule *inner, uint16_t port)
{
	return outer->port_count ? lists_port(outer, port) : !outer->name || !inner->port_count;
}

static uint64_t granted_methods(const struct rule *outer, const struct rule *inner)
{
	uint64_t granted = 0;

	if (!outer->methods.count)
		return (UINT64_C(1) << (inner->methods.count ? inner->methods.count : 1)) - 1;
	for (size_t i = 0; i < inner->methods.count; i++)
		granted |= (uint64_t)list_has(&outer->methods, inner->methods.items[i]) << i;
	return granted;
}

static void apply_ceiling_rule(const struct rule *outer, struct rule_check *rule_check)
{
	if (!grants_host(outer, rule_check) || !grants_protocol(outer, rule_check->rule) ||
	    !grants_path(outer, rule_check->rule))
		return;

	const uint64_t methods = granted_methods(outer, rule_check->rule);

	for (size_t i = 0; i < rule_check->port_count; i++)
		if (grants_port(outer, rule_check->rule, rule_check->ports[i]))
			rule_check->granted[i] |= methods;
}

static bool policy_covers(const struct policy *policy, struct rule_check rule_check)
{
	const struct rule *rule = rule_check.rule;

	if (rule->port_count) {
		memcpy(rule_check.ports, rule->ports, sizeof rule_check.ports);
		rule_check.port_count = rule->port_count;
	} else if (rule->name) {
		rule_check.ports[rule_check.port_count++] = 80;
		rule_check.ports[rule_check.port_count++] = 443;
	} else {
		rule_check.port_count = 1;
	}
	if (policy->default_allow)
		apply_ceiling_rule(&allow_all_public, &rule_check);
	for (size_t i = 0; i < policy->allow.count; i++)
		apply_ceiling_rule(&policy->allow.items[i], &rule_check);
	for (size_t i = 0; i < rule_check.port_count; i++)
		if (rule_check.granted[i] != granted_methods(&allow_all_public, rule))
			return false;
	return true;
}

static bool ceiling_allows_as(const struct ceiling *ceiling, const struct rule *rule,
			      bool by_address)
{
	const unsigned min_bits =
		rule->kind == RULE_RANGE || rule->pinned
			? guardrail_min_bits(&rule->range, rule->pinned, ceiling->open_ranges)
			: 0;
	struct rule_check rule_check = { rule, .by_address = by_address,
					 .min_bits = rule->name ? 0 : min_bits };

	if (!policy_covers(ceiling->policy, rule_check))
		return false;
	rule_check.checks_pin = true;
	rule_check.min_bits = min_bits;
	return !rule->pinned || !min_bits || policy_covers(ceiling->policy, rule_check);
}

static bool ceiling_allows(const struct ceiling *ceiling, const struct rule *rule)
{
	return ceiling_allows_as(ceiling, rule, false);
}

static bool exemption_within(const struct rule *inner, const struct rule *outer)
{
	bool ports = !outer->port_count || inner->port_count;

	for (size_t i = 0; i < inner->port_count && outer->port_count; i++)
		ports &= lists_port(outer, inner->ports[i]);
	if (inner->name)
		return ports && name_within(inner, outer);
	return ports && inner->kind == outer->kind &&
	       (inner->kind == RULE_PUBLIC || range_within(inner, outer));
}

static bool exempts(const struct policy *policy, const struct rule *rule)
{
	for (size_t i = 0; i < policy->exempt.count; i++)
		if (exemption_within(rule, &policy->exempt.items[i]))
			return true;
	return false;
}

/*
 * Inside TLS that is not intercepted, a request can name any host that shares the server (domain
 * fronting). That is harmless only if the ceiling allows the server by its address, or itself
 * exempts the name from interception.
 */
static bool allows_domain_fronting(const struct ceiling *ceiling, const struct policy *policy,
				   const struct rule *passed_through)
{
	for (size_t i = 0; i < policy->allow.count; i++) {
		const struct rule *rule = &policy->allow.items[i];
		const bool overlaps = passed_through->kind == RULE_PUBLIC ||
				      name_within(rule, passed_through) ||
				      name_within(passed_through, rule);

		if (rule->name && overlaps && !exempts(ceiling->policy, rule) &&
		    !ceiling_allows_as(ceiling, rule, true))
			return true;
	}
	return false;
}

static bool ceiling_allows_exemption(const struct ceiling *ceiling, const struct policy *policy,
				     const struct rule *exemption)
{
	const enum interception interception = ceiling->policy->interception;

	return interception == INTERCEPT_OFF || exempts(ceiling->policy, exemption) ||
	       (interception == INTERCEPT_BY_NAME &&
		!allows_domain_fronting(ceiling, policy, exemption));
}

static bool has_http_filter(const struct rules *rules)
{
	for (size_t i = 0; i < rules->count; i++)
		if (rule_filters_http(&rules->items[i]))
			return true;
	return false;
}

static bool ceiling_allows_interception_off(const struct ceiling *ceiling,
					    const struct policy *policy)
{
	const struct policy *outer = ceiling->policy;

	return outer->interception == INTERCEPT_OFF ||
	       (outer->interception == INTERCEPT_BY_NAME && !has_http_filter(&outer->deny) &&
		!has_http_filter(&policy->allow) &&
		!allows_domain_fronting(ceiling, policy, &allow_all_public));
}

static int add_restrictions(const struct policy *outer, struct policy *policy, struct error *err)
{
	if (rules_merge(&policy->deny, &outer->deny, err) < 0)
		return -1;
	if (outer->interception == INTERCEPT_ON)
		policy->interception = INTERCEPT_ON;
	return 0;
}

static int refuse(const char *what, const struct rule *rule, struct error *err)
{
	autofree char *text = rule ? rule_format(rule) : NULL;

	return fail(err, STATUS_DENIED, "'%s%.400s' exceeds the policy ceiling", what,
		    text ? text : "");
}

int ceiling_enforce(const struct ceiling *ceiling, struct policy *policy, struct error *err)
{
	if (policy->default_allow && !ceiling_allows(ceiling, &allow_all_public))
		return refuse("default allow", NULL, err);
	for (size_t i = 0; i < policy->allow.count; i++)
		if (!ceiling_allows(ceiling, &policy->allow.items[i]))
			return refuse("allow ", &policy->allow.items[i], err);
	if (policy->interception == INTERCEPT_OFF &&
	    !ceiling_allows_interception_off(ceiling, policy))
		return refuse("tls_interception off", NULL, err);
	for (size_t i = 0; i < policy->exempt.count; i++)
		if (!ceiling_allows_exemption(ceiling, policy, &policy->exempt.items[i]))
			return refuse("exempt ", &policy->exempt.items[i], err);
	return add_restrictions(ceiling->policy, policy, err);
}

static void clip_allows(const struct ceiling *ceiling, struct policy *policy)
{
	autopolicy struct policy old = { .default_allow = policy->default_allow,
					 .allow = policy->allow };
	const struct ceiling before = { &old, ceiling->open_ranges };
	const struct ceiling after = { policy, ceiling->open_ranges };
	const struct rules *ceiling_rules = &ceiling->policy->allow;

	policy->allow = (struct rules){ 0 };
	policy->default_allow &= ceiling_allows(ceiling, &allow_all_public);
	for (size_t i = 0; i < old.allow.count; i++)
		if (ceiling_allows(ceiling, &old.allow.items[i]))
			rules_add_copy(&policy->allow, &old.allow.items[i], NULL);
	for (size_t i = 0; i < ceiling_rules->count; i++)
		if (ceiling_allows(&before, &ceiling_rules->items[i]) &&
		    !ceiling_allows(&after, &ceiling_rules->items[i]))
			rules_add_copy(&policy->allow, &ceiling_rules->items[i], NULL);
}

void ceiling_clip(const struct ceiling *ceiling, struct policy *policy)
{
	autopolicy struct policy old = { .exempt = policy->exempt };

	policy->exempt = (struct rules){ 0 };
	clip_allows(ceiling, policy);
	if (policy->interception == INTERCEPT_OFF &&
	    !ceiling_allows_interception_off(ceiling, policy))
		policy->interception = INTERCEPT_BY_NAME;
	for (size_t i = 0; i < old.exempt.count; i++)
		if (ceiling_allows_exemption(ceiling, policy, &old.exempt.items[i]))
			rules_add_copy(&policy->exempt, &old.exempt.items[i], NULL);
	/* If the ceiling's deny rules do not fit, the only safe policy is an empty one. */
	if (add_restrictions(ceiling->policy, policy, NULL) < 0)
		policy_free(policy);
}
