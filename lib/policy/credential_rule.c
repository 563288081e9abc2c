#include "policy/credential_rule.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "base/units.h"
#include "policy/json_field.h"
#include "policy/path_prefix.h"
#include "policy/policy.h"

#define MAX_WORD 128
#define BINDINGS "credential_header_bindings"
#define METHODS "supported_http_methods"

static const char *const methods[] = { "GET", "POST", "HEAD" };
static const char *const refused_headers[] = {
	"space-credential",
	"host",
	"content-length",
	"connection",
	"keep-alive",
	"http2-settings",
	"te",
	"trailer",
	"transfer-encoding",
	"upgrade",
	"proxy-authenticate",
	"proxy-authorization",
	"proxy-connection",
};

struct field {
	const char *key; /* a null key ends the table */
	enum json_type type;
	bool required;
	int (*read)(const struct json *value, struct credential_rule *rule, struct error *err);
};

static bool is_among(const char *word, const char *const *words, size_t count)
{
	while (count && !same(word, words[count - 1]))
		count--;
	return count > 0;
}

static int read_object(const struct json *object, const struct field *fields,
		       struct credential_rule *rule, struct error *err)
{
	if (policy_field_expect(object, JSON_OBJECT, err) < 0)
		return -1;
	json_each(value, object) {
		const struct field *field = fields;

		while (field->key && !same(field->key, value->key))
			field++;
		if (!field->key)
			return policy_field_unknown(value, err);
		if ((field->required || value->type != JSON_NULL) &&
		    (policy_field_expect(value, field->type, err) < 0 ||
		     field->read(value, rule, err) < 0))
			return fail_context(err, "%s", value->key);
	}
	for (; fields->key; fields++)
		if (fields->required && !json_get(object, fields->key))
			return fail(err, STATUS_INVALID, "%s: missing", fields->key);
	return 0;
}

static int read_id(const struct json *value, struct credential_rule *rule, struct error *err)
{
	rule->id = copy_string(value->text);
	return *rule->id && strlen(rule->id) <= MAX_WORD
		       ? 0
		       : fail(err, STATUS_INVALID, "must be 1 to %d bytes long", MAX_WORD);
}

static int read_host(const struct json *value, struct credential_rule *rule, struct error *err)
{
	autorule struct rule host = { 0 };

	if (rule_set_name(&host, value->text, err) < 0)
		return -1;
	rule->host = take(host.name);
	return host.kind == RULE_NAME ? 0 : fail(err, STATUS_INVALID, "cannot be a wildcard");
}

static int read_port(const struct json *value, struct credential_rule *rule, struct error *err)
{
	uint64_t port;

	if (parse_number(value->text, 1, UINT16_MAX, &port, err) < 0)
		return -1;
	rule->port = (uint16_t)port;
	return 0;
}

static int read_path(const struct json *value, struct credential_rule *rule, struct error *err)
{
	rule->path_prefix = copy_string(value->text);
	return path_check_prefix(value->text, err);
}

static int read_destination(const struct json *value, struct credential_rule *rule,
			    struct error *err)
{
	static const struct field fields[] = {
		{ "exact_host", JSON_STRING, true, read_host },
		{ "port", JSON_NUMBER, false, read_port },
		{ "path_prefix", JSON_STRING, false, read_path },
		{ 0 },
	};

	return read_object(value, fields, rule, err);
}

static int read_header(const struct json *value, struct credential_rule *rule, struct error *err)
{
	autofree char *name = copy_string(value->text);

	lower_case(name);
	if (!consists_of(name, ALPHANUMERICS "!#$%&'*+-.^_`|~", MAX_WORD) ||
	    starts_with(name, "x-space-") ||
	    is_among(name, refused_headers, COUNT(refused_headers)))
		return fail(err, STATUS_INVALID, "'%.100s' is not a header that can carry a secret",
			    name);
	if (list_has(&rule->headers, name))
		return fail(err, STATUS_INVALID, "%s is given twice", name);
	list_add(&rule->headers, name);
	return 0;
}

static int read_secret(const struct json *value, struct credential_rule *rule, struct error *err)
{
	list_add(&rule->secrets, value->text);
	return consists_of(value->text, ALPHANUMERICS "_-", 100)
		       ? 0
		       : fail(err, STATUS_INVALID, "'%.100s' is not a valid secret name",
			      value->text);
}

static int read_bindings(const struct json *value, struct credential_rule *rule, struct error *err)
{
	static const struct field fields[] = {
		{ "header_name", JSON_STRING, true, read_header },
		{ "credential_reference_id", JSON_STRING, true, read_secret },
		{ 0 },
	};

	json_each(item, value) {
		if (rule->headers.count == MAX_CREDENTIAL_SECRETS)
			return fail(err, STATUS_INVALID, "more than %d headers",
				    MAX_CREDENTIAL_SECRETS);
		if (read_object(item, fields, rule, err) < 0)
			return -1;
	}
	return value->first ? 0 : fail(err, STATUS_INVALID, "the list is empty");
}

static int read_methods(const struct json *value, struct credential_rule *rule, struct error *err)
{
	json_each(item, value) {
		if (item->type != JSON_STRING || !is_among(item->text, methods, COUNT(methods)))
			return fail(err, STATUS_INVALID, "expected \"GET\", \"POST\" or \"HEAD\"");
		if (!list_has(&rule->methods, item->text))
			list_add(&rule->methods, item->text);
	}
	return value->first ? 0 : fail(err, STATUS_INVALID, "the list is empty");
}

static int add_rule(const struct json *item, struct credential_rules *rules, struct error *err)
{
	static const struct field fields[] = {
		{ "rule_id", JSON_STRING, true, read_id },
		{ "destination", JSON_OBJECT, true, read_destination },
		{ BINDINGS, JSON_ARRAY, true, read_bindings },
		{ METHODS, JSON_ARRAY, true, read_methods },
		{ 0 },
	};

	if (rules->count == MAX_CREDENTIAL_RULES)
		return fail(err, STATUS_INVALID, "more than %d rules", MAX_CREDENTIAL_RULES);
	rules->items = reallocate(rules->items, rules->count + 1, sizeof *rules->items);

	struct credential_rule *rule = &rules->items[rules->count++];

	*rule = (struct credential_rule){ .port = 443 };
	if (read_object(item, fields, rule, err) < 0)
		return -1;
	for (const struct credential_rule *earlier = rules->items; earlier < rule; earlier++)
		if (same(earlier->id, rule->id))
			return fail(err, STATUS_INVALID,
				    "rule_id: already used by an earlier rule");
	for (size_t i = 0; i < rule->secrets.count; i++)
		if (!list_has(&rules->secrets, rule->secrets.items[i]))
			list_add(&rules->secrets, rule->secrets.items[i]);
	return rules->secrets.count > MAX_CREDENTIAL_SECRETS
		       ? fail(err, STATUS_INVALID, "more than %d secrets", MAX_CREDENTIAL_SECRETS)
		       : 0;
}

int credential_rules_from_json(const struct json *list, struct credential_rules *rules,
			       struct error *err)
{
	if (list->type != JSON_NULL && policy_field_expect(list, JSON_ARRAY, err) < 0)
		return fail_context(err, CREDENTIAL_RULES);
	json_each(item, list) {
		const size_t index = rules->count;

		if (add_rule(item, rules, err) < 0)
			return fail_context(err, CREDENTIAL_RULES "[%zu]", index);
	}
	return 0;
}

static void write_rule(const struct credential_rule *rule, struct json *item)
{
	json_add_string(item, "rule_id", rule->id);

	struct json *destination = json_add(item, "destination", json_new(JSON_OBJECT));
	struct json *bindings = json_add(item, BINDINGS, json_new(JSON_ARRAY));

	json_add_string(destination, "exact_host", rule->host);
	json_add_number(destination, "port", rule->port);
	if (rule->path_prefix)
		json_add_string(destination, "path_prefix", rule->path_prefix);
	for (size_t i = 0; i < rule->headers.count; i++) {
		struct json *binding = json_add(bindings, NULL, json_new(JSON_OBJECT));

		json_add_string(binding, "header_name", rule->headers.items[i]);
		json_add_string(binding, "credential_reference_id", rule->secrets.items[i]);
	}
	json_add_list(item, METHODS, &rule->methods);
}

struct json *credential_rules_to_json(const struct credential_rules *rules)
{
	struct json *list = json_new(JSON_ARRAY);

	for (size_t i = 0; i < rules->count; i++)
		write_rule(&rules->items[i], json_add(list, NULL, json_new(JSON_OBJECT)));
	return list;
}

void credential_rules_free(struct credential_rules *rules)
{
	for (size_t i = 0; i < rules->count; i++) {
		struct credential_rule *rule = &rules->items[i];

		free(rule->id);
		free(rule->host);
		free(rule->path_prefix);
		list_free(&rule->methods);
		list_free(&rule->headers);
		list_free(&rule->secrets);
	}
	free(rules->items);
	list_free(&rules->secrets);
	*rules = (struct credential_rules){ 0 };
}

const char *credential_rules_find_secret(const struct credential_rules *rules, const char *host,
					 uint16_t port, const char *method, const char *path,
					 const char *header)
{
	for (size_t i = 0; i < rules->count; i++) {
		const struct credential_rule *rule = &rules->items[i];

		if (!same(rule->host, host) || rule->port != port ||
		    !list_has(&rule->methods, method) ||
		    (rule->path_prefix && !path_is_under(path, rule->path_prefix)))
			continue;
		for (size_t at = 0; at < rule->headers.count; at++)
			if (strcasecmp(rule->headers.items[at], header) == 0)
				return rule->secrets.items[at];
	}
	return NULL;
}
