/*
 * Explains a command's failure by what the gateway refused. A program in the guest sees only a
 * failed look-up or a reset connection, and cannot tell that from a fault of the network.
 */
#pragma once

#include "record/record.h"

/*
 * Adds up to three sentences to MESSAGES, which name the hosts and the options that would admit
 * them. They cover the time since the command COMMAND_ID started, or all time if that is null.
 */
void blocked_traffic_describe(const struct sandbox_ref *target, const char *command_id,
			      struct list *messages);
/* The same, for ROWS that `space-net blocked --json` has printed. */
void blocked_traffic_summarize(struct buf *rows, struct list *messages);
/* Reports the sentences for the sandbox's whole life as warnings. */
void blocked_traffic_warn(const struct sandbox_ref *target);
