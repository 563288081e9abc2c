/* Handles the operands of tools that act on one or more sandboxes, or on a checkpoint. */
#pragma once

#include <stdbool.h>

#include "sandbox/lifecycle.h"
#include "volume/attachment.h"

typedef int sandbox_action(const struct sandbox_ref *target, void *context, struct error *err);

/*
 * Calls ACTION for the sandbox that each operand names. The operand "-" stands for the lines of
 * stdin. A failure is reported and does not stop the loop. Returns the exit status of the first
 * failure, or 0. Exits if the store cannot be opened.
 */
int for_each_sandbox(char *const *operands, bool ignore_missing, sandbox_action *action,
		     void *context);
/*
 * As for_each_sandbox(), for every sandbox that the caller may see. A sandbox that is removed in
 * the meantime is not a failure.
 */
int for_all_sandboxes(sandbox_action *action, void *context);

/*
 * Calls ACTION for a single sandbox and returns the exit status. Here "-" has no special meaning.
 */
int for_one_sandbox(const char *operand, sandbox_action *action, void *context);

/*
 * As for_one_sandbox(), with the sandbox that volume_access_begin() finds. ATTACHMENT is set before
 * ACTION is called.
 */
int for_one_volume(const char *reference, bool writes, struct attachment *attachment,
		   sandbox_action *action, void *context);

/* Cuts "@NAME" off OPERAND in place, and returns NAME, or NULL if there is none. */
const char *split_checkpoint(char *operand);
