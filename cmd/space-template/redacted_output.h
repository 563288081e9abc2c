/* Passes stdout and stderr through a child process that overwrites secrets with asterisks. */
#pragma once

#include "http/redact.h"

/* A zeroed struct has no secrets, and changes nothing. */
struct redacted_output {
	struct redactor redactor;
	int saved_stdout, saved_stderr;
	pid_t process;
};

/* Each line of VALUE is a secret of its own, unless it is too short to be one. */
void redacted_output_add(struct redacted_output *output, const struct buf *value);
/* Until redacted_output_end(), both streams are written to what is now stderr. */
int redacted_output_begin(struct redacted_output *output, struct error *err);
/* Waits until all output has been written, and wipes the secrets. */
void redacted_output_end(struct redacted_output *output);
