/* space-net check: calls the gateway's own decision function, with no DNS look-up and no packet. */
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "net/url.h"
#include "policy/decide.h"
#include "sandbox/network_policy.h"
#include "store/settings.h"
#include "verbs.h"

static const struct scheme {
	const char *name;
	enum protocol protocol;
} schemes[] = {
	{ "http", PROTOCOL_HTTP }, { "ws", PROTOCOL_HTTP }, { "https", PROTOCOL_HTTPS },
	{ "wss", PROTOCOL_HTTPS }, { "tcp", PROTOCOL_TCP }, { "ssh", PROTOCOL_TCP },
	{ "dns", PROTOCOL_DNS },
};

static int read_protocol(const struct url *url, struct policy_query *query, struct error *err)
{
	for (size_t i = 0; i < COUNT(schemes); i++) {
		if (same(url->scheme, schemes[i].name) && url->port) {
			query->protocol = schemes[i].protocol;
			query->port = query->protocol == PROTOCOL_DNS ? 0 : url->port;
			return 0;
		}
	}
	return fail(err, STATUS_INVALID,
		    "expected http://, https://, ssh://, dns:// or tcp://HOST:PORT");
}

static struct policy_verdict decide(const struct policy *policy,
				    const struct open_ranges *open_ranges,
				    struct policy_query query)
{
	if (query.protocol == PROTOCOL_HTTPS && !policy_intercepts(policy, &query))
		query.protocol = PROTOCOL_TLS;
	if (query.protocol != PROTOCOL_HTTP && query.protocol != PROTOCOL_HTTPS)
		query.method = query.target = NULL;
	return policy_decide(policy, open_ranges, &query);
}

static void print_verdict(const struct policy_verdict *verdict)
{
	autojson struct json *object = json_new(JSON_OBJECT);
	const char *word = verdict->allowed ? "allow" : "deny";

	json_add_string(object, "verdict", word);
	json_add_string(object, "rule", verdict->rule);
	if (cli_wants_json())
		cli_print_json(object);
	else
		printf("%s\t%s\n", word, verdict->rule);
}

int net_check(struct job *job, struct error *err)
{
	const char *given = *job->operands;
	autofree char *text = format_string("%s%s", strstr(given, "://") ? "" : "https://", given);
	struct policy_query query = { .method = job->method ? job->method : "GET" };
	autosettings struct settings settings = { 0 };
	autopolicy struct policy policy = { 0 };
	autourl struct url url;
	struct open_ranges open_ranges;
	struct address address;

	if (url_parse(text, &url, err) < 0 || read_protocol(&url, &query, err) < 0)
		return fail_context(err, "%s", given);
	if (job->method && query.protocol != PROTOCOL_HTTP && query.protocol != PROTOCOL_HTTPS)
		return fail(err, STATUS_INVALID, "--method cannot be used with %s:// URLs",
			    url.scheme);
	if (settings_load(&settings, err) < 0 ||
	    open_ranges_parse(settings.open_addresses, &open_ranges, err) < 0 ||
	    network_policy_load(job->dir, &policy, err) < 0)
		return -1;

	autofree char *name = host_name_normalize(url.host);

	query.name = name;
	query.target = url.target;
	if (name)
		query.address_source = ADDRESS_ASSUMED_PUBLIC;
	else if (query.protocol != PROTOCOL_DNS && address_parse_loosely(url.host, &address))
		policy_query_set_address(&query, ADDRESS_FROM_GUEST, &address);
	else
		return fail(err, STATUS_INVALID, "'%s' is not a host name", url.host);

	const struct policy_verdict verdict = decide(&policy, &open_ranges, query);

	print_verdict(&verdict);
	return verdict.allowed ? STATUS_OK : STATUS_DENIED;
}
