#include "api/operation.h"

#include <errno.h>
#include <unistd.h>

#include "base/process.h"
#include "base/text.h"
#include "jail/cpu_share.h"
#include "layout/layout.h"
#include "record/state.h"
#include "store/runtime_dir.h"

/*
 * An operation that has not started within this time is never started, because its client must have
 * given up.
 */
#define QUEUE_TTL SECONDS(3600)

const char *const operation_state_names[] = { "queued", "running", "succeeded", "failed" };
static const struct json_codec json_as_state = JSON_ENUM(operation_state_names);

#define OPERATION(member) JSON_MEMBER(struct operation, member)
#define OPTIONAL(member) OPERATION(member), .flags = JSON_OMIT_ZERO

static const struct json_mapping operation_mapping[] = {
	{ "id", &json_as_text, OPERATION(id), .flags = JSON_REQUIRED },
	{ "kind", &json_as_optional_text, OPERATION(kind) },
	{ "action", &json_as_optional_text, OPERATION(action) },
	{ "sandbox_id", &json_as_text, OPERATION(sandbox_id), .flags = JSON_REQUIRED },
	{ "volume_id", &json_as_text, OPTIONAL(volume_id) },
	{ "state", &json_as_state, OPERATION(state), .flags = JSON_REQUIRED },
	{ "created_at", &json_as_optional_time, OPERATION(created_at) },
	{ "started_at", &json_as_optional_time, OPTIONAL(started_at) },
	{ "completed_at", &json_as_optional_time, OPTIONAL(completed_at) },
	API_CALLER_ROWS(struct operation),
	{ "call", &json_as_optional_object, OPTIONAL(call) },
	{ "sketch", &json_as_optional_object, OPTIONAL(placeholder) },
	{ "warnings", &json_as_array, OPTIONAL(warnings) },
	{ "error", &json_as_optional_object, OPTIONAL(error) },
	{ "sandbox_state", &json_as_text, OPTIONAL(sandbox_state) },
	{ "made", &json_as_list, OPTIONAL(created_ids) },
	{ 0 },
};

const struct api_record_type operation_record = { API_OPERATIONS_DIR, operation_mapping,
						  sizeof(struct operation), .may_overflow = true };

void operation_free(struct operation *operation)
{
	json_release(operation_mapping, operation);
}

int operation_save(const struct store *store, const struct operation *operation, struct error *err)
{
	return api_record_save(store, &operation_record, operation->id, &operation->caller.scope,
			       operation, err);
}

int operation_create(const struct store *store, struct operation *operation, struct error *err)
{
	autolist struct list argv = { 0 };

	if (!id_valid(operation->sandbox_id, SANDBOX_ID_PREFIX))
		return fail(err, STATUS_INVALID, "the sandbox's ID is malformed");
	id_generate_with_suffix(operation->id, OPERATION_ID_PREFIX, operation->sandbox_id);
	operation->created_at = realtime_ms();
	return tool_call_argv(operation->call, &argv, err) < 0
		       ? -1
		       : operation_save(store, operation, err);
}

int operation_save_succeeded(const struct store *store, struct operation *operation,
			     struct error *err)
{
	id_generate(operation->id, OPERATION_ID_PREFIX);
	operation->state = OPERATION_SUCCEEDED;
	operation->created_at = operation->started_at = operation->completed_at = realtime_ms();
	return operation_save(store, operation, err);
}

/* An operation's ID has the same suffix as its sandbox's ID, so most links need not be read. */
static void add_pending(const struct store *store, const char *folder, const char *sandbox,
			struct list *ids)
{
	autoclose int pending = dir_open(store->dir, folder, NULL);
	const char *suffix = sandbox ? id_suffix(sandbox) : NULL;
	autolist struct list names = { 0 };

	dir_list(pending, ".", &names, NULL);
	items_each(name, names.items, names.count) {
		autofree char *target =
			suffix && ends_with(*name, suffix) ? link_target(pending, *name) : NULL;

		if (!sandbox || same_or_null(target, sandbox))
			list_add(ids, *name);
	}
}

void operations_pending(const struct store *store, const char *sandbox, struct list *ids)
{
	autofree char *overflow = runtime_dir_path(store, PENDING_OPERATIONS_DIR);

	add_pending(store, PENDING_OPERATIONS_DIR, sandbox, ids);
	add_pending(store, overflow, sandbox, ids);
	list_sort(ids);
}

static int link_in(const struct store *store, const char *folder, const char *id,
		   const char *sandbox, struct error *err)
{
	autofree char *link = format_string("%s/%s", folder, id);

	if (dir_create(store->dir, folder, 0700, err) < 0)
		return -1;
	if (symlinkat(sandbox, store->dir, link) < 0 && errno != EEXIST)
		return fail_errno(err, "cannot queue operation %s", id);
	return file_sync(store->dir, folder, err);
}

static int mark_pending(const struct store *store, const char *id, const char *sandbox,
			struct error *err)
{
	autofree char *overflow = runtime_dir_path(store, PENDING_OPERATIONS_DIR);

	if (link_in(store, PENDING_OPERATIONS_DIR, id, sandbox, err) == 0)
		return 0;
	return error_is_disk_full(err) ? link_in(store, overflow, id, sandbox, err) : -1;
}

static void unmark_pending(const struct store *store, const char *id)
{
	autofree char *link = format_string(PENDING_OPERATIONS_DIR "/%s", id);
	autofree char *overflow = runtime_dir_path(store, link);

	unlinkat(store->dir, link, 0);
	unlink(overflow);
}

/* Returns NULL if there is no such sandbox. */
static const char *state_of(const struct store *store, const struct operation *operation)
{
	autofree char *path = sandbox_path(operation->sandbox_id);
	autoclose int dir = dir_open(store->dir, path, NULL);

	return dir < 0 ? NULL : state_names[state_read(dir).state];
}

int operation_end(const struct store *store, struct operation *operation,
		  const struct error *failure, struct error *err)
{
	const char *state = state_of(store, operation);

	/* This also covers a failed create, for whose sandbox there may already be sessions. */
	if (!state)
		api_record_remove_for_sandbox(store, &operation->caller.scope,
					      operation->sandbox_id);
	operation->state = failure ? OPERATION_FAILED : OPERATION_SUCCEEDED;
	operation->completed_at = realtime_ms();
	operation->error = failure ? error_to_json(failure) : NULL;
	COPY_INTO(operation->sandbox_state, state ? state : "deleted");
	/* The call may hold the values of environment variables, which should not be kept. */
	json_free(&operation->call);
	json_free(&operation->placeholder);
	if (operation_save(store, operation, err) < 0)
		return -1;
	unmark_pending(store, operation->id);
	return 0;
}

static int start_worker(const struct store *store, const struct operation *operation, int lock,
			int *done, struct error *err)
{
	const char *id = operation->id;
	const struct scope *scope = &operation->caller.scope;
	autofree char *program = installed_path("libexec/space/space-operate");
	autoclose int dev_null = file_open(AT_FDCWD, "/dev/null", O_RDWR, err);
	int ends[2];

	if (dev_null < 0 ||
	    api_history_add(store, scope, operation->sandbox_id, id, DURABLE, err) < 0 ||
	    mark_pending(store, id, operation->sandbox_id, err) < 0)
		return -1;
	if (pipe2(ends, O_CLOEXEC) < 0)
		return fail_errno(err, "cannot queue operation %s", id);

	const pid_t child = cpu_share_fork(store->cgroup, scope->path, CPU_SHARE_TOOLS, NULL);

	if (child == 0) {
		setsid();
		process_reset_signals();
		if (process_arrange_fds(
			    (const int[]){ dev_null, dev_null, dev_null, lock, ends[1] },
			    OPERATION_FDS) == 0)
			execv(program, (char *const *)ARGV("space-operate", store->path, id));
		_exit(STATUS_FAILED);
	}
	close_fd(&ends[1]);
	if (done)
		*done = take_fd(&ends[0]);
	close_fd(&ends[0]);
	return child < 0 ? fail_try_later(err, "cannot start a process for operation %s", id) : 0;
}

/*
 * An abandoned operation is never run again. The store shows the outcome only for a create or a
 * delete, so any other operation is recorded as failed.
 */
static int end_abandoned(const struct store *store, struct operation *operation, struct error *err)
{
	const char *form = json_string(operation->call, "form", "");
	struct error failure;

	error_set(&failure, STATUS_FAILED,
		  "the operation was interrupted, and may have taken effect");
	return operation_end(
		store, operation,
		same(form, state_of(store, operation) ? "create" : "rm") ? NULL : &failure, err);
}

/*
 * An outcome can be read just before its writer has synced it to disk. The link in the pending
 * directory still exists then, so the reader does the sync before reporting the outcome.
 */
static int sync_outcome(const struct store *store, const struct operation *operation,
			struct error *err)
{
	autofree char *link = format_string(PENDING_OPERATIONS_DIR "/%s", operation->id);
	autofree char *sandbox = link_target(store->dir, link);

	return sandbox ? api_records_sync(store, API_OPERATIONS_DIR, &operation->caller.scope, err)
		       : 0;
}

int operation_load_and_start(const struct store *store, const struct api_caller *caller,
			     const char *id, struct operation *operation, int *done,
			     struct error *err)
{
	if (api_record_load(store, &operation_record, id, caller, operation, err) < 0)
		return -1;
	if (operation->completed_at)
		return sync_outcome(store, operation, err);

	autoclose int lock = store_try_lock(store, id);

	if (lock < 0)
		return 0;
	if (api_record_load(store, &operation_record, id, caller, operation, err) < 0)
		return -1;
	if (operation->completed_at)
		return 0;
	return !operation->started_at && operation->created_at + QUEUE_TTL > realtime_ms()
		       ? start_worker(store, operation, lock, done, err)
		       : end_abandoned(store, operation, err);
}
