/*
 * A job is one call of an MCP tool, carried out in a worker process. It does its work by running
 * the space programs, such as space-create and space-stream, through the functions here.
 */
#pragma once

#include "server.h"

#define MAX_CHECKPOINTS 32
#define MAX_SAVED_OUTPUT (8 * MIB)
#define DEFAULT_WAIT_SECONDS 10

struct job {
	const struct server *server;
	const struct json *arguments; /* already checked against the tool's schema */
	struct sandbox sandbox;	      /* named by the arguments, and owned by this server */
	int cancel;		      /* readable once the call is cancelled or the server exits */
};

/* Implements one MCP tool. Returns the structured result, or NULL with ERR set. */
typedef struct json *job_function(const struct job *job, struct error *err);

job_function do_create, do_fork, do_list, do_remove, do_checkpoint, do_rollback; /* sandboxes.c */
job_function do_run, do_wait, do_kill;						 /* commands.c */
job_function do_read, do_write, do_list_directory;				 /* files.c */
job_function do_edit;								 /* edit_file.c */
job_function do_expose;								 /* expose_port.c */

/* These work on the `path` of the job's arguments, as their `user`, and follow symbolic links. */
struct json *stat_guest_file(const struct job *job, struct error *err);
int read_guest_file(const struct job *job, uint64_t offset, uint64_t length, struct buf *data,
		    struct error *err);
/*
 * Writes DATA, which it consumes, to PATH in the guest, creating any parent directories. It writes
 * as USER, or if USER is null, as the user that the sandbox's commands run as.
 */
int write_guest_file(const struct job *job, const char *path, const char *user, bool append,
		     struct buf *data, struct error *err);

/*
 * A child of the server calls this to release stdio, so that the client waits for the server alone.
 */
int redirect_stdio_to_null(void);
bool job_cancelled(const struct job *job);
/*
 * Waits for a lock on SUBJECT, which is shared by the calls of all servers that have this server's
 * name. Returns the lock's descriptor. Fails if the call has been cancelled in the meantime.
 */
int job_lock(const struct job *job, const char *subject, struct error *err);

/*
 * Builds a call of a space program, as api/tool_call.h defines it. Any further arguments are added
 * as JSON fields. The functions below take ownership of the call.
 */
#define CALL(form, id, ...) \
	OBJECT({ "form", json_of_string(form) }, { "sandbox", json_of_string(id) }, \
	       { "wake", json_of_bool(true) }, ##__VA_ARGS__)

/* Starts the program, and returns a socket that is connected to its stdin and stdout. */
int job_start_call(const struct job *job, struct json *call, struct tool_process *process,
		   struct error *err);
/*
 * Runs a program that reads or changes a sandbox's state. The program always runs to completion,
 * even if the job is cancelled.
 */
int job_call(const struct job *job, struct json *call, struct error *err);
/* Like job_call(), but returns the program's JSON lines as an array, or NULL on failure. */
struct json *job_call_for_rows(const struct job *job, struct json *call, struct error *err);
/*
 * Runs a program that a guest could stall, so the call has a timeout and can be cancelled. INPUT,
 * which may be null, is the program's stdin, and its stdout is appended to OUTPUT.
 */
int job_call_cancellable(const struct job *job, struct json *call, struct buf *input,
			 struct buf *output, struct error *err);
/* Sets ERR for a failure of receive_more() other than the end of the stream, and returns -1. */
int job_wait_error(struct error *err);
