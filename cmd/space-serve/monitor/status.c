/*
 * The monitor's verbs that report the state of the host and of a sandbox. ../protocol.h describes
 * each verb.
 */
#include "monitor.h"

#include "api/annotations.h"
#include "base/text.h"
#include "record/state.h"

struct json *verb_check_health(struct monitor *monitor, const struct json *args, struct error *err)
{
	struct vm_assets vm_assets;

	return vm_assets_load(monitor->store, &vm_assets, NULL, err) < 0 ? NULL
									 : json_new(JSON_OBJECT);
}

int open_sandbox_unscoped(const struct store *store, const char *id, struct sandbox *sandbox)
{
	autofree char *path = sandbox_path(id);
	autoclose int dir = dir_open(store->dir, path, NULL);
	struct error ignored;

	return dir < 0 || sandbox_load(dir, sandbox, &ignored) < 0 ? -1 : take_fd(&dir);
}

/*
 * Adds to BUSY, keyed by sandbox ID, the oldest unfinished operation of SANDBOX, or of every
 * sandbox if SANDBOX is null. Operations outside the caller's scope are skipped.
 */
static void add_pending_operations(const struct monitor *monitor, const char *sandbox,
				   struct json *busy)
{
	autolist struct list ids = { 0 };
	autooperation struct operation operation = { 0 };
	struct error err;

	operations_pending(monitor->store, sandbox, &ids);
	items_each(id, ids.items, ids.count)
		if (operation_load_and_start(monitor->store, &monitor->caller, *id, &operation,
					     NULL, &err) == 0 &&
		    !operation.completed_at && !json_get(busy, operation.sandbox_id))
			json_add(busy, operation.sandbox_id,
				 OBJECT({ "kind", json_of_string(operation.kind) },
					{ "placeholder", take(operation.placeholder) }));
}

struct json *verb_pending_operations(struct monitor *monitor, const struct json *args,
				     struct error *err)
{
	struct json *busy = json_new(JSON_OBJECT);

	add_pending_operations(monitor, json_string(args, "sandbox_id", NULL), busy);
	return busy;
}

int sandbox_status_load(const struct monitor *monitor, const char *id,
			struct sandbox_status *status, struct error *err)
{
	autojson struct json *busy = json_new(JSON_OBJECT);
	autosandbox struct sandbox sandbox = { 0 };

	/*
	 * Read the operations first, so that a sandbox that is being created is found either there
	 * or in the store.
	 */
	add_pending_operations(monitor, id, busy);

	autoclose int dir = open_sandbox_unscoped(monitor->store, id, &sandbox);
	const bool visible =
		dir >= 0 && scope_contains(&monitor->caller.scope, scope_text(&sandbox.scope));

	if (!visible && !json_get(busy->first, "placeholder"))
		return fail(err, STATUS_NOT_FOUND, "%s: no such sandbox", id);

	autojson struct json *annotations = annotations_parse(visible ? sandbox.annotations : NULL);
	const struct wake_triggers triggers = wake_triggers_load(annotations);
	const struct status_report report = visible ? state_read(dir) : (struct status_report){ 0 };

	*status = (struct sandbox_status){
		.lost = report.lost,
		.held_by_host = report.paused_for_disk_space || report.for_low_memory,
		.port_closed =
			port_exposure_load(annotations, monitor->grant.port).state == PORT_CLOSED,
		/* A sandbox from the command line wakes on any use, as it does for the tools. */
		.wakes_on_access = triggers.access || !triggers.is_set,
		.wakes_on_command = triggers.command,
	};
	COPY_INTO(status->state, visible ? state_names[report.state] : "");
	COPY_INTO(status->reason, report.reason);
	COPY_INTO(status->operation_kind, json_string(busy->first, "kind", ""));
	return 0;
}

struct json *verb_sandbox_status(struct monitor *monitor, const struct json *args,
				 struct error *err)
{
	const char *id = target_sandbox_id(monitor, args, err);
	struct sandbox_status status;

	return !id || sandbox_status_load(monitor, id, &status, err) < 0
		       ? NULL
		       : json_encode(sandbox_status_mapping, &status, json_new(JSON_OBJECT));
}

struct json *verb_disk_status(struct monitor *monitor, const struct json *args, struct error *err)
{
	const char *id = target_sandbox_id(monitor, args, err);
	autoclose int dir = id ? sandbox_open_dir(monitor->store, id, err) : -1;
	autojson struct json *row = dir < 0 ? NULL : sandbox_describe(dir, id);

	return row ? OBJECT({ "disk_error", json_copy_field(row, "disk_error") },
			    { "rescue", json_copy_field(row, "rescue") })
		   : NULL;
}

int caller_may_wake(struct monitor *monitor, bool for_command, struct error *err)
{
	struct sandbox_status status;
	const char *kind = status.operation_kind;

	if (sandbox_status_load(monitor, monitor->grant.sandbox_id, &status, err) < 0)
		return -1;
	if (status.port_closed)
		return fail(err, STATUS_DENIED, "the port has been closed");
	/* A tool can wait for a wake that is under way only if it may wake the sandbox. */
	return starts_with(kind, "wake") || starts_with(kind, "res") ||
	       starts_with(kind, "start") || wakes_on_use(&status, for_command);
}
