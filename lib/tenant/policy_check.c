#include "tenant/policy_check.h"

#include <strings.h>

#include "base/text.h"
#include "policy/ceiling.h"
#include "policy/decide.h"
#include "store/caller.h"
#include "store/settings.h"
#include "vault/vault.h"

int policy_load_open_ranges(struct open_ranges *open_ranges, struct error *err)
{
	autosettings struct settings settings = { 0 };

	return settings_load(&settings, err) < 0
		       ? -1
		       : open_ranges_parse(settings.open_addresses, open_ranges, err);
}

static int impose_ceiling(const struct policy *outer, const char *owner_name, struct policy *policy,
			  struct error *err)
{
	struct open_ranges open_ranges;

	if (policy_load_open_ranges(&open_ranges, err) < 0)
		return -1;
	if (ceiling_enforce(&(struct ceiling){ outer, &open_ranges }, policy, err) == 0)
		return 0;
	return err->status == STATUS_DENIED
		       ? fail(err, STATUS_DENIED, "%s of %s", err->text, owner_name)
		       : -1;
}

int policy_impose_ceilings(const struct limits_chain *chain, struct policy *policy,
			   struct error *err)
{
	static const struct policy public = { .default_allow = true };
	bool has_ceiling = false;

	for (size_t i = 0; i < chain->count; i++) {
		const struct scope_limits *limits = &chain->items[i];

		has_ceiling |= limits->has_ceiling;
		if (limits->has_ceiling &&
		    impose_ceiling(&limits->ceiling, scope_text(&limits->scope), policy, err) < 0)
			return -1;
	}
	return has_ceiling || !caller_is_confined()
		       ? 0
		       : impose_ceiling(&public,
					"a scope that has none set, which is public addresses only",
					policy, err);
}

int policy_clip_to_ceilings(const struct store *store, const struct scope *scope,
			    struct policy *policy, struct error *err)
{
	autolimitschain struct limits_chain chain = { 0 };
	struct open_ranges open_ranges;

	if (limits_chain_load(store, scope, &chain, err) < 0 ||
	    policy_load_open_ranges(&open_ranges, err) < 0)
		return -1;
	for (size_t i = 0; i < chain.count; i++)
		if (chain.items[i].has_ceiling)
			ceiling_clip(&(struct ceiling){ &chain.items[i].ceiling, &open_ranges },
				     policy);
	return 0;
}

/* Returns the guardrail that blocks every address of RULE, or NULL if there is none. */
static const char *guardrail_against(const struct rule *rule, const struct open_ranges *open_ranges)
{
	struct policy_query query = { 0 };

	if (rule->kind != RULE_RANGE && !rule->pinned)
		return NULL;
	if (rule->range.bits == 128)
		policy_query_set_address(&query, ADDRESS_FROM_GUEST, &rule->range.address);
	return guardrail_blocking_range(&rule->range, rule->pinned, query.is_host_address,
					open_ranges);
}

/*
 * Returns whether POLICY injects secrets into requests to RULE's host, but never intercepts the TLS
 * connections that carry those requests.
 */
static bool injection_is_impossible(const struct policy *policy, const struct credential_rule *rule)
{
	const struct policy_query query = { .protocol = PROTOCOL_HTTPS,
					    .name = rule->host,
					    .port = rule->port };

	for (size_t i = 0; policy && i < policy->credentials.count; i++)
		if (same(policy->credentials.items[i].host, rule->host) &&
		    policy->credentials.items[i].port == rule->port)
			return !policy_may_intercept(policy, &query);
	return false;
}

/* Like injection_is_impossible(), for a header rule. */
static bool header_is_impossible(const struct policy *policy, const struct header_rule *rule)
{
	const struct policy_query query = { .protocol = PROTOCOL_HTTPS,
					    .name = rule->host,
					    .port = HEADER_RULE_PORT };

	for (size_t i = 0; policy && i < policy->headers.count; i++)
		if (same(policy->headers.items[i].host, rule->host))
			return !policy_may_intercept(policy, &query);
	return false;
}

int policy_check_header_rules(const struct policy *policy, const struct policy *old,
			      struct error *err)
{
	items_each(rule, policy->headers.items, policy->headers.count)
		if (header_is_impossible(policy, rule) && !header_is_impossible(old, rule))
			return fail(err, STATUS_INVALID,
				    "the header %s can never be set, as %s is exempt from TLS "
				    "interception; remove the rule or the exemption",
				    rule->name, rule->host);
	return 0;
}

int policy_check_new_rules(const struct policy *policy, const struct policy *old, struct error *err)
{
	struct open_ranges open_ranges;

	if (policy_load_open_ranges(&open_ranges, err) < 0)
		return -1;
	items_each(rule, policy->allow.items, policy->allow.count) {
		const char *guardrail = guardrail_against(rule, &open_ranges);

		if (!guardrail || (old && rules_contain(&old->allow, rule)))
			continue;

		autofree char *text = rule_format(rule);

		return fail_with_reason(
			err, REASON_ADDRESS_BLOCKED, STATUS_INVALID,
			"'allow %.400s' can never work (guardrail: %s); the gateway "
			"refuses %s unless open_addresses in space.conf covers it",
			text, guardrail, prefix_format(&rule->range).text);
	}
	items_each(rule, policy->credentials.items, policy->credentials.count)
		if (injection_is_impossible(policy, rule) && !injection_is_impossible(old, rule))
			return fail(err, STATUS_INVALID,
				    "the credential rule '%s' can never work, as %s is exempt from "
				    "TLS interception; remove the rule or the exemption",
				    rule->id, rule->host);
	return policy_check_header_rules(policy, old, err);
}

static bool had_binding(const struct policy *old, const struct credential_rule *rule, size_t index)
{
	for (size_t i = 0; old && i < old->credentials.count; i++) {
		const struct credential_rule *other = &old->credentials.items[i];

		for (size_t at = 0; at < other->secrets.count; at++)
			if (same(other->host, rule->host) && other->port == rule->port &&
			    same(other->secrets.items[at], rule->secrets.items[index]) &&
			    same(other->headers.items[at], rule->headers.items[index]))
				return true;
	}
	return false;
}

static int check_binding(const struct store *store, const struct scope *scope,
			 const struct credential_rule *rule, size_t index, struct error *err)
{
	const char *name = rule->secrets.items[index], *header = rule->headers.items[index];
	autovaultentry struct vault_entry entry = { 0 };
	const struct secret *secret = &entry.secret;

	if (vault_find(store, name, scope, &entry, err) < 0)
		return -1;
	if (!secret_is_for_host(secret, rule->host, rule->port))
		return fail(err, STATUS_INVALID, "secret %s may not be sent to %s:%u", name,
			    rule->host, rule->port);
	if (secret->placement.kind == PLACEMENT_QUERY ||
	    strcasecmp(secret->placement.key, header) != 0)
		return fail(err, STATUS_INVALID, "secret %s is not configured for the header %s",
			    name, header);
	return 0;
}

static int check_header_secret(const struct store *store, const struct scope *scope,
			       const char *name, const struct policy *old, struct error *err)
{
	autovaultentry struct vault_entry entry = { 0 };

	for (size_t i = 0; old && i < old->headers.count; i++)
		if (same_or_null(old->headers.items[i].secret, name))
			return 0;
	if (vault_find_unbound(store, name, scope, &entry, err) == 0)
		return 0;
	/* A client would take "not found" to be about the sandbox or its template. */
	return err->status == STATUS_NOT_FOUND ? fail(err, STATUS_INVALID, "%s", err->text) : -1;
}

int policy_check_credentials(const struct store *store, const struct scope *scope,
			     const struct policy *policy, const struct policy *old,
			     struct error *err)
{
	for (size_t i = 0; i < policy->credentials.count; i++) {
		const struct credential_rule *rule = &policy->credentials.items[i];

		for (size_t at = 0; at < rule->secrets.count; at++)
			if (!had_binding(old, rule, at) &&
			    check_binding(store, scope, rule, at, err) < 0)
				return fail_context(err, CREDENTIAL_RULES "[%zu]", i);
	}
	items_each(rule, policy->headers.items, policy->headers.count)
		if (rule->secret && check_header_secret(store, scope, rule->secret, old, err) < 0)
			return fail_context(err, "the header %s for %s", rule->name, rule->host);
	return 0;
}
