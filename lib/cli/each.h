/* For tools that take several sandboxes. */
#pragma once

#include <stdbool.h>

#include "store/store.h"

typedef int sandbox_action(const struct store *store, int dir, const char *id, struct error *err);

/*
 * Does ACTION to each operand, and for "-" to each line of stdin. Reports a failure and carries on,
 * and returns the exit status for the first.
 */
int each_sandbox(const struct store *store, char *const *operands, bool ignore_missing,
		 sandbox_action *action);
