/* Tests the helpers in lib/base, and the framing of the guest protocol. */
#include "unit.h"

#include <linux/openat2.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/base64.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/frame.h"
#include "base/glob.h"
#include "base/id.h"
#include "base/sha1.h"
#include "base/text.h"
#include "base/units.h"

struct parse_case {
	const char *text;
	uint64_t value; /* 0 if the text must be refused */
};

static void check_cases(int (*parse)(const char *, uint64_t *, struct error *),
			const struct parse_case *cases)
{
	for (; cases->text; cases++) {
		uint64_t value = 0;

		assert_int_equal(parse(cases->text, &value, NULL), cases->value ? 0 : -1);
		assert_int_equal(value, cases->value);
	}
}

TEST(sizes_need_a_unit)
{
	check_cases(parse_size, (const struct parse_case[]){ { "512M", 512 * MIB },
							     { "2GiB", 2 * GIB },
							     { "1.5g", 1536 * MIB },
							     { "4 KB", 4096 },
							     { "1024T", GIB * MIB },
							     { "1024.1T", 0 },
							     { "512", 0 },
							     { "0M", 0 },
							     { "-1G", 0 },
							     { "1,5G", 0 },
							     { "1e3M", 0 },
							     { "G", 0 },
							     { "1.G", 0 },
							     { "99999999999999999999999T", 0 },
							     { "", 0 },
							     { 0 } });
	assert_string_equal(format_size(512 * MIB).text, "512M");
	assert_string_equal(format_size(1536 * MIB).text, "1.5G");
}

TEST(durations_are_positive_and_bounded)
{
	check_cases(parse_duration, (const struct parse_case[]){ { "30s", 30000 },
								 { "1.5m", 90000 },
								 { "2d", 172800000 },
								 { "0.1", 100 },
								 { "250ms", 250 },
								 { "0s", 0 },
								 { "1M", 0 },
								 { "1h30m", 0 },
								 { "3651d", 0 },
								 { "inf", 0 },
								 { 0 } });
}

TEST(lines_read_the_same_however_they_end)
{
	autobuf struct buf file = { 0 };
	autolist struct list lines = { 0 };

	buf_add_string(&file, "\xef\xbb\xbfone \r\n\rthree\nfour");
	assert_int_equal(text_lines(&file, &lines, NULL), 0);
	assert_int_equal(lines.count, 4);
	assert_string_equal(lines.items[0], "one");
	assert_string_equal(lines.items[3], "four");
	buf_add(&file, "", 1);
	assert_int_equal(text_lines(&file, &lines, NULL), -1);
}

TEST(escaping_leaves_nothing_that_a_terminal_obeys)
{
	static const char text[] = "\xc3\xa9\n\x1b[2J\xc2\x9b\xff";
	autobuf struct buf out = { 0 };

	text_escape(&out, text, sizeof text);
	assert_string_equal(buf_string(&out), "\xc3\xa9\\n\\x1b[2J\\xc2\\x9b\\xff\\x00");
}

TEST(ids_are_checked_to_the_letter)
{
	char id[ID_SIZE];

	id_generate(id, "sbx_");
	assert_true(id_valid(id, "sbx_"));
	assert_false(id_valid(id, "proc_"));
	id[strlen(id) - 1] = '/';
	assert_false(id_valid(id, "sbx_"));
	id[strlen(id) - 1] = '\0';
	assert_false(id_valid(id, "sbx_"));
}

TEST(a_queue_keeps_its_order_and_stays_small)
{
	autobuf struct buf queue = { 0 };

	for (unsigned sent = 0, taken = 0; sent < 100000; sent++) {
		buf_add(&queue, &sent, sizeof sent);
		if (sent < 100)
			continue;
		assert_memory_equal(queue.data, &taken, sizeof taken);
		buf_consume(&queue, sizeof taken);
		taken++;
	}
	assert_in_range(queue.capacity, 400, 2000);
}

TEST(a_frame_is_never_read_past_its_end)
{
	autobuf struct buf bytes = { 0 };
	const size_t frame_start = frame_begin(&bytes, 7);
	struct frame frame;

	field_add_number(&bytes, 1, 42);
	field_add_number(&bytes, 2, 43);
	frame_end(&bytes, frame_start);
	for (size_t size = 0; size < bytes.size; size++)
		assert_int_equal(frame_peek(bytes.data, size, 100, &frame), 0);
	assert_int_equal(frame_peek(bytes.data, bytes.size, 10, &frame), -1);
	assert_int_equal(frame_peek(bytes.data, bytes.size, 100, &frame), 1);
	assert_int_equal(field_number(&frame, 2), 43);
	frame.size--;
	assert_int_equal(field_number(&frame, 1), 42);
	assert_int_equal(field_number(&frame, 2), 0);
}

TEST(base64_has_one_spelling)
{
	static const char *const spellings[] = {
		"", "Zg==", "Zm8=", "Zm9v", "Zm9v+w==", "Zm9v+/8="
	};
	static const char *const refused[] = { "Zg",   "Zg=",	   "Zh==",  "Z===",
					       "====", "Zg==Zg==", "Zm9\n", "Zm-_" };
	static const char bytes[] = "foo\xfb\xff";

	for (size_t size = 0; size < COUNT(spellings); size++) {
		autobuf struct buf text = { 0 };
		autobuf struct buf back = { 0 };

		base64_encode(&text, bytes, size);
		assert_string_equal(buf_string(&text), spellings[size]);
		assert_true(base64_decode(&back, spellings[size]));
		for (size_t i = 0; i < COUNT(refused); i++)
			assert_false(base64_decode(&back, refused[i]));
		assert_int_equal(back.size, size);
		assert_memory_equal(back.data, bytes, size);
	}
}

TEST(a_glob_covers_what_is_below_its_match)
{
	static const struct {
		const char *pattern, *path;
		bool covers;
	} cases[] = {
		{ "*.c", "a/b/x.c", true },	 { "*.c", "x.cc", false },
		{ "build/", "a/build/x", true }, { "/build", "a/build", false },
		{ "./build", "build/x", true },	 { "a/*.c", "a/b/x.c", false },
		{ "a/b", "z/a/b", false },	 { "a/**/b/*.c", "a/b/x/b/y.c", true },
		{ "**/*.c", "x.c", true },	 { "a/**/b", "a/x/y", false },
	};

	for (size_t i = 0; i < COUNT(cases); i++)
		assert_int_equal(glob_covers(cases[i].pattern, cases[i].path), cases[i].covers);
}

TEST(a_time_needs_its_zone)
{
	uint64_t ms = 0;

	assert_true(time_parse("1970-01-01T02:00:01.2349+01:30", &ms));
	assert_int_equal(ms, 1801234);
	assert_true(time_parse("1969-01-01t00:00:00z", &ms));
	assert_int_equal(ms, 0);
	assert_false(time_parse("2026-01-01T00:00:00", &ms));
	assert_false(time_parse("2026-01-01T00:00:00.Z", &ms));
}

TEST(a_path_that_climbs_is_found_while_files_are_renamed)
{
	char top[] = "/tmp/space-test-XXXXXX";
	autoclose int dir = dir_open(AT_FDCWD, mkdtemp(top), NULL);
	unsigned missed = 0;
	int status;

	assert_int_equal(dir_create(dir, "a/b", 0700, NULL), 0);
	assert_int_equal(dir_create(dir, "c", 0700, NULL), 0);

	const pid_t renamer = fork();

	assert_true(renamer >= 0);
	for (unsigned i = 0; renamer == 0; i++)
		if (i == 4000 || renameat(dir, i % 2 ? "d" : "c", dir, i % 2 ? "c" : "d") < 0)
			_exit(i != 4000);
	while (waitpid(renamer, &status, WNOHANG) == 0) {
		autoclose int found = file_open_o_path(dir, "a/b/../b/../../a", RESOLVE_IN_ROOT);

		missed += !file_matches_fd(dir, "a", found);
	}
	assert_int_equal(tree_remove(AT_FDCWD, top, NULL), 0);
	assert_int_equal(status, 0);
	assert_int_equal(missed, 0);
}

static void sha1_agrees_with_openssl_at_every_length_of_padding(void **state)
{
	uint8_t bytes[200], ours[SHA1_SIZE], theirs[SHA_DIGEST_LENGTH];

	random_bytes(bytes, sizeof bytes);
	for (size_t size = 0; size <= sizeof bytes; size++) {
		sha1(bytes, size, ours);
		assert_memory_equal(ours, SHA1(bytes, size, theirs), sizeof ours);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(sizes_need_a_unit),
		cmocka_unit_test(durations_are_positive_and_bounded),
		cmocka_unit_test(lines_read_the_same_however_they_end),
		cmocka_unit_test(escaping_leaves_nothing_that_a_terminal_obeys),
		cmocka_unit_test(ids_are_checked_to_the_letter),
		cmocka_unit_test(a_queue_keeps_its_order_and_stays_small),
		cmocka_unit_test(base64_has_one_spelling),
		cmocka_unit_test(sha1_agrees_with_openssl_at_every_length_of_padding),
		cmocka_unit_test(a_glob_covers_what_is_below_its_match),
		cmocka_unit_test(a_time_needs_its_zone),
		cmocka_unit_test(a_path_that_climbs_is_found_while_files_are_renamed),
		cmocka_unit_test(a_frame_is_never_read_past_its_end),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
