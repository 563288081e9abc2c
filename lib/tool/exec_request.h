/*
 * Builds the request that asks the guest agent to run a command. Shared by space-exec, space-attach
 * and space-stream.
 */
#pragma once

#include "guest/relay.h"
#include "sandbox/guest_call.h"
#include "tool/exec.h"

/*
 * Adds to ENV the variables that every command in SANDBOX gets from the host. A later value of a
 * name replaces an earlier one.
 */
void exec_sandbox_environment(const struct sandbox *sandbox, struct list *env);

/*
 * Adds the fields that describe the command: its timeout, user, working directory, environment and
 * arguments.
 */
void exec_request_add_fields(struct buf *out, const struct sandbox *sandbox,
			     const struct exec_options *options, bool terminal, char *const *argv);
/* As frame_end(), but fails if the request is too long. */
int exec_request_end(struct buf *out, size_t frame_start, struct error *err);

/*
 * Writes to the audit log that ARGV is about to run as the command ID. A null ARGV records an
 * attach to that command instead.
 */
int exec_request_audit(const struct store *store, const struct sandbox *sandbox, const char *id,
		       char *const *argv, struct error *err);

/* Adds the JSON fields of a status file to REPORT. */
void exec_outcome_to_json(struct json *report, const char *id,
			  const struct command_result *outcome);
