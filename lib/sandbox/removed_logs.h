/* Keeps the logs of removed sandboxes for a while, so that one can find out what a sandbox did. */
#pragma once

#include "record/record.h"

/* DIR is the sandbox's directory. Failures are ignored, because a removal must work in a full
 * store. */
void removed_logs_keep(const struct store *store, int dir, const struct sandbox *sandbox);
/*
 * Returns the directory with the logs of the sandbox REFERENCE, which is as for sandbox_find(). If
 * no such sandbox exists, it is the latest removed one that the caller may see.
 */
int logs_find(const struct store *store, const char *reference, struct error *err);
/* Deletes the logs that are older than the settings allow. */
void removed_logs_prune(const struct store *store);
