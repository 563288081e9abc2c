/* The codecs of the standard C types, which json/mapping.h declares. */
#include <limits.h>
#include <sys/types.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "json/build.h"
#include "json/mapping.h"

static int decode_bool(const struct json *value, void *member, size_t size, struct error *err)
{
	*(bool *)member = same(value->text, "true");
	return 0;
}

static struct json *encode_bool(const void *member)
{
	return json_of_bool(*(const bool *)member);
}

static int decode_number(const struct json *value, void *member, size_t size, struct error *err)
{
	return parse_number(value->text, 0, INT64_MAX, member, err);
}

static struct json *encode_number(const void *member)
{
	return json_of_number(*(const uint64_t *)member);
}

static int decode_pid(const struct json *value, void *member, size_t size, struct error *err)
{
	uint64_t number;

	if (parse_number(value->text, 0, INT_MAX, &number, err) < 0)
		return -1;
	*(pid_t *)member = (pid_t)number;
	return 0;
}

static struct json *encode_pid(const void *member)
{
	return json_of_number((uint64_t) * (const pid_t *)member);
}

static int decode_time(const struct json *value, void *member, size_t size, struct error *err)
{
	const uint64_t unix_ms = value->type == JSON_NULL ? 0 : timestamp_parse(value->text);

	if (!unix_ms && value->type != JSON_NULL)
		return fail(err, STATUS_INVALID, "'%.40s' is not an RFC 3339 time", value->text);
	*(uint64_t *)member = unix_ms;
	return 0;
}

static struct json *encode_time(const void *member)
{
	return json_of_time(*(const uint64_t *)member);
}

static int decode_text(const struct json *value, void *member, size_t size, struct error *err)
{
	if (!copy_into(member, size, value->type == JSON_NULL ? "" : value->text))
		return fail(err, STATUS_INVALID, "longer than %zu bytes", size - 1);
	return 0;
}

static struct json *encode_text(const void *member)
{
	return json_of_string(member);
}

static struct json *encode_optional_text(const void *member)
{
	return json_of_string(member && *(const char *)member ? member : NULL);
}

static int decode_string(const struct json *value, void *member, size_t size, struct error *err)
{
	char **string = member;

	free_pointer(string);
	*string = value->type == JSON_NULL ? NULL : copy_string(value->text);
	return 0;
}

static struct json *encode_string(const void *member)
{
	return encode_optional_text(*(char *const *)member);
}

static int decode_list(const struct json *value, void *member, size_t size, struct error *err)
{
	list_free(member);
	json_each(item, value)
		list_adopt(member, item->key ? format_string("%s=%s", item->key, item->text)
					     : copy_string(item->text));
	return 0;
}

static struct json *encode_list(const void *member)
{
	return json_of_list(member);
}

static struct json *encode_pairs(const void *member)
{
	return json_of_pairs(member);
}

static void release_list(void *member)
{
	list_free(member);
}

static int decode_tree(const struct json *value, void *member, size_t size, struct error *err)
{
	json_free(member);
	*(struct json **)member = value->type == JSON_NULL ? NULL : json_copy(value);
	return 0;
}

static struct json *encode_tree(const void *member)
{
	const struct json *tree = *(struct json *const *)member;

	return tree ? json_copy(tree) : json_new(JSON_NULL);
}

static void release_tree(void *member)
{
	json_free(member);
}

const struct json_codec json_as_bool = {
	.type = JSON_BOOL,
	.size = sizeof(bool),
	.decode = decode_bool,
	.encode = encode_bool,
};

const struct json_codec json_as_number = {
	.type = JSON_NUMBER,
	.size = sizeof(uint64_t),
	.decode = decode_number,
	.encode = encode_number,
};

const struct json_codec json_as_pid = {
	.type = JSON_NUMBER,
	.size = sizeof(pid_t),
	.decode = decode_pid,
	.encode = encode_pid,
};

const struct json_codec json_as_optional_time = {
	.type = JSON_STRING,
	.nullable = true,
	.size = sizeof(uint64_t),
	.decode = decode_time,
	.encode = encode_time,
};

const struct json_codec json_as_text = {
	.type = JSON_STRING,
	.decode = decode_text,
	.encode = encode_text,
};

const struct json_codec json_as_optional_text = {
	.type = JSON_STRING,
	.nullable = true,
	.decode = decode_text,
	.encode = encode_optional_text,
};

const struct json_codec json_as_optional_string = {
	.type = JSON_STRING,
	.nullable = true,
	.size = sizeof(char *),
	.decode = decode_string,
	.encode = encode_string,
	.release = free_pointer,
};

const struct json_codec json_as_list = {
	.type = JSON_ARRAY,
	.size = sizeof(struct list),
	.decode = decode_list,
	.encode = encode_list,
	.release = release_list,
};

const struct json_codec json_as_pairs = {
	.type = JSON_OBJECT,
	.size = sizeof(struct list),
	.decode = decode_list,
	.encode = encode_pairs,
	.release = release_list,
};

#define TREE_CODEC \
	.size = sizeof(struct json *), .decode = decode_tree, .encode = encode_tree, \
	.release = release_tree

const struct json_codec json_as_array = { .type = JSON_ARRAY, TREE_CODEC };
const struct json_codec json_as_object = { .type = JSON_OBJECT, TREE_CODEC };
const struct json_codec json_as_optional_object = { .type = JSON_OBJECT,
						    .nullable = true,
						    TREE_CODEC };
