/*
 * The monitor's verbs for operations and sessions. ../protocol.h describes each verb.
 */
#include "monitor.h"

#include <string.h>

#include "base/process.h"
#include "base/text.h"
#include "layout/layout.h"

#define MAX_HISTORY_IDS 1001
/*
 * The size of what a record holds beyond the request's contents: its IDs, times, scope and token.
 */
#define RECORD_OVERHEAD 768

int check_record_limits(struct monitor *monitor, enum record_priority priority,
			const struct json *contents, struct error *err)
{
	CLEANUP(buf_wipe) struct buf text = { 0 };

	json_write(&text, contents);
	monitor->may_save_key = record_limits_admit(monitor->store, &monitor->caller.scope,
						    monitor->server->max_records, priority,
						    text.size + RECORD_OVERHEAD, err) == 0;
	return monitor->may_save_key ? 0 : -1;
}

static struct json *load_operation(struct monitor *monitor, const char *id, struct error *err)
{
	autooperation struct operation operation = { 0 };

	if (operation_load_and_start(monitor->store, &monitor->caller, id, &operation, &monitor->fd,
				     err) < 0)
		return NULL;
	json_free(&operation.call);
	json_free(&operation.placeholder);
	return api_record_encode(&operation_record, &operation);
}

/* Fails unless the sandbox ID is in the caller's scope, and CALL is about that same sandbox. */
static int check_sandbox_in_scope(const struct monitor *monitor, const char *id,
				  const struct json *call, struct error *err)
{
	struct sandbox_status status;

	if (!id_valid(id, SANDBOX_ID_PREFIX) || !same(json_string(call, "sandbox", ""), id))
		return fail(err, STATUS_INVALID,
			    "the tool call names an invalid or different sandbox");
	return sandbox_status_load(monitor, id, &status, err);
}

/*
 * Waking counts as freeing, because a sandbox that was paused for lack of disk space must be woken
 * before its files can be deleted.
 */
static enum record_priority priority_of(const struct json *call)
{
	static const char *const freeing[] = { "stop", "pause", "suspend", "wake" };
	const char *form = json_string(call, "form", "");

	for (size_t i = 0; i < COUNT(freeing); i++)
		if (same(form, freeing[i]))
			return RECORD_FREES_RESOURCE;
	return same(form, "rm") ? RECORD_REMOVES_SANDBOX : RECORD_ORDINARY;
}

/*
 * The monitor chooses the ID of a new sandbox, never the front end. Links and tokens are derived
 * from the ID, so reusing the ID of a removed sandbox would make them valid again.
 */
static int assign_sandbox_id(const struct monitor *monitor, struct operation *operation,
			     struct error *err)
{
	struct json *spec = (struct json *)json_get(operation->call, "input");

	if (!spec || spec->type != JSON_OBJECT)
		return fail(err, STATUS_INVALID, "the call to create a sandbox has no spec");
	id_generate_with_suffix(operation->sandbox_id, SANDBOX_ID_PREFIX,
				monitor->suffix_is_new ? monitor->suffix : "");
	json_put(spec, "id", json_of_string(operation->sandbox_id));
	if (operation->placeholder)
		json_put(operation->placeholder, "id", json_of_string(operation->sandbox_id));
	return 0;
}

#define OPERATION(member) JSON_MEMBER(struct operation, member)

/* The members of an operation that the front end may set. */
static const struct json_mapping operation_arguments[] = {
	{ "kind", &json_as_optional_text, OPERATION(kind) },
	{ "action", &json_as_optional_text, OPERATION(action) },
	{ "sandbox_id", &json_as_optional_text, OPERATION(sandbox_id) },
	{ "call", &json_as_object, OPERATION(call), .flags = JSON_REQUIRED },
	{ "placeholder", &json_as_object, OPERATION(placeholder) },
	{ 0 },
};

static int create_operation(struct monitor *monitor, const struct json *args,
			    struct operation *operation, struct error *err)
{
	if (json_decode(operation_arguments, args, operation, err) < 0)
		return -1;

	const enum call_kind kind = tool_call_kind(operation->call);

	if (kind != CALL_CREATING && kind != CALL_MUTATING)
		return fail(err, STATUS_INVALID, "the tool call cannot run as an operation");
	if (kind == CALL_MUTATING) {
		json_free(&operation->placeholder);
		if (reserve_key_in_fleet(monitor, err) < 0 ||
		    check_sandbox_in_scope(monitor, operation->sandbox_id, operation->call, err) <
			    0)
			return -1;
	}
	if (check_record_limits(monitor, priority_of(operation->call), args, err) < 0 ||
	    (kind == CALL_CREATING && assign_sandbox_id(monitor, operation, err) < 0))
		return -1;
	return operation_create(monitor->store, operation, err);
}

/*
 * The idempotency key is saved before the operation starts. If the monitor is killed before that,
 * nothing has been done. If it is killed afterwards, a retry finds the operation.
 */
struct json *verb_operation_create(struct monitor *monitor, const struct json *args,
				   struct error *err)
{
	autoclose int lock = -1;
	autooperation struct operation operation = { .caller = monitor->caller };

	if (record_limits_admit_operation(monitor->store, &monitor->caller.scope, &lock, err) < 0 ||
	    create_operation(monitor, args, &operation, err) < 0 ||
	    (monitor->key_lock >= 0 &&
	     save_key_record(monitor, OBJECT({ "operation", json_of_string(operation.id) }), NULL,
			     API_RECORD_TTL, err) < 0))
		return NULL;

	struct json *started = load_operation(monitor, operation.id, err);

	close_fd(&monitor->key_lock);
	return started;
}

struct json *verb_operation_get(struct monitor *monitor, const struct json *args, struct error *err)
{
	const char *id = id_argument(args, "id", OPERATION_ID_PREFIX, err);

	close_fd(&monitor->key_lock);
	return id ? load_operation(monitor, id, err) : NULL;
}

struct json *verb_list_history(struct monitor *monitor, const struct json *args, struct error *err)
{
	const char *sandbox = target_sandbox_id(monitor, args, err);
	const bool operations = json_true(args, "operations");
	const struct api_record_type *type = operations ? &operation_record : &session_record;
	autooperation struct operation operation = { 0 };
	autosession struct api_session session = { 0 };
	void *record = operations ? (void *)&operation : &session;
	autolist struct list ids = { 0 };
	autolist struct list visible = { 0 };

	if (!sandbox)
		return NULL;
	api_history_read(monitor->store, &monitor->caller.scope, sandbox, &ids);
	items_each(id, ids.items, ids.count)
		if (visible.count < MAX_HISTORY_IDS &&
		    same(api_record_kind_dir(*id), type->folder) &&
		    strcmp(*id, json_string(args, "after", "")) > 0 &&
		    api_record_load(monitor->store, type, *id, &monitor->caller, record, err) == 0)
			list_add(&visible, *id);
	return OBJECT({ "ids", json_of_list(&visible) });
}

struct json *session_result(struct api_session *session)
{
	json_free(&session->request);

	struct json *result = api_record_encode(&session_record, session);

	json_add_string(result, "token", session->token);
	return result;
}

struct json *verb_session_issue_token(struct monitor *monitor, const struct json *args,
				      struct error *err)
{
	autosession struct api_session session = { 0 };

	close_fd(&monitor->key_lock);
	if (api_session_issue_token(monitor->store, &monitor->caller, &monitor->token,
				    json_string(args, "id", ""), &session, err) < 0)
		return NULL;
	return session_result(&session);
}

struct json *verb_session_create(struct monitor *monitor, const struct json *args,
				 struct error *err)
{
	autosession struct api_session params = { 0 };

	if (api_record_decode(&session_record, args, &params, err) < 0 ||
	    check_sandbox_in_scope(monitor, params.sandbox_id, params.call, err) < 0 ||
	    check_record_limits(monitor, RECORD_ORDINARY, args, err) < 0 ||
	    api_session_create(monitor->store, &monitor->caller, &params, err) < 0 ||
	    save_key_record(monitor, OBJECT({ "session", json_of_string(params.id) }),
			    params.sandbox_id, API_RECORD_TTL, err) < 0)
		return NULL;
	return verb_session_issue_token(monitor, args, err);
}

struct json *verb_session_get(struct monitor *monitor, const struct json *args, struct error *err)
{
	autosession struct api_session session = { 0 };

	if (api_session_load(monitor->store, &monitor->caller, json_string(args, "id", ""),
			     &session, err) < 0)
		return NULL;
	return session_result(&session);
}

struct json *verb_session_set_state(struct monitor *monitor, const struct json *args,
				    struct error *err)
{
	const char *id = monitor->role == ROLE_SESSION ? monitor->grant.session.id
						       : json_string(args, "id", "");
	const uint64_t state = json_number(args, "state", SESSION_PENDING);
	autosession struct api_session session = { 0 };

	if (api_session_set_state(monitor->store, &monitor->caller, id,
				  state < SESSION_STATES ? (enum session_state)state
							 : SESSION_PENDING,
				  &session, err) < 0)
		return NULL;
	return session_result(&session);
}

struct json *verb_session_watch(struct monitor *monitor, const struct json *args, struct error *err)
{
	monitor->fd = api_session_watch_revocation(monitor->store, monitor->grant.session.id, err);
	return monitor->fd < 0 ? NULL : json_new(JSON_OBJECT);
}
