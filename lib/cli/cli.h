/*
 * The command-line framework of every tool: one table yields both the option parser and the help,
 * and one function reports errors. options.c and report.c implement this header.
 *
 * lib/cli knows nothing of sandboxes; the code that several sandbox tools share is in lib/tool.
 * These two folders are the only parts of lib/ that print or exit.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"
#include "base/list.h"
#include "json/json.h"

/*
 * Parses an option's value TEXT into FIELD. TEXT is null for an option that takes no value. The
 * comment on each setter below gives the type of its field.
 */
typedef int option_setter(void *field, const char *text, struct error *err);

option_setter set_flag;	      /* bool */
option_setter set_text;	      /* const char * */
option_setter set_input_file; /* const char *; for user_read_file_or_input() */
option_setter add_text;	      /* struct list */
option_setter set_size;	      /* uint64_t, in bytes */
option_setter set_scope;      /* struct scope; defaults to the caller's, and must be inside it */
option_setter set_duration;   /* uint64_t, in milliseconds */

struct option_spec {
	char letter; /* the short option, or 0 */
	const char *name;
	const char *value_name; /* the value's name in the help; null if the option takes none */
	option_setter *set;
	size_t offset; /* of the field within the group's target */
	const char *help;
};

/* A table of options, and the struct in which their values are stored. */
struct option_group {
	const struct option_spec *specs; /* ends with a null name */
	void *target;
};

struct cli_tool {
	const char *name;
	const char *operands;
	const char *summary;
	const char *example;
	struct option_group groups[9]; /* if two options have the same name, the first counts */
	/*
	 * An option that is repeated with a different value is refused, unless its setter is
	 * add_text() or is from cli/key_value.h or cli/host_set.h, or its long name is in this
	 * space-separated list.
	 */
	const char *repeatable;
	size_t min_operands, max_operands;
	bool options_first; /* options end at the first operand */
	bool runs_command;  /* exits with a command's status, so its own failures are 125 */
	/* The tool uses files of its user's, so cli_parse() leaves it to call cli/on_server.h. */
	bool has_client_part;
	/* If not null, options and operands end at the first "--", and this is set to what follows.
	 */
	char ***command;
};

#define ANY_NUMBER ((size_t)-1)

/*
 * Parses the command line into the targets of the tool's option groups, and returns the operands,
 * which end with NULL. Exits for --help, --version and usage errors. Call it before any other
 * function of this header.
 *
 * If the user is not root or has set SPACE_HOST, this has the server run the tool, and exits with
 * the tool's status. See remote/protocol.h.
 */
char **cli_parse(const struct cli_tool *tool, int argc, char **argv);

/* A subcommand. It must be the first field of each entry in a tool's table of verbs. */
struct verb_spec {
	const char *name, *operands;
	size_t min_operands, max_operands; /* not counting the verb */
	const char *options; /* the long options that the verb accepts, separated by spaces */
};

/* Returns the entry of TABLE that the first operand names. Exits for usage errors. */
const void *cli_choose_verb(const void *table, size_t count, size_t size, char *const *operands);
#define CHOOSE_VERB(table, operands) cli_choose_verb(table, COUNT(table), sizeof *(table), operands)

/* Returns whether --json was given. */
bool cli_wants_json(void);

/* Prints ERR as one line on stderr, and returns the exit status for it. */
int cli_report_error(const struct error *err);
_Noreturn void cli_die(const struct error *err);
_Noreturn void cli_usage_error(const char *format, ...) PRINTF(1, 2);

/*
 * Both print a line on stderr. cli_progress() prints only if stderr is a terminal or
 * cli_force_progress() has been called.
 */
void cli_warn(const char *format, ...) PRINTF(1, 2);
void cli_progress(const char *format, ...) PRINTF(1, 2);
void cli_force_progress(void);

void cli_print_json(const struct json *value);

/* Flushes stdout. Returns STATUS, or a failure status if STATUS was 0 and output was lost. */
int cli_finish(int status);
