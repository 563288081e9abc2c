/* Runs a program as a child process, with a bound on how much of its output is kept. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/buf.h"

/* A zeroed struct gives the child no input, and the defaults below. */
struct child_options {
	const struct buf *input;
	const int *output_file; /* stdout is written to this descriptor, and not to a buffer */
	uint64_t max_output;	/* more output is an error; the default is 16 MiB */
	struct buf *messages;	/* receives the end of stderr */
	/* Each is KEY=VALUE to set an environment variable, or KEY to unset it. Ends with NULL. */
	const char *const *environment;
	void (*prepare)(void); /* called in the child, last before the exec */
};

/*
 * Starts a program that process_find() finds, with FDS as its three standard descriptors. Only the
 * last two fields of OPTIONS are used. The child gets SIGTERM if this process dies.
 */
pid_t child_start(const char *const *argv, const int fds[3], const struct child_options *options,
		  struct error *err);

/*
 * Runs a program and waits for it to exit. Its stdout is appended to OUTPUT, unless OUTPUT is null.
 * If the program fails, the error includes the last lines of its stderr.
 */
int child_run(const char *const *argv, const struct child_options *options, struct buf *output,
	      struct error *err);
