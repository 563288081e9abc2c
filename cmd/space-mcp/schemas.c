#include "schemas.h"

#include <limits.h>
#include <string.h>

#define MAX_SCRIPT 100000 /* Linux limits one argument to 128 KiB */
#define MAX_HOSTS 256
#define MAX_DEPTH 128 /* as in space-fs */
#define MAX_EXACT_INTEGER (UINT64_C(1) << 52)

#define TYPED(type, ...) OBJECT({ "type", json_of_string(type) }, ##__VA_ARGS__)

char *expand_placeholders(const char *text, const struct list *placeholders)
{
	autobuf struct buf out = { 0 };

	for (const char *brace; (brace = strchr(text, '{'));) {
		autofree char *key = copy_bytes(brace + 1, strcspn(brace + 1, "}"));

		buf_add(&out, text, (size_t)(brace - text));
		buf_add_string(&out, pairs_get(placeholders, key));
		text = brace + strlen(key) + 2;
	}
	return format_string("%s%s", buf_string(&out), text);
}

static struct json *simple_type(const char *type)
{
	return TYPED(type);
}

static struct json *string_schema(uint64_t max_length)
{
	return TYPED("string", { "minLength", json_of_number(1) },
		     { "maxLength", json_of_number(max_length) });
}

static struct json *integer_schema(uint64_t minimum, uint64_t maximum)
{
	return TYPED("integer", { "minimum", json_of_number(minimum) },
		     { "maximum", json_of_number(maximum) });
}

static struct json *schema_of_type(enum schema_type type, const struct server_options *options)
{
	switch (type) {
	case TYPE_NAME:
		return string_schema(MAX_NAME);
	case TYPE_PATH:
		return string_schema(PATH_MAX - 1);
	case TYPE_SCRIPT:
		return string_schema(MAX_SCRIPT);
	case TYPE_NONEMPTY_STRING:
		return TYPED("string", { "minLength", json_of_number(1) });
	case TYPE_ENCODING:
		return TYPED("string", { "enum", STRING_ARRAY("utf-8", "base64") });
	case TYPE_SIGNAL:
		return TYPED("string", { "enum", STRING_ARRAY("KILL", "TERM", "INT", "HUP") });
	case TYPE_BOOLEAN:
		return simple_type("boolean");
	case TYPE_UNSIGNED:
		return integer_schema(0, MAX_EXACT_INTEGER);
	case TYPE_SECONDS:
		return integer_schema(1, options->max_timeout_ms / 1000);
	case TYPE_READ_LENGTH:
		return integer_schema(1, options->max_output);
	case TYPE_FORK_COUNT:
		return integer_schema(1, options->max_sandboxes);
	case TYPE_DEPTH:
		return integer_schema(1, MAX_DEPTH);
	case TYPE_PORT:
		return integer_schema(1, UINT16_MAX);
	case TYPE_STRING_ARRAY:
		return TYPED("array", { "items", simple_type("string") });
	case TYPE_HOST_ARRAY:
		return TYPED("array", { "items", simple_type("string") },
			     { "maxItems", json_of_number(MAX_HOSTS) });
	case TYPE_ENVIRONMENT:
		return TYPED("object", { "additionalProperties", simple_type("string") });
	case TYPE_OBJECT_ARRAY:
		return TYPED("array", { "items", simple_type("object") });
	default:
		return simple_type("string");
	}
}

struct json *schema_of_object(const struct schema_property *fields,
			      const struct server_options *options, const struct list *placeholders)
{
	struct json *properties = json_new(JSON_OBJECT), *required = json_new(JSON_ARRAY);

	for (const struct schema_property *field = fields; field->name; field++) {
		struct json *schema =
			json_add(properties, field->name, schema_of_type(field->type, options));
		autofree char *text =
			field->description ? expand_placeholders(field->description, placeholders)
					   : NULL;

		if (text)
			json_add_string(schema, "description", text);
		if (field->presence == REQUIRED)
			json_add_string(required, NULL, field->name);
	}
	return TYPED("object", { "properties", properties }, { "required", required },
		     { "additionalProperties", json_of_bool(false) });
}
