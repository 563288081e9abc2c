/* Tests the parsers of Dockerfiles and .dockerignore files. */
#include "unit.h"

#include <string.h>

#include "base/text.h"
#include "dockerfile/dockerfile.h"
#include "dockerfile/ignore.h"

static struct error err;

static int parse(const char *text, struct dockerfile *file)
{
	return dockerfile_parse("F", &(struct buf){ .data = (char *)text, .size = strlen(text) },
				file, &err);
}

static void lines_are_joined_whatever_ends_them(void **state)
{
	autodockerfile struct dockerfile file;

	assert_int_equal(parse("\xef\xbb\xbf# syntax=example.com/x\r\n\r\nfrom a\r\n"
			       "  Run one \\  \r\n  # remark\r\n\r\n two # kept \r\nCMD --x",
			       &file),
			 0);
	assert_int_equal(file.count, 3);
	assert_int_equal(file.instructions[1].keyword, KEYWORD_RUN);
	assert_int_equal(file.instructions[1].line, 4);
	assert_string_equal(file.instructions[1].text, "one  two # kept");
	assert_int_equal(file.instructions[2].line, 8);
}

static void the_escape_character_can_be_changed_at_the_top_only(void **state)
{
	autodockerfile struct dockerfile changed, late;

	assert_int_equal(parse("# Escape = `\nFROM a\nRUN b\\`\nc\n", &changed), 0);
	assert_string_equal(changed.instructions[1].text, "b\\c");
	assert_int_equal(parse("# remark\n# escape=`\nFROM a\nRUN b`\n", &late), 0);
	assert_string_equal(late.instructions[1].text, "b`");
}

static void only_an_array_of_strings_is_the_exec_form(void **state)
{
	autodockerfile struct dockerfile file;

	assert_int_equal(parse("FROM a\nRUN [\"x\", \"y z\"]\nRUN [ -d x ]\nRUN [1]\n", &file), 0);
	assert_int_equal(file.instructions[1].array.count, 2);
	assert_string_equal(file.instructions[1].array.items[1], "y z");
	assert_int_equal(file.instructions[2].array.count + file.instructions[3].array.count, 0);
}

static void here_documents_are_told_from_shifts_and_strings(void **state)
{
	autodockerfile struct dockerfile file;

	assert_int_equal(parse("FROM a\nRUN cat <<A >x && cat 3<<-'B C' <<<d '<<E'\n# one\n\nA\n"
			       "\ttwo \\\n\tB C\nRUN echo $((1 << n)) $(( 1 <<2 )) # <<F\nUSER u",
			       &file),
			 0);
	assert_int_equal(file.count, 4);

	const struct instruction *run = &file.instructions[1];

	assert_int_equal(run->heredoc_count, 2);
	assert_string_equal(run->heredocs[0].body, "# one\n\n");
	assert_false(run->heredocs[0].literal);
	assert_string_equal(run->heredocs[1].body, "two \\\n");
	assert_true(run->heredocs[1].literal);
}

static void a_space_may_come_before_the_name_of_a_here_document(void **state)
{
	autodockerfile struct dockerfile file;

	assert_int_equal(parse("FROM a\nRUN << A\nx\nA\nCOPY <<-  'B'  /b\n\ty\nB\n", &file), 0);
	assert_string_equal(file.instructions[1].text, "<<A");
	assert_string_equal(file.instructions[1].heredocs->marker, "<<A");
	assert_string_equal(file.instructions[2].text, "<<-'B'  /b");
	assert_string_equal(file.instructions[2].heredocs->marker, "<<-'B'");
	assert_string_equal(file.instructions[2].heredocs->body, "y\n");
}

static void an_escaped_escape_continues_no_line(void **state)
{
	autodockerfile struct dockerfile file;

	assert_int_equal(parse("FROM a\nENV A=b\\\\\nUSER \\\n\\\nu\n", &file), 0);
	assert_int_equal(file.count, 3);
	assert_string_equal(file.instructions[2].text, "u");
}

static void what_cannot_be_honoured_is_refused_by_name_and_line(void **state)
{
	static const char *const cases[][2] = {
		{ "FROM a\n\nfetch x", "F:3: the instruction FETCH is not supported" },
		{ "FROM a\nonbuild from b", "F:2: ONBUILD: FROM is not allowed as a trigger" },
		{ "FROM a\nONBUILD ONBUILD RUN x",
		  "F:2: ONBUILD: ONBUILD is not allowed as a trigger" },
		{ "FROM a\nONBUILD RUN --mount=x y", "F:2: ONBUILD: RUN --mount is not supported" },
		{ "FROM a\nRUN \\\n --mount=type=cache x", "F:2: RUN --mount is not supported" },
		{ "FROM a\nCOPY --parents x y", "F:2: COPY --parents is not supported" },
		{ "FROM a\nCOPY --from x y", "F:2: --from needs '=' and a value" },
		{ "FROM a\nCOPY --from=x --from=y x y", "F:2: --from is given twice" },
		{ "FROM a\nRUN <<END\nx\n END", "F:2: unterminated here-document END" },
		{ "FROM a\nSHELL bash -c", "F:2: SHELL takes a JSON array of strings" },
		{ "FROM a\nRUN cat <<", "F:2: missing here-document delimiter after <<" },
		{ "FROM a\nUSER", "F:2: USER needs an argument" },
		{ "FROM a\nENV A=\xff", "F:2: the line is not valid UTF-8" },
		{ "ENV A=b\nFROM a", "F:1: ENV is not allowed before the first FROM" },
		{ "# escape=x\nFROM a", "F:1: the escape character must be \\ or `" },
		{ "ARG A\n", "F has no FROM instruction" },
	};

	for (size_t i = 0; i < COUNT(cases); i++) {
		autodockerfile struct dockerfile file;

		assert_int_equal(parse(cases[i][0], &file), -1);
		assert_string_equal(err.text, cases[i][1]);
		assert_int_equal(err.status, STATUS_INVALID);
	}
}

static void a_trigger_is_one_instruction_with_its_here_documents(void **state)
{
	autodockerfile struct dockerfile file;
	autodockerfile struct dockerfile triggers = { .escape = '\\' };

	assert_int_equal(
		parse("FROM a\nONBUILD RUN cat <<-A <<B\n\tone\n\tA\ntwo\nB\nUSER u", &file), 0);
	assert_int_equal(file.count, 3);
	assert_int_equal(dockerfile_add_trigger(&triggers, file.instructions[1].text, 7, &err), 0);
	assert_int_equal(triggers.instructions->keyword, KEYWORD_RUN);
	assert_int_equal(triggers.instructions->line, 7);
	assert_string_equal(triggers.instructions->heredocs[0].body, "one\n");
	assert_string_equal(triggers.instructions->heredocs[1].body, "two\n");
	assert_int_equal(dockerfile_add_trigger(&triggers, "RUN a\nRUN b", 7, &err), -1);
	assert_int_equal(dockerfile_add_trigger(&triggers, "", 7, &err), -1);
}

static void words_are_expanded_as_a_shell_would(void **state)
{
	static const char *const cases[][2] = {
		{ "$A/${A}x$Ax", "a b/a bx" },
		{ "'$A'\"$A'\"\\$A", "$Aa b'$A" },
		{ "\"\\n\\\"\" 5$ $", "\\n\" 5$ $" },
		{ "${E:-d}${E-d}${U-d}${A:-d}", "dda b" },
		{ "${E:+1}${E+2}${U+3}${A:+4}", "24" },
		{ "${U:-${E:-\"}\"}}", "}" },
		{ "${V#*.} ${V##*.} ${V%.*} ${V%%.*} ${V#x}", "2.3 3 1.2 1 1.2.3" },
		{ "${V:?no}", "1.2.3" },
		{ "${E:?no}", NULL },
		{ "${V/1/2}", NULL },
		{ "${V:1}", NULL },
		{ "${}", NULL },
		{ "${V", NULL },
		{ "${U:-x", NULL },
		{ "\"open", NULL },
	};
	autolist struct list variables = { 0 };

	list_add_all(&variables, "A=a b", "E=", "V=1.2.3");
	for (size_t i = 0; i < COUNT(cases); i++) {
		autofree char *got = word_expand(cases[i][0], '\\', &variables, &err);

		assert_string_equal(got ? got : "(refused)",
				    cases[i][1] ? cases[i][1] : "(refused)");
	}

	autofree char *body = heredoc_expand("'$A' \"\\$A\" \\n\n", &variables, &err);

	assert_string_equal(body, "'a b' \"$A\" \\n\n");
}

static void the_last_pattern_that_matches_a_path_or_its_parent_decides(void **state)
{
	static const char *const ignored[] = { "a.md",	   "build",   "build/x/y", "x/y/z.o",
					       "z.o",	   "d/tmp/f", "f1",	   "a+b",
					       "#literal", "deep/a/b" };
	static const char *const kept[] = {
		"README.md", "x/a.md", "builder", "build/keep/f", "tmp",
		"d/e/tmp",   "f3",     "aab",	  "# remark",	  "deep"
	};
	autolist struct list lines = { 0 };
	CLEANUP(ignore_free) struct ignore ignore;

	list_add_all(&lines, "# remark", "", "*.md", "! README.md", "/build/", "!./build/keep",
		     "**/*.o", "*/tmp", "f[12]", "a+b", "\\#literal", "deep/**");
	assert_int_equal(ignore_parse("I", &lines, &ignore, &err), 0);
	for (size_t i = 0; i < COUNT(ignored); i++)
		assert_string_equal(ignore_matches(&ignore, ignored[i]) ? "" : ignored[i], "");
	for (size_t i = 0; i < COUNT(kept); i++)
		assert_string_equal(ignore_matches(&ignore, kept[i]) ? kept[i] : "", "");
	ignore_free(&ignore);
	list_add(&lines, "[a");
	assert_int_equal(ignore_parse("I", &lines, &ignore, &err), -1);
	assert_string_equal(err.text, "I:13: invalid pattern '[a': missing closing ]");
}

static bool ignores(const char *pattern, const char *path)
{
	autolist struct list lines = { 0 };
	CLEANUP(ignore_free) struct ignore ignore;

	list_add(&lines, pattern);
	assert_int_equal(ignore_parse("I", &lines, &ignore, &err), 0);
	return ignore_matches(&ignore, path);
}

static void patterns_have_stars_classes_and_whole_letters(void **state)
{
	/* Each row has a pattern, a path that it matches, and a path that it does not match. */
	static const char *const cases[][3] = {
		{ "a/**/b", "a/b", "a/xb" },	  { "a/**/b", "a/x/y/b/c", "a/x/bc" },
		{ "**.md", "d/a.md", "d/amd" },	  { "a*b*c", "abbcc", "ab/c" },
		{ "caf?", "caf\xc3\xa9", "caf" }, { "a?b", "a.b", "a/b" },
		{ "[a\\-z]", "-", "m" },	  { "[\\]]x", "]x", "\\]x" },
		{ "[^a-c]", "d", "b" },		  { "[!a]", "a", "b" },
		{ "[[:digit:]]", "7", "d" },	  { "\\*", "*", "a" },
	};
	autobuf struct buf pattern = { 0 };
	autobuf struct buf path = { 0 };

	for (size_t i = 0; i < COUNT(cases); i++) {
		assert_string_equal(ignores(cases[i][0], cases[i][1]) ? "" : cases[i][0], "");
		assert_string_equal(ignores(cases[i][0], cases[i][2]) ? cases[i][0] : "", "");
	}
	/* A backtracking matcher would never finish with this pattern. */
	for (size_t i = 0; i < 150; i++) {
		buf_add_string(&pattern, "**/*a/");
		buf_add_string(&path, "aa/aa/");
	}
	buf_add_string(&pattern, "b");
	buf_add_string(&path, "c");
	assert_false(ignores(buf_string(&pattern), buf_string(&path)));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(lines_are_joined_whatever_ends_them),
		cmocka_unit_test(the_escape_character_can_be_changed_at_the_top_only),
		cmocka_unit_test(only_an_array_of_strings_is_the_exec_form),
		cmocka_unit_test(here_documents_are_told_from_shifts_and_strings),
		cmocka_unit_test(what_cannot_be_honoured_is_refused_by_name_and_line),
		cmocka_unit_test(a_space_may_come_before_the_name_of_a_here_document),
		cmocka_unit_test(a_trigger_is_one_instruction_with_its_here_documents),
		cmocka_unit_test(an_escaped_escape_continues_no_line),
		cmocka_unit_test(patterns_have_stars_classes_and_whole_letters),
		cmocka_unit_test(words_are_expanded_as_a_shell_would),
		cmocka_unit_test(the_last_pattern_that_matches_a_path_or_its_parent_decides),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
