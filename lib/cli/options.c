/* The option parser of cli/cli.h. */
#include <fcntl.h>
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/encoding.h"
#include "base/text.h"
#include "base/units.h"
#include "base/warning.h"
#include "cli/host_set.h"
#include "cli/key_value.h"
#include "cli/on_server.h"
#include "cli/report.h"
#include "remote/user.h"
#include "store/caller.h"

#define MAX_OPTIONS 48
#define FIRST_LONG 256 /* getopt_long() returns this plus the index for a long option */

struct common {
	bool json, help, version;
};

struct parser {
	const struct option_spec *specs[MAX_OPTIONS];
	void *fields[MAX_OPTIONS];
	struct option longs[MAX_OPTIONS + 1];
	const char *values[MAX_OPTIONS]; /* the latest value of each option */
	struct buf letters;
	int count, own_count;
};

/* One occurrence of an option on the command line. */
struct occurrence {
	int index; /* into the parser's options; -1 ends an array of occurrences */
	const char *value;
};

/* The long names of the tool's own options that were given, for checking them against the verb. */
static const char *given_options[MAX_OPTIONS];

static const struct option_spec common_options[] = {
	{ 0, "json", NULL, set_flag, offsetof(struct common, json),
	  "print results and errors as JSON" },
	{ 'h', "help", NULL, set_flag, offsetof(struct common, help), "print this help" },
	{ 0, "version", NULL, set_flag, offsetof(struct common, version), "print the version" },
	{ 0 },
};

int set_flag(void *field, const char *text, struct error *err)
{
	*(bool *)field = true;
	return 0;
}

int set_text(void *field, const char *text, struct error *err)
{
	*(const char **)field = text;
	return *text ? 0 : fail(err, STATUS_INVALID, "the value is empty");
}

/* A client reads the file now, as it has no later chance. A failure is reported at the use. */
int set_input_file(void *field, const char *text, struct error *err)
{
	autobuf struct buf contents = { 0 };

	if (user_needs_server() && !same(text, "-"))
		user_read_file(text, MAX_TEXT_FILE, &contents, NULL);
	return set_text(field, text, err);
}

int add_text(void *field, const char *text, struct error *err)
{
	list_add(field, text);
	return 0;
}

int set_size(void *field, const char *text, struct error *err)
{
	return parse_size(text, field, err);
}

int set_duration(void *field, const char *text, struct error *err)
{
	return parse_duration(text, field, err);
}

int set_scope(void *field, const char *text, struct error *err)
{
	return scope_parse(text, field, err) < 0 ? -1 : caller_require_scope(field, err);
}

static void add_group(struct parser *parser, const struct option_group *group)
{
	for (const struct option_spec *spec = group->specs; spec && spec->name; spec++) {
		int at = 0;

		while (at < parser->count && !same(parser->specs[at]->name, spec->name))
			at++;
		if (at < parser->count)
			continue;
		if (parser->count++ == MAX_OPTIONS)
			abort();
		parser->specs[at] = spec;
		parser->fields[at] = (char *)group->target + spec->offset;
		if (spec->set == set_scope)
			*(struct scope *)parser->fields[at] = caller_scope();
		parser->longs[at] = (struct option){ spec->name, spec->value_name != NULL, NULL,
						     FIRST_LONG + at };
		if (spec->letter)
			buf_printf(&parser->letters, "%c%s", spec->letter,
				   spec->value_name ? ":" : "");
	}
}

static void print_help(const struct cli_tool *tool, const struct parser *parser)
{
	printf("usage: %s [OPTION]...%s%s\n\n%s\n\n", tool->name, *tool->operands ? " " : "",
	       tool->operands, tool->summary);
	for (int i = 0; i < parser->count; i++) {
		const struct option_spec *spec = parser->specs[i];
		autofree char *form = format_string("--%s %s", spec->name,
						    spec->value_name ? spec->value_name : "");

		if (spec->letter)
			printf("  -%c, %-22s %s\n", spec->letter, form, spec->help);
		else
			printf("      %-22s %s\n", form, spec->help);
	}
	printf("\nexample: %s\n", tool->example);
}

/* Returns the index of the option that a result of getopt_long() stands for. */
static int identify_option(const struct parser *parser, int code, char **argv, struct error *err)
{
	const char *word = argv[optind - 1];

	if (code == ':')
		return fail(err, STATUS_INVALID, "%s needs a value", word);
	if (code == '?' && optopt >= FIRST_LONG)
		return fail(err, STATUS_INVALID, "%s: the option takes no value", word);
	if (code == '?' && optopt)
		return fail(err, STATUS_INVALID, "unknown option -%c", optopt);
	for (int i = 0; i < parser->count; i++) {
		const struct option_spec *spec = parser->specs[i];

		if (code != FIRST_LONG + i && code != spec->letter)
			continue;
		/*
		 * Abbreviations are refused, because a script that used one would break when a new
		 * option shares the prefix.
		 */
		if (code >= FIRST_LONG) {
			word = optarg == word ? argv[optind - 2] : word;
			if (strcspn(word + 2, "=") != strlen(spec->name))
				break;
		}
		return i;
	}
	return fail(err, STATUS_INVALID, "unknown option %s", word);
}

static bool is_repeatable(const struct cli_tool *tool, const struct option_spec *spec)
{
	autolist struct list names = { 0 };

	list_split(&names, tool->repeatable ? tool->repeatable : "", " ");
	return spec->set == add_text || spec->set == add_label || spec->set == add_env_var ||
	       spec->set == add_env_file || spec->set == add_host_or_set ||
	       list_has(&names, spec->name);
}

static int check_repetition(const struct cli_tool *tool, struct parser *parser,
			    const struct occurrence *given, struct error *err)
{
	const struct option_spec *spec = parser->specs[given->index];
	const char *earlier = parser->values[given->index];

	parser->values[given->index] = given->value;
	if (earlier && !same(earlier, given->value) && !is_repeatable(tool, spec))
		return fail(err, STATUS_INVALID,
			    "--%s takes one value, but is given both '%.100s' and '%.100s'",
			    spec->name, earlier, given->value);
	return 0;
}

static int apply(const struct parser *parser, const struct occurrence *given, struct error *err)
{
	const struct option_spec *spec = parser->specs[given->index];

	if (given->index < parser->own_count)
		given_options[given->index] = spec->name;
	return spec->set(parser->fields[given->index], given->value, err) < 0
		       ? fail_context(err, "--%s", spec->name)
		       : 0;
}

/*
 * Applies the common options, and returns the occurrences of the tool's own options, ending with an
 * index of -1. Those are applied later, once it is known whether warnings must be JSON, and that
 * --help was not given.
 */
static struct occurrence *scan(const struct cli_tool *tool, struct parser *parser, int argc,
			       char **argv, struct error *err)
{
	struct occurrence *own = NULL;
	size_t count = 0;

	/*
	 * Keep scanning after the first error, because a later --json changes how that error is
	 * printed.
	 */
	for (int code; (code = getopt_long(argc, argv, buf_string(&parser->letters), parser->longs,
					   NULL)) >= 0;) {
		const int index = identify_option(parser, code, argv, err->status ? NULL : err);
		const struct occurrence given = { index, optarg };

		if (index >= parser->own_count) {
			apply(parser, &given, NULL);
		} else if (index >= 0) {
			check_repetition(tool, parser, &given, err->status ? NULL : err);
			own = reallocate(own, count + 1, sizeof *own);
			own[count++] = given;
		}
	}
	own = reallocate(own, count + 1, sizeof *own);
	own[count].index = -1;
	return own;
}

/*
 * Repairs inherited state that would confuse any program: closed standard descriptors, and an
 * ignored SIGCHLD.
 */
static void reset_process_state(void)
{
	/*
	 * /dev/null is opened read-only, so that writing to an output that was closed still fails.
	 */
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDONLY) < 0)
			abort();
	signal(SIGCHLD, SIG_DFL);
}

/* Truncates ARGV at the first "--", and returns the arguments that follow it. */
static char **split_command(int *argc, char **argv)
{
	for (int i = 1; i < *argc; i++) {
		if (same(argv[i], "--")) {
			argv[i] = NULL;
			*argc = i;
			return argv + i + 1;
		}
	}
	return argv + *argc;
}

/* The client of a served tool has already printed the warnings about its options. */
static void apply_all(const struct parser *parser, const struct occurrence *own, struct error *err)
{
	warning_handler *const handler = user_is_served() ? warning_set_handler(NULL) : NULL;

	for (const struct occurrence *given = own; given->index >= 0 && !err->status; given++)
		apply(parser, given, err);
	if (handler)
		warning_set_handler(handler);
}

char **cli_parse(const struct cli_tool *tool, int argc, char **argv)
{
	struct parser parser = { 0 };
	struct common common = { 0 };
	struct error err = { 0 };

	reset_process_state();
	report_init(tool, false);
	if (user_init(&argc, &argv, &err) < 0)
		cli_die(&err);
	if (tool->command)
		*tool->command = split_command(&argc, argv);
	buf_add_string(&parser.letters, tool->options_first ? "+:" : ":");
	for (size_t i = 0; i < COUNT(tool->groups); i++)
		add_group(&parser, &tool->groups[i]);
	parser.own_count = parser.count;
	add_group(&parser, &(struct option_group){ common_options, &common });

	autofree struct occurrence *own = scan(tool, &parser, argc, argv, &err);

	buf_free(&parser.letters);
	report_init(tool, common.json);

	if (common.help)
		print_help(tool, &parser);
	else if (common.version)
		printf("%s %s\n", tool->name, SPACE_VERSION);
	if (common.help || common.version)
		exit(cli_finish(0));
	apply_all(&parser, own, &err);
	if (err.status == STATUS_DENIED)
		cli_die(&err);
	if (err.status)
		cli_usage_error("%s", err.text);
	if ((size_t)(argc - optind) < tool->min_operands)
		cli_usage_error("expected %s", tool->operands);
	if ((size_t)(argc - optind) > tool->max_operands)
		cli_usage_error("unexpected argument '%.200s' (expected %s)",
				argv[(size_t)optind + tool->max_operands],
				*tool->operands ? tool->operands : "only options");
	if (user_needs_server() && remote_tool_is_served(tool->name) && !tool->has_client_part)
		exit(on_server_run(NULL));
	return argv + optind;
}

static void check_options(const struct verb_spec *verb)
{
	autolist struct list allowed = { 0 };

	list_split(&allowed, verb->options, " ");
	for (size_t i = 0; i < COUNT(given_options); i++)
		if (given_options[i] && !list_has(&allowed, given_options[i]))
			cli_usage_error("--%s cannot be used with %s", given_options[i],
					verb->name);
}

const void *cli_choose_verb(const void *table, size_t count, size_t size, char *const *operands)
{
	autobuf struct buf names = { 0 };
	size_t given = 0;

	while (operands[1 + given])
		given++;
	for (size_t i = 0; i < count; i++) {
		const struct verb_spec *verb = (const void *)((const char *)table + i * size);

		buf_printf(&names, "%s%s", i ? ", " : "", verb->name);
		if (!same(verb->name, operands[0]))
			continue;
		if (given < verb->min_operands || given > verb->max_operands)
			cli_usage_error("expected %s %s", verb->name,
					*verb->operands ? verb->operands : "with no arguments");
		check_options(verb);
		return verb;
	}
	cli_usage_error("unknown verb '%.200s' (the verbs are %s)", operands[0],
			buf_string(&names));
}
