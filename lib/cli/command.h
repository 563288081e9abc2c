/* Asking the agent for a command: what space-exec, space-attach and space-stream share. */
#pragma once

#include "cli/exec.h"
#include "guest/relay.h"
#include "sandbox/session.h"

/* Adds the fields that say what to run: as whom, where, for how long and with what variables. */
void command_add_fields(struct buf *out, const struct sandbox *sandbox,
			const struct exec_options *options, bool terminal, char *const *argv);
/* As frame_end(), and fails if the request is too long. */
int command_end_request(struct buf *out, size_t begun, struct error *err);

/* Puts on record that ARGV is to be run, or if that is null, that a command is to be joined. */
int command_audit(const struct store *store, const struct sandbox *sandbox, const char *id,
		  char *const *argv, struct error *err);

/* Adds the members of a status file. */
void command_describe_outcome(struct json *report, const char *id, const struct outcome *outcome);
