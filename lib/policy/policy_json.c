/*
 * Reads and writes a policy as JSON. Unknown keys are errors at every level, so that a mistyped
 * deny rule is never silently ignored.
 */
#include "policy/policy.h"

#include <string.h>

#include "base/encoding.h"
#include "base/text.h"
#include "base/units.h"
#include "policy/json_field.h"
#include "policy/path_prefix.h"
#include "remote/user.h"

#define ASK_TIMEOUT "ask_timeout_seconds"
#define EXEMPTIONS "tls_interception_exemptions"

static const char *const interception_names[] = { [INTERCEPT_ON] = "on", [INTERCEPT_OFF] = "off" };

int policy_field_expect(const struct json *value, enum json_type type, struct error *err)
{
	static const char *const names[] = { "null",	 "true or false", "a number",
					     "a string", "a list",	  "an object" };

	return value->type == type ? 0 : fail(err, STATUS_INVALID, "expected %s", names[type]);
}

static int read_name(const struct json *value, struct rule *rule, struct error *err)
{
	const bool wildcard = same(value->key, "wildcard_domain");

	if (starts_with(value->text, "*.") != wildcard)
		return fail(err, STATUS_INVALID,
			    wildcard ? "must start with '*.'"
				     : "cannot be a wildcard; use wildcard_domain");
	free_pointer(&rule->name);
	return rule_set_name(rule, value->text, err);
}

static int read_range(const struct json *value, struct rule *rule, struct error *err)
{
	if (same(value->key, "resolves_to"))
		rule->pinned = true;
	else
		rule->kind = RULE_RANGE;
	if (same(value->key, "ip") && strchr(value->text, '/'))
		return fail(err, STATUS_INVALID, "cannot be an address range; use cidr");
	return prefix_parse(value->text, &rule->range, err);
}

static int read_public(const struct json *value, struct rule *rule, struct error *err)
{
	rule->kind = RULE_PUBLIC;
	return same(value->text, "true") ? 0 : fail(err, STATUS_INVALID, "can only be true");
}

static int read_protocol(const struct json *value, struct rule *rule, struct error *err)
{
	rule->udp = true;
	return same(value->text, "udp") ? 0 : fail(err, STATUS_INVALID, "can only be \"udp\"");
}

static int read_ports(const struct json *value, struct rule *rule, struct error *err)
{
	json_each(item, value) {
		uint64_t port;

		if (policy_field_expect(item, JSON_NUMBER, err) < 0 ||
		    parse_number(item->text, 1, UINT16_MAX, &port, err) < 0)
			return -1;
		if (rule->port_count == MAX_RULE_PORTS)
			return fail(err, STATUS_INVALID, "more than %d ports", MAX_RULE_PORTS);
		rule->ports[rule->port_count++] = (uint16_t)port;
	}
	return rule->port_count ? 0 : fail(err, STATUS_INVALID, "the list is empty");
}

static int read_methods(const struct json *value, struct rule *rule, struct error *err)
{
	json_each(item, value) {
		if (policy_field_expect(item, JSON_STRING, err) < 0 ||
		    methods_add(&rule->methods, item->text, err) < 0)
			return -1;
	}
	return rule->methods.count ? 0 : fail(err, STATUS_INVALID, "the list is empty");
}

static int read_path_prefix(const struct json *value, struct rule *rule, struct error *err)
{
	if (path_check_prefix(value->text, err) < 0)
		return -1;
	rule->path_prefix = copy_string(value->text);
	return 0;
}

static const struct rule_field {
	const char *key;
	enum json_type type;
	bool is_destination;
	int (*read)(const struct json *value, struct rule *rule, struct error *err);
} rule_fields[] = {
	{ "domain", JSON_STRING, true, read_name },
	{ "wildcard_domain", JSON_STRING, true, read_name },
	{ "ip", JSON_STRING, true, read_range },
	{ "cidr", JSON_STRING, true, read_range },
	{ "public", JSON_BOOL, true, read_public },
	{ "resolves_to", JSON_STRING, false, read_range },
	{ "protocol", JSON_STRING, false, read_protocol },
	{ "ports", JSON_ARRAY, false, read_ports },
	{ "methods", JSON_ARRAY, false, read_methods },
	{ "path_prefix", JSON_STRING, false, read_path_prefix },
};

int policy_field_unknown(const struct json *value, struct error *err)
{
	return fail(err, STATUS_INVALID, "%.100s: unknown field", value->key);
}

static int read_rule_field(const struct json *value, struct rule *rule, unsigned *destinations,
			   struct error *err)
{
	for (const struct rule_field *rule_field = rule_fields;
	     rule_field < rule_fields + COUNT(rule_fields); rule_field++) {
		if (!same(rule_field->key, value->key))
			continue;
		*destinations += rule_field->is_destination;
		if (policy_field_expect(value, rule_field->type, err) < 0 ||
		    rule_field->read(value, rule, err) < 0)
			return fail_context(err, "%s", value->key);
		return 0;
	}
	return policy_field_unknown(value, err);
}

/* Which fields a rule may have depends on the list that it is in. */
static int check_rule(const struct policy *policy, const struct rules *rules,
		      const struct rule *rule, unsigned destinations, struct error *err)
{
	if (destinations != 1)
		return fail(err, STATUS_INVALID,
			    "needs exactly one of domain, wildcard_domain, ip, cidr and public");
	if (rule->pinned && (!rule->name || rules != &policy->allow))
		return fail(err, STATUS_INVALID,
			    "resolves_to is valid only in an allow rule for a host name");
	if (rule_filters_http(rule) && rules == &policy->exempt)
		return fail(err, STATUS_INVALID, "an exemption cannot have methods or path_prefix");
	if (rule->udp && rules == &policy->exempt)
		return fail(err, STATUS_INVALID, "an exemption cannot have a protocol");
	if (rule_filters_http(rule) && policy->interception == INTERCEPT_OFF)
		return fail(
			err, STATUS_INVALID,
			"methods and path_prefix cannot be used when tls_interception is \"off\"");
	return rule_check_udp(rule, err);
}

static int read_rules(const struct json *list, struct policy *policy, struct rules *rules,
		      struct error *err)
{
	if (list->type != JSON_NULL && policy_field_expect(list, JSON_ARRAY, err) < 0)
		return fail_context(err, "%s", list->key);
	json_each(item, list) {
		autorule struct rule rule = { 0 };
		unsigned destinations = 0;

		if (policy_field_expect(item, JSON_OBJECT, err) < 0)
			return fail_context(err, "%s[%zu]", list->key, rules->count);
		json_each(value, item)
			if (read_rule_field(value, &rule, &destinations, err) < 0)
				return fail(err, STATUS_INVALID, "%s[%zu].%s", list->key,
					    rules->count, err->text);
		if (check_rule(policy, rules, &rule, destinations, err) < 0 ||
		    rules_add(rules, &rule, err) < 0)
			return fail_context(err, "%s[%zu]", list->key, rules->count);
	}
	return 0;
}

static int read_egress(const struct json *egress, struct policy *policy, struct error *err)
{
	const char *action = json_string(egress, "default_action", "");

	json_each(value, egress) {
		if (same(value->key, "allow") || same(value->key, "deny")) {
			if (read_rules(value, policy,
				       *value->key == 'a' ? &policy->allow : &policy->deny,
				       err) < 0)
				return -1;
		} else if (same(value->key, ASK_TIMEOUT)) {
			if (policy_field_expect(value, JSON_NUMBER, err) < 0 ||
			    parse_number(value->text, 1, MAX_ASK_SECONDS, &policy->ask_seconds,
					 err) < 0)
				return fail_context(err, ASK_TIMEOUT);
		} else if (!same(value->key, "default_action")) {
			return policy_field_unknown(value, err);
		}
	}
	policy->default_allow = same(action, "allow");
	if (!policy->default_allow && !same(action, "deny"))
		return fail(err, STATUS_INVALID, "default_action: expected \"allow\" or \"deny\"");
	return 0;
}

static int read_top_field(const struct json *value, struct policy *policy, struct error *err)
{
	const bool absent = value->type == JSON_NULL;

	if (same(value->key, "egress")) {
		if (policy_field_expect(value, JSON_OBJECT, err) < 0)
			return fail_context(err, "egress");
		return read_egress(value, policy, err) < 0
			       ? fail(err, STATUS_INVALID, "egress.%s", err->text)
			       : 0;
	}
	if (same(value->key, EXEMPTIONS))
		return read_rules(value, policy, &policy->exempt, err);
	if (same(value->key, "version"))
		return absent || (value->type == JSON_STRING && same(value->text, "v1"))
			       ? 0
			       : fail(err, STATUS_INVALID, "version: expected \"v1\"");
	if (same(value->key, "tls_interception"))
		return absent || policy->interception != INTERCEPT_BY_NAME
			       ? 0
			       : fail(err, STATUS_INVALID,
				      "tls_interception: expected \"on\" or \"off\"");
	if (!same(value->key, CREDENTIAL_RULES) && !same(value->key, HEADER_RULES))
		return policy_field_unknown(value, err);
	if (value->first && policy->interception == INTERCEPT_OFF)
		return fail(err, STATUS_INVALID,
			    "%s: cannot be used when tls_interception is \"off\"", value->key);
	return same(value->key, HEADER_RULES)
		       ? header_rules_from_json(value, &policy->headers, err)
		       : credential_rules_from_json(value, &policy->credentials, err);
}

int policy_from_json(const struct json *top, struct policy *policy, struct error *err)
{
	autopolicy struct policy read = { 0 };

	*policy = read;
	if (policy_field_expect(top, JSON_OBJECT, err) < 0)
		return -1;
	for (enum interception i = INTERCEPT_ON; i <= INTERCEPT_OFF; i++)
		if (same(json_string(top, "tls_interception", ""), interception_names[i]))
			read.interception = i;
	json_each(value, top)
		if (read_top_field(value, &read, err) < 0)
			return -1;
	if (!json_get(top, "egress"))
		return fail(err, STATUS_INVALID, "egress: missing");
	*policy = read;
	read = (struct policy){ 0 };
	return 0;
}

int policy_parse(const struct buf *text, struct policy *policy, struct error *err)
{
	autobuf struct buf decoded = { 0 };
	autojson struct json *top = text_decode(text, &decoded, err) < 0
					    ? NULL
					    : json_parse(buf_string(&decoded), decoded.size, err);

	*policy = (struct policy){ 0 };
	return top ? policy_from_json(top, policy, err) : -1;
}

int policy_load(int dir, const char *path, struct policy *policy, struct error *err)
{
	autobuf struct buf text = { 0 };

	*policy = (struct policy){ 0 };
	if (file_read(dir, path, JSON_MAX_SIZE, &text, err) < 0)
		return -1;
	return policy_parse(&text, policy, err) < 0 ? fail_context(err, "%s", path) : 0;
}

int policy_load_argument(const char *path, struct policy *policy, struct error *err)
{
	autobuf struct buf text = { 0 };

	*policy = (struct policy){ 0 };
	if (user_read_file_or_input(path, JSON_MAX_SIZE, &text, err) < 0)
		return -1;
	return policy_parse(&text, policy, err) < 0
		       ? fail_context(err, "%s", same(path, "-") ? "standard input" : path)
		       : 0;
}

static void add_rule(struct json *list, const struct rule *rule)
{
	struct json *item = json_add(list, NULL, json_new(JSON_OBJECT));
	autofree char *wildcard =
		rule->kind == RULE_WILDCARD ? format_string("*.%s", rule->name) : NULL;

	if (rule->kind == RULE_PUBLIC)
		json_add_bool(item, "public", true);
	else if (rule->kind == RULE_RANGE)
		json_add_string(item, rule->range.bits == 128 ? "ip" : "cidr",
				prefix_format(&rule->range).text);
	else
		json_add_string(item, wildcard ? "wildcard_domain" : "domain",
				wildcard ? wildcard : rule->name);
	if (rule->pinned)
		json_add_string(item, "resolves_to", prefix_format(&rule->range).text);
	if (rule->udp)
		json_add_string(item, "protocol", "udp");

	struct json *ports =
		rule->port_count ? json_add(item, "ports", json_new(JSON_ARRAY)) : NULL;
	struct json *methods =
		rule->methods.count ? json_add(item, "methods", json_new(JSON_ARRAY)) : NULL;

	for (size_t i = 0; i < rule->port_count; i++)
		json_add_number(ports, NULL, rule->ports[i]);
	for (size_t i = 0; i < rule->methods.count; i++)
		json_add_string(methods, NULL, rule->methods.items[i]);
	if (rule->path_prefix)
		json_add_string(item, "path_prefix", rule->path_prefix);
}

static void add_rules(struct json *parent, const char *key, const struct rules *rules)
{
	struct json *list = json_add(parent, key, json_new(JSON_ARRAY));

	for (size_t i = 0; i < rules->count; i++)
		add_rule(list, &rules->items[i]);
}

struct json *policy_to_json(const struct policy *policy)
{
	struct json *top = json_new(JSON_OBJECT);

	json_add_string(top, "version", "v1");

	struct json *egress = json_add(top, "egress", json_new(JSON_OBJECT));

	json_add_string(egress, "default_action", policy->default_allow ? "allow" : "deny");
	if (policy->ask_seconds)
		json_add_number(egress, ASK_TIMEOUT, policy->ask_seconds);
	add_rules(egress, "allow", &policy->allow);
	add_rules(egress, "deny", &policy->deny);
	if (policy->interception != INTERCEPT_BY_NAME)
		json_add_string(top, "tls_interception", interception_names[policy->interception]);
	if (policy->exempt.count)
		add_rules(top, EXEMPTIONS, &policy->exempt);
	if (policy->credentials.count)
		json_add(top, CREDENTIAL_RULES, credential_rules_to_json(&policy->credentials));
	if (policy->headers.count)
		json_add(top, HEADER_RULES, header_rules_to_json(&policy->headers));
	return top;
}

struct policy policy_copy(const struct policy *policy)
{
	autojson struct json *value = policy_to_json(policy);
	struct policy copy;

	policy_from_json(value, &copy, &(struct error){ 0 });
	return copy;
}
