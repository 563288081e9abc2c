/*
 * Translates E2B's network rules to a network policy. In E2B's rules an allow overrides a deny,
 * whereas in a policy a deny overrides an allow.
 */
#include "control.h"

#include <string.h>

#define ALL_TRAFFIC "0.0.0.0/0"
#define MAX_RANGES 256

struct ranges {
	struct prefix items[MAX_RANGES];
	size_t count;
};

static bool is_within(const struct prefix *inner, const struct prefix *outer)
{
	return outer->bits <= inner->bits && prefix_contains(outer, &inner->address);
}

static struct json *destination(const char *key, const char *value)
{
	return OBJECT({ key, json_of_string(value) });
}

/*
 * Denies RANGE except for the ALLOWED ranges, by halving it until no part contains an allowed
 * range.
 */
static void deny_rest(struct json *denies, struct prefix range, const struct ranges *allowed)
{
	bool has_hole = false;

	for (size_t i = 0; i < allowed->count; i++) {
		if (is_within(&range, &allowed->items[i]))
			return;
		has_hole |= is_within(&allowed->items[i], &range);
	}
	if (!has_hole) {
		json_add(
			denies, NULL,
			destination(range.bits == 128 ? "ip" : "cidr", prefix_format(&range).text));
		return;
	}

	const unsigned bit = range.bits++;

	deny_rest(denies, range, allowed);
	range.address.bytes[bit / 8] |= (uint8_t)(0x80 >> bit % 8);
	deny_rest(denies, range, allowed);
}

static bool has_all_traffic(const struct json *entries)
{
	json_each(entry, entries)
		if (same(entry->text, ALL_TRAFFIC))
			return true;
	return false;
}

static int check_supported(struct request *request, const struct json *network)
{
	static const char *const keys[] = { "egressProxy", "maskRequestHost" };
	static const char *const lists[] = { "dnsServers", "httpsPorts" };

	for (size_t i = 0; i < COUNT(keys); i++)
		if (json_get(network, keys[i]))
			return refuse(request, FAULT_INVALID, "this server does not support %s",
				      keys[i]);
	for (size_t i = 0; i < COUNT(lists); i++)
		if (json_first(json_get(network, lists[i])))
			return refuse(request, FAULT_INVALID, "this server does not support %s",
				      lists[i]);
	if (field_is_false(network, "exposeLocalhostPorts"))
		return refuse(request, FAULT_INVALID,
			      "this server does not support exposeLocalhostPorts: false; "
			      "set allowPublicTraffic to false instead");
	return 0;
}

/*
 * Adds the ENTRIES of allowOut to ALLOWS, and the address ranges among them to RANGES. Returns the
 * number of host names.
 */
static size_t add_allows(const struct json *entries, struct json *allows, struct ranges *ranges)
{
	size_t names = 0;
	struct prefix range;

	json_each(entry, entries) {
		const bool is_range = prefix_parse(entry->text, &range, NULL) == 0;
		const char *kind = is_range ? (strchr(entry->text, '/') ? "cidr" : "ip")
				   : starts_with(entry->text, "*.") ? "wildcard_domain"
								    : "domain";

		if (is_range && ranges->count < MAX_RANGES)
			ranges->items[ranges->count++] = range;
		names += !is_range;
		/* All traffic is expressed by the policy's default action. */
		if (!same(entry->text, ALL_TRAFFIC))
			json_add(allows, NULL, destination(kind, entry->text));
	}
	return names;
}

/*
 * Adds to SPEC the policy for NETWORK, which may be null, and for the body's allow_internet_access.
 * METADATA is the sandbox's metadata.
 */
static int add_rules(struct request *request, const struct json *network,
		     const struct json *metadata, struct json *spec)
{
	const struct json *allow_out = json_get(network, "allowOut"),
			  *deny_out = json_get(network, "denyOut");
	const bool internet = !field_is_false(request->body, "allow_internet_access");
	const bool allows_all = has_all_traffic(allow_out);
	const bool open = allows_all || (internet && !has_all_traffic(deny_out));
	struct json *allows = json_new(JSON_ARRAY), *denies = json_new(JSON_ARRAY);
	autojson struct json *policy = OBJECT(
		{ "egress", OBJECT({ "default_action", json_of_string(open ? "allow" : "deny") },
				   { "allow", allows }, { "deny", denies }) },
		{ "tls_interception", json_copy(json_get(metadata, INTERCEPTION_KEY)) });
	struct ranges allowed = { .count = 0 };
	const size_t names = add_allows(allow_out, allows, &allowed);
	struct prefix range;

	json_each(entry, deny_out) {
		if (prefix_parse(entry->text, &range, NULL) < 0)
			return refuse(request, FAULT_INVALID,
				      "denyOut takes only IP addresses and CIDR ranges");
		if (open)
			deny_rest(denies, range, &allowed);
	}
	if (names && denies->first)
		return refuse(request, FAULT_INVALID,
			      "a host name in allowOut cannot override a range in denyOut "
			      "other than " ALL_TRAFFIC);
	if (open && !allows_all && (names || (allows->first && !json_first(deny_out))))
		return refuse(request, FAULT_INVALID,
			      "allowOut alone would leave the whole internet open; add " ALL_TRAFFIC
			      " to denyOut to block all other traffic");
	/*
	 * An open policy is reduced to what the template and the caller's scope allow, and not
	 * refused.
	 */
	json_add_bool(spec, "clip", open);
	if (check_supported(request, network) < 0 ||
	    e2b_add_header_rules(request, network, policy) < 0)
		return -1;
	return spec_set_policy(request, policy, spec);
}

int e2b_add_policy(struct request *request, struct json *spec)
{
	const struct json *body = request->body, *metadata = json_get(body, "metadata");
	const char *interception = json_string(metadata, INTERCEPTION_KEY, NULL);
	autojson struct json *policy = NULL;

	if (e2b_metadata_json(request, POLICY_KEY, "NetworkPolicy", &policy) < 0)
		return -1;
	if (policy &&
	    (json_get(body, "network") || json_get(body, "allow_internet_access") || interception))
		return refuse(request, FAULT_INVALID,
			      "the metadata key '" POLICY_KEY "' cannot be combined with network, "
			      "allow_internet_access or '" INTERCEPTION_KEY "'");
	if (interception && !same(interception, "on") && !same(interception, "off"))
		return refuse(request, FAULT_INVALID,
			      "the metadata key '" INTERCEPTION_KEY "' must be on or off");
	return policy ? spec_set_policy(request, policy, spec)
		      : add_rules(request, json_get(body, "network"), metadata, spec);
}

int e2b_set_network(struct request *request)
{
	autojson struct json *spec = json_new(JSON_OBJECT);
	autojson struct json *row = inspect_sandbox(request);
	const struct json *metadata = row_annotation(row, METADATA_ANNOTATION);

	if (!row || add_rules(request, request->body, metadata, spec) < 0)
		return -1;

	struct json *annotation =
		e2b_annotation(row) ? json_copy(e2b_annotation(row)) : json_new(JSON_OBJECT);
	struct json *network = json_copy(request->body);

	json_remove(network, "allow_internet_access");
	json_put(network, "allowPublicTraffic",
		 json_copy(json_get(json_get(annotation, "network"), "allowPublicTraffic")));
	json_put(annotation, "network", network);
	json_put(annotation, "allow_internet_access",
		 json_copy(json_get(request->body, "allow_internet_access")));
	spec_annotate(spec, E2B_ANNOTATION, annotation);
	return apply_spec_now(request, take(spec)) < 0 ? -1 : reply(request, 204, NULL, NULL);
}
