#include "json/schema.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

static int check_value(struct schema_check *check, const struct json *schema, struct json *value,
		       struct error *err);

#define fail_shape(check, err, ...) \
	((check)->is_shape_error = true, fail(err, STATUS_INVALID, __VA_ARGS__))

static bool is_integer(const struct json *value)
{
	return value->type == JSON_NUMBER && !strpbrk(value->text, ".eE");
}

static bool has_type(const struct json *value, const struct json *type)
{
	static const char *const names[] = { "null",   "boolean", "number",
					     "string", "array",	  "object" };

	json_each(choice, type)
		if (has_type(value, choice))
			return true;
	return type->text && (same(type->text, names[value->type]) ||
			      (same(type->text, "integer") && is_integer(value)));
}

static bool is_in_enum(const struct json *value, const struct json *choices)
{
	json_each(choice, choices)
		if (choice->type == value->type && same_or_null(choice->text, value->text))
			return true;
	return false;
}

static int check_count(const struct json *schema, const char *min, const char *max, uint64_t count,
		       const char *unit, struct error *err)
{
	if (min && count < json_number(schema, min, 0))
		return fail(err, STATUS_INVALID, "has fewer than %s %s",
			    json_get(schema, min)->text, unit);
	if (count > json_number(schema, max, UINT64_MAX))
		return fail(err, STATUS_INVALID, "has more than %s %s", json_get(schema, max)->text,
			    unit);
	return 0;
}

static int check_number(const struct json *schema, const struct json *value, struct error *err)
{
	const struct json *min = json_get(schema, "minimum"), *max = json_get(schema, "maximum");
	const long double number = strtold(value->text, NULL);

	if (min && number < strtold(min->text, NULL))
		return fail(err, STATUS_INVALID, "is less than %s", min->text);
	if (max && number > strtold(max->text, NULL))
		return fail(err, STATUS_INVALID, "is more than %s", max->text);
	if (number < (long double)INT64_MIN || number > (long double)INT64_MAX)
		return fail(err, STATUS_INVALID, "does not fit in 64 bits");
	return 0;
}

static int check_string(const struct schema_check *check, const struct json *schema,
			const char *text, struct error *err)
{
	const char *format = json_string(schema, "format", NULL);

	if (check_count(schema, "minLength", "maxLength", strlen(text), "bytes", err) < 0)
		return -1;
	if (format && !check->matches_format(format, text))
		return fail(err, STATUS_INVALID, "is not a valid %s", format);
	return 0;
}

static int check_totals(const struct json *schema, const struct json *value, struct error *err)
{
	const bool is_array = value->type == JSON_ARRAY;
	uint64_t count = 0, bytes = 0;

	json_each(child, value) {
		count++;
		bytes += (is_array ? 1 : strlen(child->key)) +
			 (child->type == JSON_STRING ? strlen(child->text) : 0);
	}
	if (check_count(schema, is_array ? "minItems" : "minProperties",
			is_array ? "maxItems" : "maxProperties", count, "entries", err) < 0)
		return -1;
	return check_count(schema, NULL, "x-max-bytes", bytes, "bytes in total", err);
}

/* Prepends KEY to the path of the field that failed, and returns -1. */
static int fail_in_field(struct schema_check *check, const char *key)
{
	autofree char *field = format_string("%s%s%s", key, *check->field ? "." : "", check->field);

	COPY_INTO(check->field, field);
	return -1;
}

static const char *skip_punctuation(const char *text)
{
	return text + strspn(text, "_-. ");
}

bool schema_names_resemble(const char *a, const char *b)
{
	for (;; a++, b++) {
		a = skip_punctuation(a);
		b = skip_punctuation(b);
		if (!*a || tolower((unsigned char)*a) != tolower((unsigned char)*b))
			return !*a && !*b;
	}
}

/* Returns true for null, false or an empty value, which is safe to ignore in an unknown field. */
static bool is_blank(const struct schema_check *check, const struct json *property)
{
	if (property->type == JSON_BOOL)
		return same(property->text, "false") &&
		       !(check->rejects_false && check->rejects_false(property->key));
	return property->text ? !*property->text : !property->first;
}

/*
 * Handles a field that the schema does not declare. Returns 1 if the field requests nothing and can
 * be dropped, and fails otherwise.
 */
static int check_unknown(struct schema_check *check, const struct json *schema,
			 const struct json *property, struct error *err)
{
	const bool strict = json_get(schema, "additionalProperties") != NULL;

	if (!strict && property->type == JSON_NULL)
		return 1;
	json_each(known, json_get(schema, "properties"))
		if (schema_names_resemble(known->key, property->key))
			return fail_shape(check, err,
					  "has an unknown field '%.60s'; did you mean '%s'?",
					  property->key, known->key);
	return !strict && is_blank(check, property)
		       ? 1
		       : fail_shape(check, err, "has an unknown field '%.60s'", property->key);
}

/* Returns 1 if the field is to be dropped, 0 if it is to be kept, and -1 if it is invalid. */
static int check_property(struct schema_check *check, const struct json *schema,
			  struct json *property, struct error *err)
{
	const struct json *declared = json_get(json_get(schema, "properties"), property->key);
	const struct json *additional = json_get(schema, "additionalProperties");
	struct json key = { .type = JSON_STRING, .text = property->key };

	if (declared)
		return check_value(check, declared, property, err) < 0
			       ? fail_in_field(check, property->key)
			       : property->type == JSON_NULL;
	if (!additional)
		return json_get(schema, "properties") ? check_unknown(check, schema, property, err)
						      : 0;
	if (additional->type == JSON_BOOL && same(additional->text, "false"))
		return check_unknown(check, schema, property, err);
	if (check_value(check, json_get(schema, "propertyNames"), &key, err) < 0)
		return fail(err, STATUS_INVALID, "has a key that %s", err->text);
	if (check_value(check, additional, property, err) < 0)
		return fail(err, STATUS_INVALID, "has a value that %s", err->text);
	return 0;
}

static int check_object(struct schema_check *check, const struct json *schema, struct json *object,
			struct error *err)
{
	json_each(name, json_get(schema, "required"))
		if (!json_get(object, name->text))
			return fail_shape(check, err, "is missing the field '%s'", name->text);
	object->last = NULL;
	for (struct json **link = &object->first, *property; (property = *link);) {
		const int dropped = check_property(check, schema, property, err);

		if (dropped < 0)
			return -1;
		if (dropped) {
			*link = property->next;
			json_free(&property);
		} else {
			object->last = property;
			link = &property->next;
		}
	}
	return check_totals(schema, object, err);
}

static int check_value(struct schema_check *check, const struct json *schema, struct json *value,
		       struct error *err)
{
	const char *reference = json_string(schema, "$ref", NULL);
	const struct json *type = json_get(schema, "type"), *choices = json_get(schema, "enum");
	const struct json *nullable = json_first(json_get(schema, "anyOf"));

	if (nullable)
		return value->type == JSON_NULL ? 0 : check_value(check, nullable, value, err);
	if (reference &&
	    check_value(check, json_get(check->schemas, basename(reference)), value, err) < 0)
		return -1;
	if (type && !has_type(value, type))
		return fail_shape(check, err, "is not of type %s",
				  type->first ? type->first->text : type->text);
	if (choices && !is_in_enum(value, choices))
		return fail_shape(check, err, "is not one of the allowed values");
	if (value->type == JSON_NUMBER)
		return check_number(schema, value, err);
	if (value->type == JSON_STRING)
		return check_string(check, schema, value->text, err);
	if (value->type == JSON_OBJECT)
		return check_object(check, schema, value, err);
	if (value->type == JSON_ARRAY && check_totals(schema, value, err) < 0)
		return -1;
	for (struct json *item = value->first; item; item = item->next)
		if (check_value(check, json_get(schema, "items"), item, err) < 0)
			return -1;
	return 0;
}

int schema_check(struct schema_check *check, const char *name, struct json *value,
		 struct error *err)
{
	const struct json *schema = json_get(check->schemas, name);

	if (!schema)
		return fail(err, STATUS_FAILED, "there is no schema called %s", name);
	if (check_value(check, schema, value, err) == 0)
		return 0;
	return fail(err, STATUS_INVALID, "%s %s", *check->field ? check->field : "the body",
		    err->text);
}
