/* Tests the parsers of Dockerfiles and .dockerignore files. */
#include "unit.h"

#include <string.h>
#include <sys/stat.h>

#include "base/text.h"
#include "dockerfile/chmod.h"
#include "dockerfile/dockerfile.h"
#include "dockerfile/ignore.h"
#include "dockerfile/remote_source.h"
#include "dockerfile/run_mount.h"

static struct error err;

static struct buf messages;

/* Sets `messages` to the problems, one on each line. */
static int parse_bytes(const char *bytes, size_t size, struct dockerfile *file)
{
	autoproblems struct problems problems = { 0 };

	dockerfile_parse("F", &(struct buf){ .data = (char *)bytes, .size = size }, file,
			 &problems);
	buf_free(&messages);
	items_each(problem, problems.items, problems.count) {
		assert_int_equal(problem->error.status, STATUS_INVALID);
		buf_printf(&messages, "%s%s", messages.size ? "\n" : "", problem->error.text);
	}
	return problems.count ? -1 : 0;
}

static int parse(const char *text, struct dockerfile *file)
{
	return parse_bytes(text, strlen(text), file);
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
		{ "FROM a\nONBUILD USER --x y", "F:2: USER --x is not supported" },
		{ "FROM a\nRUN \\\n --device=gpu x",
		  "F:2: RUN --device is not supported; the flags are: mount network security" },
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
		assert_string_equal(buf_string(&messages), cases[i][1]);
	}
}

static void every_problem_is_found_and_the_rest_is_kept(void **state)
{
	autodockerfile struct dockerfile file, without_from;

	assert_int_equal(
		parse("FROM a\nFETCH x\nENV --a --b A=1\nCOPY --from <<E /\nbody\nE\nUSER\n"
		      "CMD\n",
		      &file),
		-1);
	assert_string_equal(buf_string(&messages),
			    "F:2: the instruction FETCH is not supported\n"
			    "F:3: ENV --a is not supported\nF:3: ENV --b is not supported\n"
			    "F:4: --from needs '=' and a value\nF:7: USER needs an argument");
	assert_int_equal(file.count, 4);
	assert_int_equal(parse("RUN a\nRUN b\n", &without_from), -1);
	assert_string_equal(buf_string(&messages), "F:1: RUN is not allowed before the first FROM");
}

static void problems_are_sorted_unique_and_limited(void **state)
{
	autoproblems struct problems problems = { 0 };

	for (size_t line = MAX_PROBLEMS; line; line--) {
		error_set(&err, STATUS_INVALID, "%zu", line);
		problems_add(&problems, line, &err);
		problems_add(&problems, line, &err);
	}
	assert_string_equal(problems.items[0].error.text, "1");
	assert_false(problems.is_incomplete);
	error_set(&err, STATUS_INVALID, "more");
	problems_add(&problems, 1, &err);
	assert_true(problems.is_incomplete);
	assert_int_equal(problems.count, MAX_PROBLEMS);
}

static void a_file_may_be_utf16(void **state)
{
	static const char text[] = "\xff\xfe"
				   "F\0R\0O\0M\0 \0a\0\r\0\n";
	autodockerfile struct dockerfile file, binary;

	assert_int_equal(parse_bytes(text, sizeof text, &file), 0);
	assert_string_equal(file.instructions->text, "a");
	assert_int_equal(parse_bytes(text + 2, sizeof text - 2, &binary), -1);
}

static void flags_may_be_quoted_repeated_and_ended(void **state)
{
	autodockerfile struct dockerfile file;

	assert_int_equal(
		parse("FROM a\nCOPY --exclude='a b' --exclude=c\\ \"d\" --link -- --x y", &file),
		0);

	const struct instruction *copy = &file.instructions[1];

	assert_int_equal(copy->flags.count, 3);
	assert_string_equal(copy->flags.items[0], "exclude=a b");
	assert_string_equal(copy->flags.items[1], "exclude=c d");
	assert_string_equal(copy->flags.items[2], "link=true");
	assert_string_equal(copy->text, "--x y");
}

static void modes_are_octal_or_symbolic(void **state)
{
	static const struct {
		const char *text;
		mode_t before, after;
	} cases[] = {
		{ "755", S_IFREG | 04600, 0755 },    { "04750", S_IFDIR, 04750 },
		{ "+x", S_IFREG | 0644, 0755 },	     { "u=rwX,go=rX", S_IFREG | 0600, 0644 },
		{ "u=rwX,go=rX", S_IFDIR, 0755 },    { "u=rwX,go=rX", S_IFREG | 0700, 0755 },
		{ "g=u", S_IFREG | 0640, 0660 },     { "a-w,u+w", S_IFREG | 0666, 0644 },
		{ "o=", S_IFDIR | 01777, 0770 },     { "ug+s,+t", S_IFDIR | 0755, 07755 },
		{ "o+s,u+t", S_IFREG | 0644, 0644 }, { "go=u-w+x", S_IFREG | 0600, 0655 },
		{ "=r", S_IFREG | 06777, 0444 },
	};
	static const char *const invalid[] = { "",   "8",    "10000", "u",    "x",
					       "+q", "u+x,", ",u+x",  "g=ur", "0x7" };

	items_each(item, cases, COUNT(cases)) {
		mode_t mode = item->before;

		assert_true(chmod_apply(item->text, &mode));
		assert_int_equal(mode, (item->before & S_IFMT) | item->after);
	}
	items_each(text, invalid, COUNT(invalid))
		assert_string_equal(chmod_apply(*text, &(mode_t){ 0 }) ? *text : "no", "no");
}

static void mounts_have_defaults_and_only_the_options_of_their_type(void **state)
{
	/* type, target, from, source, id, env, then read-only, required and locked, and numbers */
	static const char *const cases[][2] = {
		{ "type=bind", "0|.|||||100|755 0:0 0" },
		{ "DST=/a,from=s,src=b,rw,TYPE=Bind", "0|/a|s|b|||000|755 0:0 0" },
		{ "type=cache,target=/a//b/", "1|/a//b/|||/a/b||000|755 0:0 0" },
		{ "type=cache,\"target=/a,\"\"b\",id=i,sharing=locked,ro=true,mode=700,uid=1,gid=2",
		  "1|/a,\"b|||i||101|700 1:2 0" },
		{ "type=tmpfs,destination=/t,size=1m", "2|/t|||||000|755 0:0 1048576" },
		{ "type=secret,id=k", "3|/run/secrets/k|||k||100|400 0:0 0" },
		{ "type=secret,target=/a/.key,required", "3|/a/.key|||.key||110|400 0:0 0" },
		{ "type=secret,source=k,env=K,required=false", "3||||k|K|100|400 0:0 0" },
		{ "type=ssh", "4||||||100|755 0:0 0" },
		{ "type=volume", "unknown type 'volume'; use bind, cache, secret or tmpfs" },
		{ "target", "target needs '=' and a value" },
		{ "target=/a,uid=1", "type=bind has no option 'uid'" },
		{ "target=/a,ro=maybe", "ro=maybe is invalid; expected true or false" },
		{ "type=cache,target=/a,uid=me", "uid=me is invalid; expected a numeric user ID" },
		{ "type=secret", "a secret needs id=NAME or target=PATH" },
		{ "type=secret,id=a,source=b", "a secret takes id or source, but not both" },
	};

	for (size_t i = 0; i < COUNT(cases); i++) {
		CLEANUP(run_mount_free) struct run_mount mount = { 0 };
		autolist struct list options = { 0 };

		run_mount_split(cases[i][0], &options);
		if (run_mount_parse(&options, &mount, &err) == 0)
			error_set(&err, STATUS_OK, "%u|%s|%s|%s|%s|%s|%d%d%d|%jo %ju:%ju %ju",
				  mount.type, mount.target, mount.from, mount.source, mount.id,
				  mount.env, mount.read_only, mount.required, mount.locked,
				  mount.mode, mount.uid, mount.gid, mount.size);
		assert_string_equal(err.text, cases[i][1]);
	}
}

#define COMMIT "0123456789abcdef0123456789abcdef01234567"

static void urls_are_files_or_repositories(void **state)
{
	/* The source, --checksum, and: URL, file name, revision, directory, is Git and is pinned.
	 */
	static const char *const cases[][3] = {
		{ "https://a.test/d/a%20b.tgz?x=/y#z", "",
		  "https://a.test/d/a%20b.tgz?x=/y|a b.tgz|||00" },
		{ "http://a.test/%2e%2e", "sha256:" COMMIT "89ABCDEF0123456789abcdef",
		  "http://a.test/%2e%2e||||01" },
		{ "https://a.test/r.git#v1:../docs/", "0123", "https://a.test/r.git||v1|docs|10" },
		{ "git://a.test/r#" COMMIT, "", "git://a.test/r||" COMMIT "||11" },
		{ "git@a.test:r.git", "",
		  "Git over SSH is not supported; use the repository's https:// URL" },
		{ "ftp://a.test/f", "",
		  "ftp:// is not supported; use https://, http:// or git://" },
		{ "https://a.test/r.git?tag=1", "",
		  "a query in a Git URL is not supported; use URL#REVISION:DIRECTORY" },
		{ "https://a.test/f", "md5:00",
		  "--checksum=md5:00 is invalid; expected sha256: and 64 hexadecimal digits" },
		{ "https://a.test/r.git", "v1", "--checksum=v1 is invalid; expected a commit ID" },
		{ "https:///f", "", "the URL has no host, or has an invalid port" },
	};

	for (size_t i = 0; i < COUNT(cases); i++) {
		CLEANUP(remote_source_free) struct remote_source source = { 0 };

		assert_true(is_remote_source(cases[i][0]));
		if (remote_source_parse(cases[i][0], cases[i][1], &source, &err) == 0)
			error_set(&err, STATUS_OK, "%s|%s|%s|%s|%d%d", source.url, source.file_name,
				  source.revision, source.subdir, source.is_git,
				  remote_source_is_pinned(&source));
		assert_string_equal(err.text, cases[i][2]);
	}
	assert_false(is_remote_source("git@2x.png"));
	assert_false(is_remote_source("saved/https://a.test"));
}

static void a_search_enters_only_directories_that_can_hold_a_match(void **state)
{
	assert_true(pattern_may_match_below("a/*/c", "a/b"));
	assert_true(pattern_may_match_below("a/**/c", "a/x/y/z"));
	assert_true(pattern_may_match_below("**/c", "x"));
	assert_false(pattern_may_match_below("a/**/c", "b/x"));
	assert_false(pattern_may_match_below("a/*/c", "a/b/d"));
	assert_false(pattern_may_match_below("*.c", "d"));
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
		{ "${V/./-} ${V//./-} ${V/.*./$A} ${V//?./} ${V/x/y}",
		  "1-2.3 1-2-3 1a b3 3 1.2.3" },
		{ "${P//\\//-} ${P//\\*/x} ${P%[b]*} ${P#*\\*}", "-a*-[b]c /ax/[b]c /a*/ /[b]c" },
		{ "${E/*/x}${U/a/b}${V///x}", "x1.2.3" },
		{ "a$1b$$c$@d", "abcd" },
		{ "${V/1}", NULL },
		{ "${#V}", NULL },
		{ "${V:1}", NULL },
		{ "${}", NULL },
		{ "${V", NULL },
		{ "${U:-x", NULL },
		{ "\"open", NULL },
	};
	autolist struct list variables = { 0 };

	list_add_all(&variables, "A=a b", "E=", "V=1.2.3", "P=/a*/[b]c");
	for (size_t i = 0; i < COUNT(cases); i++) {
		autofree char *got = word_expand(cases[i][0], '\\', &variables, &err);

		assert_string_equal(got ? got : "(refused)",
				    cases[i][1] ? cases[i][1] : "(refused)");
	}

	assert_true(word_has_unset_variable("$A${U:-x}", '\\', &variables));
	assert_false(word_has_unset_variable("$E'$U'", '\\', &variables));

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
		cmocka_unit_test(every_problem_is_found_and_the_rest_is_kept),
		cmocka_unit_test(problems_are_sorted_unique_and_limited),
		cmocka_unit_test(a_file_may_be_utf16),
		cmocka_unit_test(flags_may_be_quoted_repeated_and_ended),
		cmocka_unit_test(modes_are_octal_or_symbolic),
		cmocka_unit_test(mounts_have_defaults_and_only_the_options_of_their_type),
		cmocka_unit_test(urls_are_files_or_repositories),
		cmocka_unit_test(a_search_enters_only_directories_that_can_hold_a_match),
		cmocka_unit_test(a_space_may_come_before_the_name_of_a_here_document),
		cmocka_unit_test(a_trigger_is_one_instruction_with_its_here_documents),
		cmocka_unit_test(an_escaped_escape_continues_no_line),
		cmocka_unit_test(patterns_have_stars_classes_and_whole_letters),
		cmocka_unit_test(words_are_expanded_as_a_shell_would),
		cmocka_unit_test(the_last_pattern_that_matches_a_path_or_its_parent_decides),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
