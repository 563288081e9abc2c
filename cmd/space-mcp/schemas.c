#include "schemas.h"

#include <limits.h>
#include <string.h>

#define MAX_SCRIPT 100000 /* Linux takes 128K in one argument */
#define MAX_HOSTS 256
#define MAX_EXACT (UINT64_C(1) << 52)

#define TYPED(type, ...) OBJECT({ "type", json_of_text(type) }, ##__VA_ARGS__)

char *fill_in(const char *text, const struct list *facts)
{
	autobuf struct buf out = { 0 };

	for (const char *brace; (brace = strchr(text, '{'));) {
		autofree char *key = copy_bytes(brace + 1, strcspn(brace + 1, "}"));

		buf_add(&out, text, (size_t)(brace - text));
		buf_add_string(&out, pairs_get(facts, key));
		text = brace + strlen(key) + 2;
	}
	return format_string("%s%s", buf_string(&out), text);
}

static struct json *plain(const char *type)
{
	return TYPED(type);
}

static struct json *string_within(uint64_t longest)
{
	return TYPED("string", { "minLength", json_of_count(1) },
		     { "maxLength", json_of_count(longest) });
}

static struct json *integer_within(uint64_t least, uint64_t most)
{
	return TYPED("integer", { "minimum", json_of_count(least) },
		     { "maximum", json_of_count(most) });
}

static struct json *schema_of_kind(enum kind kind, const struct server_options *options)
{
	switch (kind) {
	case NAME:
		return string_within(MAX_NAME);
	case PATH_NAME:
		return string_within(PATH_MAX - 1);
	case SCRIPT:
		return string_within(MAX_SCRIPT);
	case ENCODING:
		return TYPED("string", { "enum", TEXTS("utf-8", "base64") });
	case SIGNAL:
		return TYPED("string", { "enum", TEXTS("KILL", "TERM", "INT", "HUP") });
	case TRUTH:
		return plain("boolean");
	case COUNTER:
		return integer_within(0, MAX_EXACT);
	case DURATION:
		return integer_within(1, options->max_timeout_ms / 1000);
	case LENGTH:
		return integer_within(1, options->max_output);
	case BROOD:
		return integer_within(1, options->max_sandboxes);
	case STRINGS:
		return TYPED("array", { "items", plain("string") });
	case HOSTS:
		return TYPED("array", { "items", plain("string") },
			     { "maxItems", json_of_count(MAX_HOSTS) });
	case VARIABLES:
		return TYPED("object", { "additionalProperties", plain("string") });
	case OBJECTS:
		return TYPED("array", { "items", plain("object") });
	default:
		return plain("string");
	}
}

struct json *schema_of(const struct field *fields, const struct server_options *options,
		       const struct list *facts)
{
	struct json *properties = json_new(JSON_OBJECT), *required = json_new(JSON_ARRAY);

	for (const struct field *field = fields; field->name; field++) {
		struct json *schema =
			json_add(properties, field->name, schema_of_kind(field->kind, options));
		autofree char *text =
			field->description ? fill_in(field->description, facts) : NULL;

		if (text)
			json_add_string(schema, "description", text);
		if (field->need == REQUIRED)
			json_add_string(required, NULL, field->name);
	}
	return TYPED("object", { "properties", properties }, { "required", required },
		     { "additionalProperties", json_of_truth(false) });
}
