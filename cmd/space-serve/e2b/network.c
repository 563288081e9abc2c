/* E2B's network rules as a policy. There an allow beats a deny, and here it is the other way. */
#include "control.h"

#include <string.h>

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
	return OBJECT({ key, json_of_text(value) });
}

/* Denies RANGE but for the ALLOWED ones, by halving it until no part has one of those inside. */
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
		if (same(entry->text, "0.0.0.0/0"))
			return true;
	return false;
}

static int check_offered(struct request *request, const struct json *network)
{
	static const char *const keys[] = { "egressProxy", "maskRequestHost" };

	for (size_t i = 0; i < COUNT(keys); i++)
		if (json_get(network, keys[i]))
			return refuse(request, FAULT_INVALID, "this server does not offer %s",
				      keys[i]);
	json_each(host, json_get(network, "rules"))
		if (host->first)
			return refuse(
				request, FAULT_INVALID,
				"this server does not offer rules that set headers; its operator can give secrets");
	return 0;
}

int e2b_policy(struct request *request, const struct json *network, bool internet,
	       struct json *spec)
{
	const struct json *allow_out = json_get(network, "allowOut"),
			  *deny_out = json_get(network, "denyOut");
	const bool open = has_all_traffic(allow_out) || (internet && !has_all_traffic(deny_out));
	struct json *allows = json_new(JSON_ARRAY), *denies = json_new(JSON_ARRAY);
	struct ranges allowed = { .count = 0 };
	bool has_names = false;
	struct prefix range;

	json_add(spec, "policy",
		 OBJECT({ "egress",
			  OBJECT({ "default_action", json_of_text(open ? "allow" : "deny") },
				 { "allow", allows }, { "deny", denies }) }));
	/* Open is as open as the caller's scope may be. */
	json_add_bool(spec, "clip", open);
	json_each(entry, allow_out) {
		const bool is_range = prefix_parse(entry->text, &range, NULL) == 0;

		if (is_range && allowed.count < MAX_RANGES)
			allowed.items[allowed.count++] = range;
		has_names |= !is_range;
		json_add(allows, NULL,
			 destination(!is_range ? (starts_with(entry->text, "*.") ? "wildcard_domain"
										 : "domain")
				     : strchr(entry->text, '/') ? "cidr"
								: "ip",
				     entry->text));
	}
	json_each(entry, deny_out) {
		if (prefix_parse(entry->text, &range, NULL) < 0)
			return refuse(request, FAULT_INVALID,
				      "denyOut takes only addresses and ranges");
		if (open)
			deny_rest(denies, range, &allowed);
	}
	if (has_names && denies->first)
		return refuse(
			request, FAULT_INVALID,
			"a name in allowOut cannot override a range in denyOut here, unless that is 0.0.0.0/0");
	return check_offered(request, network);
}

int e2b_set_network(struct request *request)
{
	autojson struct json *spec = json_new(JSON_OBJECT);
	autojson struct json *row = inspect(request);

	if (!row || e2b_policy(request, request->body,
			       !is_false(request->body, "allow_internet_access"), spec) < 0)
		return -1;

	struct json *noted = e2b_note(row) ? json_copy(e2b_note(row)) : json_new(JSON_OBJECT);
	struct json *network = json_copy(request->body);

	json_remove(network, "allow_internet_access");
	json_put(network, "allowPublicTraffic",
		 json_copy(json_get(json_get(noted, "network"), "allowPublicTraffic")));
	json_put(noted, "network", network);
	json_put(noted, "allow_internet_access",
		 json_copy(json_get(request->body, "allow_internet_access")));
	note(spec, "e2b", noted);
	return set_now(request, take(spec)) < 0 ? -1 : reply(request, 204, NULL, NULL);
}
