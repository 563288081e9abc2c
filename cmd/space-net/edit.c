/*
 * The verbs that change and print the policy. A change with several hosts is applied completely or
 * not at all.
 */
#include <stdio.h>

#include "base/text.h"
#include "net/quic.h"
#include "policy/decide.h"
#include "sandbox/network_policy.h"
#include "sandbox/policy_request.h"
#include "tool/create_options.h"
#include "verbs.h"

typedef int change_function(struct policy *policy, const char *host, struct error *err);

/*
 * Fails if the policy allows more than the sandbox may have, and adds the deny rules that the
 * sandbox must have.
 */
static int enforce_limits(const struct job *job, struct policy *policy, struct error *err)
{
	if (policy_request_resolve_sandbox((struct policy_request){ .store = job->store }, job->dir,
					   job->sandbox, policy, err) < 0)
		return -1;
	return network_policy_check(job->store, job->dir, policy, err);
}

static int replace_policy(const struct job *job, struct policy *policy, struct error *err)
{
	autobuf struct buf detail = { 0 };

	buf_add_string(&detail, job->verb);
	for (char *const *operand = job->operands; *operand; operand++)
		buf_printf(&detail, " %s", *operand);
	for (size_t i = 0; i < job->exempt.count; i++)
		buf_printf(&detail, " --no-intercept %s", job->exempt.items[i]);
	if (enforce_limits(job, policy, err) < 0 ||
	    sandbox_audit(job->store, job->sandbox, "sandbox.net", buf_string(&detail), err) < 0)
		return -1;
	return network_policy_replace(job->store, job->dir, job->sandbox->id, policy, err);
}

static void warn_if_denied(const struct policy *policy, const char *host)
{
	autorule struct rule rule;

	if (rule_parse(host, &rule, NULL) < 0 || rule.kind != RULE_NAME)
		return;

	const struct open_ranges none = { .count = 0 };
	struct policy_query query = {
		.protocol = rule.udp ? PROTOCOL_UDP : PROTOCOL_HTTPS,
		.name = rule.name,
		.port = rule.port_count ? rule.ports[0] : 443,
		.method = rule.udp ? NULL : "GET",
		.target = "/",
	};
	struct policy_verdict verdict = policy_decide(policy, &none, &query);

	if (!verdict.allowed) {
		cli_warn(
			"%s is still denied by the rule '%s'; remove the rule with space-net revoke",
			host, verdict.rule);
	} else if (rule.udp && query.port == QUIC_PORT) {
		query.protocol = PROTOCOL_QUIC;
		query.address_source = ADDRESS_ASSUMED_PUBLIC;
		verdict = policy_decide(policy, &none, &query);
		if (!verdict.allowed)
			cli_warn("%s is still denied: %s", host, verdict.rule);
	}
}

static void warn_if_only_exempt(const struct policy *policy, const char *host)
{
	autorule struct rule rule;

	if (rule_parse(host, &rule, NULL) == 0 && rule.kind == RULE_NAME &&
	    policy_decide(policy, &(struct open_ranges){ .count = 0 },
			  &(struct policy_query){ .protocol = PROTOCOL_DNS, .name = rule.name })
		    .by_default &&
	    !policy->default_allow)
		cli_warn("no rule allows %s, and --no-intercept does not; name it as a HOST too",
			 host);
}

/* CHANGE is applied to each operand, and CHANGE_EXEMPTION to each value of --no-intercept. */
static int edit(const struct job *job, change_function *change, change_function *change_exemption,
		struct error *err)
{
	autoclose int lock = network_policy_lock(job->dir, err);
	autopolicy struct policy policy = { 0 };

	if (lock < 0 || network_policy_load(job->dir, &policy, err) < 0)
		return -1;
	for (size_t i = 0; change_exemption && i < job->exempt.count; i++)
		if (change_exemption(&policy, job->exempt.items[i], err) < 0)
			return fail_context(err, "--no-intercept");
	items_each(host, job->hosts.items, job->hosts.count)
		if (change(&policy, *host, err) < 0)
			return -1;
	if (replace_policy(job, &policy, err) < 0)
		return -1;
	for (size_t i = 0; change_exemption == policy_exempt_host && i < job->exempt.count; i++)
		warn_if_only_exempt(&policy, job->exempt.items[i]);
	return 0;
}

static int add_allow(struct policy *policy, const char *host, struct error *err)
{
	if (policy_allow_host(policy, host, err) < 0)
		return -1;
	warn_if_denied(policy, host);
	return 0;
}

static int revoke_exemption(struct policy *policy, const char *host, struct error *err)
{
	autorule struct rule rule;

	if (rule_parse(host, &rule, err) < 0)
		return -1;
	if (rules_remove(&policy->exempt, &rule) == 0)
		return fail(err, STATUS_NOT_FOUND,
			    "%s: no such exemption; list the exemptions with space-net show", host);
	return 0;
}

static int revoke_host(struct policy *policy, const char *host, struct error *err)
{
	autorule struct rule rule;

	if (rule_parse(host, &rule, err) < 0)
		return -1;
	if (rules_remove(&policy->allow, &rule) + rules_remove(&policy->deny, &rule) == 0)
		return fail(err, STATUS_NOT_FOUND,
			    "%s: no such rule; list the rules with space-net show", host);
	return 0;
}

int net_allow(struct job *job, struct error *err)
{
	return edit(job, add_allow, policy_exempt_host, err);
}

int net_deny(struct job *job, struct error *err)
{
	return edit(job, policy_deny_host, NULL, err);
}

/*
 * Refuses to revoke a deny rule from a policy ceiling or the template, as it would be added back.
 */
static int check_denies_revocable(const struct job *job, struct error *err)
{
	autopolicy struct policy imposed = { 0 };

	if (enforce_limits(job, &imposed, err) < 0)
		return -1;
	items_each(host, job->hosts.items, job->hosts.count)
		if (revoke_host(&imposed, *host, NULL) == 0)
			return fail(
				err, STATUS_DENIED,
				"cannot revoke 'deny %s', which a policy ceiling or the template requires",
				*host);
	return 0;
}

int net_revoke(struct job *job, struct error *err)
{
	if (check_denies_revocable(job, err) < 0)
		return -1;
	return edit(job, revoke_host, revoke_exemption, err);
}

static int change_ask_timeout(struct policy *policy, const char *duration, struct error *err)
{
	policy->ask_seconds = 0;
	return same(duration, "never") ? 0 : set_ask_timeout(&policy->ask_seconds, duration, err);
}

int net_ask(struct job *job, struct error *err)
{
	return edit(job, change_ask_timeout, NULL, err);
}

int net_set(struct job *job, struct error *err)
{
	autopolicy struct policy policy = { 0 };
	autoclose int lock = policy_load_argument(*job->operands, &policy, err) < 0
				     ? -1
				     : network_policy_lock(job->dir, err);

	return lock < 0 ? -1 : replace_policy(job, &policy, err);
}

int net_show(struct job *job, struct error *err)
{
	autopolicy struct policy policy = { 0 };
	autobuf struct buf text = { 0 };

	if (network_policy_load(job->dir, &policy, err) < 0)
		return -1;

	autojson struct json *value = policy_to_json(&policy);

	(cli_wants_json() ? json_write : json_write_indented)(&text, value);
	puts(buf_string(&text));
	return 0;
}
