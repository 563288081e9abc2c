/* space-net suggest and blocked, which work out from the gateway's log what a policy lacks. */
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "dns/reverse_name.h"
#include "guest/protocol.h"
#include "log_reader.h"
#include "policy/decide.h"
#include "sandbox/network_policy.h"
#include "json/build.h"

#define MAX_HOSTS 4096

struct suggestions {
	struct policy policy;
	struct list hosts;
};

static bool lacks_rule(const struct json *record)
{
	const char *rule = json_string(record, "rule", "");

	return same(rule, "default deny") || same(rule, "guardrail: private");
}

/*
 * Rebuilds the query from a log record. Returns false unless the query was refused only because no
 * rule allowed it.
 */
static bool query_from_record(const struct json *record, struct policy_query *query)
{
	const char *rule = json_string(record, "rule", "");
	struct address address;

	if (!lacks_rule(record))
		return false;
	for (enum protocol protocol = 0; protocol < PROTOCOL_COUNT; protocol++)
		if (same(json_string(record, "protocol", ""), protocol_names[protocol]))
			query->protocol = protocol;
	/* Clients fall back from QUIC to TCP, and a rule for UDP would not admit QUIC anyway. */
	if (query->protocol == PROTOCOL_QUIC)
		return false;
	query->port = (uint16_t)json_number(record, "port", 0);
	query->method = json_string(record, "method", NULL);
	query->target = json_string(record, "path", "/");
	if (address_parse(json_string(record, "address", ""), &address) &&
	    (!query->name || *rule == 'g'))
		policy_query_set_address(query, query->name ? ADDRESS_RESOLVED : ADDRESS_FROM_GUEST,
					 &address);
	return query->name || query->address_source != ADDRESS_NONE;
}

static char *format_suggestion(const struct policy_query *query)
{
	const uint16_t default_port = query->protocol == PROTOCOL_HTTP ? 80 : 443;
	struct rule rule = {
		.kind = query->name ? RULE_NAME : RULE_RANGE,
		.name = (char *)query->name,
		.range = { query->address, 128 },
		.pinned = query->address_source == ADDRESS_RESOLVED,
		.udp = query->protocol == PROTOCOL_UDP,
		.ports = { query->port },
		.port_count = query->port &&
			      (!query->name || query->protocol == PROTOCOL_TCP ||
			       query->protocol == PROTOCOL_UDP || query->port != default_port),
	};

	return rule_format(&rule);
}

char *suggest_rule(const struct policy *policy, const struct json *record, bool only_undecided)
{
	autofree char *name = host_name_normalize(json_string(record, "host", ""));
	struct policy_query query = { .name = name };
	autorule struct rule valid = { 0 };

	if (!query_from_record(record, &query))
		return NULL;

	const struct policy_verdict verdict =
		policy_decide(policy, &(struct open_ranges){ .count = 0 }, &query);

	if (verdict.allowed || (only_undecided && !verdict.by_default))
		return NULL;

	autofree char *host = format_suggestion(&query);

	/* The guest chose this text, and the user is likely to paste it into a command line. */
	return *host != '-' && rule_parse(host, &valid, NULL) == 0 ? take(host) : NULL;
}

/* Returns false if TEXT is already in SEEN, or SEEN is full. */
static bool add_once(struct list *seen, const char *text)
{
	if (seen->count >= MAX_HOSTS || list_has(seen, text))
		return false;
	list_add(seen, text);
	return true;
}

static void add_suggestion(const struct json *record, void *context)
{
	struct suggestions *suggestions = context;
	autofree char *host = suggest_rule(&suggestions->policy, record, false);

	if (host)
		add_once(&suggestions->hosts, host);
}

int net_suggest(struct job *job, struct error *err)
{
	static struct suggestions suggestions;

	if (network_policy_load(job->dir, &suggestions.policy, err) < 0 ||
	    log_read(job, add_suggestion, &suggestions, err) < 0)
		return -1;
	list_sort(&suggestions.hosts);
	for (size_t i = 0; i < suggestions.hosts.count; i++) {
		autojson struct json *object = json_new(JSON_OBJECT);

		json_add_string(object, "host", suggestions.hosts.items[i]);
		if (cli_wants_json())
			cli_print_json(object);
		else
			puts(suggestions.hosts.items[i]);
	}
	return 0;
}

struct blocked {
	struct policy policy;
	uint64_t since_ms;
	struct list seen;
	struct listing *listing;
};

static void add_row(struct blocked *blocked, const struct json *record, const char *host,
		    const char *option)
{
	autofree char *key = format_string("%s %s", option ? option : "", host);

	if (!add_once(&blocked->seen, key))
		return;

	autojson struct json *row = OBJECT(
		{ "host", json_of_string(host) }, { "option", json_of_string(option ? key : NULL) },
		{ "rule", json_of_string(json_string(record, "rule", "")) });

	listing_add(blocked->listing, row);
}

/* Returns the record's host name, or else its address, or NULL. The caller frees the result. */
static char *destination_of(const struct json *record)
{
	char *name = host_name_normalize(json_string(record, "host", ""));
	struct address address;

	if (name || !address_parse(json_string(record, "address", ""), &address))
		return name;
	return copy_string(address_format(&address).text);
}

static void add_blocked(const struct json *record, void *context)
{
	struct blocked *blocked = context;
	const char *reason = json_string(record, "reason", "");
	autofree char *host = destination_of(record);

	/* Programs carry on without a reverse look-up or QUIC, so neither explains a failure. */
	if (!host || *host == '-' || json_time(record, "time") < blocked->since_ms ||
	    dns_reverse_name_parse(host, &(struct address){ 0 }) ||
	    same(json_string(record, "protocol", ""), protocol_names[PROTOCOL_QUIC]))
		return;

	autofree char *rule = suggest_rule(&blocked->policy, record, false);

	if (rule)
		add_row(blocked, record, rule, "--allow");
	else if (same(reason, "handshake_failed") || same(reason, "closed_after_handshake"))
		add_row(blocked, record, host, "--no-intercept");
	else if (same(json_string(record, "verdict", ""), "deny") && !lacks_rule(record))
		add_row(blocked, record, host, NULL);
}

int net_blocked(struct job *job, struct error *err)
{
	static struct blocked blocked;
	const char *command_id = job->operands[0];

	if (command_id && !id_valid(command_id, COMMAND_ID_PREFIX))
		return fail(err, STATUS_INVALID,
			    "'%.100s' is not a command ID; space-ps lists them", command_id);
	if (network_policy_load(job->dir, &blocked.policy, err) < 0)
		return -1;
	blocked.since_ms = command_id ? id_time(command_id) : 0;
	blocked.listing = &job->listing;
	job->listing.all_fields = job->listing.default_fields = "host,option,rule";
	listing_begin(&job->listing);
	if (log_read(job, add_blocked, &blocked, err) < 0)
		return -1;
	listing_end(&job->listing);
	return 0;
}
