/*
 * Runs a command-line tool on behalf of an API client. A tool call is a JSON object with these
 * fields:
 *
 *   form        the name of a row in the fixed table in tool_call.c
 *   sandbox     the sandbox's ID, perhaps with a `checkpoint`
 *   volume      a volume's ID
 *   operands    further operands
 *   options     an array of NAME or NAME=VALUE
 *   input       text or an object, for the tool's stdin
 *   wake        whether the tool may wake the sandbox; with `warm`, it may resume but not boot it
 *
 * This is a trust boundary. Nothing else gets into the tool's argv, and no form takes a path on the
 * host.
 */
#pragma once

#include <sys/types.h>

#include "api/records.h"

enum call_kind {
	CALL_SHORT,	/* exits soon by itself */
	CALL_STREAMING, /* relays data until it is terminated */
	CALL_MUTATING,	/* changes a sandbox, and so can be an operation */
	CALL_CREATING,	/* creates a sandbox, and can only be an operation */
};

struct tool_process {
	pid_t pid; /* 0 if no process is running */
	int stderr_fd;
	enum call_kind kind;
	const struct store *store;
	struct scope scope; /* the scope in whose CPU share it runs */
};

enum call_kind tool_call_kind(const struct json *call);
/* Whether CALL only reads the host's records. It then neither changes anything nor reaches a guest.
 */
bool tool_call_only_reads(const struct json *call);
/*
 * Checks CALL against its form and fills in ARGV. Fails with STATUS_INVALID if the call does not
 * fit the form.
 */
int tool_call_argv(const struct json *call, struct list *argv, struct error *err);

/* Adds the environment variables that confine a tool to the caller's scope in STORE. */
void tool_environment(const struct store *store, const struct api_caller *caller,
		      struct list *environment);

/*
 * Starts the tool in the caller's scope and CPU share. The tool writes to STREAM, and also reads
 * from STREAM unless the call has an `input`. It inherits LOCK, unless that is -1. Only a
 * CALL_STREAMING tool is terminated when this process exits.
 */
int tool_process_start(struct tool_process *process, const struct store *store,
		       const struct api_caller *caller, const struct json *call, int stream,
		       int lock, struct error *err);
/*
 * Waits for the tool to exit, after sending it SIGTERM if TERMINATE is set. The tool's error
 * becomes ERR, and its warnings go to warning_report().
 */
int tool_process_finish(struct tool_process *process, bool terminate, struct error *err);
/*
 * As tool_process_finish(), but appends the warnings that have a reason code to the JSON array
 * WARNINGS, as objects with a `reason` and a `message`.
 */
int tool_process_finish_collecting(struct tool_process *process, bool terminate,
				   struct json *warnings, struct error *err);

/*
 * Convert between an error and a JSON object with its `code`, `message`, `cause` and `reason`, as
 * the tools print them. error_from_json() always returns -1.
 */
struct json *error_to_json(const struct error *err);
int error_from_json(const struct json *object, struct error *err);
