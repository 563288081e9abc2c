/* Checks the files, the state and the VM assets of every sandbox and its checkpoints. */
#include "base/process.h"
#include "doctor.h"
#include "layout/layout.h"
#include "record/names.h"
#include "record/state.h"
#include "sandbox/network_policy.h"
#include "snapshot/checkpoint.h"

#define CHECK "sandboxes"

static int require_checkpoint(const struct store *store, const char *path,
			      struct snapshot *snapshot, struct error *err)
{
	autoclose int dir = dir_open(store->dir, path, err);

	if (dir < 0 || snapshot_load(dir, snapshot, err) < 0 ||
	    require_files(store, path, ARGV(DISK_FILE), err) < 0 ||
	    require_volume_drives(store, path, dir, err) < 0)
		return -1;
	return snapshot->has_memory ? require_saved_vm(store, path, &snapshot->vm_assets, err) : 0;
}

static void check_checkpoints(struct doctor *doctor, const struct store *store, const char *id,
			      const char *sandbox)
{
	autofree char *directory = format_string("%s/" CHECKPOINTS_DIR, sandbox);
	autolist struct list names = { 0 };
	struct error err;

	dir_list(store->dir, directory, &names, NULL);
	items_each(name, names.items, names.count) {
		autofree char *path = format_string("%s/%s", directory, *name);
		autofree char *subject = format_string("checkpoint %s@%s", id, *name);
		struct snapshot snapshot;

		if (**name == '.')
			continue;
		if (require_checkpoint(store, path, &snapshot, &err) < 0) {
			if (file_exists(store->dir, path))
				report(doctor, SEVERITY_FAILURE, CHECK,
				       "restore the file from a backup, or delete the checkpoint",
				       "%s cannot be used: %s", subject, err.text);
		} else if (snapshot.has_memory) {
			check_restorable(
				doctor, store, SEVERITY_WARNING, &snapshot.vm_assets, subject,
				"use space-rollback --cold, which restores only the disk; or delete the checkpoint");
			check_outdated(
				doctor, store, &snapshot.vm_assets, subject,
				"delete the checkpoint, or run space-stop on each sandbox that is rolled back to it or forked from it");
		}
	}
}

static int require_sandbox(const struct store *store, const char *path, int dir, struct error *err)
{
	autosandbox struct sandbox sandbox = { 0 };
	autopolicy struct policy policy = { 0 };

	if (sandbox_load(dir, &sandbox, err) < 0 || network_policy_load(dir, &policy, err) < 0 ||
	    require_files(store, path, ARGV(DISK_FILE), err) < 0 ||
	    require_volume_drives(store, path, dir, err) < 0)
		return -1;
	if (state_read(dir).state != STATE_SUSPENDED ||
	    require_saved_vm(store, path, &sandbox.vm_assets, err) == 0)
		return 0;
	/* If the sandbox was woken in the meantime, its saved memory is rightly gone. */
	return state_read(dir).state == STATE_SUSPENDED ? -1 : 0;
}

static void check_status(struct doctor *doctor, const char *id, const struct status_report *status)
{
	const char *state = state_names[status->state];

	if (*status->disk_error)
		report(doctor, SEVERITY_FAILURE, CHECK,
		       "stop the sandbox with space-stop, so that its next boot repairs the disk; or use space-wake --rescue",
		       "%s is %s, and its disk has failed: %s", id, state, status->disk_error);
	else if (status->paused_for_disk_space)
		report(doctor, SEVERITY_WARNING, CHECK,
		       "free disk space in the store; the sandbox then resumes automatically",
		       "%s is %s: %s", id, state, status->reason);
	else if (status->lost)
		report(doctor, SEVERITY_WARNING, CHECK,
		       "find the cause with space-logs; then wake, roll back or remove the sandbox",
		       "%s is %s: %s", id, state, status->reason);
}

/* A stopped sandbox is skipped, because it gets the store's current VM assets when it boots. */
static void check_vm_assets(struct doctor *doctor, const struct store *store, const char *id,
			    int dir, enum state state)
{
	autosandbox struct sandbox sandbox = { 0 };
	struct error err;

	if (state == STATE_STOPPED || sandbox_load(dir, &sandbox, &err) < 0)
		return;
	if (state == STATE_SUSPENDED)
		check_restorable(
			doctor, store, SEVERITY_FAILURE, &sandbox.vm_assets, id,
			"boot the sandbox from its disk with space-wake --cold, or move it with space-export to a host like the one that saved it");
	check_outdated(
		doctor, store, &sandbox.vm_assets, id,
		"run space-init, then reboot the sandbox with space-stop and space-wake, which ends its processes but keeps its files");
}

/* Returns whether the sandbox is running. A sandbox that is removed meanwhile is not reported. */
static bool check_sandbox(struct doctor *doctor, const struct store *store, const char *id)
{
	autofree char *path = sandbox_path(id);
	autoclose int dir = dir_open(store->dir, path, NULL);
	const struct status_report status = state_read(dir);
	struct error err;
	const bool usable = require_sandbox(store, path, dir, &err) == 0;

	if (!file_exists(store->dir, path))
		return false;
	if (usable)
		check_status(doctor, id, &status);
	else
		report(doctor, SEVERITY_FAILURE, CHECK,
		       "restore the file from a backup; or roll the sandbox back, discard its memory "
		       "with space-wake --cold, or remove it",
		       "%s is damaged: %s", id, err.text);
	check_vm_assets(doctor, store, id, dir, status.state);
	check_checkpoints(doctor, store, id, path);
	return status.state == STATE_RUNNING;
}

void check_sandboxes(struct doctor *doctor, const struct store *store)
{
	autolist struct list ids = { 0 };
	size_t running = 0;
	struct error err;

	if (sandbox_list(store, &ids, &err) < 0) {
		report(doctor, SEVERITY_FAILURE, CHECK, RUN_INIT, "%s", err.text);
		return;
	}
	items_each(id, ids.items, ids.count)
		running += check_sandbox(doctor, store, *id);
	report(doctor, SEVERITY_OK, CHECK, NULL, "%zu of %zu sandboxes are running", running,
	       ids.count);
}
