#include "sandbox/policy_request.h"

#include <errno.h>
#include <string.h>

#include "layout/layout.h"
#include "policy/ceiling.h"
#include "sandbox/network_policy.h"
#include "store/caller.h"
#include "store/template.h"
#include "store/template_name.h"
#include "tenant/policy_check.h"
#include "json/build.h"

bool policy_request_is_limited(const struct policy_request *request)
{
	return request->template_policy && (request->within_template || caller_is_confined());
}

static int load_template(const struct policy_request *request, struct policy *policy,
			 struct error *err)
{
	return request->template_policy &&
			       policy_from_json(request->template_policy, policy, err) < 0
		       ? fail_context(err, "the template's policy")
		       : 0;
}

static bool allows_more(const struct policy *policy, const struct policy *current)
{
	items_each(rule, policy->allow.items, policy->allow.count)
		if (!rules_contain(&current->allow, rule))
			return true;
	return policy->default_allow && !current->default_allow;
}

static bool exceeds_ceiling(const struct policy *current, const struct ceiling *ceiling)
{
	autopolicy struct policy copy = policy_copy(current);

	return ceiling_enforce(ceiling, &copy, &(struct error){ 0 }) < 0;
}

/*
 * A sandbox that has more access than its template must still be able to give up part of it, so its
 * CURRENT policy widens the LIMIT for its next POLICY. The deny rules that restrict the extra
 * access join the limit too. Exemptions from TLS interception join it only if the new policy allows
 * nothing more, so that they cannot extend to further hosts.
 */
static int widen_limit(const struct policy *current, const struct policy *policy,
		       const struct open_ranges *open_ranges, struct policy *limit,
		       struct error *err)
{
	if (!exceeds_ceiling(current, &(struct ceiling){ limit, open_ranges }))
		return 0;
	limit->default_allow |= current->default_allow;
	if (rules_merge(&limit->allow, &current->allow, err) < 0 ||
	    rules_merge(&limit->deny, &current->deny, err) < 0)
		return -1;
	if (allows_more(policy, current))
		return 0;
	if (current->interception == INTERCEPT_OFF)
		limit->interception = INTERCEPT_OFF;
	return rules_merge(&limit->exempt, &current->exempt, err);
}

static int impose_template(const struct policy_request *request, bool clip, struct policy *policy,
			   struct error *err)
{
	autopolicy struct policy limit = { 0 };
	struct open_ranges open_ranges;
	const struct ceiling ceiling = { &limit, &open_ranges };

	if (!policy_request_is_limited(request))
		return 0;
	if (load_template(request, &limit, err) < 0 ||
	    policy_load_open_ranges(&open_ranges, err) < 0 ||
	    (request->current &&
	     widen_limit(request->current, policy, &open_ranges, &limit, err) < 0))
		return -1;
	if (clip)
		ceiling_clip(&ceiling, policy);
	else if (ceiling_enforce(&ceiling, policy, err) < 0)
		return err->status != STATUS_DENIED
			       ? -1
			       : fail(err, STATUS_DENIED,
				      "%s set by the template's policy; allow less, or widen "
				      "the template's policy with space-template set",
				      err->text);
	return 0;
}

/*
 * Fails unless every explicit rule of POLICY is within the template's policy and the policy
 * ceilings.
 */
static int check_explicit_rules(const struct policy_request *request, const struct policy *policy,
				struct error *err)
{
	autopolicy struct policy named = policy_copy(policy);
	autolimitschain struct limits_chain chain = { 0 };

	named.default_allow = false;
	if (impose_template(request, false, &named, err) < 0 ||
	    limits_chain_load(request->store, request->scope, &chain, err) < 0)
		return -1;
	return policy_impose_ceilings(&chain, &named, err);
}

/* Replaces a default of allow with what the template's policy allows. */
static int adopt_template(const struct policy_request *request, struct policy *policy,
			  struct error *err)
{
	autopolicy struct policy template = { 0 };

	if (load_template(request, &template, err) < 0 ||
	    rules_merge(&policy->allow, &template.allow, err) < 0 ||
	    rules_merge(&policy->exempt, &template.exempt, err) < 0)
		return -1;
	policy->default_allow = template.default_allow;
	if (policy->interception == INTERCEPT_BY_NAME)
		policy->interception = template.interception;
	if (!policy->credentials.count) {
		policy->credentials = template.credentials;
		template.credentials = (struct credential_rules){ 0 };
	}
	return 0;
}

/*
 * For a front end whose default is to allow everything: only that default is clipped to the limits.
 * An explicit rule that exceeds them is an error.
 */
static int clip_default(const struct policy_request *request, struct policy *policy,
			struct error *err)
{
	const bool passed_through = policy->interception == INTERCEPT_OFF;

	if (check_explicit_rules(request, policy, err) < 0 ||
	    (policy->default_allow && request->template_policy &&
	     adopt_template(request, policy, err) < 0) ||
	    impose_template(request, false, policy, err) < 0 ||
	    policy_clip_to_ceilings(request->store, request->scope, policy, err) < 0)
		return -1;
	return passed_through && policy->interception != INTERCEPT_OFF
		       ? fail(err, STATUS_DENIED,
			      "'tls_interception off' exceeds a policy ceiling of %s",
			      scope_text(request->scope))
		       : 0;
}

int policy_request_resolve(const struct policy_request *request, struct policy *policy,
			   struct error *err)
{
	autopolicy struct policy stored = { 0 };

	if ((!request->current && load_template(request, &stored, err) < 0) ||
	    policy_check_new_rules(policy, request->current ? request->current : &stored, err) < 0)
		return -1;
	/* The template's settings for TLS interception may make a rule impossible. */
	if (request->clip && request->within_template)
		return clip_default(request, policy, err) < 0
			       ? -1
			       : policy_check_header_rules(policy, NULL, err);
	if (impose_template(request, request->clip, policy, err) < 0)
		return -1;
	return request->clip ? policy_clip_to_ceilings(request->store, request->scope, policy, err)
			     : 0;
}

/*
 * This does not check whether the caller may see the template, because the template's limit applies
 * regardless.
 */
static char *template_folder(const struct store *store, const struct sandbox *sandbox)
{
	autofree char *name = copy_bytes(sandbox->template, strcspn(sandbox->template, ":@"));

	return template_name_to_path_for_sandbox(store, name, sandbox->digest, &sandbox->scope);
}

/* Returns an empty object if the template has been removed. */
static struct json *load_defaults(const struct store *store, const struct sandbox *sandbox,
				  struct error *err)
{
	autofree char *path = template_folder(store, sandbox);
	autoclose int folder = path ? dir_open(store->dir, path, err) : -1;

	if (folder < 0)
		return !path || err->cause == ENOENT ? json_new(JSON_OBJECT) : NULL;
	return template_defaults(folder, err);
}

struct json *sandbox_template_policy(const struct store *store, const struct sandbox *sandbox,
				     struct error *err)
{
	autojson struct json *defaults = load_defaults(store, sandbox, err);

	if (!defaults)
		return NULL;
	if (json_get(defaults, "policy"))
		return json_copy(json_get(defaults, "policy"));

	autofree char *release = template_release_path(sandbox->digest);
	autofree char *path = format_string("%s/" RELEASE_CONFIG_FILE, release);
	/* The template release of an imported sandbox may not be in this store. */
	autojson struct json *config = file_exists(store->dir, path)
					       ? json_load(store->dir, path, err)
					       : json_new(JSON_OBJECT);

	return config ? json_copy_field(config, "policy") : NULL;
}

static bool template_is_gone(const struct store *store, const struct sandbox *sandbox)
{
	autofree char *path = template_folder(store, sandbox);

	return !path;
}

int policy_request_resolve_sandbox(struct policy_request request, int dir,
				   const struct sandbox *sandbox, struct policy *policy,
				   struct error *err)
{
	autopolicy struct policy current = { 0 };
	autojson struct json *limit = sandbox_template_policy(request.store, sandbox, err);

	if (!limit)
		return -1;
	/* A damaged policy allows nothing, and can be replaced. */
	network_policy_load(dir, &current, err);

	const bool orphaned = limit->type == JSON_NULL && template_is_gone(request.store, sandbox);
	autojson struct json *kept = orphaned ? policy_to_json(&current) : NULL;

	request.scope = &sandbox->scope;
	request.current = &current;
	request.template_policy = orphaned ? kept : limit->type == JSON_NULL ? NULL : limit;
	if (policy_request_resolve(&request, policy, err) == 0)
		return 0;
	return orphaned && err->status == STATUS_DENIED
		       ? fail_context(
				 err,
				 "template %.200s was removed, so the sandbox's current policy is the limit",
				 sandbox->template)
		       : -1;
}
