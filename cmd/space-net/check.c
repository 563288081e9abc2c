/* space-net check: calls the gateway's own decision function, with no DNS look-up and no packet. */
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "ipc/gateway.h"
#include "net/quic.h"
#include "net/url.h"
#include "policy/decide.h"
#include "sandbox/network_policy.h"
#include "store/settings.h"
#include "verbs.h"

static const struct scheme {
	const char *name;
	enum protocol protocol;
} schemes[] = {
	{ "http", PROTOCOL_HTTP }, { "ws", PROTOCOL_HTTP },   { "https", PROTOCOL_HTTPS },
	{ "wss", PROTOCOL_HTTPS }, { "tcp", PROTOCOL_TCP },   { "ssh", PROTOCOL_TCP },
	{ "dns", PROTOCOL_DNS },   { "tls", PROTOCOL_TLS },   { "udp", PROTOCOL_UDP },
	{ "quic", PROTOCOL_QUIC }, { "icmp", PROTOCOL_ICMP },
};

static int read_protocol(const struct url *url, struct policy_query *query, struct error *err)
{
	items_each(scheme, schemes, COUNT(schemes)) {
		const bool has_port =
			scheme->protocol != PROTOCOL_DNS && scheme->protocol != PROTOCOL_ICMP;

		if (!same(url->scheme, scheme->name) || (has_port && !url->port))
			continue;
		query->protocol = scheme->protocol == PROTOCOL_UDP && url->port == QUIC_PORT
					  ? PROTOCOL_QUIC
					  : scheme->protocol;
		query->port = has_port ? url->port : 0;
		return 0;
	}
	return fail(
		err, STATUS_INVALID,
		"expected http://, https://, ssh://, dns:// or icmp://, or else tcp://, tls://, "
		"udp:// or quic:// with HOST:PORT");
}

static struct policy_verdict decide(const struct policy *policy, const struct settings *settings,
				    const struct open_ranges *open_ranges,
				    struct policy_query query)
{
	if (query.port == 53)
		return (struct policy_verdict){
			.rule = "the gateway answers port 53 itself; check dns://NAME"
		};
	if (query.protocol == PROTOCOL_HTTPS && !policy_intercepts(policy, &query))
		query.protocol = PROTOCOL_TLS;
	else if (query.protocol == PROTOCOL_TLS && policy_intercepts(policy, &query))
		query.protocol = PROTOCOL_TCP;
	if (query.protocol != PROTOCOL_HTTP && query.protocol != PROTOCOL_HTTPS)
		query.method = query.target = NULL;

	const struct policy_verdict verdict = policy_decide(policy, open_ranges, &query);

	if (verdict.allowed && settings->upstream_proxy &&
	    (protocol_is_udp(query.protocol) || query.protocol == PROTOCOL_ICMP))
		return (struct policy_verdict){ .rule = PROXY_CARRIES_ONLY_TCP };
	return verdict;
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

	const struct policy_verdict verdict = decide(&policy, &settings, &open_ranges, query);

	print_verdict(&verdict);
	return verdict.allowed ? STATUS_OK : STATUS_DENIED;
}
