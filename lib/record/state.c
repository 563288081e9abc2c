#include "record/state.h"

#include <string.h>

#include "base/clock.h"
#include "base/lock.h"
#include "base/text.h"
#include "layout/layout.h"
#include "policy/policy.h"
#include "record/annotations.h"
#include "volume/attachment.h"
#include "json/build.h"

const char *const state_names[STATES] = { "running", "paused", "suspended", "stopped" };
const char *const event_names[EVENTS] = { "pause", "suspend", "stop", "wake" };

#define REFUSED STATES

/* The offsets in a sandbox's directory on which byte-range locks are taken. */
enum {
	SUPERVISED_BYTE,
	RESERVED_BYTE,
};

static const enum state transitions[STATES][EVENTS] = {
	/*                    pause, suspend, stop, wake */
	[STATE_RUNNING] = { STATE_PAUSED, STATE_SUSPENDED, STATE_STOPPED, STATE_RUNNING },
	[STATE_PAUSED] = { STATE_PAUSED, STATE_SUSPENDED, STATE_STOPPED, STATE_RUNNING },
	[STATE_SUSPENDED] = { REFUSED, STATE_SUSPENDED, STATE_STOPPED, STATE_RUNNING },
	[STATE_STOPPED] = { REFUSED, REFUSED, STATE_STOPPED, STATE_RUNNING },
};

int state_transition(enum state state, enum event event, enum state *after, struct error *err)
{
	*after = transitions[state][event];
	if (*after == REFUSED)
		return fail(err, STATUS_CONFLICT, "cannot %s a sandbox that is %s",
			    event_names[event], state_names[state]);
	return 0;
}

/*
 * This is a byte-range lock, separate from the flock(2) that controls who may change the directory,
 * because a byte-range lock can be tested without being taken.
 */
int state_mark_supervised(int dir, struct error *err)
{
	autoclose int claim = dir_open(dir, ".", err);

	if (claim >= 0 && range_try_lock(claim, LOCK_BYTE(SUPERVISED_BYTE), F_RDLCK) < 0)
		return fail_errno(err, "cannot lock the sandbox");
	return take_fd(&claim);
}

static bool has_supervisor(int dir)
{
	return range_is_locked(dir, LOCK_BYTE(SUPERVISED_BYTE));
}

int state_reserve(int lock, struct error *err)
{
	return range_try_lock(lock, LOCK_BYTE(RESERVED_BYTE), F_RDLCK) < 0
		       ? fail_errno(err, "cannot lock the sandbox")
		       : 0;
}

void state_release(int lock)
{
	range_try_lock(lock, LOCK_BYTE(RESERVED_BYTE), F_UNLCK);
}

static const struct json_codec json_as_state = JSON_ENUM(state_names);

static const struct json_codec json_as_cause = JSON_ENUM(event_cause_names);

#define STATUS(member) JSON_MEMBER(struct status_report, member)

static const struct json_mapping status_mapping[] = {
	{ "state", &json_as_state, STATUS(state) },
	{ "since", &json_as_optional_time, STATUS(since) },
	{ "reason", &json_as_optional_text, STATUS(reason) },
	{ "lost", &json_as_bool, STATUS(lost) },
	{ "automatic", &json_as_bool, STATUS(automatic) },
	{ "paused_for_room", &json_as_bool, STATUS(paused_for_disk_space) },
	{ "for_memory", &json_as_bool, STATUS(for_low_memory) },
	{ "synced", &json_as_bool, STATUS(synced) },
	{ "gives_way_at", &json_as_optional_time, STATUS(evictable_at) },
	{ "rescue", &json_as_bool, STATUS(rescue) },
	{ "disk_error", &json_as_optional_text, STATUS(disk_error) },
	{ "used_at", &json_as_optional_time, STATUS(use.used_at) },
	{ "connected_at", &json_as_optional_time, STATUS(use.connected_at) },
	{ "stopping", &json_as_bool, STATUS(stopping) },
	{ "supervisor_pid", &json_as_pid, STATUS(supervisor) },
	{ "vmm_pid", &json_as_pid, STATUS(vmm) },
	{ "gateway_pid", &json_as_pid, STATUS(gateway) },
	{ "cause", &json_as_cause, STATUS(origin.cause) },
	{ "actor", &json_as_optional_text, STATUS(origin.actor) },
	{ 0 },
};

/* The state is STATES if the file is missing or unreadable, as it may be after a power cut. */
static struct status_report read_status_file(int dir)
{
	autojson struct json *status = json_load(dir, STATUS_FILE, NULL);
	struct status_report report = { .state = STATES };

	json_decode(status_mapping, status, &report, NULL);
	return report;
}

static bool has_vm(enum state state)
{
	return state == STATE_RUNNING || state == STATE_PAUSED;
}

void sandbox_event(const struct store *store, const struct sandbox *sandbox, const char *type,
		   struct event_origin origin, const char *detail, struct json *fields)
{
	autojson struct json *further = fields;
	struct json *all = OBJECT({ "sandbox", json_of_string(sandbox->id) },
				  { "name", json_of_string(*sandbox->name ? sandbox->name : NULL) },
				  { "detail", json_of_string(detail && *detail ? detail : NULL) });

	json_merge(all, further);
	events_write(store, &sandbox->scope, type, &origin, all);
}

/* A pause for lack of a resource and the resume after it have the same cause. */
static struct event_origin origin_of(const struct status_report *before,
				     const struct status_report *after)
{
	const struct status_report *pause =
		after->state == STATE_RUNNING && before->state == STATE_PAUSED ? before : after;
	const struct event_origin own = events_origin();

	if (after->lost && !before->lost && own.cause != CAUSE_GUEST)
		return (struct event_origin){ .cause = CAUSE_CRASH };
	if (pause->paused_for_disk_space)
		return (struct event_origin){ .cause = CAUSE_QUOTA };
	return pause->for_low_memory && before->state != after->state
		       ? (struct event_origin){ .cause = CAUSE_MEMORY_PRESSURE }
		       : own;
}

static void report_change(const struct store *store, int dir, const struct status_report *before,
			  const struct status_report *after)
{
	const bool has_changed = before->state != after->state;
	const bool has_new_error = *after->disk_error && !*before->disk_error;
	autosandbox struct sandbox sandbox = { 0 };

	if (!(has_changed || has_new_error) || sandbox_load(dir, &sandbox, NULL) < 0)
		return;

	autofree char *path = sandbox_path(sandbox.id);

	if (!file_matches_fd(store->dir, path, dir))
		return;
	if (has_new_error)
		sandbox_event(store, &sandbox, "disk_error",
			      (struct event_origin){ .cause = CAUSE_GUEST }, after->disk_error,
			      NULL);
	if (has_changed)
		sandbox_event(store, &sandbox, state_names[after->state], after->origin,
			      after->reason, NULL);
}

int state_publish(const struct store *store, int dir, const struct status_report *report,
		  struct error *err)
{
	const struct status_report before = read_status_file(dir);
	const uint64_t now = realtime_ms();
	struct status_report published = *report;

	published.since = before.state == report->state ? before.since : now;
	published.origin = origin_of(&before, report);
	if (!report->use.used_at && !has_vm(report->state))
		published.use = (struct last_use){ now, now };

	autojson struct json *status =
		json_encode(status_mapping, &published, json_new(JSON_OBJECT));

	/*
	 * Without the sync, a sandbox that was stopped on request would seem lost after a power
	 * cut.
	 */
	if (json_save(dir, STATUS_FILE, status, report->state == STATE_STOPPED ? DURABLE : UNSYNCED,
		      err) < 0)
		return -1;
	report_change(store, dir, &before, &published);
	return 0;
}

/* Without a VM, the files determine the state. status.json only adds the details, if it agrees. */
static struct status_report status_without_vm(int dir, const struct status_report *published)
{
	const enum state state = file_exists(dir, VMSTATE_FILE) ? STATE_SUSPENDED : STATE_STOPPED;

	if (published->state == state)
		return *published;
	if (state == STATE_SUSPENDED)
		return (struct status_report){ .state = state, .reason = ON_REQUEST };
	return (struct status_report){ .state = state,
				       .lost = true,
				       .reason =
					       "the supervisor was killed, or the host went down" };
}

struct status_report state_read(int dir)
{
	/*
	 * The lock is tested both before and after the file is read, because a supervisor writes
	 * its first status after taking the lock, and its last status before releasing the lock.
	 */
	const bool supervised = has_supervisor(dir);
	const struct status_report report = read_status_file(dir);

	if (has_vm(report.state) && (supervised || has_supervisor(dir)))
		return report;
	return status_without_vm(dir, &report);
}

bool state_is_resident(int dir)
{
	/* The reservation is tested first, because it lasts until the VM has exited. */
	return range_is_locked(dir, LOCK_BYTE(RESERVED_BYTE)) || has_vm(state_read(dir).state);
}

int state_record_use(const struct store *store, int dir, struct error *err)
{
	struct status_report report = state_read(dir);

	report.use = (struct last_use){ 0 };
	report.stopping = false;
	return state_publish(store, dir, &report, err);
}

void state_reconcile(const struct store *store, int dir)
{
	const struct status_report published = read_status_file(dir),
				   actual = status_without_vm(dir, &published);

	if (actual.state != published.state)
		state_publish(store, dir, &actual, NULL);
}

static void add_pid(struct json *object, const char *key, pid_t pid)
{
	if (pid)
		json_add_number(object, key, (uint64_t)pid);
	else
		json_add_optional(object, key, NULL);
}

struct json *sandbox_describe(int dir, const char *id)
{
	const struct status_report report = state_read(dir);
	struct json *object = json_new(JSON_OBJECT);
	autosandbox struct sandbox sandbox;
	struct error damage;
	struct attachments volumes = { .count = 0 };
	const bool intact = sandbox_load(dir, &sandbox, &damage) == 0 &&
			    attachments_load(dir, &volumes, &damage) == 0;
	const struct vm_assets *vm_assets = &sandbox.vm_assets;
	autofree char *cgroup = report.vmm ? sandbox_cgroup_name(dir) : NULL;

	json_add_string(object, "id", id);
	json_add_optional(object, "name", sandbox.name);
	json_add_string(object, "state", state_names[report.state]);
	json_add_optional(object, "reason",
			  !intact	   ? damage.text
			  : *report.reason ? report.reason
					   : report.disk_error);
	json_add_bool(object, "lost", report.lost);
	json_add_optional(object, "disk_error", report.disk_error);
	json_add_bool(object, "rescue", report.rescue);
	sandbox_add_common_fields(&sandbox, object);
	json_add_time(object, "updated_at",
		      report.since > sandbox.updated_at ? report.since : sandbox.updated_at);
	json_add_time(object, "used_at",
		      !report.use.used_at && has_vm(report.state) ? realtime_ms()
								  : report.use.used_at);
	json_add_bool(object, "has_policy", file_exists(dir, POLICY_FILE));
	json_add(object, "volumes", attachments_to_json(&volumes));
	json_add(object, "notes", annotations_parse(sandbox.annotations));

	/*
	 * Only the names of environment variables are shown, as the values are often credentials.
	 */
	struct json *names = json_add(object, "env", json_new(JSON_ARRAY));

	for (size_t i = 0; i < sandbox.env.count; i++) {
		*strchrnul(sandbox.env.items[i], '=') = '\0';
		json_add_string(names, NULL, sandbox.env.items[i]);
	}
	json_add_optional(object, "vmm", vm_assets->vmm);
	json_add_optional(object, "vmm_version", vm_assets->vmm_version);
	json_add_optional(object, "accelerator",
			  !intact	   ? NULL
			  : vm_assets->kvm ? "kvm"
					   : "emulation");
	json_add_optional(object, "warning", intact && !vm_assets->kvm ? EMULATION_WARNING : NULL);
	json_add_optional(object, "kernel", vm_assets->kernel_release);
	json_add(object, "saved_on",
		 report.state == STATE_SUSPENDED && host_identity_is_recorded(&vm_assets->host)
			 ? host_identity_to_json(&vm_assets->host)
			 : json_new(JSON_NULL));
	json_add_optional(object, "cgroup", cgroup);
	add_pid(object, "supervisor_pid", report.supervisor);
	add_pid(object, "vmm_pid", report.vmm);
	add_pid(object, "gateway_pid", report.gateway);
	return object;
}
