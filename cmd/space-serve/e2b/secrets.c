/*
 * E2B's secrets are the unbound secrets of the caller's scope, and its network rules are a policy's
 * header rules.
 */
#include "control.h"

#include <string.h>

#include "policy/header_rule.h"
#include "vault/secret.h"

#define ID_PREFIX "sec_"
#define ANY_PLACEHOLDER "${e2b."
#define SECRET_PLACEHOLDER ANY_PLACEHOLDER "secrets."

/* E2B ignores the case of a name. The caller frees the result. */
static char *canonical_name(const char *text, size_t size)
{
	char *name = copy_bytes(text, size);

	lower_case(name);
	return name;
}

static struct json *secret_view(const struct json *row)
{
	const char *name = json_string(row, "name", "");
	const struct json *metadata = json_get(row, "metadata");

	return OBJECT({ "secretID", json_of_format(ID_PREFIX "%s", name) },
		      { "name", json_of_string(name) },
		      { "currentVersion", json_copy_field(row, "version") },
		      { "metadata", metadata ? json_copy(metadata) : json_new(JSON_OBJECT) },
		      { "createdAt", json_copy_field(row, "created_at") },
		      { "updatedAt", json_copy_field(row, "updated_at") },
		      { "randomizedPlaceholder", json_of_bool(false) },
		      { "placeholder", json_of_format(SECRET_PLACEHOLDER "%s}", name) });
}

/* Returns an object with the view of each secret under its name, or NULL. */
static struct json *load_views(struct request *request)
{
	autojson struct json *rows = tool_run_rows(request, call_new(request, "secrets"));
	struct json *views = rows ? json_new(JSON_OBJECT) : NULL;

	json_each(row, rows) {
		const char *name = json_string(row, "name", "");

		if (json_true(row, "unbound") && !starts_with(name, ID_PREFIX) &&
		    consists_of(name, "abcdefghijklmnopqrstuvwxyz_-" DIGITS, MAX_SECRET_NAME) &&
		    same(json_string(row, "scope", ""), json_string(request->caller, "scope", "")))
			json_add(views, name, secret_view(row));
	}
	return views;
}

static struct json *find_view(struct request *request, const char *id_or_name)
{
	autofree char *name = canonical_name(id_or_name, strlen(id_or_name));
	autojson struct json *views = load_views(request);
	const struct json *view =
		json_get(views, starts_with(name, ID_PREFIX) ? name + strlen(ID_PREFIX) : name);

	if (views && !view)
		set_refusal(request, FAULT_NOT_FOUND, "there is no such secret");
	return json_copy(view);
}

static int store_secret(struct request *request, const char *name, bool is_new)
{
	const struct json *metadata = json_get(request->body, "metadata");
	struct json *call = call_new(request, "secret-set");
	autobuf struct buf text = { 0 };

	call_add_operand(call, name);
	json_add(call, "input", json_copy_field(request->body, "value"));
	if (is_new) {
		call_add_option(call, "unbound");
		call_add_option(call, "new");
	}
	if (metadata) {
		json_write(&text, metadata);
		call_add_option(call, "metadata=%s", buf_string(&text));
	}

	struct json *view = tool_run(request, call) < 0 ? NULL : find_view(request, name);

	return view ? reply_json(request, is_new ? 201 : 200, view) : -1;
}

int e2b_create_secret(struct request *request)
{
	const char *given = json_string(request->body, "name", "");
	autofree char *name = canonical_name(given, strlen(given));
	struct error err;

	if (secret_check_unbound_name(name, &err) < 0)
		return refuse_with_error(request, &err);
	if (starts_with(name, ID_PREFIX))
		return refuse(request, FAULT_INVALID,
			      "a secret's name cannot start with " ID_PREFIX
			      ", because its ID does");
	if (json_true(request->body, "randomizedPlaceholder"))
		return refuse(request, FAULT_INVALID,
			      "this server does not support randomizedPlaceholder");
	return store_secret(request, name, true);
}

int e2b_update_secret(struct request *request)
{
	autojson struct json *view = find_view(request, route_argument(request, "name"));

	return view ? store_secret(request, json_string(view, "name", ""), false) : -1;
}

int e2b_get_secret(struct request *request)
{
	autofree char *include = query_value(request, "includePlaceholder");

	if (include && !same(include, "true") && !same(include, "false"))
		return refuse(request, FAULT_INVALID, "includePlaceholder must be true or false");

	struct json *view = find_view(request, route_argument(request, "name"));

	if (view && same_or_null(include, "false"))
		json_remove(view, "placeholder");
	return view ? reply_json(request, 200, view) : -1;
}

int e2b_list_secrets(struct request *request)
{
	autojson struct json *views = load_views(request);
	autopage struct page page = { 0 };

	if (!views || e2b_page_open(request, &page, "e2b secrets", false) < 0)
		return -1;
	page_offer_all(&page, views, "name", NULL);
	return e2b_page_reply(request, &page);
}

int e2b_remove_secret(struct request *request)
{
	autojson struct json *view = find_view(request, route_argument(request, "name"));

	if (!view)
		return -1;

	struct json *call = call_new(request, "secret-rm");

	call_add_operand(call, json_string(view, "name", ""));
	return tool_run(request, call) < 0 ? -1 : reply(request, 204, NULL, NULL);
}

static int add_header_rule(struct request *request, const char *host, const struct json *header,
			   struct json *rules)
{
	const char *value = header->text, *start = strstr(value, ANY_PLACEHOLDER);
	const char *end = start ? strchr(start, '}') : NULL;
	struct json *rule = json_add(
		rules, NULL,
		OBJECT({ "host", json_of_string(host) }, { "name", json_of_string(header->key) }));

	if (!start) {
		json_add_string(rule, "value", value);
		return 0;
	}
	if (!end || !starts_with(start, SECRET_PLACEHOLDER) || strstr(end, ANY_PLACEHOLDER))
		return refuse(
			request, FAULT_INVALID,
			"the header %.100s can have only one placeholder, of the form " SECRET_PLACEHOLDER
			"NAME}",
			header->key);

	const char *name = start + strlen(SECRET_PLACEHOLDER);
	autofree char *secret = canonical_name(name, (size_t)(end - name));

	json_add(rule, "value", json_of_format("%.*s{}%s", (int)(start - value), value, end + 1));
	json_add_string(rule, "secret", secret);
	return 0;
}

/* A later header rule overrides an earlier one, so the more specific host must come later. */
static int by_specificity(const struct json *a, const struct json *b)
{
	const int exactness = (*a->key != '*') - (*b->key != '*');

	return exactness ? exactness : (int)strlen(a->key) - (int)strlen(b->key);
}

int e2b_add_header_rules(struct request *request, const struct json *network, struct json *policy)
{
	if (!json_first(json_get(network, "rules")))
		return 0;

	autojson struct json *hosts = json_copy_field(network, "rules");
	struct json *rules = json_add(policy, HEADER_RULES, json_new(JSON_ARRAY));

	json_sort(hosts, by_specificity);
	json_each(host, hosts)
		json_each(rule, host)
			json_each(header, json_get(json_get(rule, "transform"), "headers"))
				if (add_header_rule(request, host->key, header, rules) < 0)
					return -1;
	return 0;
}
