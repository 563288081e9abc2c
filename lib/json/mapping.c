#include "json/mapping.h"

#include <assert.h>
#include <inttypes.h>

#include "base/text.h"
#include "base/units.h"
#include "json/build.h"

static int expect(const struct json *value, enum json_type type, struct error *err)
{
	static const char *const type_names[] = {
		[JSON_BOOL] = "true or false", [JSON_NUMBER] = "a number",
		[JSON_STRING] = "a string",    [JSON_ARRAY] = "an array",
		[JSON_OBJECT] = "an object",
	};

	if (value && value->type == type)
		return 0;
	return fail(err, STATUS_INVALID, "expected %s", type_names[type]);
}

static int check_range(const struct json_mapping *row, const struct json *value, struct error *err)
{
	uint64_t number = 0;

	if (value->type == JSON_NUMBER && !(row->flags & JSON_OR_ZERO && same(value->text, "0")))
		return parse_number(value->text, row->min, row->max ? row->max : INT64_MAX, &number,
				    err);
	if (value->type == JSON_STRING && row->flags & JSON_NOT_EMPTY && !*value->text)
		return fail(err, STATUS_INVALID, "the value is empty");
	json_each(child, value)
		if (row->max && ++number > row->max)
			return fail(err, STATUS_INVALID, "more than %" PRIu64 " entries", row->max);
	return 0;
}

static int check_value(const struct json_mapping *row, const struct json *value, struct error *err)
{
	if (value->type == JSON_NULL && row->codec->nullable)
		return 0;
	if (expect(value, row->codec->type, err) < 0 || check_range(row, value, err) < 0)
		return -1;
	if (row->codec == &json_as_list || row->codec == &json_as_pairs)
		json_each(child, value)
			if (child->type != JSON_STRING)
				return fail(err, STATUS_INVALID, "expected only strings");
	return row->check ? row->check(value, err) : 0;
}

static int decode_enum(const struct json_codec *codec, const char *name, unsigned *member,
		       struct error *err)
{
	autobuf struct buf choices = { 0 };

	for (unsigned i = 0; i < codec->name_count; i++) {
		if (same(name, codec->names[i])) {
			*member = i;
			return 0;
		}
	}
	for (size_t i = 0; i < codec->name_count; i++)
		buf_printf(&choices, "%s%s",
			   !i			       ? ""
			   : i + 1 < codec->name_count ? ", "
						       : " or ",
			   codec->names[i]);
	return fail(err, STATUS_INVALID, "'%.40s' is not %s", name, buf_string(&choices));
}

static int decode_member(const struct json_mapping *row, const struct json *value, void *member,
			 struct error *err)
{
	const struct json_codec *codec = row->codec;

	assert(!codec->size || codec->size == row->size);
	if (codec->names)
		return decode_enum(codec, value->text, member, err);
	return codec->nested ? json_decode(codec->nested, value, member, err)
			     : codec->decode(value, member, row->size, err);
}

static struct json *encode_member(const struct json_mapping *row, const void *member)
{
	const struct json_codec *codec = row->codec;

	assert(!codec->size || codec->size == row->size);
	if (codec->names)
		return json_of_string(codec->names[*(const unsigned *)member]);
	return codec->nested ? json_encode(codec->nested, member, json_new(JSON_OBJECT))
			     : codec->encode(member);
}

const struct json_mapping *json_mapping_find(const struct json_mapping *table, const char *key)
{
	while (table->key && !same(table->key, key))
		table++;
	return table->key ? table : NULL;
}

int json_decode_field(const struct json_mapping *row, const struct json *value, void *target,
		      struct error *err)
{
	if (check_value(row, value, err) < 0 ||
	    (row->size && decode_member(row, value, (char *)target + row->offset, err) < 0))
		return fail_context(err, "%s", row->key);
	return 0;
}

int json_decode(const struct json_mapping *table, const struct json *object, void *target,
		struct error *err)
{
	int result = expect(object, JSON_OBJECT, err);

	if (result < 0)
		return -1;
	for (const struct json_mapping *row = table; row->key; row++) {
		const struct json *value = json_get(object, row->key);
		struct error *first_error = result == 0 ? err : NULL;

		if (!value && row->flags & JSON_REQUIRED)
			result = fail(first_error, STATUS_INVALID, "%s: missing", row->key);
		if (value && json_decode_field(row, value, target, first_error) < 0)
			result = -1;
	}
	return result;
}

int json_decode_strictly(const struct json_mapping *table, const struct json *object, void *target,
			 struct error *err)
{
	json_each(value, object)
		if (value->key && !json_mapping_find(table, value->key))
			return fail(err, STATUS_INVALID, "unknown field '%.100s'", value->key);
	return json_decode(table, object, target, err);
}

void json_release(const struct json_mapping *table, void *target)
{
	for (const struct json_mapping *row = table; row->key; row++) {
		if (row->size && row->codec->nested)
			json_release(row->codec->nested, (char *)target + row->offset);
		else if (row->size && row->codec->release)
			row->codec->release((char *)target + row->offset);
	}
}

static bool is_zero(const char *bytes, size_t size)
{
	while (size && !bytes[size - 1])
		size--;
	return !size;
}

struct json *json_encode(const struct json_mapping *table, const void *source, struct json *object)
{
	for (const struct json_mapping *row = table; row->key; row++) {
		const char *member = (const char *)source + row->offset;

		if (row->size && !(row->flags & JSON_DECODE_ONLY) &&
		    !(row->flags & JSON_OMIT_ZERO && is_zero(member, row->size)))
			json_add(object, row->key, encode_member(row, member));
	}
	return object;
}
