#include "vault/secret.h"

#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "http/head.h"
#include "http/headers.h"
#include "net/url.h"
#include "policy/path_prefix.h"
#include "policy/policy.h"

#define MAX_HOSTS 64
#define MAX_TOKEN_URL 1024

void secret_free(struct secret *secret)
{
	list_free(&secret->hosts);
	list_free(&secret->methods);
	list_free(&secret->paths);
	secret_placement_free(&secret->placement);
	free_pointer(&secret->oauth.token_url);
	free_pointer(&secret->oauth.client_id);
	json_free(&secret->metadata);
	*secret = (struct secret){ 0 };
}

int secret_hosts_add(struct list *hosts, const char *text, struct error *err)
{
	autorule struct rule rule;

	if (rule_parse(text, &rule, err) < 0)
		return -1;
	if (rule.kind != RULE_NAME || rule.pinned || rule.udp)
		return fail(err, STATUS_INVALID,
			    "'%s' is not an exact host name, such as api.example.com", text);
	if (hosts->count == MAX_HOSTS)
		return fail(err, STATUS_INVALID, "more than %d hosts", MAX_HOSTS);
	list_adopt(hosts, format_string("%s:%u", rule.name, rule.port_count ? rule.ports[0] : 443));
	return 0;
}

char *secret_token_url_normalize(const char *text, struct error *err)
{
	autourl struct url url;
	autofree char *host =
		url_parse(text, &url, NULL) < 0 ? NULL : host_name_normalize(url.host);
	autofree char *path = host ? copy_bytes(url.target, strcspn(url.target, "?")) : NULL;

	if (!host || !same(url.scheme, "https") || url.user || !http_is_target(url.target) ||
	    strlen(text) > MAX_TOKEN_URL || path_check_prefix(path, NULL) < 0) {
		error_set(
			err, STATUS_INVALID,
			"expected an https URL with a host name, such as https://example.com/oauth/token");
		return NULL;
	}
	return url.port == 443 ? format_string("https://%s%s", host, url.target)
			       : format_string("https://%s:%u%s", host, url.port, url.target);
}

#define SECRET(member) JSON_MEMBER(struct secret, member)

/* In the JSON object, the fields of the placement come between these two tables. */
static const struct json_mapping destination_mapping[] = {
	{ "name", &json_as_text, SECRET(name), .flags = JSON_REQUIRED },
	{ "scope", &json_as_scope, SECRET(scope), .flags = JSON_REQUIRED },
	{ "inherit", &json_as_bool, SECRET(inherit) },
	{ "unbound", &json_as_bool, SECRET(unbound), .flags = JSON_OMIT_ZERO },
	{ "hosts", &json_as_list, SECRET(hosts) },
	{ "methods", &json_as_list, SECRET(methods) },
	{ "paths", &json_as_list, SECRET(paths) },
	{ 0 },
};

static const struct json_mapping settings_mapping[] = {
	{ "token_url", &json_as_optional_string, SECRET(oauth.token_url), .flags = JSON_OMIT_ZERO },
	{ "client_id", &json_as_optional_string, SECRET(oauth.client_id), .flags = JSON_OMIT_ZERO },
	{ "token_json", &json_as_bool, SECRET(oauth.uses_json), .flags = JSON_OMIT_ZERO },
	{ "rate_count", &json_as_number, SECRET(rate.count), .max = MAX_RATE },
	{ "rate_ms", &json_as_number, SECRET(rate.period_ms) },
	{ "metadata", &json_as_optional_object, SECRET(metadata), .flags = JSON_OMIT_ZERO },
	{ "version", &json_as_number, SECRET(version), .flags = JSON_OMIT_ZERO },
	{ "created_at", &json_as_optional_time, SECRET(created_at), .flags = JSON_OMIT_ZERO },
	{ "updated_at", &json_as_optional_time, SECRET(updated_at) },
	{ "expires_at", &json_as_optional_time, SECRET(expires_at) },
	{ 0 },
};

struct json *secret_to_json(const struct secret *secret)
{
	struct json *object = json_encode(destination_mapping, secret, json_new(JSON_OBJECT));

	if (!secret->unbound)
		secret_placement_to_json(&secret->placement, object);
	return json_encode(settings_mapping, secret, object);
}

bool secret_from_json(struct secret *secret, const struct json *object)
{
	*secret = (struct secret){ 0 };
	return json_decode(destination_mapping, object, secret, NULL) == 0 &&
	       (secret->unbound ? !secret->hosts.count
				: secret->hosts.count &&
					  secret_placement_from_json(&secret->placement, object)) &&
	       json_decode(settings_mapping, object, secret, NULL) == 0;
}

bool secret_is_for_host(const struct secret *secret, const char *host, uint16_t port)
{
	autofree char *wanted =
		port ? format_string("%s:%u", host, port) : format_string("%s:", host);

	for (size_t i = 0; i < secret->hosts.count; i++)
		if ((port ? same : starts_with)(secret->hosts.items[i], wanted))
			return true;
	return false;
}

bool secret_is_for_request(const struct secret *secret, const char *method, const char *path)
{
	bool under = !secret->paths.count;

	for (size_t i = 0; i < secret->paths.count; i++)
		under |= path_is_under(path, secret->paths.items[i]);
	/* TRACE and TRACK echo the request, and with it the secret, so they are off by default. */
	return under && (secret->methods.count ? list_has(&secret->methods, method)
					       : strcasecmp(method, "TRACE") != 0 &&
							 strcasecmp(method, "TRACK") != 0);
}

bool secret_has_expired(const struct secret *secret)
{
	return secret->expires_at && secret->expires_at <= realtime_ms();
}
