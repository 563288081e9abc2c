/*
 * The routes that create, list, change and remove sandboxes. What the API knows about a sandbox and
 * the tools do not is kept in its annotations; see lib/api/annotations.h.
 */
#include "routes.h"

#include <inttypes.h>
#include <string.h>

#include "base/units.h"

#define SNAPSHOT_PERIOD (SECONDS(60) * 15)
#define SNAPSHOTS_KEPT 3

static struct json *condition(const char *type, const char *status, const char *reason,
			      const char *message)
{
	return OBJECT({ "condition_type", json_of_string(type) },
		      { "status", json_of_string(status) }, { "reason", json_of_string(reason) },
		      { "message", json_of_string(message) });
}

const char *disk_problem(const struct json *row)
{
	return json_string(row, "disk_error",
			   json_true(row, "rescue")
				   ? "the administrator has booted the sandbox's rescue system"
				   : NULL);
}

static struct json *conditions_of(const struct json *row, const char *state)
{
	struct json *conditions = json_new(JSON_ARRAY);
	const bool placed = !same(state, "creating");
	const char *problem = disk_problem(row),
		   *disk_reason =
			   json_true(row, "rescue") ? "rescue" : reason_name(REASON_DISK_FAILED);
	const bool runs = same(state, "running");

	json_add(conditions, NULL,
		 runs && problem ? condition("ready", "false", disk_reason, problem)
				 : condition("ready", runs ? "true" : "false", state,
					     json_string(row, "reason", "")));
	json_add(conditions, NULL,
		 condition("network_ready", placed ? "true" : "unknown", placed ? "placed" : state,
			   ""));
	if (json_true(row, "lost"))
		json_add(conditions, NULL,
			 condition("processes_preserved", "false",
				   reason_name(REASON_PROCESSES_LOST),
				   json_string(row, "reason", "")));
	else if (json_time(row, "rebooted_at"))
		json_add(conditions, NULL,
			 condition("processes_preserved", "false", "rebooted",
				   json_string(row, "reboot_reason", "")));
	if (problem)
		json_add(conditions, NULL,
			 condition("disk_healthy", "false", disk_reason, problem));
	return conditions;
}

struct json *resources_view(const struct json *row)
{
	const struct json *requested = row_annotation(row, RESOURCES_ANNOTATION);

	if (requested)
		return OBJECT({ "vcpu", json_copy_field(requested, "vcpu") },
			      { "memory_mib", json_copy_field(requested, "memory_mib") },
			      { "disk_mib", json_copy_field(requested, "disk_mib") });
	return OBJECT({ "vcpu", json_copy_field(row, "cpus") },
		      { "memory_mib", json_of_number(json_number(row, "memory_bytes", 0) / MIB) },
		      { "disk_mib", json_of_number(json_number(row, "disk_bytes", 0) / MIB) });
}

/*
 * ROW comes from space-inspect, or is a placeholder. KIND is the kind of the operation under way,
 * or null.
 */
static struct json *sandbox_view(const struct json *row, const char *kind)
{
	const struct json *name = row_annotation(row, NAME_ANNOTATION);
	const struct json *metadata = row_annotation(row, METADATA_ANNOTATION);
	const char *state = api_state_name(json_string(row, "state", NULL), kind);
	struct json *view = OBJECT(
		{ "id", json_copy_field(row, "id") },
		{ "name", name ? json_copy(name) : json_copy_field(row, "name") },
		{ "state", json_of_string(state) },
		{ "failure_code",
		  json_of_string(json_true(row, "lost") || disk_problem(row) ? "runtime_failure"
									     : NULL) },
		{ "conditions", conditions_of(row, state) },
		{ "template", json_copy_field(row, "template") },
		{ "template_digest", json_copy_field(row, "template_digest") },
		{ "resources", resources_view(row) },
		{ "metadata", metadata ? json_copy(metadata) : json_copy_field(row, "labels") },
		{ "created_at", json_copy_field(row, "created_at") },
		{ "updated_at", json_copy_field(row, "updated_at") },
		{ "runtime", json_copy_field(row, "vmm") },
		{ "scope", json_copy_field(row, "scope") },
		{ "parent_id", json_copy_field(row, "parent") },
		{ "secrets", json_copy_field(row, "secrets") },
		{ "volume_mounts", volume_mounts_view(row) },
		{ "rebooted_at", json_copy_field(row, "rebooted_at") },
		{ "reboot_reason", json_copy_field(row, "reboot_reason") },
		{ "disk_error", json_copy_field(row, "disk_error") });

	lifecycle_view(row, view);
	return view;
}

struct json *list_local_rows(struct request *request)
{
	autojson struct json *busy = monitor_call_or_refuse(request, VERB_PENDING_OPERATIONS, NULL);
	struct json *rows = busy ? tool_run_rows(request, call_new(request, "ls")) : NULL;

	for (struct json *row = rows ? rows->first : NULL; row; row = row->next) {
		const char *id = json_string(row, "id", "");

		json_put(row, "under_way", json_copy(json_get(json_get(busy, id), "kind")));
		json_remove(busy, id);
	}
	json_each(operation, rows ? busy : NULL)
		if (json_get(operation, "placeholder"))
			json_put(json_add(rows, NULL, json_copy_field(operation, "placeholder")),
				 "under_way", json_copy_field(operation, "kind"));
	return rows;
}

struct json *list_all_rows(struct request *request, bool strictly)
{
	return request->server->in_fleet
		       ? tool_run_rows(request,
				       call_new(request, strictly ? "fleet-ls-all" : "fleet-ls"))
		       : list_local_rows(request);
}

int list_sandboxes(struct request *request)
{
	autojson struct json *rows = list_all_rows(request, false);
	autojson struct json *views = json_new(JSON_ARRAY);

	json_each(row, rows)
		json_add(views, NULL, sandbox_view(row, json_string(row, "under_way", NULL)));
	return rows ? reply_page(request, "sandboxes", true, views, "created_at", "id") : -1;
}

struct json *inspect_sandbox(struct request *request)
{
	return tool_run_object(request, call_new(request, "inspect"));
}

int get_sandbox(struct request *request)
{
	autojson struct json *busy =
		monitor_call_or_refuse(request, VERB_PENDING_OPERATIONS,
				       OBJECT({ "sandbox_id", json_of_string(request->sandbox) }));
	autojson struct json *row = busy ? inspect_sandbox(request) : NULL;
	const struct json *shown = row ? row : json_get(json_first(busy), "placeholder");

	return shown ? reply_json(request, 200,
				  sandbox_view(shown, json_string(json_first(busy), "kind", NULL)))
		     : -1;
}

struct json *call_new_with_spec(const struct request *request, const char *form, struct json *spec)
{
	struct json *call = call_new(request, form);

	json_add(call, "input", spec);
	return call;
}

int apply_spec_now(struct request *request, struct json *spec)
{
	return tool_run(request, call_new_with_spec(request, "set", spec));
}

const struct json *row_annotations(const struct json *row)
{
	return json_get(row, "notes");
}

const struct json *row_annotation(const struct json *row, const char *name)
{
	return json_get(row_annotations(row), name);
}

void spec_annotate(struct json *spec, const char *key, struct json *value)
{
	struct json *annotations = (struct json *)json_get(spec, "notes");

	json_put(annotations ? annotations : json_add(spec, "notes", json_new(JSON_OBJECT)), key,
		 value);
}

static int check_env_names(struct request *request)
{
	json_each(variable, json_get(request->body, "env")) {
		if (!strchr(variable->key, '='))
			continue;
		set_refusal(request, FAULT_INVALID, "a variable name in env contains '='");
		return refusal_add_detail(request, "field", "env");
	}
	return 0;
}

static int add_resources(struct request *request, struct json *spec)
{
	const struct json *requested = json_get(request->body, "resources");
	const uint64_t memory = json_number(requested, "memory_mib", 0) * MIB;
	const uint64_t disk = json_number(requested, "disk_mib", 0) * MIB;
	const uint64_t template_bytes =
		disk ? template_size(request, json_string(spec, "template", "")) : 0;

	if (disk < template_bytes) {
		set_refusal(request, FAULT_INVALID,
			    "resources.disk_mib is less than the template's size of %" PRIu64
			    " MiB",
			    round_up(template_bytes, MIB) / MIB);
		return refusal_add_detail(request, "field", "resources.disk_mib");
	}
	json_put(spec, "cpus", json_copy(json_get(requested, "vcpu")));
	json_put(spec, "memory_bytes", memory ? json_of_number(memory) : NULL);
	json_put(spec, "disk_bytes", disk ? json_of_number(disk) : NULL);
	spec_annotate(spec, RESOURCES_ANNOTATION,
		      requested ? json_copy(requested) : json_new(JSON_OBJECT));
	return 0;
}

/* Returns enough of a row to show a sandbox while it is being created. */
static struct json *placeholder_row(const struct request *request, const struct json *spec)
{
	struct json *placeholder = json_copy(spec);

	json_remove(placeholder, "env");
	json_remove(placeholder, "policy");
	json_remove(placeholder, "volumes");
	json_put(placeholder, "scope", json_copy_field(request->caller, "scope"));
	json_add_time(placeholder, "created_at", realtime_ms());
	json_add_time(placeholder, "updated_at", realtime_ms());
	if (!json_get(placeholder, "secrets"))
		json_add(placeholder, "secrets", json_new(JSON_ARRAY));
	return placeholder;
}

int create_sandbox(struct request *request)
{
	const struct json *body = request->body, *metadata = json_get(body, "metadata");
	const struct json *policy = json_get(body, "network_policy");
	const char *runtime = json_string(body, "runtime", "fc");
	autojson struct json *spec = OBJECT({ "template", json_copy_field(body, "template") },
					    { "env", json_copy(json_get(body, "env")) },
					    { "secrets", json_copy(json_get(body, "secrets")) });

	if (!same(runtime, "fc") && !same(runtime, "firecracker")) {
		set_refusal(request, FAULT_INVALID, "this server does not support the runtime %s",
			    runtime);
		return refusal_add_detail(request, "field", "runtime");
	}
	if (check_env_names(request) < 0 || lifecycle_from_create(request, spec) < 0 ||
	    (policy && spec_set_policy(request, policy, spec) < 0) ||
	    fleet_fetch_template(request, json_string(spec, "template", "")) < 0 ||
	    add_resources(request, spec) < 0)
		return -1;
	spec_annotate(spec, NAME_ANNOTATION, json_copy(json_get(body, "name")));
	spec_annotate(spec, METADATA_ANNOTATION,
		      metadata ? json_copy(metadata) : json_new(JSON_OBJECT));

	autolist struct list new_volumes = { 0 };

	if (spec_add_volume_mounts(request, spec, &new_volumes) == 0) {
		struct json *placeholder = placeholder_row(request, spec);

		if (operation_submit(request, "create_sandbox", NULL,
				     call_new_with_spec(request, "create", take(spec)),
				     placeholder) == 0)
			return 0;
	}
	remove_unused_volumes(request, &new_volumes);
	return -1;
}

static int check_resources(struct request *request)
{
	const struct json *requested = json_get(request->body, "resources");
	autojson struct json *row = json_first(requested) ? inspect_sandbox(request) : NULL;
	const uint64_t cpus = json_number(row, "cpus", 0),
		       memory = json_number(row, "memory_bytes", 0) / MIB;

	if (json_first(requested) && !row)
		return -1;
	if (json_number(requested, "vcpu", cpus) != cpus ||
	    round_up(json_number(requested, "memory_mib", memory), 2) != memory)
		return refuse(request, FAULT_PRECONDITION,
			      "resources.vcpu and resources.memory_mib cannot be changed");
	return 0;
}

/* Returns 1 if the body changes KEY. Sets POLICY to the new policy, or to null for the default. */
static int read_change(struct request *request, const char *key, const struct json **policy)
{
	const struct json *change = json_get(request->body, key);
	const bool sets = same(json_string(change, "mode", ""), "set");

	*policy = sets ? json_get(change, "policy") : NULL;
	if (!sets && json_get(change, "policy"))
		return refuse(request, FAULT_INVALID,
			      "%s can have a policy only if its mode is 'set'", key);
	return sets && !*policy ? refuse(request, FAULT_UNPROCESSABLE, "%s.policy is missing", key)
				: change != NULL;
}

/*
 * E2B's view shows the network rules that were last set through E2B's API. Drop them, as the policy
 * is being replaced.
 */
static void forget_e2b_rules(struct request *request, struct json *spec)
{
	autojson struct json *row = inspect_sandbox(request);
	struct json *annotation = json_copy(row_annotation(row, E2B_ANNOTATION));
	struct json *network = (struct json *)json_get(annotation, "network");

	if (network) {
		json_remove(network, "allowOut");
		json_remove(network, "denyOut");
		json_remove(network, "rules");
	}
	if (annotation) {
		json_remove(annotation, "allow_internet_access");
		spec_annotate(spec, E2B_ANNOTATION, annotation);
	}
}

int update_sandbox(struct request *request)
{
	autojson struct json *spec = json_new(JSON_OBJECT);
	const struct json *network, *lifecycle;
	const int has_network = read_change(request, "network_policy", &network);
	const int has_lifecycle = read_change(request, "auto_lifecycle", &lifecycle);

	if (has_network < 0 || has_lifecycle < 0 || require_sandbox(request) < 0 ||
	    check_resources(request) < 0 ||
	    (has_network && spec_set_policy(request, network, spec) < 0) ||
	    (has_lifecycle && lifecycle_set(request, lifecycle, spec) < 0))
		return -1;
	if (has_network)
		forget_e2b_rules(request, spec);
	spec_annotate(spec, METADATA_ANNOTATION, json_copy(json_get(request->body, "metadata")));
	return operation_submit(request, "update_sandbox", "update",
				call_new_with_spec(request, "set", take(spec)), NULL);
}

/* Makes CALL start from the snapshot that the body names, if it names one. */
static int choose_snapshot(struct request *request, struct json *call)
{
	const char *given = json_string(request->body, "snapshot_name", NULL);
	autofree char *name = given ? snapshot_find(request, given) : NULL;

	if (name)
		json_add_string(call, "checkpoint", name);
	return given && !name ? -1 : 0;
}

int fork_sandbox(struct request *request)
{
	const struct json *body = request->body;
	struct json *spec = OBJECT({ "env", json_copy(json_get(body, "env")) });
	autojson struct json *call = call_new_with_spec(request, "fork", spec);

	if (check_env_names(request) < 0 || choose_snapshot(request, call) < 0)
		return -1;
	spec_annotate(spec, NAME_ANNOTATION, json_copy_field(body, "name"));
	spec_annotate(spec, METADATA_ANNOTATION, json_copy(json_get(body, "metadata")));
	call_add_option(call, "count=%" PRIu64, json_number(body, "count", 1));
	return operation_submit(request, "fork_sandbox", "fork", take(call), NULL);
}

int roll_back(struct request *request)
{
	autojson struct json *call = call_new(request, "rollback");

	if (choose_snapshot(request, call) < 0)
		return -1;
	if (!json_true(request->body, "auto_restart"))
		call_add_option(call, "no-wake");
	return operation_submit(request, "rollback_sandbox", "rollback", take(call), NULL);
}

static const struct action_spec {
	const char *name, *kind, *form, *option;
} actions[] = {
	{ "pause", "pause_sandbox", "pause", NULL },
	{ "suspend", "suspend_sandbox", "suspend", NULL },
	{ "wake", "wake_sandbox", "wake", "warm" },
	{ "resume", "resume_sandbox", "wake", "warm" },
	{ "restore", "restore_sandbox", "wake", "warm" },
	{ "start", "start_sandbox", "wake", NULL },
	{ "stop", "stop_sandbox", "stop", NULL },
	{ "kill", "kill_sandbox", "stop", "now" },
	{ "checkpoint", "checkpoint_sandbox", "checkpoint", NULL },
	{ "enable_snapshots", "enable_sandbox_snapshots", "set", NULL },
	{ "disable_snapshots", "disable_sandbox_snapshots", "set", NULL },
	{ "delete", "delete_sandbox", "rm", NULL },
};

int sandbox_action(struct request *request)
{
	const bool cold = json_true(request->body, "cold");
	const struct action_spec *action = actions;

	while (!same(action->name, request->route->detail))
		action++;
	if ((cold ? require_no_vm(request) : require_sandbox(request)) < 0)
		return -1;

	struct json *call = call_new(request, action->form);
	const bool enables = starts_with(action->name, "enable");

	if (action->option)
		call_add_option(call, "%s", action->option);
	if (cold)
		call_add_option(call, "cold");
	if (same(action->form, "set"))
		json_add(call, "input",
			 OBJECT({ "checkpoint_ms", json_of_number(enables ? SNAPSHOT_PERIOD : 0) },
				{ "checkpoints_kept",
				  enables ? json_of_number(SNAPSHOTS_KEPT) : NULL }));
	return operation_submit(request, action->kind, action->name, call, NULL);
}
