#include "policy/policy.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"

#define MAX_LABEL 63
#define UDP_SCHEME "udp://"

char *host_name_normalize(const char *text)
{
	autofree char *name = copy_bytes(text, strlen(text) - ends_with(text, "."));
	struct address address;

	lower_case(name);
	if (!consists_of(name, ALPHANUMERICS "-_.", MAX_HOST_NAME) ||
	    address_parse_loosely(name, &address))
		return NULL;
	for (const char *label = name;; label += strcspn(label, ".") + 1) {
		const size_t size = strcspn(label, ".");

		if (size == 0 || size > MAX_LABEL)
			return NULL;
		if (!label[size])
			return consists_of(label, DIGITS, MAX_LABEL) ? NULL : take(name);
	}
}

int rule_set_name(struct rule *rule, const char *text, struct error *err)
{
	rule->kind = starts_with(text, "*.") ? RULE_WILDCARD : RULE_NAME;
	rule->name = host_name_normalize(text + (rule->kind == RULE_WILDCARD ? 2 : 0));
	if (!rule->name)
		return fail(
			err, STATUS_INVALID,
			"'%.100s' is not an ASCII host name, such as example.com or *.example.com",
			text);
	if (rule->kind == RULE_NAME && !strchr(rule->name, '.'))
		return fail(err, STATUS_INVALID,
			    "'%s' is not a fully qualified host name, such as example.com", text);
	return 0;
}

int methods_add(struct list *methods, const char *method, struct error *err)
{
	if (!consists_of(method, ALPHANUMERICS "-", 32) || methods->count == 32)
		return fail(err, STATUS_INVALID,
			    "'%.40s' is not an HTTP method, or there are more than 32 methods",
			    method);
	list_add(methods, method);
	upper_case(methods->items[methods->count - 1]);
	return 0;
}

static bool looks_like_range(const char *host)
{
	return strpbrk(host, ":/") || consists_of(host, DIGITS ".", MAX_HOST_NAME);
}

/* Like split_host_port(), but also accepts a port after a prefix length, as in 10.0.0.0/8:22. */
static char *split_port(const char *text, uint16_t *port)
{
	const char *slash = strchr(text, '/');

	if (!slash || *text == '[')
		return split_host_port(text, port);

	autofree char *bits = split_host_port(slash, port);

	return bits ? format_string("%.*s%s", (int)(slash - text), text, bits) : NULL;
}

/* Parses one side of NAME=RANGE, or a whole HOST. A port may follow either side, but not both. */
static char *read_part(const char *text, struct rule *rule, struct error *err)
{
	uint16_t port = 0;
	autofree char *part = split_port(text, &port);

	if (!part || (port && rule->port_count)) {
		error_set(err, STATUS_INVALID,
			  "'%.100s' has an invalid port; give one port from 1 to 65535", text);
		return NULL;
	}
	if (port)
		rule->ports[rule->port_count++] = port;
	return take(part);
}

static int read_host(const char *text, struct rule *rule, struct error *err)
{
	const char *equals = strchr(text, '=');
	autofree char *first = copy_bytes(text, strcspn(text, "="));
	autofree char *host = read_part(first, rule, err);
	autofree char *range = host && equals ? read_part(equals + 1, rule, err) : NULL;

	rule->pinned = equals != NULL;
	if (!host || (equals && !range))
		return -1;
	if (equals)
		return rule_set_name(rule, host, err) < 0 ? -1
							  : prefix_parse(range, &rule->range, err);
	if (strcasecmp(host, "public") == 0) {
		rule->kind = RULE_PUBLIC;
		return 0;
	}
	return looks_like_range(host) ? prefix_parse(host, &rule->range, err)
				      : rule_set_name(rule, host, err);
}

static bool has_udp_scheme(const char *text)
{
	return strncasecmp(text, UDP_SCHEME, strlen(UDP_SCHEME)) == 0;
}

int rule_parse(const char *text, struct rule *rule, struct error *err)
{
	*rule = (struct rule){ .kind = RULE_RANGE, .udp = has_udp_scheme(text) };

	const char *host = text + (rule->udp ? strlen(UDP_SCHEME) : 0);

	if (strstr(host, "://"))
		return fail(err, STATUS_INVALID, "'%.100s' is a URL; give only its host", text);
	return read_host(host, rule, err) < 0 ? -1 : rule_check_udp(rule, err);
}

int rule_check_udp(const struct rule *rule, struct error *err)
{
	if (!rule->udp)
		return 0;
	if (rule->name && !rule->port_count)
		return fail(err, STATUS_INVALID,
			    "the UDP rule for %s needs a port, as in udp://example.com:123",
			    rule->name);
	if (rule_filters_http(rule))
		return fail(err, STATUS_INVALID, "a UDP rule cannot have methods or path_prefix");
	for (size_t i = 0; i < rule->port_count; i++)
		if (rule->ports[i] == 53)
			return fail(
				err, STATUS_INVALID,
				"a UDP rule cannot have port 53, as the gateway answers all DNS "
				"queries itself; allow or deny the names to be looked up");
	return 0;
}

static void add_host(struct buf *out, const struct rule *rule)
{
	const bool has_range = rule->kind == RULE_RANGE || rule->pinned;
	const bool bracketed =
		has_range && rule->port_count && !address_is_v4(&rule->range.address);

	if (rule->udp)
		buf_add_string(out, UDP_SCHEME);
	if (rule->kind == RULE_PUBLIC)
		buf_add_string(out, "public");
	if (rule->name)
		buf_printf(out, "%s%s%s", rule->kind == RULE_WILDCARD ? "*." : "", rule->name,
			   rule->pinned ? "=" : "");
	if (has_range)
		buf_printf(out, bracketed ? "[%s]" : "%s", prefix_format(&rule->range).text);
	for (size_t i = 0; i < rule->port_count; i++)
		buf_printf(out, "%c%u", i ? ',' : ':', rule->ports[i]);
}

char *rule_format(const struct rule *rule)
{
	autobuf struct buf text = { 0 };

	add_host(&text, rule);
	for (size_t i = 0; i < rule->methods.count; i++)
		buf_printf(&text, "%c%s", i ? ',' : ' ', rule->methods.items[i]);
	if (rule->path_prefix)
		buf_printf(&text, " %s", rule->path_prefix);
	return copy_string(buf_string(&text));
}

bool rule_filters_http(const struct rule *rule)
{
	return rule->methods.count || rule->path_prefix;
}

void rule_free(struct rule *rule)
{
	free(rule->name);
	free(rule->path_prefix);
	list_free(&rule->methods);
	*rule = (struct rule){ 0 };
}

int rules_add(struct rules *rules, struct rule *rule, struct error *err)
{
	if (rules->count == MAX_RULES)
		return fail(err, STATUS_INVALID, "more than %d rules in one list", MAX_RULES);
	rules->items = reallocate(rules->items, rules->count + 1, sizeof *rule);
	rules->items[rules->count++] = *rule;
	*rule = (struct rule){ 0 };
	return 0;
}

int rules_add_copy(struct rules *rules, const struct rule *rule, struct error *err)
{
	autorule struct rule copy = *rule;

	copy.name = copy_optional(rule->name);
	copy.path_prefix = copy_optional(rule->path_prefix);
	copy.methods = (struct list){ 0 };
	for (size_t i = 0; i < rule->methods.count; i++)
		list_add(&copy.methods, rule->methods.items[i]);
	return rules_add(rules, &copy, err);
}

/* Ignores the ports. */
static bool same_host(const struct rule *a, const struct rule *b)
{
	return a->kind == b->kind && same(a->name ? a->name : "", b->name ? b->name : "") &&
	       a->pinned == b->pinned && a->udp == b->udp && a->range.bits == b->range.bits &&
	       address_same(&a->range.address, &b->range.address);
}

static bool same_requests(const struct rule *a, const struct rule *b)
{
	bool alike = a->methods.count == b->methods.count &&
		     same_or_null(a->path_prefix, b->path_prefix);

	for (size_t i = 0; alike && i < a->methods.count; i++)
		alike = same(a->methods.items[i], b->methods.items[i]);
	return alike;
}

bool rules_contain(const struct rules *rules, const struct rule *rule)
{
	items_each(old, rules->items, rules->count)
		if (same_host(old, rule) && old->port_count == rule->port_count &&
		    memcmp(old->ports, rule->ports, rule->port_count * sizeof *rule->ports) == 0 &&
		    same_requests(old, rule))
			return true;
	return false;
}

int rules_merge(struct rules *rules, const struct rules *others, struct error *err)
{
	items_each(rule, others->items, others->count)
		if (!rules_contain(rules, rule) && rules_add_copy(rules, rule, err) < 0)
			return -1;
	return 0;
}

int rules_add_host(struct rules *rules, const char *host, struct error *err)
{
	autorule struct rule rule;

	if (rule_parse(host, &rule, err) < 0)
		return -1;
	return rules_contain(rules, &rule) ? 0 : rules_add(rules, &rule, err);
}

int policy_allow_host(struct policy *policy, const char *host, struct error *err)
{
	return rules_add_host(&policy->allow, host, err);
}

int policy_deny_host(struct policy *policy, const char *host, struct error *err)
{
	if (strchr(host, '='))
		return fail(err, STATUS_INVALID,
			    "'%.100s': NAME=RANGE is valid only in an allow rule", host);
	return rules_add_host(&policy->deny, host, err);
}

int policy_exempt_host(struct policy *policy, const char *host, struct error *err)
{
	if (strchr(host, '=') || has_udp_scheme(host))
		return fail(
			err, STATUS_INVALID,
			"'%.100s': an exemption cannot have udp:// or =RANGE; give only the host",
			host);
	return rules_add_host(&policy->exempt, host, err);
}

/* Removes HOST's port from RULE. Returns whether RULE had that port, or neither has any port. */
static bool drop_port(struct rule *rule, const struct rule *host)
{
	const size_t before = rule->port_count;

	if (!host->port_count)
		return !before;
	rule->port_count = 0;
	for (size_t i = 0; i < before; i++)
		if (rule->ports[i] != host->ports[0])
			rule->ports[rule->port_count++] = rule->ports[i];
	return rule->port_count < before;
}

size_t rules_remove(struct rules *rules, const struct rule *host)
{
	size_t kept = 0, changed = 0;

	for (size_t i = 0; i < rules->count; i++) {
		struct rule *rule = &rules->items[i];
		const bool matched = same_host(rule, host) && drop_port(rule, host);

		changed += matched;
		if (matched && !rule->port_count)
			rule_free(rule);
		else
			rules->items[kept++] = *rule;
	}
	rules->count = kept;
	return changed;
}

void policy_allow_nothing(struct policy *policy)
{
	policy_free(&(struct policy){ .allow = policy->allow });
	policy->allow = (struct rules){ 0 };
	policy->default_allow = false;
}

void policy_free(struct policy *policy)
{
	struct rules *const lists[] = { &policy->allow, &policy->deny, &policy->exempt };

	for (size_t i = 0; i < COUNT(lists); i++) {
		for (size_t at = 0; at < lists[i]->count; at++)
			rule_free(&lists[i]->items[at]);
		free(lists[i]->items);
	}
	credential_rules_free(&policy->credentials);
	header_rules_free(&policy->headers);
	*policy = (struct policy){ 0 };
}
