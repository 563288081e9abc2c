#include "unit.h"

#include <string.h>

#include "record/record.h"
#include "json/mapping.h"

struct size {
	uint64_t bytes;
};

struct sample {
	char name[8];
	uint64_t count, due_at, scratch;
	bool rare;
	char *comment;
	struct list labels;
	struct size size;
};

static const struct json_mapping size_mapping[] = {
	{ "bytes", &json_as_number, JSON_MEMBER(struct size, bytes), .flags = JSON_REQUIRED },
	{ 0 },
};

static const struct json_codec json_as_size = JSON_NESTED(struct size, size_mapping);

#define SAMPLE(member) JSON_MEMBER(struct sample, member)

static const struct json_mapping sample_mapping[] = {
	{ "name", &json_as_text, SAMPLE(name), .flags = JSON_REQUIRED | JSON_NOT_EMPTY },
	{ "count", &json_as_number, SAMPLE(count), .flags = JSON_OR_ZERO, .min = 5, .max = 9 },
	{ "due_at", &json_as_optional_time, SAMPLE(due_at) },
	{ "scratch", &json_as_number, SAMPLE(scratch), .flags = JSON_DECODE_ONLY },
	{ "rare", &json_as_bool, SAMPLE(rare), .flags = JSON_OMIT_ZERO },
	{ "comment", &json_as_optional_string, SAMPLE(comment) },
	{ "labels", &json_as_pairs, SAMPLE(labels), .max = 2 },
	{ "size", &json_as_size, SAMPLE(size) },
	{ 0 },
};

static void sample_free(struct sample *sample)
{
	json_release(sample_mapping, sample);
}

static struct json *parse(const char *text)
{
	struct json *value = json_parse(text, strlen(text), NULL);

	assert_non_null(value);
	return value;
}

static int decode(const char *text, struct sample *sample, struct error *err)
{
	autojson struct json *object = parse(text);

	return json_decode(sample_mapping, object, sample, err);
}

static void assert_encodes_as(const struct sample *sample, const char *expected)
{
	autojson struct json *object = json_encode(sample_mapping, sample, json_new(JSON_OBJECT));
	autobuf struct buf text = { 0 };

	json_write(&text, object);
	assert_string_equal(buf_string(&text), expected);
}

TEST(a_decoded_struct_is_encoded_as_the_same_text)
{
	static const char text[] =
		"{\"name\":\"a\",\"count\":7,\"due_at\":\"2026-01-02T03:04:05.006Z\",\"rare\":true,"
		"\"comment\":\"b\",\"labels\":{\"k\":\"v=w\"},\"size\":{\"bytes\":3}}";
	CLEANUP(sample_free) struct sample sample = { 0 };

	assert_int_equal(decode(text, &sample, NULL), 0);
	assert_encodes_as(&sample, text);
}

TEST(a_missing_field_keeps_its_value_and_null_clears_it)
{
	CLEANUP(sample_free)
	struct sample sample = { .count = 6, .due_at = 1, .comment = copy_string("old") };

	assert_int_equal(decode("{\"name\":\"a\",\"due_at\":null,\"comment\":null,\"scratch\":4,"
				"\"unknown\":1}",
				&sample, NULL),
			 0);
	assert_int_equal(sample.scratch, 4);
	assert_encodes_as(&sample, "{\"name\":\"a\",\"count\":6,\"due_at\":null,\"comment\":null,"
				   "\"labels\":{},\"size\":{\"bytes\":0}}");
}

TEST(an_error_names_the_field_and_the_cause)
{
	static const char *const cases[][2] = {
		{ "[]", "expected an object" },
		{ "{}", "name: missing" },
		{ "{\"name\":null}", "name: expected a string" },
		{ "{\"name\":\"\"}", "name: the value is empty" },
		{ "{\"name\":\"12345678\"}", "name: longer than 7 bytes" },
		{ "{\"name\":\"a\",\"count\":4}", "count: '4' is not a whole number from 5 to 9" },
		{ "{\"name\":\"a\",\"due_at\":\"soon\"}",
		  "due_at: 'soon' is not an RFC 3339 time" },
		{ "{\"name\":\"a\",\"rare\":1}", "rare: expected true or false" },
		{ "{\"name\":\"a\",\"labels\":{\"a\":1}}", "labels: expected only strings" },
		{ "{\"name\":\"a\",\"labels\":{\"a\":\"\",\"b\":\"\",\"c\":\"\"}}",
		  "labels: more than 2 entries" },
		{ "{\"name\":\"a\",\"size\":{}}", "size: bytes: missing" },
	};

	for (size_t i = 0; i < COUNT(cases); i++) {
		CLEANUP(sample_free) struct sample sample = { 0 };
		struct error err;

		assert_int_equal(decode(cases[i][0], &sample, &err), -1);
		assert_string_equal(err.text, cases[i][1]);
		assert_int_equal(err.status, STATUS_INVALID);
	}
}

TEST(valid_fields_are_decoded_after_an_invalid_one_and_the_first_error_is_kept)
{
	CLEANUP(sample_free) struct sample sample = { .count = 6 };
	struct error err;

	assert_int_equal(decode("{\"count\":0,\"rare\":1,\"comment\":\"b\"}", &sample, &err), -1);
	assert_string_equal(err.text, "name: missing");
	assert_int_equal(sample.count, 0);
	assert_string_equal(sample.comment, "b");
}

enum shape {
	CIRCLE,
	SQUARE,
	STAR
};

struct drawing {
	enum shape shape;
	struct json *points, *style;
	struct sample sample;
};

static const char *const shape_names[] = { "circle", "square", "star" };
static const struct json_codec json_as_shape = JSON_ENUM(shape_names);
static const struct json_codec json_as_sample = JSON_NESTED(struct sample, sample_mapping);

static const struct json_mapping drawing_mapping[] = {
	{ "shape", &json_as_shape, JSON_MEMBER(struct drawing, shape) },
	{ "points", &json_as_array, JSON_MEMBER(struct drawing, points) },
	{ "style", &json_as_optional_object, JSON_MEMBER(struct drawing, style) },
	{ "sample", &json_as_sample, JSON_MEMBER(struct drawing, sample),
	  .flags = JSON_DECODE_ONLY },
	{ 0 },
};

static int decode_drawing(const char *text, struct drawing *drawing, struct error *err)
{
	autojson struct json *object = parse(text);

	return json_decode_strictly(drawing_mapping, object, drawing, err);
}

TEST(enums_and_json_values_outlive_the_text_that_they_came_from)
{
	static const char text[] = "{\"shape\":\"star\",\"points\":[1,[2]],\"style\":{\"a\":null}}";
	struct drawing drawing = { 0 };
	autobuf struct buf written = { 0 };

	assert_int_equal(decode_drawing(text, &drawing, NULL), 0);
	assert_int_equal(drawing.shape, STAR);

	autojson struct json *object =
		json_encode(drawing_mapping, &drawing, json_new(JSON_OBJECT));

	json_release(drawing_mapping, &drawing);
	json_write(&written, object);
	assert_string_equal(buf_string(&written), text);
}

TEST(an_unknown_name_or_field_is_refused)
{
	struct drawing drawing = { .shape = SQUARE };
	struct error err;

	assert_int_equal(decode_drawing("{\"shape\":\"oval\"}", &drawing, &err), -1);
	assert_string_equal(err.text, "shape: 'oval' is not circle, square or star");
	assert_int_equal(decode_drawing("{\"shape\":\"star\",\"colour\":1}", &drawing, &err), -1);
	assert_string_equal(err.text, "unknown field 'colour'");
	assert_int_equal(drawing.shape, SQUARE);
}

TEST(releasing_empties_nested_members_and_can_be_repeated)
{
	struct drawing drawing = { 0 };

	assert_int_equal(decode_drawing("{\"points\":[],\"style\":{},\"sample\":{\"name\":\"a\","
					"\"comment\":\"b\",\"labels\":{\"k\":\"v\"}}}",
					&drawing, NULL),
			 0);
	assert_int_equal(drawing.sample.labels.count, 1);
	json_release(drawing_mapping, &drawing);
	assert_null(drawing.points);
	assert_null(drawing.style);
	assert_null(drawing.sample.comment);
	assert_int_equal(drawing.sample.labels.count, 0);
	json_release(drawing_mapping, &drawing);
}

TEST(a_lifecycle_policy_takes_no_more_stages_than_it_can_hold)
{
	const struct idle_stage stage = { 1, ACTION_STOP, true };
	autojson struct json *changes = parse("{}");
	struct json *stages = json_add(changes, "stages", json_new(JSON_ARRAY));
	struct lifecycle_policy lifecycle = default_lifecycle_policy;

	for (int i = 0; i < MAX_IDLE_STAGES; i++)
		idle_stage_to_json(&stage, stages);
	assert_int_equal(lifecycle_policy_update(&lifecycle, changes, NULL), 0);
	idle_stage_to_json(&stage, stages);
	assert_int_equal(lifecycle_policy_update(&lifecycle, changes, NULL), -1);
	assert_int_equal(lifecycle.stages.count, MAX_IDLE_STAGES);
}

TEST(only_a_rate_limit_needs_a_newer_supervisor)
{
	autojson struct json *old = parse("{\"idle_ms\":5,\"" DISK_RATE_KEY "\":0}");
	autojson struct json *new = parse("{\"idle_ms\":5,\"" NETWORK_RATE_KEY "\":65536}");

	assert_int_equal(lifecycle_policy_version_needed(old), 1);
	assert_int_equal(lifecycle_policy_version_needed(new), 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_decoded_struct_is_encoded_as_the_same_text),
		cmocka_unit_test(a_missing_field_keeps_its_value_and_null_clears_it),
		cmocka_unit_test(an_error_names_the_field_and_the_cause),
		cmocka_unit_test(
			valid_fields_are_decoded_after_an_invalid_one_and_the_first_error_is_kept),
		cmocka_unit_test(enums_and_json_values_outlive_the_text_that_they_came_from),
		cmocka_unit_test(an_unknown_name_or_field_is_refused),
		cmocka_unit_test(releasing_empties_nested_members_and_can_be_repeated),
		cmocka_unit_test(a_lifecycle_policy_takes_no_more_stages_than_it_can_hold),
		cmocka_unit_test(only_a_rate_limit_needs_a_newer_supervisor),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
