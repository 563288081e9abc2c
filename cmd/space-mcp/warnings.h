/* What a model must be told besides the result of its call, above all that processes were lost. */
#pragma once

#include "job.h"

/*
 * For a worker: from now on, the warnings of the tools that it runs are kept for its result. Those
 * about lost processes are kept only with FOR_NEW_SANDBOXES, as the others are told from the
 * record.
 */
void warnings_begin(bool for_new_sandboxes);
/* Warns of a stop, a reboot or a failed disk in a ROW of space-ls, without marking it as told. */
void warnings_check_row(const struct job *job, const struct json *row);
/* The same for the job's sandbox, once the call is done. A reboot is then marked as told. */
void warnings_check_sandbox(const struct job *job);
/* Returns an array of objects with a `message` and perhaps a `reason`, or NULL for none. */
struct json *warnings_take(void);

/* Returns a tool's message in the model's terms: with the sandbox's name, and what to do next. */
char *message_for_model(const struct sandbox *sandbox, enum reason reason, const char *text);
