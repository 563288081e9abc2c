/*
 * Fuzzes a network policy, written as JSON or as the hosts of a command line. Any input after a NUL
 * is a policy ceiling to which the policy is clipped.
 */
#include "fuzz.h"

#include <string.h>

#include "policy/ceiling.h"
#include "policy/decide.h"

#define RULES_QUERIED 3 /* from each list of rules */

static const struct open_ranges no_open_ranges;

static void write_policy(const struct policy *policy, struct buf *text)
{
	autojson struct json *value = policy_to_json(policy);

	json_write(text, value);
}

/* The store keeps a policy as JSON for the gateway to read, so it must survive that round trip. */
static void check_stored(const struct policy *policy)
{
	autopolicy struct policy read = { 0 };
	autobuf struct buf text = { 0 };
	autobuf struct buf again = { 0 };

	write_policy(policy, &text);
	holds(policy_parse(&text, &read, NULL) == 0);
	write_policy(&read, &again);
	holds(same_bytes(&text, &again));
}

static bool read_policy(const char *text, struct policy *policy)
{
	autolist struct list hosts = { 0 };
	struct error err = { 0 };
	int result = 0;

	if (strchr(text, '{'))
		result = policy_parse(&(struct buf){ .data = (char *)text, .size = strlen(text) },
				      policy, &err);
	else
		list_split(&hosts, text, " ");
	for (size_t i = 0; i < hosts.count && !result; i++)
		result = *hosts.items[i] == '!'
				 ? policy_deny_host(policy, hosts.items[i] + 1, &err)
				 : rules_add_host(&policy->allow, hosts.items[i], &err);
	holds(!result || err.status == STATUS_INVALID);
	if (!result)
		check_stored(policy);
	return !result;
}

/*
 * For the destination that RULE names, in every protocol, POLICY must allow no more than CEILING.
 */
static void check_within(const struct policy *policy, const struct policy *ceiling,
			 const struct rule *rule)
{
	autofree char *name =
		rule->name
			? format_string("%s%s", rule->kind == RULE_WILDCARD ? "x." : "", rule->name)
			: NULL;
	const bool has_range = rule->kind == RULE_RANGE || rule->pinned;
	struct policy_query query = {
		.name = name,
		.address_source = name ? ADDRESS_RESOLVED : ADDRESS_FROM_GUEST,
		.address = has_range ? rule->range.address : address_from_v4("\xcb\0\x71\1"),
	};

	for (enum protocol protocol = PROTOCOL_HTTP; protocol < PROTOCOL_COUNT; protocol++) {
		const bool seen = protocol <= PROTOCOL_HTTPS;

		query.protocol = protocol;
		query.port = rule->port_count		 ? rule->ports[0]
			     : protocol == PROTOCOL_HTTP ? 80
							 : 443;
		query.method = !seen ? NULL : rule->methods.count ? *rule->methods.items : "GET";
		query.target = !seen ? NULL : rule->path_prefix ? rule->path_prefix : "/";
		if (!policy_decide(policy, &no_open_ranges, &query).allowed)
			continue;
		/* A ceiling limits exemptions separately, so QUIC need only be within it as UDP. */
		query.protocol = protocol == PROTOCOL_QUIC ? PROTOCOL_UDP : protocol;
		holds(policy_decide(ceiling, &no_open_ranges, &query).allowed);
	}
}

static void check_clipped(struct policy *policy, const struct policy *outer)
{
	const struct ceiling ceiling = { outer, &no_open_ranges };
	const struct rules *const lists[] = { &policy->allow, &outer->allow, &outer->deny };

	ceiling_clip(&ceiling, policy);
	check_stored(policy);
	for (size_t i = 0; i < COUNT(lists); i++)
		for (size_t at = 0; at < lists[i]->count && at < RULES_QUERIED; at++)
			check_within(policy, outer, &lists[i]->items[at]);
	holds(ceiling_enforce(&ceiling, policy, NULL) == 0);
}

bool fuzz(const struct buf *input)
{
	autofree char *text = copy_bytes(input->data, input->size);
	autopolicy struct policy policy = { 0 };
	autopolicy struct policy ceiling = { 0 };

	if (!read_policy(text, &policy))
		return false;
	if (strlen(text) == input->size)
		return true;
	if (!read_policy(text + strlen(text) + 1, &ceiling))
		return false;
	check_clipped(&policy, &ceiling);
	return true;
}
