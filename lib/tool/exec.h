/*
 * Runs a command in a sandbox for space-exec and space-run, and attaches to a running command for
 * space-attach.
 */
#pragma once

#include "cli/cli.h"
#include "filestream/client_files.h"
#include "record/record.h"

struct exec_options {
	bool terminal, no_input, input, detach;
	const char *user, *workdir, *status_path;
	struct list env;
	uint64_t timeout_ms;
};

/*
 * The first table has every option except -d, and the second has only --status-file. The target of
 * both is a struct exec_options.
 */
extern const struct option_spec exec_option_specs[], attach_option_specs[];

/* Exits with a usage error if the options conflict. */
void exec_check_options(const struct exec_options *options);
/* Returns OPERAND, or exits with a usage error if it is not a command ID. */
const char *require_command_id(const char *operand);

/*
 * Opens and truncates the status file, or returns -1 if there is no --status-file. Exits if the
 * file cannot be opened.
 */
int status_file_open(const struct exec_options *options);
/* Reports ERR on stderr and in the status file, and returns the exit status. */
int exec_fail(int status_file, const struct error *err);

/* Both report their own errors and return the exit status. An empty ARGV runs a login shell. */
int exec_command(const struct store *store, int dir, const struct sandbox *sandbox,
		 const struct exec_options *options, char *const *argv, int status_file);
int exec_attach(const struct store *store, int dir, const struct sandbox *sandbox, const char *id,
		int status_file);

/* For a client: has the server run this tool, and returns the exit status. OFFERS may be null. */
int exec_on_server(int status_file, const struct file_offers *offers);
