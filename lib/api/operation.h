/*
 * Operations: the API's asynchronous changes to a sandbox. An operation is one tool call (see
 * tool_call.h), which the worker space-operate runs after all earlier operations on the same
 * sandbox. The worker and the tool hold the store lock on the operation's ID, so an unfinished
 * operation whose lock is free has been abandoned.
 */
#pragma once

#include "api/tool_call.h"

#define OPERATION_ID_PREFIX "op_"

/*
 * The descriptors that space-operate starts with. Its stdin, stdout and stderr are /dev/null, and
 * its arguments are the store's path and the operation's ID.
 */
enum {
	OPERATION_LOCK_FD = 3,
	OPERATION_DONE_FD, /* a pipe that closes when the operation ends */
	OPERATION_FDS,
};

enum operation_state {
	OPERATION_QUEUED,
	OPERATION_RUNNING,
	OPERATION_SUCCEEDED,
	OPERATION_FAILED,
	OPERATION_STATES,
};

extern const char *const operation_state_names[OPERATION_STATES];

#define OPERATION_KIND_SIZE 32

struct operation {
	char id[ID_SIZE];
	char sandbox_id[ID_SIZE], volume_id[ID_SIZE]; /* one of them is empty */
	char kind[OPERATION_KIND_SIZE];		      /* the API's name, such as "pause_sandbox" */
	char action[32]; /* the API's short name, such as "pause", or empty */
	enum operation_state state;
	uint64_t created_at, started_at, completed_at; /* Unix milliseconds, or 0 for not yet */
	struct api_caller caller;

	/* Until the operation ends: */
	struct json *call;
	struct json *placeholder; /* for a create: the row to show for the sandbox meanwhile */

	/* After it has ended: */
	struct json *warnings; /* as from tool_process_finish_collecting(), or null */
	struct json *error;    /* as from error_to_json(), or null */
	char sandbox_state[16];
	struct list created_ids;
};

extern const struct api_record_type operation_record;

void operation_free(struct operation *operation);
#define autooperation CLEANUP(operation_free)

/*
 * Gives a new OPERATION its ID and saves it. The caller has set its kind, action, sandbox, caller,
 * call and placeholder. Nothing runs until operation_load_and_start() is called.
 */
int operation_create(const struct store *store, struct operation *operation, struct error *err);
/* Like operation_create(), for a change to a volume that has already been made. */
int operation_save_succeeded(const struct store *store, struct operation *operation,
			     struct error *err);
int operation_save(const struct store *store, const struct operation *operation, struct error *err);
/*
 * Loads an operation, starts it if nobody has yet, and ends it if it was abandoned. If this call
 * starts the operation and DONE is not null, *DONE is set to a pipe that closes when the operation
 * ends. CALLER may be null. ID must not point into OPERATION.
 */
int operation_load_and_start(const struct store *store, const struct api_caller *caller,
			     const char *id, struct operation *operation, int *done,
			     struct error *err);
/*
 * Appends the IDs of the unfinished operations on SANDBOX, oldest first. A null SANDBOX selects all
 * sandboxes.
 */
void operations_pending(const struct store *store, const char *sandbox, struct list *ids);

/*
 * Records the outcome of OPERATION. The caller must hold the operation's lock. A null FAILURE means
 * success.
 */
int operation_end(const struct store *store, struct operation *operation,
		  const struct error *failure, struct error *err);
