/* The routes for network policies, secrets and credential references. */
#include "routes.h"

#include <inttypes.h>

#include "base/id.h"
#include "policy/header_rule.h"

#define REFERENCE "credential_reference_id"

static struct json *bindings_of(const struct json *rule)
{
	return (struct json *)json_first(json_get(rule, "credential_header_bindings"));
}

/*
 * The tools know a secret by its name, so each credential reference is replaced by that name. The
 * annotation `credentials` maps the names back.
 */
int spec_set_policy(struct request *request, const struct json *policy, struct json *spec)
{
	struct json *copy =
		json_add(spec, "policy", policy ? json_copy(policy) : json_new(JSON_NULL));
	struct json *references = json_new(JSON_OBJECT);

	if (policy)
		json_add_bool(spec, "within_template", true);
	spec_annotate(spec, CREDENTIALS_ANNOTATION, references);
	json_each(rule, json_get(copy, "network_credential_rules")) {
		for (struct json *binding = bindings_of(rule); binding; binding = binding->next) {
			const char *id = json_string(binding, REFERENCE, "");

			if (!id_valid(id, ""))
				continue;

			autojson struct json *record = monitor_call_or_refuse(
				request, VERB_REFERENCE_GET, OBJECT({ "id", json_of_string(id) }));

			if (!record)
				return -1;
			json_put(references, json_string(record, "name", ""), json_of_string(id));
			json_put(binding, REFERENCE, json_copy_field(record, "name"));
		}
	}
	return 0;
}

int get_policy(struct request *request)
{
	autojson struct json *row = inspect_sandbox(request);
	const struct json *references = row_annotation(row, CREDENTIALS_ANNOTATION);
	autobuf struct buf text = { 0 };

	if (row && !json_true(row, "has_policy"))
		return refuse(request, FAULT_NOT_FOUND,
			      "neither the sandbox nor its template has a network policy, "
			      "so all traffic is denied");

	autojson struct json *policy =
		row ? tool_run_object(request, call_new(request, "policy")) : NULL;

	if (!policy)
		return -1;
	json_each(rule, json_get(policy, "network_credential_rules")) {
		for (struct json *binding = bindings_of(rule); binding; binding = binding->next) {
			const struct json *id =
				json_get(references, json_string(binding, REFERENCE, ""));

			if (id)
				json_put(binding, REFERENCE, json_copy(id));
		}
	}
	/* SPACE's clients do not know this field. */
	json_remove(policy, HEADER_RULES);
	json_write(&text, policy);

	autofree char *tag = format_string("\"%016" PRIx64 "\"", text_hash(buf_string(&text)));

	headers_add(&request->fields, "ETag", tag);
	return reply_json(request, 200, take(policy));
}

int create_reference(struct request *request)
{
	autojson struct json *record = monitor_call_or_refuse(
		request, VERB_REFERENCE_CREATE,
		OBJECT({ "request_id", json_copy_field(request->body, "request_id") },
		       { "source", json_copy_field(request->body, "secret_arn") }));

	return record ? reply_json(request, 201,
				   OBJECT({ REFERENCE, json_copy_field(record, "id") }))
		      : -1;
}

int remove_reference(struct request *request)
{
	const char *id = route_argument(request, "reference");
	autojson struct json *rows = monitor_do_or_refuse(request, VERB_REFERENCE_GET,
							  OBJECT({ "id", json_of_string(id) })) < 0
					     ? NULL
					     : list_all_rows(request, true);

	json_each(row, rows)
		json_each(used, row_annotation(row, CREDENTIALS_ANNOTATION))
			if (same_or_null(used->text, id))
				return refuse(request, FAULT_PRECONDITION,
					      "sandbox %s uses this credential reference; "
					      "change its network_policy first",
					      json_string(row, "id", ""));
	if (!rows || monitor_do_or_refuse(request, VERB_REFERENCE_REMOVE,
					  OBJECT({ "id", json_of_string(id) })) < 0)
		return -1;
	return reply(request, 204, NULL, NULL);
}

int list_secrets(struct request *request)
{
	autojson struct json *rows = tool_run_rows(request, call_new(request, "secrets"));

	return rows ? reply_page(request, "secrets", false, rows, "name", "scope") : -1;
}

int put_secret(struct request *request)
{
	static const char *const options[][2] = {
		{ "hosts", "host" },	     { "header", "header" },   { "format", "format" },
		{ "basic_user", "basic" },   { "query_key", "query" }, { "methods", "method" },
		{ "path_prefixes", "path" }, { "rate", "rate" },
	};
	const char *expires_in = json_string(request->body, "expires_in", NULL);
	struct json *call = call_new(request, "secret-set");

	call_add_operand(call, route_argument(request, "secret"));
	json_add(call, "input", json_copy_field(request->body, "value"));
	for (size_t i = 0; i < COUNT(options); i++) {
		const struct json *value = json_get(request->body, options[i][0]);

		if (value && value->text)
			call_add_option(call, "%s=%s", options[i][1], value->text);
		json_each(item, value)
			call_add_option(call, "%s=%s", options[i][1], item->text);
	}
	if (json_true(request->body, "inherit"))
		call_add_option(call, "inherit");
	if (expires_in)
		call_add_option(call, "expires=%" PRIu64 "ms", duration_ms(expires_in));
	return tool_run(request, call) < 0 ? -1 : reply_ok(request);
}

int remove_secret(struct request *request)
{
	struct json *call = call_new(request, "secret-rm");

	call_add_operand(call, route_argument(request, "secret"));
	return tool_run(request, call) < 0 ? -1 : reply(request, 204, NULL, NULL);
}
