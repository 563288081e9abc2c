/* Tests the parser of multipart/form-data bodies. */
#include "unit.h"

#include <string.h>

#include "http/multipart.h"

#define TYPE "multipart/form-data; charset=\"a;boundary=no\"; Boundary=\"b b\""
#define HEAD "--b b\r\nContent-Disposition: form-data; "

/*
 * Feeds BODY to the parser STEP bytes at a time. Returns the parts as <NAME|FILENAME>DATA, followed
 * by '.' if the body is complete; or returns the error message.
 */
static char *parse(const char *body, size_t step)
{
	CLEANUP(multipart_free) struct multipart parser;
	autobuf struct buf in = { 0 };
	autobuf struct buf out = { 0 };
	struct error err;

	assert_int_equal(multipart_open(&parser, TYPE, &err), 0);
	for (size_t size; (size = strnlen(body, step)); body += size) {
		int result;

		buf_add(&in, body, size);
		while ((result = multipart_read(&parser, &in, &out, &err)) > 0)
			buf_printf(&out, "<%s|%s>", parser.name ? parser.name : "-",
				   parser.filename ? parser.filename : "-");
		if (result < 0)
			return copy_string(err.text);
		assert_true(in.size < MULTIPART_MAX_HEAD);
	}
	return format_string("%s%s", buf_string(&out), multipart_is_complete(&parser) ? "." : "");
}

static void check(const char *body, const char *wanted)
{
	for (size_t step = 1; step <= strlen(body); step += 1 + step / 200 * step) {
		autofree char *got = parse(body, step);

		assert_string_equal(got, wanted);
	}
}

TEST(parts_are_the_same_wherever_the_input_is_cut)
{
	check(HEAD
	      "name=file; filename=\"/a/b\"\r\nContent-Type: x/y\r\n\r\none\r\n--b \r\n-\r\n\r\n" HEAD
	      "name=\"empty\"\r\n\r\n\r\n--b b \t\r\n\r\nx--b b\r\n--b b--",
	      "<file|/a/b>one\r\n--b \r\n-\r\n<empty|-><-|->x--b b.");
	check("before\r\n" HEAD "name=a\r\n\r\n1\r\n--b b--\r\nafter\r\n--b b\r\n\r\n", "<a|->1.");
	check("--b b--\r\n", ".");
}

TEST(names_are_unquoted)
{
	check(HEAD "filename=\"a; name=\\\"b\\\\c\\d\"; NAME=n\r\n\r\n\r\n--b b--",
	      "<n|a; name=\"b\\c\\d>.");
	check(HEAD "name=n; filename=\"open\r\n\r\n\r\n--b b--", "<n|->.");
}

TEST(a_body_that_is_cut_off_is_not_whole)
{
	check(HEAD "name=a\r\n\r\n1\r\n--b b-", "<a|->1");
	check("no delimiter at all", "");
}

TEST(bad_heads_are_refused)
{
	autofree char *endless = format_string(HEAD "name=%*s", MULTIPART_MAX_HEAD, "a");

	check("--b bc\r\n\r\n", "malformed multipart headers");
	check("--b b\r\nno colon\r\n\r\n", "malformed multipart headers");
	check("--b b\r\nContent-Transfer-Encoding: base64\r\n\r\n",
	      "a part's Content-Transfer-Encoding must be binary, 8bit or 7bit");
	check(endless, "the multipart headers are too large");
}

TEST(a_boundary_has_1_to_70_bytes)
{
	autofree char *longest = format_string("a/b; boundary=%070d", 0);
	autofree char *too_long = format_string("%s0", longest);
	struct multipart parser;

	assert_int_equal(multipart_open(&parser, longest, NULL), 0);
	assert_int_equal(strlen(parser.delimiter), 74);
	assert_int_equal(multipart_open(&parser, too_long, NULL), -1);
	assert_int_equal(multipart_open(&parser, "a/b; boundary=", NULL), -1);
	assert_int_equal(multipart_open(&parser, "a/b", NULL), -1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(parts_are_the_same_wherever_the_input_is_cut),
		cmocka_unit_test(names_are_unquoted),
		cmocka_unit_test(a_body_that_is_cut_off_is_not_whole),
		cmocka_unit_test(bad_heads_are_refused),
		cmocka_unit_test(a_boundary_has_1_to_70_bytes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
