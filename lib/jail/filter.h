/* A seccomp filter for one of our own programs: what it computes with, and what it is given. */
#pragma once

#include <seccomp.h>
#include <stddef.h>

#include "base/error.h"

struct allowed_call {
	int number;
	unsigned count; /* of the tests */
	struct scmp_arg_cmp tests[2];
};

/*
 * Allows memory that cannot be run, clocks, randomness, the use of descriptors that are open, and
 * the CALLS. Any other fails with ENOSYS: the C library tries for files that it can do without.
 */
int filter_allow_only(const struct allowed_call *calls, size_t count, struct error *err);
