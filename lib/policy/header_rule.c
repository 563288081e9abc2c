#include "policy/header_rule.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "http/header_names.h"
#include "policy/credential.h"
#include "policy/json_field.h"
#include "policy/policy.h"
#include "json/mapping.h"

#define RULE(member) JSON_MEMBER(struct header_rule, member)

static const struct json_mapping mapping[] = {
	{ "host", &json_as_optional_string, RULE(host) },
	{ "name", &json_as_optional_string, RULE(name) },
	{ "value", &json_as_optional_string, RULE(value) },
	{ "secret", &json_as_optional_string, RULE(secret), .flags = JSON_OMIT_ZERO },
	{ 0 },
};

static bool is_field(const char *key)
{
	const struct json_mapping *field = mapping;

	while (field->key && !same(field->key, key))
		field++;
	return field->key != NULL;
}

static int normalize_host(struct header_rule *rule, struct error *err)
{
	autorule struct rule parsed = { 0 };

	if (rule_set_name(&parsed, rule->host, err) < 0)
		return -1;
	free(rule->host);
	rule->host = rule_format(&parsed);
	return 0;
}

/* No message quotes the value, which may be a credential. */
static int check_header(const struct header_rule *rule, struct error *err)
{
	char any_format[] = "{}";
	const struct secret_placement name_only = { PLACEMENT_HEADER, rule->name, any_format };
	const struct secret_placement placement = { PLACEMENT_HEADER, rule->name, rule->value };

	if (secret_placement_check(&name_only, NULL) < 0 ||
	    header_name_is_listed(rule->name, http_routing_headers) ||
	    header_name_is_listed(rule->name, http_method_overrides))
		return fail(err, STATUS_INVALID, "'%.100s' is not a header that a rule can set",
			    rule->name);
	if (*rule->value && secret_check_value(rule->value, strlen(rule->value), NULL) < 0)
		return fail(err, STATUS_INVALID,
			    "the value of %s must be at most 8 KiB, with no control characters "
			    "and no leading or trailing space",
			    rule->name);
	if (rule->secret && secret_placement_check(&placement, NULL) < 0)
		return fail(err, STATUS_INVALID,
			    "the value of %s must have exactly one place for its secret, written "
			    "as {}, and at most %d bytes of other text",
			    rule->name, MAX_PLACEMENT_TEXT - 2);
	return rule->secret ? secret_check_unbound_name(rule->secret, err) : 0;
}

static int add_rule(const struct json *item, struct header_rules *rules, struct error *err)
{
	if (rules->count == MAX_HEADER_RULES)
		return fail(err, STATUS_INVALID, "more than %d rules", MAX_HEADER_RULES);
	rules->items = reallocate(rules->items, rules->count + 1, sizeof *rules->items);

	struct header_rule *rule = &rules->items[rules->count++];

	*rule = (struct header_rule){ 0 };
	if (policy_field_expect(item, JSON_OBJECT, err) < 0)
		return -1;
	json_each(value, item)
		if (!is_field(value->key))
			return policy_field_unknown(value, err);
	if (json_decode(mapping, item, rule, NULL) < 0 || !rule->host || !rule->name ||
	    !rule->value)
		return fail(
			err, STATUS_INVALID,
			"needs the strings host, name and value, and may have the string secret");
	if (header_rules_count_secrets(rules) > MAX_HEADER_RULE_SECRETS)
		return fail(err, STATUS_INVALID, "more than %d rules with a secret",
			    MAX_HEADER_RULE_SECRETS);
	return normalize_host(rule, err) < 0 ? -1 : check_header(rule, err);
}

int header_rules_from_json(const struct json *list, struct header_rules *rules, struct error *err)
{
	if (list->type != JSON_NULL && policy_field_expect(list, JSON_ARRAY, err) < 0)
		return fail_context(err, HEADER_RULES);
	json_each(item, list) {
		const size_t index = rules->count;

		if (add_rule(item, rules, err) < 0)
			return fail_context(err, HEADER_RULES "[%zu]", index);
	}
	return 0;
}

struct json *header_rules_to_json(const struct header_rules *rules)
{
	struct json *list = json_new(JSON_ARRAY);

	items_each(rule, rules->items, rules->count)
		json_add(list, NULL, json_encode(mapping, rule, json_new(JSON_OBJECT)));
	return list;
}

void header_rules_free(struct header_rules *rules)
{
	items_each(rule, rules->items, rules->count) {
		free(rule->host);
		free(rule->name);
		free(rule->value);
		free(rule->secret);
	}
	free(rules->items);
	*rules = (struct header_rules){ 0 };
}

size_t header_rules_count_secrets(const struct header_rules *rules)
{
	size_t count = 0;

	items_each(rule, rules->items, rules->count)
		count += rule->secret != NULL;
	return count;
}

bool header_rule_matches_host(const struct header_rule *rule, const char *host)
{
	return host &&
	       (*rule->host == '*' ? ends_with(host, rule->host + 1) : same(host, rule->host));
}

bool header_rule_applies(const struct header_rules *rules, const struct header_rule *rule,
			 const char *host)
{
	if (!header_rule_matches_host(rule, host))
		return false;
	for (const struct header_rule *later = rule + 1; later < rules->items + rules->count;
	     later++)
		if (strcasecmp(later->name, rule->name) == 0 &&
		    header_rule_matches_host(later, host))
			return false;
	return true;
}
